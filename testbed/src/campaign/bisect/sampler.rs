//! A kernel's next sample: from the store if it is there, and otherwise from new trials.

use std::collections::{BTreeMap, HashMap};

use analysis::{Estimate, RunId};
use trial::units::figure;
use trial::{
    Error, ErrorKind, Facts, Finding, Measurement, Result, State, Status, codes, emulation,
};

use super::Symptom;
use super::suspects::Row;
use crate::bench::Bench;
use crate::campaign::run::Runner;
use crate::guest::kernel::KernelChoice;
use crate::target::TargetSettings;

/// One sample of a spread is the coefficient of variation of so many trials.
const TRIALS_PER_SPREAD: usize = 5;
/// After so many trials in a row without a figure, a kernel is skipped.
const ATTEMPTS: usize = 3;

pub(super) struct Sampler<'a> {
    pub(super) runner: Runner<'a>,
    table: TargetSettings,
    symptom: &'a Symptom,
    /// These three go by a kernel's name in its row.
    subjects: HashMap<String, usize>,
    samples: HashMap<String, Vec<f64>>,
    pub(super) skipped: Facts,
    /// The trials are counted by label, which two kernels share if their images are equal.
    trials_used: HashMap<String, u32>,
    has_seen_a_figure: bool,
    void_trials: usize,
    /// How many of the trials that gave a figure had each doubt.
    pub(super) doubts: BTreeMap<String, usize>,
}

impl<'a> Sampler<'a> {
    pub(super) fn new(runner: Runner<'a>, table: TargetSettings, symptom: &'a Symptom) -> Self {
        let (subjects, samples, skipped, trials_used) = Default::default();
        Self {
            runner,
            table,
            symptom,
            subjects,
            samples,
            skipped,
            trials_used,
            has_seen_a_figure: false,
            void_trials: 0,
            doubts: BTreeMap::new(),
        }
    }

    pub(super) fn trials(&self) -> usize {
        self.trials_used.values().sum::<u32>() as usize
    }

    /// Whether the figures were mostly the limit of an emulated CPU, and not the kernels'.
    pub(super) fn is_void(&self) -> bool {
        self.void_trials > 0 && 2 * self.void_trials >= self.trials()
    }

    /// Which way it changed, since the "bad" end may be the better one.
    pub(super) fn ends_in_words(&self, row: &Row) -> String {
        let mean =
            |name: Option<&String>| Some(figure(Estimate::of(self.samples.get(name?)?)?.mean));
        let Some((first, last)) = mean(row.names.first()).zip(mean(row.names.last())) else {
            return String::new();
        };
        let what = match self.symptom {
            Symptom::Metric(metric) => metric.clone(),
            Symptom::Spread(metric) => format!("the variation of {metric}"),
            Symptom::Finding(code, _) => format!("the share of trials with {code}"),
        };
        format!(" From end to end, {what} goes from {first} to {last}.")
    }

    /// The kernel's place among the runner's subjects.
    pub(super) fn subject(&mut self, row: &Row, place: usize) -> Result<usize> {
        let name = &row.names[place];
        if !self.subjects.contains_key(name) {
            self.runner.note(format!("trying {name}"));
            self.table.kernel = Some(KernelChoice::Found(row.source(place)));
            let subject = self.runner.add(std::slice::from_ref(&self.table))?.start;
            self.subjects.insert(name.clone(), subject);
        }
        Ok(self.subjects[name])
    }

    pub(super) fn sample(
        &mut self,
        row: &Row,
        place: usize,
        run: RunId,
        bench: &dyn Bench,
    ) -> Result<Option<f64>> {
        let sample = if matches!(self.symptom, Symptom::Spread(_)) {
            let values =
                (0..TRIALS_PER_SPREAD).map(|_| self.value(row, place, run, bench).transpose());
            let values = values.collect::<Option<Result<Vec<f64>>>>().transpose()?;
            values
                .map(|values| Estimate::of(&values).and_then(|estimate| estimate.cv).unwrap_or(0.0))
        } else {
            self.value(row, place, run, bench)?
        };
        self.samples.entry(row.names[place].clone()).or_default().extend(sample);
        Ok(sample)
    }

