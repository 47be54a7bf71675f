//! Starting a run in the store, or finding the one to go on with.

use analysis::{NewRun, Run, RunId};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trial::units::Rate;
use trial::{Context, Result};

use super::Runner;
use crate::guest::NoKvm;
use crate::spec::Disk;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resume {
    None,
    Unfinished,
    Any,
}

pub(crate) struct Begun {
    pub(crate) run: RunId,
    pub(crate) rates: Vec<Rate>,
    /// The last [`Runner::checkpoint`] of a run that goes on.
    pub(crate) checkpoint: Option<Value>,
}

/// What a run settled at its start, kept with it so that it can be resumed.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settled {
    /// What the run is for; empty for a run of the experiment as it is.
    #[serde(default)]
    pub(crate) purpose: String,
    pub(crate) labels: Vec<String>,
    /// How the targets fell short of the experiment. Rates suit only targets that fall short alike.
    shortfalls: Vec<String>,
    rates: Vec<Rate>,
    /// What `disk = "auto"` stood for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    disk: Option<Disk>,
    /// How far a run has got, if its trials do not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) checkpoint: Option<Value>,
}

impl Runner<'_> {
    fn shortfalls(&self) -> Vec<String> {
        self.notices.iter().map(|notice| NoKvm::without_reason(notice)).collect()
    }

    /// The runs of this experiment, the latest first.
    pub(super) fn own_runs(&self) -> Result<Vec<Run>> {
        let identity = self.context.experiment.identity();
        Ok(self
            .store()?
            .runs()?
            .into_iter()
            .rev()
            .filter(|run| run.about.identity == identity)
            .collect())
    }

    /// Those of its own runs whose targets fell short of the experiment as this one's do.
    pub(crate) fn earlier_runs(&self) -> Result<Vec<(Run, Settled)>> {
        let runs = self.own_runs()?.into_iter().filter_map(|run| {
            serde_json::from_str(&run.about.plan).ok().map(|settled| (run, settled))
        });
        Ok(runs
            .filter(|(_, settled): &(Run, Settled)| settled.shortfalls == self.shortfalls())
            .collect())
    }

    /// The disk that the latest run of this experiment was given, if it left that open.
    pub(super) fn earlier_disk(&self) -> Result<Option<Disk>> {
        let disk = |run: &Run| serde_json::from_str::<Settled>(&run.about.plan).ok()?.disk;
        Ok(self.own_runs()?.iter().find_map(disk))
    }

    pub(crate) fn begin(&self, purpose: &str, subjects: &[usize], resume: Resume) -> Result<Begun> {
        let begun = self.find_or_start(purpose, subjects, resume)?;
        self.claims.borrow_mut().push(self.store()?.claim(begun.run)?);
        Ok(begun)
    }

    fn find_or_start(&self, purpose: &str, subjects: &[usize], resume: Resume) -> Result<Begun> {
        let labels: Vec<_> =
            subjects.iter().map(|&subject| self.subjects[subject].label.name.clone()).collect();
        let earlier = self.earlier_runs()?;
        let goes_on = |(run, settled): &&(Run, Settled)| {
            settled.purpose == purpose
                && settled.labels == labels
                && (resume == Resume::Any || resume == Resume::Unfinished && run.finished.is_none())
        };
        if let Some((run, settled)) = earlier.iter().find(goes_on) {
            return Ok(Begun {
                run: run.id,
                rates: settled.rates.clone(),
                checkpoint: settled.checkpoint.clone(),
            });
        } else if resume == Resume::Any {
            self.note(
                "this experiment has no run with these labels to resume; starting one".into(),
            );
        }
        let mut notices = self.notices.clone();
        let experiment = self.context.experiment;
        let workload = &experiment.workload;
        let rates = match earlier
            .iter()
            .find(|(run, _)| run.trials.valid > 0 || run.trials.total() == 0)
        {
            _ if workload.servers.is_empty() => Vec::new(),
            _ if !workload.needs_ladder() => workload.listed_rates().unwrap_or_default().to_vec(),
            Some((run, settled)) => {
                self.note(format!(
                    "keeping the rates of run {}, so that the two can be compared",
                    run.id
                ));
                notices.clone_from(&run.about.notices);
                settled.rates.clone()
            }
            None => {
                workload.find_rates(&self.subject(0)?, &|text| self.note(text), &mut notices)?
            }
        };
        let settled = Settled {
            purpose: purpose.into(),
            labels,
            shortfalls: self.shortfalls(),
            rates,
            disk: self.sized_disk,
            checkpoint: None,
        };
        let mut about = NewRun::new(&experiment.name, &self.context.options.command);
        about.experiment.clone_from(&experiment.text);
        about.identity = experiment.identity();
        about.plan = serde_json::to_string(&settled).context("cannot encode the plan")?;
        about.notices = notices;
        let run = self.store()?.begin_run(&about)?;
        Ok(Begun { run, rates: settled.rates, checkpoint: None })
    }

    pub(crate) fn checkpoint(&self, run: RunId, state: &impl Serialize) -> Result<()> {
        let store = self.store()?;
        let mut settled: Settled =
            serde_json::from_str(&store.run(run)?.about.plan).context("cannot read the plan")?;
        settled.checkpoint = Some(serde_json::to_value(state).context("cannot encode the plan")?);
        store.revise_plan(run, &serde_json::to_string(&settled).context("cannot encode the plan")?)
    }
}
