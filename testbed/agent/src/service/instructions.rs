//! Requests to count and profile, in a guest where a nanosecond is an instruction.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use loadgen::{Report, SocketCalls};
use nix::time::ClockId;
use probes::{Profiler, Sample};
use trial::{Context, Profile, Result};

use super::Service;
use crate::protocol::requests::*;

#[derive(Default)]
pub(super) struct Instructions {
    /// The part of this agent's CPU time that was the server's work.
    in_socket_calls: Duration,
    profiler: Profiler,
    /// While a profile is being taken, when the generator was in such calls.
    socket_call_spans: Option<Vec<std::ops::Range<Duration>>>,
}

impl Service {
    pub(super) fn count_load(&mut self, CountLoad { load }: CountLoad) -> Result<Report> {
        let state = &mut self.instructions;
        let calls = Arc::new(Mutex::new(match state.socket_call_spans.take() {
            Some(spans) => SocketCalls::Spans(spans),
            None => SocketCalls::Total(state.in_socket_calls),
        }));
        let report = self.running.loads.take(load)?.run_beside_server(&calls, self.stop)?;
        match &mut *calls.lock().unwrap_or_else(PoisonError::into_inner) {
            SocketCalls::Spans(spans) => state.socket_call_spans = Some(std::mem::take(spans)),
            SocketCalls::Total(total) => state.in_socket_calls = *total,
        }
        // Each byte on the serial port costs the kernel instructions, which would count.
        let Report {
            requests,
            failures,
            body_bytes,
            connections,
            handshakes,
            retries,
            mut warnings,
            ..
        } = report;
        warnings.retain(|warning| Report::ABOUT_REPLIES.contains(&&*warning.code));
        Ok(Report {
            requests,
            failures,
            body_bytes,
            connections,
            handshakes,
            retries,
            warnings,
            ..Report::default()
        })
    }

    pub(super) fn own_instructions(&self, request: OwnInstructions) -> Result<u64> {
        std::thread::sleep(request.after);
        let own = ClockId::CLOCK_PROCESS_CPUTIME_ID.now().context("cannot read the CPU time")?;
        Ok(Duration::from(own).saturating_sub(self.instructions.in_socket_calls).as_nanos() as u64)
    }

    pub(super) fn start_profile(&mut self, request: StartProfile) -> Result<bool> {
        let state = &mut self.instructions;
        let is_able = state.profiler.begin(request.instructions, request.samples).is_ok();
        state.socket_call_spans = is_able.then(Vec::new);
        Ok(state.profiler.resume().map(|()| is_able)?)
    }

    pub(super) fn end_profile(&mut self, EndProfile { metric, value }: EndProfile) -> Result<()> {
        let state = &mut self.instructions;
        state.profiler.pause()?;
        let (own, spans) = (std::process::id(), state.socket_call_spans.take().unwrap_or_default());
        let counts = |sample: &Sample| {
            let span = spans.get(spans.partition_point(|span| span.end < sample.time));
            let is_in_call = span.is_some_and(|span| span.contains(&sample.time));
            sample.process != own || is_in_call && !sample.stack.is_empty()
        };
        state.profiler.end(&metric, value, counts);
        Ok(())
    }

    pub(super) fn take_profiles(&mut self, _: TakeProfiles) -> Result<BTreeMap<String, Profile>> {
        Ok(std::mem::take(&mut self.instructions.profiler).finish())
    }
}
