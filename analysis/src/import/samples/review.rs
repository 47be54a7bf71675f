//! What can be told of a file only once all its samples are read.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use trial::{Better, Error, Result, Warning, codes};
use unicode_normalization::UnicodeNormalization;

use super::{Name, Sample, Samples};
use crate::import::direction;
use crate::wording::{counted, listed};

const MOST_METRICS_NAMED: usize = 20;

impl Samples {
    /// Checks the whole, and settles each metric's direction. It tells of those that names settled.
    pub(in crate::import) fn finish(&mut self, told: &[(String, Better)]) -> Result<Vec<String>> {
        if self.trials.is_empty() {
            return Err(Error::input("it has no rows of results"));
        }
        self.last_taken = Default::default();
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
        // A metric that a benchmark never has is missing from none of its trials.
        let had = HashSet::<_>::from_iter(self.descriptions.keys().map(|key| (key.0, key.1)));
        let mut missing = std::mem::take(&mut self.missing);
        missing.retain(|&(trial, metric)| {
            !self.has_columns_of_metrics
                || had.contains(&(metric, self.group(trial).0.benchmark))
                || self.samples_of(trial).is_empty()
        });
        missing.sort_unstable();
        self.missing = missing;
        self.settle_directions(told)
    }

    fn settle_directions(&mut self, told: &[(String, Better)]) -> Result<Vec<String>> {
        let is_named = |named: &str, metric: &str| named.to_lowercase() == metric.to_lowercase();
        let has = |named: &str| {
            named.is_empty()
                || self.descriptions.keys().any(|key| is_named(named, self.name(key.0)))
        };
        if let Some((named, _)) = told.iter().find(|(named, _)| !has(named)) {
            return Err(Error::input(format!("it has no metric {named:?}, which --better names")));
        }
        let told =
            |name: &str| told.iter().rfind(|(named, _)| is_named(named, name)).map(|told| told.1);
        let (mut settled, mut open) =
            (BTreeMap::<String, BTreeSet<String>>::new(), BTreeSet::new());
        for (&(metric, ..), known) in &mut self.descriptions {
            let name = &*self.names[metric as usize];
            known.better = told(name).or(known.better);
            if known.better.is_none() {
                let by_name =
                    direction::settled_by(name, known.unit.as_deref().unwrap_or_default());
                // A metric that only explains needs no direction.
                let needless = (known.headline == Some(false)).then_some(Better::None);
                known.better = by_name.or(told("")).or(needless);
                match by_name {
                    Some(better) => {
                        settled.entry(better.to_string()).or_default().insert(name.into())
                    }
                    None => known.better.is_none() && open.insert(name.to_owned()),
                };
            }
        }
        if let Some(first) = open.first().cloned() {
            let or_no_metric = match self.has_columns_of_metrics {
                true => {
                    ". For a column that is no metric, pass --series or --ignore-column with its name"
                }
                false => "",
            };
            return Err(Error::input(format!(
                "which way is better for {}? Pass --better {first}=lower, higher or none; `--better lower` answers for all{or_no_metric}",
                listed(open, MOST_METRICS_NAMED)
            )));
        }
        let note = |(better, names)| {
            format!("{better} is better for {}, by name or unit", listed(names, MOST_METRICS_NAMED))
        };
        Ok(settled.into_iter().map(note).collect())
    }

    pub(in crate::import) fn missing_values(&self) -> Vec<Warning> {
        let metrics = BTreeSet::from_iter(self.missing.iter().map(|&(_, name)| self.name(name)));
        let message = format!(
            "the file lacks {} of {}",
            counted(self.missing.len(), "value"),
            listed(metrics.into_iter().map(String::from), MOST_METRICS_NAMED)
        );
        let warning =
            Warning::new(codes::MISSING_VALUES, message, "verdicts count them as missing");
        Vec::from_iter((!self.missing.is_empty()).then_some(warning))
    }

    /// Names that differ only in letter case, Unicode form or a final full stop may be slips.
    pub(in crate::import) fn similar_names(&self) -> Vec<Warning> {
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
