//! A scenario as a trial of its own, and what that shares with the cache probe.

use std::time::Duration;

use agent::Call;
use agent::requests::StageScenario;
use agent::spec::{Digest, Equipment};
use machines::{Machine, Outline};
use probes::{Counting, Outcome, Scenario};
use trial::metrics::INSTRUCTIONS;
use trial::{Benchmark, Facts, Measurement, Result, State, Status, Warning, codes};

use crate::bench::{Bench, Needs, Subject};

/// The built-in ones take about this long each, under emulation.
pub(super) const TYPICAL_TIME: Duration = Duration::from_secs(8);

#[derive(Clone, Debug)]
pub(crate) struct ScenarioBench {
    pub(crate) scenario: Scenario,
    /// What `--scenario` takes for it: its name, or its file.
    pub(crate) argument: String,
}

impl Bench for ScenarioBench {
    fn benchmark(&self) -> Benchmark {
        let parameters =
            [("kind", "scenario".to_owned()), ("pattern", Digest::of(&self.scenario.essence()))];
        let parameters = Facts::from(parameters.map(|(key, value)| (key.into(), value)));
        Benchmark::new(format!("scenario/{}", self.scenario.code()), parameters)
    }

    fn only_counts(&self) -> bool {
        true
    }

    fn needs(&self, _cache_bytes: u64) -> Needs {
        Needs {
            equipment: Equipment::for_scenarios(),
            scenarios: vec![self.scenario.clone()],
            ..Needs::default()
        }
    }

    fn typical_time(&self, outline: &Outline) -> Result<Duration> {
        Ok(outline.typical_start + TYPICAL_TIME)
    }

    fn seeking(&self, code: &str) -> Option<Box<dyn Bench>> {
        (code == self.scenario.code()).then(|| Box::new(self.clone()) as _)
    }

    fn measure(&self, subject: &Subject) -> Result<Measurement> {
        let mut measurement = subject.trial(|machine, measurement| {
            let agent = machine.server.clone();
            let hooks = &subject.outline().hooks;
            let ask = || ask(&self.scenario, machine, subject.counting(Counting::Profiles));
            let reply = hooks.around(&*agent, None, measurement, ask)?;
            record(&self.scenario, reply, measurement);
            add_up_instructions(&self.scenario, measurement);
            Ok(())
        })?;
        account_for(&self.scenario, &mut measurement);
        let assessments = measurement.assessments();
        if measurement.status == Status::Ok
            && assessments.iter().all(|assessment| assessment.state == State::NotAssessed)
        {
            let remedy = "see why each case was not assessed";
            measurement.warn(Warning::invalidating(
                codes::NOTHING_ASSESSED,
                "the scenario showed nothing",
                remedy,
            ));
        }
        measurement.make_costs_headlines();
        measurement.set_reproduce(|_| command(subject, Some(&self.argument)));
        Ok(measurement)
    }
}

/// Makes the instructions of all its cases a headline. An only case's profile goes with that.
fn add_up_instructions(scenario: &Scenario, measurement: &mut Measurement) {
    let parts = scenario.faults().map(|fault| format!("{}/{fault}", INSTRUCTIONS.name()));
    let parts = Vec::from_iter(parts);
    let sum: Option<f64> = parts.iter().map(|part| measurement.value(part)).sum();
    measurement.set(&INSTRUCTIONS, sum.unwrap_or(f64::NAN));
    if let [only] = &parts[..] {
        measurement.metrics.remove(only);
        let profile = measurement.profiles.remove(only);
        measurement.profiles.extend(profile.map(|profile| (INSTRUCTIONS.name().into(), profile)));
    }
}

pub(super) fn ask(
    scenario: &Scenario,
    machine: &Machine,
    counting: Counting,
) -> Result<(Outcome, Facts)> {
    let request =
        StageScenario { text: scenario.text().into(), place: machine.place.clone(), counting };
    machine.server.call_watching(request, Scenario::LONGEST, None)
}

pub(super) fn record(
    scenario: &Scenario,
    (outcome, disk): (Outcome, Facts),
    measurement: &mut Measurement,
) {
    let mut settings = measurement.environment.clone();
    settings.extend(disk);
    scenario.record(&outcome, &settings, measurement);
}

/// Marks as not assessed whatever a trial ended before it reached.
pub(super) fn account_for(scenario: &Scenario, measurement: &mut Measurement) {
    if let Some(cause) = measurement.cause.clone() {
        let reason = cause.lines().next().unwrap_or_default();
        scenario.record(&Outcome::not_run(reason), &Facts::new(), measurement);
    }
}

/// The command that makes a finding again: the probe's where its options can describe the target,
/// and otherwise that of the whole run.
pub(super) fn command(subject: &Subject, scenario: Option<&str>) -> String {
    let probe = subject.target.identity().probe_options.as_ref().and_then(|options| {
        let words = ["coldserve", "probe", "cache"].into_iter();
        let scenario = scenario.into_iter().flat_map(|scenario| ["--scenario", scenario]);
        shlex::try_join(words.chain(options.iter().map(String::as_str)).chain(scenario)).ok()
    });
    probe.unwrap_or_else(|| subject.command.into())
}
