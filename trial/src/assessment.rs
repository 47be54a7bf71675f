//! Whether a trial found each fault that it looked for.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::units::figure;
use crate::{Better, Facts, Measurement, Metric, Status, Warning, codes};

/// What a trial recorded of a fault. Its findings and its status make this an [`Assessment`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FaultRecord {
    Assessed {
        /// The cache probe of the first release kept no cost.
        cost: Option<f64>,
        /// Whether the cost decides verdicts.
        headline: bool,
        /// The conditions under which the fault could not be judged, each with the reason.
        open_under: Vec<(Facts, String)>,
    },
    NotAssessed(String),
}

impl FaultRecord {
    /// The start of the name under which a fault's cost is shown among the metrics.
    pub const COST_PREFIX: &str = "fault_cost/";

    pub fn assessed(cost: Option<f64>) -> Self {
        Self::Assessed { cost, headline: false, open_under: Vec::new() }
    }

    pub(crate) fn cost(&self) -> Option<Metric> {
        let Self::Assessed { cost, headline, .. } = *self else { return None };
        Some(Metric::new(cost?, "ratio", Better::Lower, headline))
    }

    /// Each reason that leaves the fault in doubt, with its warning's code and any conditions.
    pub(crate) fn doubts(&self) -> Vec<(&'static str, &str, Option<&Facts>)> {
        match self {
            Self::NotAssessed(reason) => vec![(codes::NOT_ASSESSED, reason, None)],
            Self::Assessed { open_under, .. } => open_under
                .iter()
                .map(|(conditions, reason)| (codes::PARTLY_ASSESSED, &**reason, Some(conditions)))
                .collect(),
        }
    }
}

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
        match cost.is_finite() {
            true => self.add_fault(fault.into(), FaultRecord::assessed(Some(cost))),
            false => self.leave_unassessed(fault, "its cost could not be measured"),
        }
    }

    pub fn leave_unassessed(&mut self, fault: &str, reason: impl Display) {
        self.add_fault(fault.into(), FaultRecord::NotAssessed(reason.to_string()));
    }

    /// A failure to assess a fault never replaces what is already known of it.
    pub(crate) fn add_fault(&mut self, fault: String, record: FaultRecord) {
        if matches!(record, FaultRecord::Assessed { .. }) || !self.faults.contains_key(&fault) {
            self.faults.insert(fault, record);
        }
    }

    /// Records that a fault, though assessed under other conditions, could not be judged under these.
    pub fn leave_open_under(&mut self, code: &str, conditions: &Facts, reason: impl Display) {
        match self.faults.get_mut(code) {
            Some(FaultRecord::Assessed { open_under, .. }) => {
                open_under.push((conditions.clone(), reason.to_string()));
            }
            _ => self.leave_unassessed(code, reason),
        }
    }

    /// Why the fault could not be judged under conditions that include these, if it could not.
    pub fn why_open_under(&self, code: &str, conditions: &Facts) -> Option<&str> {
        let FaultRecord::Assessed { open_under, .. } = self.faults.get(code)? else { return None };
        let includes =
            |open: &Facts| conditions.iter().all(|(key, value)| open.get(key) == Some(value));
        open_under.iter().find(|(open, _)| includes(open)).map(|(_, reason)| &**reason)
    }

    /// Its warnings, and then one for each fault that it left in doubt.
    pub fn all_warnings(&self) -> Vec<Warning> {
        let mut all = self.warnings.clone();
        for (fault, record) in &self.faults {
            for (code, reason, conditions) in record.doubts() {
                let pairs = conditions.into_iter().flatten();
                let with: String = pairs.map(|(key, value)| format!(" {key}={value}")).collect();
                let remedy = match conditions {
                    Some(_) => format!("{fault} is not ruled out with{with}"),
                    None => format!("{fault} is neither found nor ruled out"),
                };
                all.push(Warning::new(code, reason, remedy));
            }
        }
        all
    }

    /// Each fault's cost as the metric `fault_cost/FAULT`.
    pub fn costs(&self) -> impl Iterator<Item = (String, Metric)> {
        self.faults.iter().filter_map(|(fault, record)| {
            Some((format!("{}{fault}", FaultRecord::COST_PREFIX), record.cost()?))
        })
    }

    /// Lets the faults' costs decide verdicts, as headline metrics.
    pub fn make_costs_headlines(&mut self) {
        Vec::from_iter(self.costs()).iter().for_each(|(name, _)| self.make_headline(name));
    }

    /// Lets a metric or a fault's cost decide verdicts, if the trial has it.
    pub fn make_headline(&mut self, metric: &str) {
        let fault = metric.strip_prefix(FaultRecord::COST_PREFIX);
        let record = fault.and_then(|fault| self.faults.get_mut(fault));
        if let Some(FaultRecord::Assessed { headline, .. }) = record {
            *headline = true;
        } else if let Some(metric) = self.metrics.get_mut(metric) {
            metric.headline = true;
        }
    }

    /// In a trial that is not valid, nothing counts as assessed.
    pub fn assessments(&self) -> Vec<Assessment> {
        let assessment = |(fault, record): (&String, &FaultRecord)| {
            let cost = record.cost().map(|cost| cost.value).filter(|_| self.status == Status::Ok);
            let finding = self.findings.iter().find(|finding| finding.fault() == *fault);
            let (state, reason) = match (record, finding, cost) {
                (FaultRecord::NotAssessed(reason), ..) => (State::NotAssessed, reason.clone()),
                _ if self.status != Status::Ok => {
                    (State::NotAssessed, self.cause.clone().unwrap_or_default())
                }
                (_, Some(finding), _) => (State::Found, finding.evidence.clone()),
                (_, None, Some(cost)) => {
                    (State::Clear, format!("it cost {} times its control", figure(cost)))
                }
                (_, None, None) => (State::Clear, "the probe did not find it".into()),
            };
            Assessment { fault: fault.clone(), state, cost, reason }
        };
        self.faults.iter().map(assessment).collect()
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
        assert_eq!(trial.value("fault_cost/b/one"), Some(5.0));
        assert_eq!(trial.doubts(), [codes::NOT_ASSESSED].into());
        trial.fail("the guest died");
        assert_eq!(states(&trial), [unassessed, unassessed, unassessed, None]);
    }
}
