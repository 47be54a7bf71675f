//! A file's samples, held as numbers until they are saved. A whole `Trial` takes a kilobyte.

mod review;

use std::collections::BTreeSet;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashMapExt, HashSet};
use indexmap::{IndexMap, IndexSet};
use trial::{Benchmark, Better, Error, Metric, Result, Status, Trial, Warning, codes};

use super::order::Order;
use crate::{Label, unit};

/// So many take gigabytes, when each has a label of its own.
const MOST_SAMPLES: usize = 10_000_000;

/// A place among the names.
type Name = u32;

/// What a row says of its trial.
pub(super) struct Place<'a> {
    pub(super) run: u32,
    pub(super) label: &'a str,
    pub(super) benchmark: String,
    /// As JSON.
    pub(super) parameters: String,
    pub(super) repeat: Option<u32>,
    pub(super) status: Status,
}

impl<'a> Place<'a> {
    pub(super) fn new(label: &'a str, benchmark: &str, status: Status) -> Result<Self> {
        Label::check_name(label)?;
        let (benchmark, parameters) = (benchmark.into(), "{}".into());
        Ok(Self { run: 0, label, benchmark, parameters, repeat: None, status })
    }
}

/// What a row says of its metric.
#[derive(Clone, Copy, Default)]
pub(super) struct Description<'a> {
    pub(super) unit: Option<&'a str>,
    pub(super) better: Option<Better>,
    pub(super) headline: Option<bool>,
}

/// What all rows say of a metric. One that says nothing of its direction goes by those that do.
#[derive(Default)]
struct Known {
    /// That of the first value, to which the others are converted.
    unit: Option<Box<str>>,
    better: Option<Better>,
    headline: Option<bool>,
}

/// The trials that repeat each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Group {
    run: u32,
    label: Name,
    benchmark: Name,
    parameters: Name,
}

struct Sample {
    trial: u32,
    metric: Name,
    line: u32,
    headline: Option<bool>,
    value: f64,
}

#[derive(Default)]
pub(super) struct Samples {
    names: IndexSet<Box<str>, RandomState>,
    /// By group and repeat, in the order of the file.
    trials: IndexMap<(Group, u32), Status, RandomState>,
    /// By metric, benchmark and run.
    descriptions: HashMap<(Name, Name, u32), Known>,
    /// The trials and metrics that have no value.
    missing: Vec<(u32, Name)>,
    /// The last repeat that each metric took.
    last_taken: HashMap<(Group, Name), u32>,
    /// By trial, once they are finished.
    samples: Vec<Sample>,
    pub(super) has_columns_of_metrics: bool,
}

impl Samples {
    pub(super) fn check_count(samples: usize) -> Result<()> {
        if samples > MOST_SAMPLES {
            return Err(Error::input(format!(
                "it has more than the limit of {MOST_SAMPLES} samples; split it"
            )));
        }
        Ok(())
    }

    fn number(&mut self, name: &str) -> Name {
        self.names.get_index_of(name).unwrap_or_else(|| self.names.insert_full(name.into()).0)
            as Name
    }

    fn name(&self, number: Name) -> &str {
        &self.names[number as usize]
    }

    /// The trial that a row's `metric` belongs to. Without a repeat, a metric's n-th sample goes to
    /// the n-th trial that has its status.
    pub(super) fn trial(&mut self, place: &Place, metric: &str) -> Result<u32> {
        let [label, benchmark, parameters, metric] =
            [place.label, &place.benchmark, &place.parameters, metric]
                .map(|name| self.number(name));
        let (group, status) =
            (Group { run: place.run, label, benchmark, parameters }, place.status);
        let last = self.last_taken.entry((group, metric)).or_default();
        let suits = |&repeat: &u32| self.trials.get(&(group, repeat)).is_none_or(|&s| s == status);
        let repeat = place.repeat.or_else(|| (last.saturating_add(1)..=u32::MAX).find(suits));
        let repeat = repeat.unwrap_or(u32::MAX);
        *last = repeat.max(*last);
        let entry = self.trials.entry((group, repeat));
        let trial = entry.index() as u32;
        match *entry.or_insert(status) {
            earlier if earlier == status => Ok(trial),
            earlier => Err(Error::input(format!(
                "repeat {repeat} is {status} here and {earlier} above; use one"
            ))),
        }
    }

    fn group(&self, trial: u32) -> (Group, u32) {
        self.trials.keys()[trial as usize]
    }

