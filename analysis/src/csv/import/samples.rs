//! A file's samples, held as numbers until they are saved. A whole `Trial` takes a kilobyte.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};
use trial::sheet::Row;
use trial::{Benchmark, Better, Error, Metric, Result, Status, Trial, Warning, codes};
use unicode_normalization::UnicodeNormalization;

use super::direction;

/// So many take 2 GB at the worst, when each has a label of its own.
const MOST_SAMPLES: usize = 10_000_000;
const MOST_METRICS_NAMED: usize = 20;

/// A place among the names.
type Name = u32;

/// What a row says of its trial.
pub(super) struct Place<'a> {
    pub(super) run: u32,
    pub(super) label: &'a str,
    pub(super) benchmark: &'a str,
    /// As JSON.
    pub(super) parameters: String,
    pub(super) repeat: Option<u32>,
    pub(super) status: Status,
}

/// What rows say of a metric. One that leaves a cell empty goes by those that fill it.
#[derive(Clone, Default)]
pub(super) struct Description {
    pub(super) unit: Option<Box<str>>,
    pub(super) better: Option<Better>,
    pub(super) headline: Option<bool>,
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
    names: IndexSet<Box<str>>,
    /// By group and repeat, in the order of the file.
    trials: IndexMap<(Group, u32), Status>,
    /// By metric, benchmark and run.
    descriptions: HashMap<(Name, Name, u32), Description>,
    /// The last repeat that each metric took.
    last_taken: HashMap<(Group, Name), u32>,
    /// By trial, once they are finished.
    samples: Vec<Sample>,
    pub(super) is_newest_first: bool,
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
    pub(super) fn trial(&mut self, row: &Row, place: &Place, metric: &str) -> Result<u32> {
        let [label, benchmark, parameters, metric] =
            [place.label, place.benchmark, &place.parameters, metric].map(|name| self.number(name));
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
            earlier => Err(row.error(format_args!(
                "repeat {repeat} is {status} here and {earlier} above; use one"
            ))),
        }
    }

    fn group(&self, trial: u32) -> (Group, u32) {
        self.trials.keys()[trial as usize]
    }

    pub(super) fn add(
        &mut self,
        row: &Row,
        trial: u32,
        name: &str,
        Description { unit, better, headline }: Description,
        value: Option<f64>,
    ) -> Result<()> {
        let (metric, (group, _)) = (self.number(name), self.group(trial));
        let known = self.descriptions.entry((metric, group.benchmark, group.run)).or_default();
        let units = known.unit.as_deref().zip(unit.as_deref()).filter(|(a, b)| a != b);
        let directions = known.better.zip(better).filter(|(a, b)| a != b);
        let conflict = (units.map(|(a, b)| (a.to_owned(), b.to_owned())))
            .or(directions.map(|(a, b)| (a.to_string(), b.to_string())));
        if let Some((earlier, now)) = conflict {
            return Err(row.error(format_args!(
                "{name} is described as {now:?} here and as {earlier:?} above; use one"
            )));
        }
        known.unit = known.unit.take().or(unit);
        known.better = known.better.or(better);
        known.headline = known.headline.or(headline);
        let line = row.line as u32;
        self.samples.extend(value.map(|value| Sample { trial, metric, line, headline, value }));
        Ok(())
    }

    /// Checks the whole, and settles each metric's direction. It tells of those that it guessed.
    pub(super) fn finish(&mut self, told: &[(String, Better)]) -> Result<Vec<String>> {
        if self.trials.is_empty() {
            return Err(Error::input("it has no rows below its header"));
        }
        self.last_taken = HashMap::new();
        self.samples.sort_unstable_by_key(|sample| (sample.trial, sample.metric, sample.line));
        let is_twice =
            |pair: &&[Sample]| (pair[0].trial, pair[0].metric) == (pair[1].trial, pair[1].metric);
        if let Some([_, again]) = self.samples.windows(2).find(is_twice) {
            let (line, repeat, metric) =
                (again.line, self.group(again.trial).1, self.name(again.metric));
            return Err(Error::input(format!(
                "line {line}: repeat {repeat} already has {metric}; number the repeats apart"
            )));
        }
        let is_named = |named: &str, metric: &str| named.to_lowercase() == metric.to_lowercase();
        let has =
            |named: &str| self.descriptions.keys().any(|key| is_named(named, self.name(key.0)));
        if let Some((named, _)) = told.iter().find(|(named, _)| !has(named)) {
            return Err(Error::input(format!("it has no metric {named:?}, which --better names")));
        }
        let mut guessed = BTreeMap::<String, BTreeSet<&str>>::new();
        for (&(metric, ..), description) in &mut self.descriptions {
            let name = &*self.names[metric as usize];
            let told =
                told.iter().rfind(|(named, _)| is_named(named, name)).map(|&(_, better)| better);
            description.better = told.or(description.better);
            if description.better.is_none() && !name.is_empty() {
                let better =
                    direction::guess(name, description.unit.as_deref().unwrap_or_default());
                guessed.entry(better.to_string()).or_default().insert(name);
                description.better = Some(better);
            }
        }
        let note = |(better, names): (String, BTreeSet<&str>)| {
            let others = if names.len() > MOST_METRICS_NAMED { " and others" } else { "" };
            let names = Vec::from_iter(names.into_iter().take(MOST_METRICS_NAMED)).join(", ");
            format!(
                "{better} is assumed to be better for {names}{others}; if not, import it with --better METRIC=DIRECTION"
            )
        };
        Ok(guessed.into_iter().map(note).collect())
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

    /// Each with the file's number for its run, from the oldest on.
    pub(super) fn trials(&self) -> impl Iterator<Item = (u32, Trial)> {
        let count = self.trials.len() as u32;
        (0..count)
            .map(move |turn| self.whole(if self.is_newest_first { count - 1 - turn } else { turn }))
    }

    fn whole(&self, number: u32) -> (u32, Trial) {
        let (group, repeat) = self.group(number);
        let parameters = serde_json::from_str(self.name(group.parameters)).unwrap_or_default();
        let benchmark = Benchmark::new(self.name(group.benchmark), parameters);
        let mut trial = Trial::new(self.name(group.label), benchmark, repeat);
        trial.measurement.status = self.trials[number as usize];
        let own = &self.samples[self.samples.partition_point(|sample| sample.trial < number)..];
        for sample in own.iter().take_while(|sample| sample.trial == number) {
            let known = &self.descriptions[&(sample.metric, group.benchmark, group.run)];
            let metric = Metric::new(
                sample.value,
                known.unit.as_deref().unwrap_or_default(),
                known.better.unwrap_or(Better::None),
                sample.headline.or(known.headline).unwrap_or(true),
            );
            trial.measurement.metrics.insert(self.name(sample.metric).into(), metric);
        }
        (group.run, trial)
    }

    /// Names that differ only in letter case, Unicode form or a final full stop may be slips.
    pub(super) fn similar_names(&self) -> Vec<Warning> {
        let groups = || self.trials.keys().map(|(group, _)| group);
        let benchmarks = self.alike("benchmark", groups().map(|group| group.benchmark).collect());
        let labels = self.alike("label", groups().map(|group| group.label).collect());
        let metrics =
            self.alike("metric", self.samples.iter().map(|sample| sample.metric).collect());
        [benchmarks, labels, metrics].concat()
    }

    fn alike(&self, column: &str, mut names: Vec<Name>) -> Vec<Warning> {
        let plain = |&name: &Name| -> Box<str> {
            self.name(name).trim_end_matches('.').nfkc().flat_map(char::to_lowercase).collect()
        };
        names.sort_unstable();
        names.dedup();
        names.sort_by_cached_key(plain);
        let warning = |names: &[Name]| {
            let names = BTreeSet::from_iter(names.iter().map(|&name| self.name(name)));
            let message = format!("the {column}s {names:?} look alike, and are kept apart");
            let remedy = "if they are one, mend the file and import it again";
            Warning::new(codes::SIMILAR_NAMES, message, remedy)
        };
        names
            .chunk_by(|a, b| plain(a) == plain(b))
            .filter(|names| names.len() > 1)
            .map(warning)
            .collect()
    }
}
