//! Faults against labels: which system has which, and what each has that the one before had not.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use trial::units::figure;
use trial::{Assessment, State};

use crate::wording::listed;
use crate::{Results, Table, row};

/// What one label's trials say of one fault.
#[derive(Clone, Debug, Serialize)]
pub struct Score {
    pub label: String,
    /// Found if any trial found it, and otherwise clear if any was. The cost is the median of those.
    #[serde(flatten)]
    pub assessment: Assessment,
    /// The trials that ended so, and all that looked for the fault.
    pub trials: [usize; 2],
    /// Whether it is found here, and was clear in the label before.
    pub new: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Scorecard {
    /// Label by label, and within each in the order of the faults' names.
    pub scores: Vec<Score>,
}

impl Results {
    /// One score for each fault that this label's trials looked for.
    pub(crate) fn scores(&self) -> Vec<Score> {
        let mut by_fault = BTreeMap::<String, Vec<Assessment>>::new();
        let trials = self.benchmarks.iter().flat_map(|repeats| &repeats.trials);
        for assessment in trials.flat_map(|trial| trial.measurement.assessments()) {
            by_fault.entry(assessment.fault.clone()).or_default().push(assessment);
        }
        let score = |mut all: Vec<Assessment>| {
            let (looked, state) = (all.len(), all.iter().map(|one| one.state).max()?);
            all.retain(|one| one.state == state);
            all.sort_by(|a, b| a.cost.unwrap_or(0.0).total_cmp(&b.cost.unwrap_or(0.0)));
            let trials = [all.len(), looked];
            let assessment = all.swap_remove((all.len() - 1) / 2);
            Some(Score { label: self.label.clone(), assessment, trials, new: false })
        };
        by_fault.into_values().filter_map(score).collect()
    }
}

impl Scorecard {
    /// `all` goes from old to new.
    pub fn of(all: &[Results]) -> Self {
        let (mut scores, mut before) = (Vec::new(), Vec::new());
        for mut own in all.iter().map(Results::scores).filter(|own| !own.is_empty()) {
            for score in &mut own {
                let was_clear = state_in(&before, &score.assessment.fault) == Some(State::Clear);
                score.new = was_clear && score.assessment.state == State::Found;
            }
            scores.append(&mut before);
            before = own;
        }
        scores.append(&mut before);
        Self { scores }
    }

    fn columns(&self) -> Vec<&[Score]> {
        self.scores.chunk_by(|a, b| a.label == b.label).collect()
    }

    pub(crate) fn labels(&self) -> Vec<&str> {
        self.columns().iter().map(|column| &*column[0].label).collect()
    }

    /// Each fault, with its score under each label that looked for it.
    pub(crate) fn rows(&self) -> Vec<(&str, Vec<Option<&Score>>)> {
        let faults: BTreeSet<&str> =
            self.scores.iter().map(|score| &*score.assessment.fault).collect();
        let columns = self.columns();
        let row = |fault| (fault, columns.iter().map(|&column| score_in(column, fault)).collect());
        faults.into_iter().map(row).collect()
    }

    pub fn table(&self) -> Table {
        let header = [row!["fault"], self.labels().into_iter().map(Into::into).collect()].concat();
        let rows = self.rows().into_iter().map(|(fault, scores)| {
            let cells = scores.into_iter().map(|score| score.map_or("–".into(), Score::cell));
            [row![fault], cells.collect()].concat()
        });
        let columns = header.len();
        Table::new(header, columns, rows)
    }

    /// What changed from each label to the next, the latest step first.
    pub fn sentences(&self) -> Vec<String> {
        let step = |pair: &[&[Score]]| {
            let [old, new] = [pair[0], pair[1]];
            let going = |from: &[Option<State>], to: State| {
                let fits = |score: &&Score| {
                    score.assessment.state == to
                        && from.contains(&state_in(old, &score.assessment.fault))
                };
                listed(new.iter().filter(fits).map(Score::name), usize::MAX)
            };
            let parts = [
                ("newly has", going(&[Some(State::Clear)], State::Found)),
                (
                    "has, where that was not assessed,",
                    going(&[None, Some(State::NotAssessed)], State::Found),
                ),
                ("no longer has", going(&[Some(State::Found)], State::Clear)),
                (
                    "was not assessed for",
                    going(&[Some(State::Clear), Some(State::Found)], State::NotAssessed),
                ),
            ];
            let parts = parts.into_iter().filter(|(_, faults)| !faults.is_empty());
            let parts: Vec<_> = parts.map(|(verb, faults)| format!("{verb} {faults}")).collect();
            let changes = match parts.is_empty() {
                true => "differs in none of the faults that were assessed".into(),
                false => parts.join("; and it "),
            };
            format!("Against {}, {} {changes}.", old[0].label, new[0].label)
        };
        self.columns().windows(2).rev().map(step).collect()
    }
}

fn score_in<'a>(scores: &'a [Score], fault: &str) -> Option<&'a Score> {
    scores.iter().find(|score| score.assessment.fault == fault)
}

pub(crate) fn state_in(scores: &[Score], fault: &str) -> Option<State> {
    Some(score_in(scores, fault)?.assessment.state)
}

impl Score {
    /// The cost of a fault that was found.
    fn cost(&self) -> Option<String> {
        let cost = self.assessment.cost.filter(|_| self.assessment.state == State::Found)?;
        Some(format!("{}x", figure((10.0 * cost).round() / 10.0)))
    }

    fn name(&self) -> String {
        let fault = &self.assessment.fault;
        self.cost().map_or(fault.clone(), |cost| format!("{fault} ({cost})"))
    }

    pub(crate) fn cell(&self) -> String {
        let state = match self.assessment.state {
            State::Found if self.new => "NEW",
            State::Found => "found",
            State::Clear => "clear",
            State::NotAssessed => "not assessed",
        };
        let state = self.cost().map_or(state.into(), |cost| format!("{state} {cost}"));
        match self.trials {
            [agreed, looked] if agreed < looked => format!("{state} ({agreed} of {looked})"),
            _ => state,
        }
    }
}