    fn value(
        &mut self,
        row: &Row,
        place: usize,
        run: RunId,
        bench: &dyn Bench,
    ) -> Result<Option<f64>> {
        let (subject, mut cause) = match self.subject(row, place) {
            // The ends have shown that all else is sound, so this kernel's file is damaged.
            Err(error)
                if error.kind() == ErrorKind::Input
                    && (1..row.names.len() - 1).contains(&place) =>
            {
                self.skipped.insert(row.names[place].clone(), error.to_string());
                return Ok(None);
            }
            subject => (subject?, String::new()),
        };
        for _ in 0..ATTEMPTS {
            let measurement = self.next_trial(subject, run, bench)?;
            cause = match (measurement.status, self.read(&measurement)) {
                (Status::Ok, Ok(value)) => {
                    self.has_seen_a_figure = true;
                    if let Symptom::Metric(name) | Symptom::Spread(name) = self.symptom
                        && measurement.doubts().contains(codes::EMULATED_CPU_BOUND)
                    {
                        let unit = measurement.metrics.get(name).map_or("", |metric| &metric.unit);
                        self.void_trials +=
                            usize::from(!emulation::holds(&bench.benchmark(), name, unit));
                    }
                    for code in measurement.doubts() {
                        *self.doubts.entry(code.into()).or_default() += 1;
                    }
                    return Ok(Some(value));
                }
                // Then it is most likely misspelt.
                (Status::Ok, Err(absence))
                    if absence.kind() == ErrorKind::Input && !self.has_seen_a_figure =>
                {
                    return Err(absence);
                }
                (Status::Ok, Err(absence)) => absence.to_string(),
                (_, Err(absence)) if absence.kind() != ErrorKind::Input => absence.to_string(),
                _ => measurement.cause.unwrap_or_default(),
            };
        }
        self.skipped.insert(row.names[place].clone(), cause);
        Ok(None)
    }

    fn next_trial(&mut self, subject: usize, run: RunId, bench: &dyn Bench) -> Result<Measurement> {
        let repeat =
            self.trials_used.entry(self.runner.subjects[subject].label.name.clone()).or_default();
        *repeat += 1;
        let (stored, benchmark) = (self.runner.results(run, subject)?, bench.benchmark());
        if let Some(measurement) = stored.measurement(&benchmark, *repeat) {
            return Ok(measurement.clone());
        }
        self.runner.extend(1);
        self.runner.run_trial(run, subject, bench, *repeat)
    }

    fn read(&self, measurement: &Measurement) -> Result<f64> {
        match self.symptom {
            Symptom::Metric(metric) | Symptom::Spread(metric) => {
                measurement.value(metric).ok_or_else(|| {
                    let known: Vec<_> = measurement.metrics.keys().map(String::as_str).collect();
                    Error::input(format!(
                        "there is no metric {metric:?}; the trial has {}",
                        known.join(", ")
                    ))
                })
            }
            Symptom::Finding(code, about) => {
                let is_it = |found: &Finding| {
                    found.code == *code
                        && about.iter().all(|(key, value)| found.shows_under(key, value))
                };
                if measurement.findings().iter().any(is_it) {
                    return Ok(1.0);
                }
                // A kernel on which the fault could not be looked for is not a good one.
                let fault = Finding::fault_name(code, about.get(Finding::CASE).map(String::as_str));
                let open = measurement.assessments().into_iter().find(|assessment| {
                    assessment.state == State::NotAssessed
                        && [assessment.code(), &assessment.fault].contains(&&*fault)
                });
                let reason = open.as_ref().map(|open| &*open.reason);
                (reason.or(measurement.why_open_under(code, about))).map_or(Ok(0.0), |reason| {
                    Err(Error::subject(format!("not assessed: {reason}")))
                })
            }
        }
    }
}