    /// Without a `value`, it is missing from a trial that should have it.
    pub(super) fn add(
        &mut self,
        line: u64,
        trial: u32,
        name: &str,
        Description { unit, better, headline }: Description,
        value: Option<f64>,
    ) -> Result<()> {
        let (metric, (group, _)) = (self.number(name), self.group(trial));
        let Some(mut value) = value else {
            if !name.is_empty() && self.trials[trial as usize] == Status::Ok {
                self.missing.push((trial, metric));
            }
            return Ok(());
        };
        let known = self.descriptions.entry((metric, group.benchmark, group.run)).or_default();
        let clash = |now: &str, earlier: &str| {
            Error::input(format!(
                "{name} is described as {now:?} here and as {earlier:?} above; use one"
            ))
        };
        if let Some((earlier, now)) = known.better.zip(better).filter(|(a, b)| a != b) {
            return Err(clash(&now.to_string(), &earlier.to_string()));
        }
        // Zero is the same in every unit, and often written without one.
        if value != 0.0 || unit.is_some() {
            let unit = unit.unwrap_or_default();
            let first = known.unit.get_or_insert_with(|| {
                let stated = unit::stated_by(name).filter(|to| unit::ratio(unit, to).is_some());
                stated.unwrap_or(if unit == "k" { "" } else { unit }).into()
            });
            value *= unit::ratio_for(name, unit, first).ok_or_else(|| {
                let [now, earlier] = [unit, first].map(|u| if u.is_empty() { "no unit" } else { u });
                Error::input(format!(
                    "{name} has {now} here and {earlier} above, which do not convert; give them one unit"
                ))
            })?;
        }
        if !value.is_finite() {
            return Err(Error::input(format!("{name} is too large to convert; mend it")));
        }
        known.better = known.better.or(better);
        known.headline = known.headline.or(headline);
        self.samples.push(Sample { trial, metric, line: line as u32, headline, value });
        Ok(())
    }

    /// As the file first has them.
    pub(super) fn labels(&self) -> IndexSet<&str> {
        self.trials.keys().map(|(group, _)| self.name(group.label)).collect()
    }

    /// Whether it has several labels, and no two have a benchmark in common.
    pub(super) fn shares_no_series(&self) -> bool {
        let groups = || self.trials.keys().map(|(group, _)| group);
        let mut owners = HashMap::new();
        groups().all(|group| *owners.entry(group.benchmark).or_insert(group.label) == group.label)
            && HashSet::<_>::from_iter(owners.into_values()).len() > 1
    }

    /// How many trials and samples there are.
    pub(super) fn counts(&self) -> (usize, usize) {
        (self.trials.len(), self.samples.len())
    }

    /// The file's own numbers for its runs.
    pub(super) fn runs(&self) -> BTreeSet<u32> {
        let mut runs = BTreeSet::new();
        runs.extend(self.trials.keys().map(|(group, _)| group.run));
        runs
    }

    /// Each with the file's number for its run and its label's version, from the oldest label on.
    pub(super) fn trials(
        &self,
        order: &Order,
    ) -> impl Iterator<Item = (u32, Option<String>, Trial)> {
        let labels: IndexSet<Name> = self.trials.keys().map(|(group, _)| group.label).collect();
        let mut ranks = vec![0; self.names.len()];
        for (rank, &(place, _)) in (0_u32..).zip(&order.labels) {
            ranks[labels[place] as usize] = rank;
        }
        let rank = move |trial: u32| ranks[self.group(trial).0.label as usize] as usize;
        let mut numbers = Vec::from_iter(0..self.trials.len() as u32);
        numbers.sort_by_key(|&trial| rank(trial));
        numbers.into_iter().map(move |trial| {
            let version = order.labels[rank(trial)].1.as_deref().map(String::from);
            (self.group(trial).0.run, version, self.whole(trial))
        })
    }

    fn samples_of(&self, trial: u32) -> &[Sample] {
        let rest = &self.samples[self.samples.partition_point(|sample| sample.trial < trial)..];
        &rest[..rest.iter().take_while(|sample| sample.trial == trial).count()]
    }

    fn whole(&self, number: u32) -> Trial {
        let (group, repeat) = self.group(number);
        let parameters = serde_json::from_str(self.name(group.parameters)).unwrap_or_default();
        let benchmark = Benchmark::new(self.name(group.benchmark), parameters);
        let mut trial = Trial::new(self.name(group.label), benchmark, repeat);
        trial.measurement.status = self.trials[number as usize];
        for sample in self.samples_of(number) {
            let known = &self.descriptions[&(sample.metric, group.benchmark, group.run)];
            let metric = Metric::new(
                sample.value,
                known.unit.as_deref().unwrap_or_default(),
                known.better.unwrap_or(Better::None),
                sample.headline.or(known.headline).unwrap_or(true),
            );
            trial.measurement.metrics.insert(self.name(sample.metric).into(), metric);
        }
        let lacks_some = self.missing.binary_search_by_key(&number, |&(trial, _)| trial).is_ok();
        if lacks_some && trial.measurement.metrics.is_empty() {
            let (message, remedy) = ("the file has no value for it", "measure it again");
            trial.measurement.warn(Warning::invalidating(codes::MISSING_VALUES, message, remedy));
        }
        trial
    }
}
