//! Starting a run in the store, or finding the one to go on with.

use std::collections::BTreeSet;

use analysis::{NewRun, Purpose, Run, RunId};
use machines::Start;
use serde::Serialize;
use trial::units::Rate;
use trial::{Context, Result, Shortfall};

use super::{Progress, Scheduler};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resume {
    None,
    Unfinished,
    Any,
}

impl Scheduler<'_> {
    fn shortfalls(&self) -> BTreeSet<Shortfall> {
        self.shortfalls.iter().map(|&(shortfall, _)| shortfall).collect()
    }

    /// The runs of this experiment, the latest first. A run's benchmarks tell whether the files that
    /// the experiment names were the same. An exploration makes its own, so it goes only with its like.
    pub(super) fn own_runs(&self, purpose: &Purpose) -> Result<Vec<Run>> {
        let (experiment, store, mut own) = (self.context.experiment, self.store()?, Vec::new());
        let mut is_own_text = experiment.recogniser();
        for run in store.runs()?.into_iter().rev().filter(|run| is_own_text(&run.about.experiment))
        {
            let benches = experiment.benches(&run.about.rates);
            let benchmarks = BTreeSet::from_iter(benches.iter().map(|bench| bench.benchmark()));
            let is_own = match run.about.purpose {
                Purpose::Exploration(_) => run.about.purpose == *purpose,
                _ => store.benchmarks_of(run.id)?.iter().all(|stored| benchmarks.contains(stored)),
            };
            own.extend(is_own.then_some(run));
        }
        Ok(own)
    }

    /// Those of its own runs whose targets fell short of the experiment as this one's do.
    pub(crate) fn earlier_runs(&self, purpose: &Purpose) -> Result<Vec<Run>> {
        Ok(self
            .own_runs(purpose)?
            .into_iter()
            .filter(|run| run.about.shortfalls == self.shortfalls())
            .collect())
    }

    pub(crate) fn begin(
        &self,
        purpose: Purpose,
        subjects: &[usize],
        resume: Resume,
    ) -> Result<Run> {
        let (store, earlier) = (self.store()?, self.earlier_runs(&purpose)?);
        let labels = Vec::from_iter(subjects.iter().map(|&subject| self.label(subject).clone()));
        let goes_on = |run: &&Run| {
            (&run.about.purpose, &run.about.labels) == (&purpose, &labels)
                && (resume == Resume::Any || resume == Resume::Unfinished && run.finished.is_none())
        };
        let run = match earlier.iter().find(goes_on) {
            Some(run) => run.id,
            None => {
                if resume == Resume::Any {
                    self.note(
                        "this experiment has no run with these labels to resume; starting one",
                    );
                }
                store.begin_run(&self.new_run(purpose, labels, &earlier)?)?
            }
        };
        self.claims.borrow_mut().push(store.claim(run)?);
        (self.context.session.progress)(Progress::Begun(run));
        store.run(run)
    }

    fn new_run(&self, purpose: Purpose, labels: Vec<String>, earlier: &[Run]) -> Result<NewRun> {
        let experiment = self.context.experiment;
        let mut notices = Vec::from_iter(self.shortfalls.iter().map(|(_, notice)| notice.clone()));
        Ok(NewRun {
            name: experiment.name.clone(),
            command: self.context.session.command.clone(),
            experiment: experiment.text.clone(),
            purpose,
            labels,
            shortfalls: self.shortfalls(),
            rates: self.rates(earlier, &mut notices)?,
            disk: self
                .sized_disk
                .map(serde_json::to_value)
                .transpose()
                .context("cannot encode the disk")?,
            notices,
        })
    }

    fn rates(&self, earlier: &[Run], notices: &mut Vec<String>) -> Result<Vec<Rate>> {
        let workload = &self.context.experiment.workload;
        if !workload.needs_ladder() {
            return Ok(workload
                .listed_rates()
                .filter(|_| !workload.servers.is_empty())
                .unwrap_or_default()
                .into());
        }
        let has_suited = |run: &&Run| {
            !run.about.rates.is_empty() && (run.trials.valid > 0 || run.trials.total() == 0)
        };
        if let Some(run) = earlier.iter().find(has_suited) {
            self.note(format!(
                "keeping the rates of run {}, so that the two can be compared",
                run.id
            ));
            notices.clone_from(&run.about.notices);
            return Ok(run.about.rates.clone());
        }
        let (rates, lowered) = self.alone(|| {
            let subject = self.context.subject(self.take_turn(0)?, Start::Timed, self.deadline);
            let mut lowered = Vec::new();
            Ok((workload.find_rates(&subject, &|text| self.note(text), &mut lowered)?, lowered))
        })?;
        notices.extend(lowered);
        Ok(rates)
    }

    /// Keeps how far a run has got, where its trials do not tell.
    pub(crate) fn checkpoint(&self, run: RunId, state: &impl Serialize) -> Result<()> {
        self.store()?
            .checkpoint(run, &serde_json::to_value(state).context("cannot encode a checkpoint")?)
    }
}
