//! Sends a count's fixed requests, in their order.

use std::time::Duration;

use agent::Call;
use agent::requests::{PrepareLoad, SendLoad, ServerStats, Started};
use agent::spec::counters::{Counter, Readings};
use agent::spec::server::Server;
use fileset::{Fetch, Sequence};
use loadgen::{Load, Playlist, Report};
use machines::Machine;
use trial::units::Span;
use trial::{Measurement, Result};

use super::stretches::{Extent, Stretches};
use super::window::{aimed, read_counters, start_server};
use super::{Workload, judge};

/// One connection keeps the requests in their order. On it, so many go out together, which spares an
/// emulated guest most of its packets and interrupts.
const BURST: u32 = 1000;
/// A burst gets this long, and more for its bytes, at a rate that the busiest host exceeds.
const LEAST_TIMEOUT: Duration = Duration::from_secs(120);
const SLOWEST_BYTES_PER_S: f64 = 5e6;

pub(super) struct Client<'a> {
    pub(super) machine: &'a Machine,
    pub(super) started: Started,
    pub(super) load: Load,
    /// The memory of programs that the system counts as cache.
    programs_mib: f64,
}

impl<'a> Client<'a> {
    pub(super) fn of_new_server(
        workload: &Workload,
        server: &Server,
        machine: &'a mut Machine,
        measurement: &mut Measurement,
    ) -> Result<Self> {
        let provisions = workload.provisions(server, machine)?;
        let started = start_server(server, &provisions, machine, measurement)?;
        let programs_mib = machine.host.make_room_for_server()?;
        let load = aimed(&workload.load.flat_out(1), server, &provisions, started.address);
        Ok(Self { machine, started, load, programs_mib })
    }

    /// Has `send` go through the sequence, for as far as `extent` says.
    pub(super) fn count(
        &self,
        sequence: &Sequence,
        extent: Extent,
        mut send: impl FnMut(&[Fetch]) -> Result<()>,
    ) -> Result<Stretches> {
        let mut stretches = Stretches::new(self.read_counters()?, extent);
        for (place, (fetches, model)) in
            sequence.stretches().enumerate().skip(extent.longest().start)
        {
            send(&fetches)?;
            // The cache is full by now, and a stretch of the warm-up is left.
            if place + 1 == Sequence::STRETCHES_IN_A_TURNOVER {
                self.machine.host.refit_cache(self.programs_mib)?;
            }
            stretches.add(model, self.read_counters()?)?;
            if stretches.are_enough() {
                break;
            }
        }
        Ok(stretches)
    }

    pub(super) fn read_counters(&self) -> Result<Readings> {
        let mut readings = read_counters(self.machine, self.started.server)?;
        readings.lower(Counter::CacheMib, self.programs_mib);
        Ok(readings)
    }

    pub(super) fn send(&self, fetches: &[Fetch]) -> Result<Report> {
        let Machine { server: agent, generator, .. } = self.machine;
        let bursts = fetches
            .chunks(BURST as usize)
            .map(|burst| burst.iter().map(|fetch| fetch.length).sum::<u64>());
        let timeout = LEAST_TIMEOUT
            + Duration::from_secs_f64(bursts.max().unwrap_or(0) as f64 / SLOWEST_BYTES_PER_S);
        let longest = timeout * fetches.len().div_ceil(BURST as usize) as u32;
        let mut load = self.load.clone();
        (load.count, load.duration, load.timeout) =
            (Some(fetches.len() as u64), None, Span(timeout));
        (load.playlist, load.pipeline, load.fail_fast) =
            (Some(Playlist::of_fetches(fetches.into())), BURST, true);
        let load = generator.call(PrepareLoad { load: load.into() })?;
        let report = generator.call_watching(SendLoad { load }, longest, Some(&**agent))?;
        // If the server died, that is the cause to tell.
        agent.call(ServerStats { server: self.started.server })?;
        judge::require_success(&report).map(|()| report)
    }
}
