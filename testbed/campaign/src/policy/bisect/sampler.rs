//! Kernels' next samples, and what becomes of a kernel that gives none.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use analysis::{Estimate, ProfileDifference, RunId};
use machines::TargetSettings;
use machines::kernel::KernelChoice;
use trial::metrics::{INSTRUCTIONS, REQUEST_INSTRUCTIONS, counts_instructions};
use trial::units::figure;
use trial::{
    Error, ErrorKind, Facts, Finding, Measurement, Result, State, Status, codes, emulation,
};

use super::Symptom;
use super::suspects::Row;
use crate::bench::Bench;
use crate::scheduler::{Arm, Order, Scheduler};

/// One sample of a spread is the coefficient of variation of so many trials.
const TRIALS_PER_SPREAD: usize = 5;
/// After so many trials in a row without a figure, a kernel is skipped.
const ATTEMPTS: usize = 3;

pub(super) struct Sampler<'a> {
    pub(super) scheduler: Scheduler<'a>,
    table: TargetSettings,
    symptom: Symptom,
    /// These three go by a kernel's name in its row.
    subjects: HashMap<String, usize>,
    samples: HashMap<String, Vec<f64>>,
    pub(super) skipped: Facts,
    /// The trials are counted by label, which two kernels share if their images are equal.
    trials_used: HashMap<String, u32>,
    has_seen_a_figure: bool,
    void_trials: usize,
    /// Those of the trials that gave a figure.
    pub(super) doubts: BTreeSet<String>,
}

impl<'a> Sampler<'a> {
    pub(super) fn new(scheduler: Scheduler<'a>, table: TargetSettings, symptom: Symptom) -> Self {
        let (subjects, samples, skipped, trials_used) = Default::default();
        Self {
            scheduler,
            table,
            symptom,
            subjects,
            samples,
            skipped,
            trials_used,
            has_seen_a_figure: false,
            void_trials: 0,
            doubts: BTreeSet::new(),
        }
    }

    /// Chooses a count by the ends' first trials, which the search then finds in the store.
    pub(super) fn settle_symptom(
        &mut self,
        row: &Row,
        run: RunId,
        bench: &dyn Bench,
    ) -> Result<()> {
        if !matches!(self.symptom, Symptom::Instructions) {
            return Ok(());
        }
        let ends = [self.subject(row, 0)?, self.subject(row, row.names.len() - 1)?];
        let orders = ends.map(|subject| Order { arm: Arm { subject, bench }, repeat: 1 });
        let trials = self.scheduler.trials(run, &orders)?;
        let counts = trials[0]
            .metrics
            .iter()
            .filter(|(_, good)| good.headline && counts_instructions(&good.unit));
        let changes = counts.filter_map(|(name, good)| {
            Some((name, (trials[1].value(name)? / good.value - 1.0).abs()))
        });
        if let Some((name, _)) = changes.max_by(|a, b| a.1.total_cmp(&b.1)) {
            self.symptom = Symptom::Metric(name.clone());
        }
        Ok(())
    }

    /// Whether the symptom is a count of instructions, such as `instructions_per_request` or `open_instructions`.
    pub(super) fn samples_instructions(&self) -> bool {
        matches!(&self.symptom, Symptom::Metric(name) if name.contains(INSTRUCTIONS.name()))
    }

    /// From the last good kernel to the last of `suspects`.
    pub(super) fn profile_across(
        &mut self,
        row: &Row,
        suspects: RangeInclusive<usize>,
        run: RunId,
    ) -> Result<Option<ProfileDifference>> {
        let [good, bad] =
            [self.subject(row, suspects.start() - 1)?, self.subject(row, *suspects.end())?];
        let Self { scheduler, symptom: Symptom::Metric(metric), .. } = self else {
            return Ok(None);
        };
        let both = [&scheduler.results(run, good)?, &scheduler.results(run, bad)?];
        ProfileDifference::between(scheduler.store()?, both, metric)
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
        let what = match &self.symptom {
            Symptom::Instructions => return String::new(),
            Symptom::Metric(metric) => metric.clone(),
            Symptom::Spread(metric) => format!("the variation of {metric}"),
            Symptom::Finding(code, _) => format!("the share of trials with {code}"),
        };
        format!(" From end to end, {what} goes from {first} to {last}.")
    }

    /// The kernel's place among the scheduler's subjects.
    pub(super) fn subject(&mut self, row: &Row, place: usize) -> Result<usize> {
        let name = &row.names[place];
        if !self.subjects.contains_key(name) {
            self.scheduler.note(format!("trying {name}"));
            self.table.kernel = Some(KernelChoice::Found(row.source(place)));
            let subject = self.scheduler.add(std::slice::from_ref(&self.table))?[0];
            self.subjects.insert(name.clone(), subject);
        }
        Ok(self.subjects[name])
    }

