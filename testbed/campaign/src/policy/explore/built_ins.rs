//! Whether a built-in scenario already covers a lead.

use std::time::Duration;

use agent::requests::StageScenario;
use probes::search::Class;
use probes::{Counting, Outcome, Scenario};
use trial::{ErrorKind, Facts, Measurement, Result, State as Assessed};

use super::Expedition;
use super::crews::Member;
use super::leads::Lead;
use super::round::Round;
use super::state::State;

/// A guess at how long a built-in scenario of that class takes.
fn typical_time(class: Class) -> Duration {
    Duration::from_secs(if class == Class::Eviction { 30 } else { 3 })
}

impl Round<'_> {
    /// Runs one that has not been tried, if there is time.
    pub(super) fn try_a_built_in(&mut self) -> Result<()> {
        let has_time =
            |lead: &&Lead| self.has_time(Class::EvictionFree, typical_time(lead.sketch.class()));
        let mut likenesses =
            self.state.leads.iter().filter(has_time).flat_map(|lead| &lead.likenesses);
        let untried = likenesses.find(|fault| !self.state.built_ins.contains_key(*fault));
        let code = untried.and_then(|fault| fault.split('/').next());
        code.and_then(Scenario::built_in).map_or(Ok(()), |scenario| self.run_built_in(scenario))
    }

    fn run_built_in(&mut self, scenario: &Scenario) -> Result<()> {
        let first_crew = self.crews.members.iter().take(self.expedition.subjects.len()).enumerate();
        let stage = |member: &Member| StageScenario {
            text: scenario.text().into(),
            place: member.place.clone(),
            counting: Counting::Nothing,
        };
        let requests = first_crew.map(|(place, member)| (place, stage(member))).collect();
        let trial = |reply: Result<(Outcome, Facts)>| {
            let mut trial = Measurement::default();
            scenario.record(&reply?.0, &Facts::new(), &mut trial);
            Ok(trial)
        };
        let trials: Result<Vec<_>> = self.crews.ask(requests)?.into_iter().map(trial).collect();
        // One that lost a host is not tried again; one that was interrupted is.
        if trials.as_ref().is_err_and(|error| error.kind() != ErrorKind::Subject) {
            return trials.map(drop);
        }
        for fault in scenario.faults() {
            let has_it = |trial: &Measurement| {
                let state = trial.state_of(&fault).filter(|&state| state != Assessed::NotAssessed);
                state.map(|state| state == Assessed::Found)
            };
            self.state
                .built_ins
                .insert(fault.clone(), trials.iter().flatten().map(has_it).collect());
        }
        trials.map(drop)
    }
}

impl Expedition<'_> {
    /// The built-in fault that the worse side has and the better has not, if one is like the lead.
    pub(super) fn cover(&self, lead: &Lead, state: &State) -> Option<String> {
        let [worse, better] = lead.sign.pair().map(|side| self.sides.host(side));
        let covers = |fault: &&String| {
            let has = |host: Option<usize>| *state.built_ins.get(*fault)?.get(host?)?;
            has(worse) == Some(true) && (self.sides.labels.len() == 1 || has(better) == Some(false))
        };
        lead.likenesses.iter().find(covers).cloned()
    }
}
