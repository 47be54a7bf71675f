//! All that is amiss with the trials behind a verdict, in the words of its first sentence.

use std::collections::{BTreeMap, BTreeSet};

use trial::metrics::{FAILED_SHARE, TIMEOUT_SHARE};
use trial::{Benchmark, Measurement, Status, Warning, codes};

use crate::doubts::Doubt;
use crate::results::{Repeat, Repeats};
use crate::wording::{counted, listed, percent};
use crate::{Counts, Results};

const MOST_NAMED: usize = 3;
/// The share of the requests beyond which "most" failed.
pub(crate) const MOST: f64 = 0.5;
/// The share of a benchmark's repeats that may fail or lack a value, and leave a pass.
const MOST_MISSING: f64 = 0.2;

#[derive(Clone, Debug, Default)]
pub(crate) struct Caveats {
    /// Those that leave no pass, whatever the figures say. A message is a clause.
    grave: Vec<Warning>,
    mild: Vec<Warning>,
    /// The trials' own warnings, each with how many had it.
    carried: Vec<(Warning, String)>,
}

/// A label's results, under the name that the verdict gives them.
pub(crate) type Named<'a> = (&'a str, &'a Results);

impl Caveats {
    pub(crate) fn of(sides: &[Named]) -> Self {
        let mut caveats = Self::default();
        caveats.add_unfinished(sides);
        let mut doubts = BTreeMap::<&str, Vec<(&str, &Repeats, Doubt)>>::new();
        for (name, repeats) in benchmarks(sides) {
            for doubt in repeats.doubts() {
                doubts.entry(doubt.code).or_default().push((name, repeats, doubt));
            }
        }
        let counts: Counts = sides.iter().map(|(_, results)| results.counts()).sum();
        for (code, all) in doubts.iter().rev() {
            let places = places(all.iter().map(|&(name, repeats, _)| (name, repeats)));
            let trials: usize = all.iter().map(|(.., doubt)| doubt.trials).sum();
            let warning = all.iter().find_map(|(.., doubt)| doubt.warning());
            match (*code, &warning) {
                (codes::NO_GOODPUT, _) => {
                    let is_whole = all.iter().any(|(_, repeats, _)| repeats.served_nothing());
                    let message =
                        format!("nothing was served in {} of {places}", counted(trials, "trial"));
                    let remedy = warning
                        .as_ref()
                        .map_or("see why in the run's own report", |warning| &warning.remedy);
                    caveats.add(is_whole, Warning::new(code, message, remedy));
                }
                (codes::FAILED_REQUESTS, _) => {
                    caveats.add_failed_requests(
                        sides,
                        all.iter().map(|&(name, repeats, _)| (name, repeats)),
                    );
                }
                (_, Some(warning)) => {
                    let message =
                        format!("in {} of {places}, {}", counted(trials, "trial"), warning.message);
                    let tally = format!("{code} ({trials} of {})", counts.valid);
                    caveats
                        .carried
                        .insert(0, (Warning::new(code, message, &warning.remedy), tally));
                }
                (_, None) => {}
            }
        }
        caveats.add_missing_values(sides);
        caveats.add_unused_trials(sides, counts);
        caveats
    }

    pub(crate) fn add(&mut self, is_grave: bool, warning: Warning) {
        // A verdict's own words for a doubt take the place of the trials'.
        self.carried.retain(|(carried, _)| carried.code != warning.code);
        if is_grave { &mut self.grave } else { &mut self.mild }.push(warning);
    }

    fn add_unfinished(&mut self, sides: &[Named]) {
        let unfinished = sides.iter().filter(|(_, results)| results.is_unfinished);
        let runs: BTreeSet<_> = unfinished.map(|(_, results)| results.run).collect();
        let names = listed(runs.iter().map(ToString::to_string), MOST_NAMED);
        let message = match runs.len() {
            0 => return,
            1 => format!("run {names} is unfinished"),
            _ => format!("runs {names} are unfinished"),
        };
        self.add(
            true,
            Warning::new(
                codes::UNFINISHED_RUN,
                message,
                "wait for it, or go on with `run --resume`",
            ),
        );
    }