    /// A sample for each of the `places`; `None` for a kernel that has to be skipped.
    pub(super) fn samples(
        &mut self,
        row: &Row,
        places: &[usize],
        run: RunId,
        bench: &dyn Bench,
    ) -> Result<Vec<Option<f64>>> {
        let is_spread = matches!(self.symptom, Symptom::Spread(_));
        let each = if is_spread { TRIALS_PER_SPREAD } else { 1 };
        let wanted = Vec::from_iter(places.iter().flat_map(|&place| [place].repeat(each)));
        let mut values = vec![None; wanted.len()];
        // For each place, why its trials since its last figure gave none.
        let mut causes: HashMap<usize, Vec<String>> = HashMap::new();
        loop {
            let mut tried = BTreeSet::new();
            // A kernel that may give no figure gets one trial at a time.
            let is_due = |&(slot, &place): &(usize, &usize)| {
                let misses = causes.get(&place).map(Vec::len);
                let is_proven =
                    misses.map_or(self.samples.contains_key(&row.names[place]), |n| n == 0);
                values[slot].is_none()
                    && misses < Some(ATTEMPTS)
                    && (is_proven || tried.insert(place))
            };
            let (slots, due): (Vec<usize>, Vec<usize>) =
                wanted.iter().enumerate().filter(is_due).unzip();
            if due.is_empty() {
                break;
            }
            for (slot, figure) in slots.into_iter().zip(self.figures(row, &due, run, bench)?) {
                let causes = causes.entry(wanted[slot]).or_default();
                match figure {
                    Ok(value) => (values[slot], *causes) = (Some(value), Vec::new()),
                    Err(cause) => causes.push(cause),
                }
            }
        }
        let sample = |(&place, values): (&usize, &[Option<f64>])| {
            let estimate = Estimate::of(&values.iter().copied().collect::<Option<Vec<_>>>()?)?;
            let sample = if is_spread { estimate.cv.unwrap_or(0.0) } else { estimate.mean };
            self.samples.entry(row.names[place].clone()).or_default().push(sample);
            Some(sample)
        };
        let samples = Vec::from_iter(places.iter().zip(values.chunks(each)).map(sample));
        for (&place, _) in places.iter().zip(&samples).filter(|(_, sample)| sample.is_none()) {
            let cause = causes.get(&place).and_then(|all| all.last());
            self.skipped.extend(cause.map(|cause| (row.names[place].clone(), cause.clone())));
        }
        Ok(samples)
    }

    /// From a trial on each of the `places`, its figure, or why it has none.
    fn figures(
        &mut self,
        row: &Row,
        places: &[usize],
        run: RunId,
        bench: &dyn Bench,
    ) -> Result<Vec<Result<f64, String>>> {
        let mut orders = Vec::new();
        for &place in places {
            orders.push(match self.subject(row, place) {
                // The ends have shown that all else is sound, so this kernel's file is damaged.
                Err(error)
                    if error.kind() == ErrorKind::Input
                        && (1..row.names.len() - 1).contains(&place) =>
                {
                    Err(error.to_string())
                }
                subject => {
                    let arm = Arm { subject: subject?, bench };
                    let label = self.scheduler.label(arm.subject).clone();
                    let repeat = self.trials_used.entry(label).or_default();
                    *repeat += 1;
                    Ok(Order { arm, repeat: *repeat })
                }
            });
        }
        let sound = Vec::from_iter(orders.iter().flatten().copied());
        let mut trials = self.scheduler.trials(run, &sound)?.into_iter();
        let figure = |order: Result<Order, String>| match order {
            Ok(_) => self.figure(trials.next().unwrap_or_default(), bench),
            Err(cause) => Ok(Err(cause)),
        };
        orders.into_iter().map(figure).collect()
    }

    fn figure(&mut self, trial: Measurement, bench: &dyn Bench) -> Result<Result<f64, String>> {
        let is_valid = trial.status == Status::Ok;
        Ok(match self.read(&trial) {
            Ok(value) if is_valid => {
                self.note_doubts(&trial, bench);
                Ok(value)
            }
            // Then it is most likely misspelt.
            Err(absence)
                if is_valid && absence.kind() == ErrorKind::Input && !self.has_seen_a_figure =>
            {
                return Err(absence);
            }
            Err(absence) if is_valid || absence.kind() != ErrorKind::Input => {
                Err(absence.to_string())
            }
            _ => Err(trial.cause.unwrap_or_default()),
        })
    }

    fn note_doubts(&mut self, measurement: &Measurement, bench: &dyn Bench) {
        self.has_seen_a_figure = true;
        if let Symptom::Metric(name) | Symptom::Spread(name) = &self.symptom
            && measurement.doubts().contains(codes::EMULATED_CPU_BOUND)
        {
            let unit = measurement.metrics.get(name).map_or("", |metric| &metric.unit);
            self.void_trials += usize::from(!emulation::holds(&bench.benchmark(), name, unit));
        }
        self.doubts.extend(measurement.doubts().into_iter().map(String::from));
    }

    fn read(&self, measurement: &Measurement) -> Result<f64> {
        match &self.symptom {
            Symptom::Instructions => measurement
                .get(&INSTRUCTIONS)
                .or(measurement.get(&REQUEST_INSTRUCTIONS))
                .ok_or_else(|| {
                    Error::input(
                        "the benchmark has no headline count of instructions; give a --metric",
                    )
                }),
            Symptom::Metric(metric) | Symptom::Spread(metric) => {
                measurement.value(metric).ok_or_else(|| {
                    let costs = measurement.costs().map(|(name, _)| name);
                    let known =
                        BTreeSet::from_iter(measurement.metrics.keys().cloned().chain(costs));
                    Error::input(format!(
                        "there is no metric {metric:?}; the trial has {}",
                        Vec::from_iter(known).join(", ")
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
