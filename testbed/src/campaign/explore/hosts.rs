//! All targets, started side by side.

use std::rc::Rc;
use std::sync::atomic::AtomicBool;

use probes::search::System;
use serde_json::Value;
use trial::{Better, Error, ErrorKind, Facts, Measurement, Metric, Result, Status};

use crate::agent::requests::StartTallying;
use crate::agent::{AnyRequest, Call, Peer, Pending};
use crate::campaign::run::Runner;
use crate::spec::Place;
use crate::target::{self, Target};

pub(super) struct Started<'s> {
    agent: Rc<dyn Peer + 's>,
    has_own_disk: bool,
    pub(super) place: Place,
    pub(super) system: System,
    /// Its environment, with the settings of the disk that patterns use.
    pub(super) settings: Facts,
    /// How many runs of patterns it has counted.
    pub(super) runs: u64,
    /// Why it stopped answering. Its target adds what the console said.
    pub(super) loss: Option<Error>,
}

pub(super) type Work<'a, 's> = dyn FnMut(&mut [Started<'s>]) -> Result<()> + 'a;

/// Does `work` with every subject started, and gives a trial for each. That of a lost host has failed.
pub(super) fn start<'s>(
    runner: &Runner<'s>,
    subjects: &[usize],
    work: &mut Work<'_, 's>,
) -> Result<Vec<Measurement>> {
    let named = |&subject: &usize| {
        Ok((&*runner.subjects[subject].label.name, runner.subject(subject)?.target))
    };
    let targets = subjects.iter().map(named).collect::<Result<Vec<_>>>()?;
    start_rest(&targets, runner.context.stop, &mut Vec::new(), work)
}

/// A host lasts only for a call, so each is started inside that of the one before.
fn start_rest<'s>(
    targets: &[(&str, &dyn Target)],
    stop: &'s AtomicBool,
    started: &mut Vec<Started<'s>>,
    work: &mut Work<'_, 's>,
) -> Result<Vec<Measurement>> {
    let Some((&(label, target), rest)) = targets.split_first() else {
        return work(started).map(|()| Vec::new());
    };
    let mut later = None;
    let trial = target::measure(target, stop, &mut |host, measurement| {
        let (agent, place) = (host.server_agent(), host.place().clone());
        let (system, disk) =
            agent.call(StartTallying { place: place.clone(), side: started.len() })?;
        measurement.environment.extend(disk);
        let (settings, has_own_disk) = (measurement.environment.clone(), host.has_own_disk());
        started.push(Started {
            agent: agent.clone(),
            has_own_disk,
            place,
            system,
            settings,
            runs: 0,
            loss: None,
        });
        let ended = target.outline().hooks.around(&*agent, None, measurement, || {
            later = Some(start_rest(rest, stop, started, work)?);
            Ok(())
        });
        let Some(Started { runs, loss, .. }) = started.pop() else { return ended };
        measurement.record("pattern_runs", Metric::explaining(runs as f64, "runs", Better::Higher));
        loss.map_or(ended, Err)
    })?;
    match later {
        Some(later) => Ok([vec![trial], later].concat()),
        None => {
            let cause = trial.cause.filter(|_| trial.status == Status::Failed).unwrap_or_default();
            Err(Error::environment(format!("{label} cannot be explored: {cause}")))
        }
    }
}

/// Asks each host, by its place, and gives the replies in that order. Hosts that share a disk take
/// turns. A host that fails is marked as lost, and the error is then of the kind `Subject`.
pub(super) fn ask(hosts: &mut [Started], requests: Vec<(usize, AnyRequest)>) -> Vec<Result<Value>> {
    let agents: Vec<_> =
        hosts.iter().map(|host| (Rc::clone(&host.agent), host.has_own_disk)).collect();
    let begin = |(host, request): (usize, AnyRequest)| -> (usize, Pending) {
        let (agent, has_own_disk) = &agents[host];
        (
            host,
            if *has_own_disk { agent.begin(request) } else { Box::new(|| agent.begin(request)()) },
        )
    };
    let pending: Vec<_> = requests.into_iter().map(begin).collect();
    let finish = |(host, reply): (usize, Pending)| {
        let loss = &mut hosts[host].loss;
        match loss.clone().map_or_else(reply, Err) {
            Err(error) if error.kind() != ErrorKind::Interrupted => {
                Err(loss.insert(Error::subject(error)).clone())
            }
            reply => reply,
        }
    };
    pending.into_iter().map(finish).collect()
}
