//! A real check of every server, counter and timer on this machine, against what is known to be so.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use agent::Stop;
use agent::process::Scratch;
use agent::requests::{
    FinishSampling, Pin, PrepareLoad, SendLoad, ServerStats, StartSampling, StartServer,
};
use agent::spec::counters::{Counter, Readings};
use agent::spec::server::Server;
use agent::spec::{Checkup, Place};
use agent::sys;
use agent::wait::check_stop;
use agent::{Agent, Call};
use fileset::{FileSet, Preset, Recipe};
use loadgen::{Load, Order, Outcome, Report};
use server_variants::{Arch, SendMethod, Stats, Variant};
use strum::VariantArray;
use trial::units::{Rate, Size, Span, figure};
use trial::{Measurement, Result, metrics};

const SET_SIZE: Size = Size(100 << 20);
const REQUESTS_PER_PAIR: u64 = 2000;
const WINDOW: Span = Span::from_millis(3000);

struct Rig<'a> {
    files: &'a FileSet,
    stop: Stop,
}

/// It needs 100 MiB under `work_dir`, on a disk.
pub fn self_test(work_dir: &Path, stop: Stop) -> Result<Vec<Checkup>> {
    fs_err::create_dir_all(work_dir)?;
    let folder = Scratch::new("self-test-", work_dir)?;
    let (files, _) =
        FileSet::create(folder.path(), &Recipe::new(Preset::Specweb99, SET_SIZE, 1), stop)?;
    let rig = Rig { files: &files, stop };
    let failed = |name: &str, error| Checkup::new(name, false, error, "");
    let mut checkups = Vec::new();
    for &arch in Arch::VARIANTS {
        for &send in SendMethod::VARIANTS.iter().filter(|&&send| arch.refuses_here(send).is_none())
        {
            let name = format!("{arch}/{send}");
            checkups.push(
                rig.pair(&name, Variant::new(arch, send))
                    .unwrap_or_else(|error| failed(&name, error)),
            );
            check_stop(stop)?;
        }
    }
    checkups.extend(rig.timers().unwrap_or_else(|error| vec![failed("timers", error)]));
    checkups.extend(rig.counters().unwrap_or_else(|error| vec![failed("counters", error)]));
    check_stop(stop).map(|()| checkups)
}

fn within(name: &str, value: Option<f64>, expected: RangeInclusive<f64>, of: &str) -> Checkup {
    let is_fine = value.is_some_and(|value| expected.contains(&value));
    let remedy = format!(
        "expected {} to {}; stop other work and try again",
        figure(*expected.start()),
        figure(*expected.end())
    );
    Checkup::new(
        name,
        is_fine,
        value.map_or("absent".into(), |value| format!("{} {of}", figure(value))),
        &remedy,
    )
}

impl<'a> Rig<'a> {
    fn agent(&self, cpus: Vec<usize>) -> Result<Agent> {
        let agent = Agent::start(self.stop)?;
        agent.call(Pin { cpus }).map(|()| agent)
    }

    /// Starts a server, and sends it a load. The window's counters are read if it has a rate.
    fn serve(
        &self,
        variant: Variant,
        adjust: impl FnOnce(&mut Load),
    ) -> Result<(Report, Option<Stats>, Readings)> {
        let (cpus, folder) = (sys::split_cpus()?, self.files.folder().to_owned());
        let (server, generator) = (self.agent(cpus.subject.clone())?, self.agent(cpus.instrument)?);
        let place = Place {
            folder,
            address: Ipv4Addr::LOCALHOST.into(),
            port: 0,
            cpus: cpus.subject,
            limits: Default::default(),
            isolation: agent::spec::Isolation::None,
        };
        let started = server.call(StartServer {
            server: Server::Own(variant),
            place,
            provisions: Default::default(),
        })?;
        let mut load = Load::new(format!("http://{}/", started.address));
        (load.fileset, load.verify) = (Some(self.files.catalog().recipe().clone()), "all".parse()?);
        adjust(&mut load);
        let window = load.rate.map_or(Duration::ZERO, |_| WINDOW.0);
        let load = generator.call(PrepareLoad { load: load.into() })?;
        let sampler = server.call(StartSampling { server: started.server, window })?;
        Ok((
            generator.call(SendLoad { load })?,
            server.call(ServerStats { server: started.server })?,
            server.call(FinishSampling { sampler })?,
        ))
    }