    fn add_failed_requests<'a>(
        &mut self,
        sides: &[Named],
        failing: impl Iterator<Item = (&'a str, &'a Repeats)>,
    ) {
        // The top of a sweep is meant to overload. One that fails at every rate never saw the server work.
        let never_worked = sides.iter().flat_map(|(_, results)| results.sweeps()).any(|sweep| {
            sweep.iter().all(|point| point.failed_share().is_some_and(|share| share > MOST))
        });
        let worst = |(_, repeats): &(&str, &Repeats)| {
            repeats.values(FAILED_SHARE.name()).into_iter().fold(0.0, f64::max)
        };
        let (most, some): (Vec<_>, Vec<_>) = failing.partition(|place| worst(place) > MOST);
        let mut trials = most.iter().chain(&some).flat_map(|(_, repeats)| repeats.valid());
        let remedy = failures_remedy(trials.any(|trial| has_timeouts(&trial.measurement)));
        let clause = |(amount, group): (&str, Vec<_>)| {
            let share = group.iter().map(worst).reduce(f64::max)?;
            Some(format!(
                "{amount} requests failed (up to {}) in {}",
                percent(share),
                places(group)
            ))
        };
        let message =
            Vec::from_iter([("most", most), ("some", some)].into_iter().filter_map(clause))
                .join(", and ");
        self.add(never_worked, Warning::new(codes::FAILED_REQUESTS, message, remedy));
    }

    /// The repeats that gave no figure may be the very ones that went badly.
    fn add_missing_values(&mut self, sides: &[Named]) {
        let lacks = benchmarks(sides).filter_map(|(name, repeats)| {
            let is_empty = |trial: &&Repeat| {
                let mut warnings = trial.measurement.warnings.iter();
                warnings.any(|warning| warning.code == codes::MISSING_VALUES)
            };
            let (valid, empty) =
                (repeats.valid().count(), repeats.trials.iter().filter(is_empty).count());
            let headlines = repeats.metrics().into_iter().filter(|(_, metric)| metric.headline);
            let fewest = headlines.map(|(metric, _)| (repeats.values(metric).len(), metric)).min();
            let (values, metric) = fewest.unwrap_or((valid, ""));
            let of = if values < valid { format!(" of {metric}") } else { String::new() };
            let (lacking, due) = (valid + empty - values, valid + empty);
            (lacking > 0).then_some((
                lacking as f64 / due as f64,
                lacking,
                due,
                of,
                (name, repeats),
            ))
        });
        let mut lacks = Vec::from_iter(lacks);
        lacks.sort_by(|a, b| b.0.total_cmp(&a.0));
        let clause = |(_, lacking, due, of, place): &(f64, usize, usize, String, _)| {
            let verb = if *lacking == 1 { "has" } else { "have" };
            format!("{lacking} of the {due} repeats of {} {verb} no value{of}", places([*place]))
        };
        if let Some(&(worst, ..)) = lacks.first() {
            let message = listed(lacks.iter().map(clause), MOST_NAMED);
            let warning = Warning::new(codes::MISSING_VALUES, message, "measure those again");
            self.add(worst > MOST_MISSING, warning);
        }
    }

    fn add_unused_trials(&mut self, sides: &[Named], counts: Counts) {
        for (status, code, count, verb, most) in [
            (Status::Failed, codes::FAILED_TRIALS, counts.failed, "failed", MOST_MISSING),
            (Status::Invalid, codes::INVALID_TRIALS, counts.invalid, "ended invalid", MOST),
        ] {
            let trials = benchmarks(sides).flat_map(|(_, repeats)| &repeats.trials);
            let unused: Vec<&Measurement> = trials
                .map(|trial| &trial.measurement)
                .filter(|trial| trial.status == status)
                .collect();
            let Some(first) = unused.first() else { continue };
            let warnings = unused.iter().flat_map(|trial| &trial.warnings);
            let causes: BTreeSet<_> = warnings
                .filter(|warning| warning.invalidates && status == Status::Invalid)
                .map(|warning| warning.code.clone())
                .collect();
            let causes = match causes.is_empty() {
                true => String::new(),
                false => format!(" ({})", listed(causes, usize::MAX)),
            };
            let message = format!("{count} of {} {verb}{causes}", counted(counts.total(), "trial"));
            let cause = first.cause.as_deref().and_then(|cause| cause.lines().next());
            let remedy = cause
                .map_or("they give no figures".into(), |cause| format!("in the first, {cause}"));
            // The survivors may be the lucky ones.
            let is_grave = benchmarks(sides).any(|(_, Repeats { trials, .. })| {
                let unused = trials.iter().filter(|trial| trial.measurement.status == status);
                unused.count() as f64 > most * trials.len() as f64
            });
            self.add(is_grave, Warning::new(code, message, remedy));
        }
    }

    /// `full` has the number of trials that the run has room for, by benchmark.
    pub(crate) fn add_missing_trials(
        &mut self,
        (name, results): Named,
        full: &BTreeMap<Benchmark, usize>,
    ) {
        let lack = |repeats: &Repeats| {
            full.get(&repeats.benchmark).map_or(0, |due| due.saturating_sub(repeats.trials.len()))
        };
        let missing: usize = results.benchmarks.iter().map(lack).sum();
        let short = results
            .benchmarks
            .iter()
            .filter(|repeats| lack(repeats) > 0)
            .map(|repeats| (name, repeats));
        if missing > 0 {
            let message = format!(
                "{} {} missing from {}",
                counted(missing, "trial"),
                if missing == 1 { "is" } else { "are" },
                places(short)
            );
            let remedy = "the run has more rounds of it; measure the label again";
            self.add(false, Warning::new(codes::MISSING_TRIALS, message, remedy));
        }
    }

    pub(crate) fn add_missing_benchmarks(&mut self, is_grave: bool, label: &str, names: &[String]) {
        if !names.is_empty() {
            let names = listed(names.iter().map(|name| Benchmark::shown(name)), MOST_NAMED);
            let message = format!("{label} lacks the benchmark {names}");
            let remedy = "run one experiment on every label";
            self.add(is_grave, Warning::new(codes::MISSING_BENCHMARK, message, remedy));
        }
    }

    /// Makes the caveat with this code one that leaves no pass.
    pub(crate) fn aggravate(&mut self, code: &str) {
        self.grave.extend(self.mild.extract_if(.., |warning| warning.code == code));
    }

    pub(crate) fn leave_no_pass(&self) -> bool {
        !self.grave.is_empty()
    }

    /// Those that cost a pass or are among the `withholding` codes, and then the rest.
    pub(crate) fn warnings_and_remarks(
        &self,
        withholding: &[&String],
    ) -> (Vec<Warning>, Vec<Warning>) {
        let others = self.mild.iter().chain(self.carried.iter().map(|(warning, _)| warning));
        let (costly, rest): (Vec<_>, _) =
            others.cloned().partition(|warning| withholding.contains(&&warning.code));
        ([self.grave.clone(), costly].concat(), rest)
    }

    /// The gravest come first.
    pub(crate) fn clauses(&self) -> Vec<String> {
        let carried = (!self.carried.is_empty()).then(|| {
            let tallies = self.carried.iter().map(|(_, tally)| tally.clone());
            format!("trials were warned of {}", listed(tallies, usize::MAX))
        });
        let messages = |warnings: &[Warning]| {
            Vec::from_iter(warnings.iter().map(|warning| warning.message.clone()))
        };
        [messages(&self.grave), Vec::from_iter(carried), messages(&self.mild)].concat()
    }
}

