//! The catalogue on two subjects at once. It only counts, so the two may share the host's CPUs.

use probes::{Outcome, Scenario};
use trial::{Benchmark, Error, ErrorKind, Facts, Measurement, Result, State, Status};

use super::{Probe, scenario};
use crate::agent::requests::{Confined, ProbeCache, StageScenario};
use crate::agent::{AnyRequest, Request};
use crate::bench::Subject;
use crate::target::Host;

/// The cache probe, or its scenarios alone where the file set does not suit its servers.
pub(crate) struct Catalogue<'a> {
    pub(crate) has_servers: bool,
    /// The scenarios that it has no time for are left unassessed.
    pub(crate) has_time: &'a dyn Fn() -> bool,
}

struct Side<'a, 's> {
    host: &'a dyn Host<'s>,
    measurement: &'a mut Measurement,
    cache_bytes: u64,
    loss: Option<Error>,
}

impl Catalogue<'_> {
    pub(crate) fn benchmark(&self) -> Benchmark {
        match self.has_servers {
            true => Probe::Cache.benchmark(),
            false => Benchmark::new(
                "probe/scenarios",
                [("kind".into(), "probe-scenarios".into())].into(),
            ),
        }
    }

    pub(crate) fn measure(&self, subjects: [&Subject; 2]) -> Result<[Measurement; 2]> {
        let [one, other] = subjects;
        let mut second = None;
        let first = one.trial(|host, measurement| {
            let mut first = Side::new(one, host, measurement)?;
            second = Some(other.trial(|host, measurement| {
                let mut second = Side::new(other, host, measurement)?;
                self.run(&mut first, &mut second)?;
                second.loss.map_or(Ok(()), Err)
            })?);
            first.loss.map_or(Ok(()), Err)
        })?;
        let second = second.unwrap_or_else(|| {
            let mut unmeasured = Measurement::default();
            unmeasured.status = Status::Invalid;
            unmeasured.cause = Some("the other side did not start".into());
            unmeasured
        });
        let mut both = [first, second];
        for (measurement, subject) in both.iter_mut().zip(subjects) {
            let environment = measurement.environment.clone();
            for scenario in Scenario::catalogue().iter().filter(|one| one.is_for(&environment)) {
                scenario::account_for(scenario, measurement);
            }
            measurement.set_reproduce(|finding| scenario::command(subject, Some(&finding.code)));
        }
        Ok(both)
    }

    fn run(&self, first: &mut Side, second: &mut Side) -> Result<()> {
        if self.has_servers {
            ask_both::<Confined<ProbeCache>>(first, second, Side::probe, |side, found| {
                side.measurement.absorb(found);
            })?;
        }
        for scenario in Scenario::catalogue() {
            let has_time = (self.has_time)();
            let request = |side: &mut Side| side.stage(scenario, has_time);
            ask_both::<StageScenario>(first, second, request, |side, reply| {
                scenario::record(scenario, reply, side.measurement);
            })?;
        }
        Ok(())
    }
}

/// Asks each side that is not lost and has a request, and only then waits.
fn ask_both<R: Request>(
    first: &mut Side,
    second: &mut Side,
    request: impl Fn(&mut Side) -> Option<R>,
    keep: impl Fn(&mut Side, R::Reply),
) -> Result<()> {
    let begin = |side: &mut Side| -> Option<AnyRequest> {
        if side.loss.is_some() { None } else { request(side).map(Into::into) }
    };
    let finish = |side: &mut Side, reply: Option<Result<serde_json::Value>>| {
        match reply.map(|reply| R::decode(reply?)) {
            Some(Ok(reply)) => keep(side, reply),
            Some(Err(error)) if error.kind() == ErrorKind::Subject => side.loss = Some(error),
            Some(Err(error)) => return Err(error),
            None => {}
        }
        Ok(())
    };
    let (one, other) = (first.host.server_agent(), second.host.server_agent());
    let pending = begin(first).map(|request| one.begin(request));
    let others = begin(second).map(|request| other.begin(request));
    finish(first, pending.map(|reply| reply()))?;
    finish(second, others.map(|reply| reply()))
}

impl<'a, 's> Side<'a, 's> {
    fn new(
        subject: &Subject,
        host: &'a dyn Host<'s>,
        measurement: &'a mut Measurement,
    ) -> Result<Self> {
        host.use_any_cpu()?;
        Ok(Self { host, measurement, cache_bytes: subject.outline().cache_bytes, loss: None })
    }

    fn probe(side: &mut Side) -> Option<Confined<ProbeCache>> {
        let place = side.host.place().clone();
        let request = ProbeCache { folder: place.folder.clone(), cache_bytes: side.cache_bytes };
        Some(Confined { place, request })
    }

    /// `None` if the scenario is not for this side, or real servers have shown it clear.
    fn stage(&mut self, scenario: &Scenario, has_time: bool) -> Option<StageScenario> {
        let state = self.measurement.state_of(scenario.code());
        if !scenario.is_for(&self.measurement.environment)
            || state.is_some_and(|state| state != State::NotAssessed)
        {
            return None;
        }
        if !has_time {
            scenario::record(
                scenario,
                (Outcome::not_run("the time ran out"), Facts::new()),
                self.measurement,
            );
            return None;
        }
        Some(StageScenario { text: scenario.text().into(), place: self.host.place().clone() })
    }
}