    fn pair(&self, name: &str, mut variant: Variant) -> Result<Checkup> {
        // Small enough to cut the sends of larger files short.
        variant.socket_buffer = Some(Size(64 << 10));
        let send = variant.send;
        let (report, stats, _) = self.serve(variant, |load| {
            (load.count, load.connections, load.pipeline) = (Some(REQUESTS_PER_PAIR), Some(8), 2)
        })?;
        let Stats { sendfile_calls, short_sends, requests, .. } = stats.unwrap_or_default();
        let is_as_named = match send {
            SendMethod::SendfileBlocking => sendfile_calls >= requests && short_sends == 0,
            SendMethod::SendfileNonblocking => sendfile_calls > requests && short_sends > 0,
            _ => sendfile_calls == 0,
        };
        let found = format!(
            "{} of {REQUESTS_PER_PAIR} bodies right, {sendfile_calls} sendfile calls, {short_sends} short sends",
            report.bodies_verified
        );
        Ok(Checkup::new(
            name,
            is_as_named && report.bodies_verified == REQUESTS_PER_PAIR,
            found,
            "do not use this pair here",
        ))
    }

    fn timers(&self) -> Result<Vec<Checkup>> {
        let (report, ..) = self.serve(Variant::default(), |load| {
            (load.rate, load.duration) = (Some(Rate(2000.0)), Some(WINDOW))
        })?;
        Ok(vec![
            within(
                "count",
                Some(report.requests[Outcome::Ok] as f64),
                6000.0..=6000.0,
                "requests in 3 s at 2,000 a second",
            ),
            // A timer that ticks in milliseconds would give 500.
            within("timer", report.send_lag_us.p50, 0.0..=250.0, "µs of send lag at the median"),
        ])
    }

    /// Reads each file once from a cold cache, so the disk must deliver just about the set.
    fn counters(&self) -> Result<Vec<Checkup>> {
        if sys::hides_its_cache(self.files.folder()) {
            return Err(trial::Error::environment(
                "ZFS's cache cannot be emptied; choose a --work-dir on another file system",
            ));
        }
        self.files.evict()?;
        let (catalog, seconds) = (self.files.catalog(), WINDOW.0.as_secs_f64());
        let count = catalog.files().len() as u64;
        let (_, _, readings) = self.serve(Variant::default(), |load| {
            (load.order, load.count, load.rate) =
                (Order::InTurn, Some(count), Some(Rate(1.5 * count as f64 / seconds)));
        })?;
        let mut found = Measurement::default();
        readings.record_in(&mut found, 0);
        let set_kib = catalog.footprint_bytes() as f64 / 1024.0;
        let of_the_set = |name, counter, kib: f64| {
            within(
                name,
                readings.growth(counter).map(|growth| growth * kib / set_kib),
                0.9..=1.2,
                "times the file set",
            )
        };
        let cached = (0..catalog.files().len())
            .map(|file| Ok(self.files.residency(file)?.cached_bytes() as f64 / 1024.0));
        let mut checkups = vec![
            of_the_set("blocks-in", Counter::BlocksIn, 1.0),
            of_the_set("disk reads", Counter::DiskReadKib, 1.0),
            of_the_set("cache size", Counter::CacheMib, 1024.0),
            within(
                "residency",
                Some(cached.sum::<Result<f64>>()? / set_kib),
                0.9..=1.01,
                "of the file set is cached",
            ),
            within("read size", found.get(&metrics::AVG_READ_KIB), 4.0..=1024.0, "KiB"),
            within(
                "CPU ticks",
                found.get(&metrics::CPU_SYSTEM),
                1e-4..=1.0,
                "of all CPUs in the kernel",
            ),
            within("server's CPU", found.get(&metrics::SERVER_CPU), 1e-3..=1.0, "cores"),
            within("server's memory", found.get(&metrics::SERVER_MEMORY), 0.05..=50.0, "MiB"),
            within(
                "context switches",
                readings.growth(Counter::ContextSwitches),
                count as f64..=1e7,
                "in 3 s",
            ),
            within(
                "evictions",
                readings.growth(Counter::EvictedPages),
                0.0..=set_kib / 40.0,
                "pages, without pressure",
            ),
        ];
        checkups.extend(
            sys::IS_LINUX.then(|| of_the_set("server's blocks-in", Counter::ServerBlocksIn, 1.0)),
        );
        Ok(checkups)
    }
}