/// Requests that time out have reached a server, and errors may not have.
pub(crate) fn failures_remedy(are_timeouts: bool) -> &'static str {
    match are_timeouts {
        true => "that is overload; unless it is meant, lower the rate",
        false => "check the URLs, and the server's log",
    }
}

pub(crate) fn has_timeouts(measurement: &Measurement) -> bool {
    measurement.get(&TIMEOUT_SHARE) > Some(0.0)
}

pub(crate) fn remark(warning: &Warning) -> String {
    format!("Note: {warning}.")
}

/// A verdict and its caveats as one sentence, without the full stop. `link` stands between them.
pub(crate) fn qualified(verdict: &str, link: &str, clauses: &[String]) -> String {
    match clauses {
        [] => verdict.to_owned(),
        _ => format!("{verdict}{link} {}", clauses.join("; ")),
    }
}

fn benchmarks<'a>(sides: &[Named<'a>]) -> impl Iterator<Item = (&'a str, &'a Repeats)> {
    sides
        .iter()
        .flat_map(|&(name, results)| results.benchmarks.iter().map(move |repeats| (name, repeats)))
}

/// `web/event/400 on old and new`, or `3 benchmarks on new`.
fn places<'a>(all: impl IntoIterator<Item = (&'a str, &'a Repeats)>) -> String {
    let (mut labels, benchmarks): (Vec<_>, BTreeSet<_>) =
        all.into_iter().map(|(label, repeats)| (label.to_owned(), &repeats.benchmark.name)).unzip();
    labels.dedup();
    let benchmarks = match benchmarks.first() {
        Some(only) if benchmarks.len() == 1 => Benchmark::shown(only),
        _ => counted(benchmarks.len(), "benchmark"),
    };
    format!("{benchmarks} on {}", listed(labels, MOST_NAMED))
}
