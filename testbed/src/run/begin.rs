//! Starting a run in the store, or finding the one to go on with.

use analysis::{NewRun, Run, RunId};
use serde::{Deserialize, Serialize};
use trial::units::Rate;
use trial::{Context, Result};

use super::{Runner, ladder};
use crate::experiment::Rates;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resume {
    None,
    Unfinished,
    Any,
}

pub(crate) struct Begun {
    pub(crate) run: RunId,
    pub(crate) rates: Vec<Rate>,
}

/// What a run settled at its start, kept with it so that it can be resumed.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settled {
    /// Empty for a run of the experiment as it is.
    #[serde(default)]
    pub(crate) purpose: String,
    pub(crate) labels: Vec<String>,
    /// How the targets fell short of the experiment. Rates suit only targets that fall short alike.
    shortfalls: Vec<String>,
    rates: Vec<Rate>,
}

impl Runner<'_> {
    /// Of this experiment, the latest first.
    pub(crate) fn earlier_runs(&self) -> Result<Vec<(Run, Settled)>> {
        let identity = self.experiment.identity();
        let own =
            self.store()?.runs()?.into_iter().rev().filter(|run| run.about.identity == identity);
        let runs = own.filter_map(|run| {
            serde_json::from_str(&run.about.plan).ok().map(|settled| (run, settled))
        });
        Ok(runs
            .filter(|(_, settled): &(Run, Settled)| settled.shortfalls == self.notices)
            .collect())
    }

    pub(crate) fn begin(&self, purpose: &str, subjects: &[usize], resume: Resume) -> Result<Begun> {
        let labels: Vec<_> =
            subjects.iter().map(|&subject| self.subjects[subject].label.name.clone()).collect();
        let earlier = self.earlier_runs()?;
        let goes_on = |(run, settled): &&(Run, Settled)| {
            settled.purpose == purpose
                && settled.labels == labels
                && (resume == Resume::Any || resume == Resume::Unfinished && run.finished.is_none())
        };
        if let Some((run, settled)) = earlier.iter().find(goes_on) {
            return Ok(Begun { run: run.id, rates: settled.rates.clone() });
        } else if resume == Resume::Any {
            self.note(
                "this experiment has no run with these labels to resume; starting one".into(),
            );
        }
        let mut notices = self.notices.clone();
        let rates = match (
            &self.workload.settings.load.rates,
            earlier.iter().find(|(run, _)| run.trials.valid > 0 || run.trials.total() == 0),
        ) {
            _ if self.workload.settings.servers.is_empty() => Vec::new(),
            (Rates::Search, _) => Vec::new(),
            (Rates::Fixed(rates), _) => rates.clone(),
            (Rates::Auto, Some((run, settled))) => {
                self.note(format!(
                    "keeping the rates of run {}, so that the two can be compared",
                    run.id
                ));
                notices.clone_from(&run.about.notices);
                settled.rates.clone()
            }
            (Rates::Auto, None) => ladder::find(self, &mut notices)?,
        };
        let settled =
            Settled { purpose: purpose.into(), labels, shortfalls: self.notices.clone(), rates };
        let mut about = NewRun::new(&self.experiment.name, &self.options.command);
        about.experiment.clone_from(&self.experiment.text);
        about.identity = self.experiment.identity();
        about.plan = serde_json::to_string(&settled).context("cannot encode the plan")?;
        about.notices = notices;
        let run = self.store()?.begin_run(&about)?;
        Ok(Begun { run, rates: settled.rates })
    }
}
