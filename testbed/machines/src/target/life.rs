//! The life cycle of a trial's machine, which is the same for every kind of target.
//!
//! A fault of the system under test gives a failed measurement, and not an error.

use agent::requests::{InterruptHook, RunHook, StartHook};
use agent::{Call, Peer};
use trial::{ErrorKind, Measurement, Result, Warning, codes, redact};

use super::{Hooks, Start, Target};
use crate::machine::Machine;

/// A trial that has begun.
pub struct Booted {
    /// `None` if the system did not come up. The measurement then tells why.
    pub machine: Option<Machine>,
    pub measurement: Measurement,
}

pub fn boot(target: &dyn Target, start: Start) -> Result<Booted> {
    let mut booted = Booted { machine: None, measurement: Measurement::default() };
    let Booted { machine, measurement } = &mut booted;
    if let Some(flaw) = &target.identity().flaw {
        measurement.warn(Warning::invalidating(codes::NOT_A_KERNEL, flaw, "name a kernel's image"));
        return Ok(booted);
    }
    let outcome = target.boot(start, measurement).and_then(|started| {
        let machine = machine.insert(started);
        // A mail about a finding is written from it.
        redact::facts(&mut measurement.environment);
        let Some(script) = target.outline().hooks.before.clone() else { return Ok(()) };
        measurement
            .attachments
            .insert("before_trial".into(), machine.server.call(RunHook { script })?);
        // The command may have read the files.
        machine.evict(measurement)
    });
    match outcome {
        Ok(()) => Ok(booted),
        failure => Ok(Booted { machine: None, measurement: booted.shut_down(failure)? }),
    }
}

impl Booted {
    /// `outcome` is that of the work that was done on the machine.
    pub fn shut_down(self, mut outcome: Result<()>) -> Result<Measurement> {
        let Self { machine, mut measurement } = self;
        if let Some(Machine { server, generator, host, .. }) = machine {
            drop((server, generator));
            outcome = host.shut_down(outcome, &mut measurement);
        }
        match outcome {
            Err(error) if error.kind() == ErrorKind::Subject => measurement.fail(error),
            outcome => outcome?,
        }
        Ok(measurement)
    }
}

/// One trial of any kind.
pub fn measure(
    target: &dyn Target,
    start: Start,
    work: impl FnOnce(&mut Machine, &mut Measurement) -> Result<()>,
) -> Result<Measurement> {
    let mut booted = boot(target, start)?;
    let outcome =
        booted.machine.as_mut().map_or(Ok(()), |machine| work(machine, &mut booted.measurement));
    booted.shut_down(outcome)
}

impl Hooks {
    /// Starts the `during_trial` command, if there is one. Calling the result ends it, and keeps its output.
    pub fn start_during<'a>(
        &self,
        agent: &'a dyn Peer,
        subject_pid: Option<u32>,
    ) -> Result<impl FnOnce(&mut Measurement) -> Result<()> + use<'a>> {
        let hook = self
            .during
            .clone()
            .map(|script| agent.call(StartHook { script, subject_pid }))
            .transpose()?;
        Ok(move |measurement: &mut Measurement| {
            let output = hook.map(|hook| agent.call(InterruptHook { hook })).transpose()?;
            measurement.attachments.extend(output.map(|output| ("during_trial".into(), output)));
            Ok(())
        })
    }

    /// Does `work` with the `during_trial` command running beside it.
    pub fn around<T>(
        &self,
        agent: &dyn Peer,
        subject_pid: Option<u32>,
        measurement: &mut Measurement,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let finish = self.start_during(agent, subject_pid)?;
        let result = work()?;
        finish(measurement).map(|()| result)
    }
}
