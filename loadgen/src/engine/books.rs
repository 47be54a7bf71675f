//! Giving each request its one outcome.

use std::io;

use super::Engine;
use crate::fault::Fault;
use crate::script::{Ask, Session};
use crate::sys::Limit;
use crate::tally::Settled;
use crate::workload::Workload;
use crate::{Nanos, Outcome};

impl<W, P> Engine<'_, W, P> {
    pub(super) fn hit_limit(&mut self, session: Session, limit: Limit, now: Nanos) {
        let fault = self.note_limit(limit);
        self.fail_session(session, fault, now);
    }

    fn note_limit(&mut self, limit: Limit) -> Fault {
        *self.tally.limits.entry(limit).or_default() += 1;
        Outcome::ClientLimit.into()
    }

    pub(super) fn fault_in_connecting(&mut self, error: io::Error) -> Fault {
        Limit::behind(&error).map_or_else(|| error.into(), |limit| self.note_limit(limit))
    }

    pub(super) fn latency_of_failure(
        &self,
        outcome: Outcome,
        due: Nanos,
        now: Nanos,
    ) -> Option<Nanos> {
        match outcome {
            Outcome::ClientLimit => None,
            Outcome::Abandoned => Some(now - due),
            // At the timeout, so that fast errors never look like speed.
            _ => Some(self.timeout),
        }
    }

    /// Gives the oldest open request of the session's burst the fault's outcome, and abandons all
    /// the rest of the session that would have been due inside the window.
    pub(super) fn fail_session(&mut self, session: Session, fault: Fault, now: Nanos) {
        let latency = self.latency_of_failure(fault.outcome, session.due, now);
        let (script, mut outcome) = (&self.workload.script, fault.outcome);
        self.tally.explain(fault);
        for (later, burst) in script.bursts(session).enumerate() {
            if later > 0 {
                if burst.due >= self.tally.end {
                    break;
                }
                self.tally.schedule(burst.burst_end - burst.next, burst.due);
                outcome = Outcome::Abandoned;
            }
            for position in burst.next..burst.burst_end {
                self.settle(script.ask(session.id, position), burst.due, outcome, latency, 0, now);
                outcome = Outcome::Abandoned;
            }
        }
    }

    #[inline]
    pub(super) fn settle(
        &mut self,
        ask: Ask,
        due: Nanos,
        outcome: Outcome,
        latency: Option<Nanos>,
        body_bytes: u64,
        now: Nanos,
    ) {
        let Workload { load, requests, .. } = self.workload;
        let (file_size, url) =
            (requests.get(ask).file.map(|(_, size)| size), requests.get(ask).row);
        let step = load.steps.as_ref().map(|steps| steps.index_at(due));
        let request = Settled { outcome, file_size, step, url, latency, body_bytes };
        self.tally.settle(request, now);
        let is_at_timeout = outcome != Outcome::Ok && latency == Some(self.timeout);
        self.tally.counted_at_timeout += u64::from(is_at_timeout);
        self.recorder.iter_mut().for_each(|recorder| recorder.record(request, now));
    }
}
