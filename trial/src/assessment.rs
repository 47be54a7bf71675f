//! Whether a trial found each fault that it looked for.
//!
//! A fault that was assessed has a cost among the trial's metrics, and one that was not has a
//! warning. So a store of format 1 holds assessments as it is.

use std::fmt::Display;

use serde::Serialize;

use crate::units::figure;
use crate::{Better, Facts, Measurement, Metric, Status, Warning, codes};

const COST: &str = "fault_cost/";

/// Ordered so that, over several trials, the greatest stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    NotAssessed,
    Clear,
    Found,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Assessment {
    /// A finding's code, or `CODE/CASE`.
    pub fault: String,
    pub state: State,
    /// So many times the control.
    pub cost: Option<f64>,
    pub reason: String,
}

impl Assessment {
    /// The code that a finding of this fault has.
    pub fn code(&self) -> &str {
        self.fault.split_once('/').map_or(&self.fault, |(code, _)| code)
    }
}

impl Measurement {
    /// Records that a fault was measured. It is clear unless the trial has a finding of it.
    pub fn assess(&mut self, fault: &str, cost: f64) {
        self.warnings.retain(|warning| warning.unassessed.as_deref() != Some(fault));
        self.record(&format!("{COST}{fault}"), Metric::explaining(cost, "ratio", Better::Lower));
    }

    pub fn leave_unassessed(&mut self, fault: &str, reason: impl Display) {
        let remedy = format!("{fault} is neither found nor ruled out");
        let warning = Warning::new(codes::NOT_ASSESSED, reason, remedy);
        self.warn(Warning { unassessed: Some(fault.to_owned()), ..warning });
    }

    /// Records that a fault, though found under other conditions, could not be judged under these.
    pub fn leave_open_under(&mut self, code: &str, conditions: &Facts, reason: impl Display) {
        let conditions = conditions.iter().map(|(key, value)| format!(" {key}={value}"));
        let remedy = format!("{code} is not ruled out with{}", conditions.collect::<String>());
        self.warn(Warning::new(codes::PARTLY_ASSESSED, reason, remedy));
    }

    /// Why the fault could not be judged under conditions that include these, if it could not.
    pub fn why_open_under(&self, code: &str, conditions: &Facts) -> Option<&str> {
        let wanted = conditions.iter().map(|(key, value)| format!("{key}={value}"));
        let wanted: Vec<_> = wanted.chain([code.to_owned()]).collect();
        let names_all =
            |remedy: &str| wanted.iter().all(|one| remedy.split(' ').any(|word| word == one));
        let mut open =
            self.warnings.iter().filter(|warning| warning.code == codes::PARTLY_ASSESSED);
        open.find(|warning| names_all(&warning.remedy)).map(|warning| &*warning.message)
    }

    /// Lets the faults' costs decide verdicts, as headline metrics.
    pub fn make_costs_headlines(&mut self) {
        for (name, metric) in &mut self.metrics {
            metric.headline |= name.starts_with(COST);
        }
    }

    /// In a trial that is not valid, nothing counts as assessed.
    pub fn assessments(&self) -> Vec<Assessment> {
        let assessed = self.metrics.iter().filter_map(|(name, cost)| {
            let fault = name.strip_prefix(COST)?;
            let finding = self.findings().iter().find(|finding| finding.fault() == fault);
            let (state, reason) = match finding {
                _ if self.status != Status::Ok => {
                    (State::NotAssessed, self.cause.clone().unwrap_or_default())
                }
                Some(finding) => (State::Found, finding.evidence.clone()),
                None => (State::Clear, format!("it cost {} times its control", figure(cost.value))),
            };
            let cost = (state != State::NotAssessed).then_some(cost.value);
            Some(Assessment { fault: fault.into(), state, cost, reason })
        });
        let unassessed = self.warnings.iter().filter_map(|warning| {
            let (fault, reason) = (warning.unassessed.clone()?, warning.message.clone());
            Some(Assessment { fault, state: State::NotAssessed, cost: None, reason })
        });
        assessed.chain(unassessed).collect()
    }

    /// `None` if the trial did not look for that fault.
    pub fn state_of(&self, fault: &str) -> Option<State> {
        Some(self.assessments().into_iter().find(|assessment| assessment.fault == fault)?.state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Finding;

    #[test]
    fn each_fault_has_one_state_and_a_failed_trial_clears_none() {
        let mut trial = Measurement::default();
        for fault in ["a", "b/one", "b/other"] {
            trial.leave_unassessed(fault, "the disk was busy");
        }
        trial.assess("b/one", 5.0);
        trial.assess("b/other", 1.0);
        trial.add_finding(Finding::new("b", [(Finding::CASE.into(), "one".into())].into(), "", ""));
        let states =
            |trial: &Measurement| ["a", "b/one", "b/other", "c"].map(|f| trial.state_of(f));
        let [unassessed, clear, found] = [State::NotAssessed, State::Clear, State::Found].map(Some);
        assert_eq!(states(&trial), [unassessed, found, clear, None]);
        assert_eq!(trial.assessments().len(), 3);
        trial.fail("the guest died");
        assert_eq!(states(&trial), [unassessed, unassessed, unassessed, None]);
    }
}
