//! What each column of a table is for.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use input::sheet::{Decimal, Row, Sheet};
use trial::{Error, Result};

use super::dates::DateFormat;
use super::direction::{self, has_any, words};
use super::samples::Samples;
use super::{ImportOptions, row};

/// What the column of labels may be called, best first.
pub(super) const LABELS: &str =
    "label commit version kernel release revision rev sha tag build name date timestamp time";
/// These tell what was measured, or where, or how.
pub(super) const SERIES: &str = "test testcase test_name case name bench suite scenario workload command \
    function operation query dataset branch machine host hostname runner node platform os arch \
    compiler config configuration variant profile mode backend threads nthreads num_threads \
    connections concurrency clients workers jobs processes cpus cores n batch_size block_size";
/// These number the rows or say something of them, and measure nothing.
const REMARKS: &str = "id index iteration trial sample pid seed uuid note notes comment comments \
    message subject title description author committer url link log";
/// Beside a column of values, these describe the value.
const STATISTICS: &str = "stddev stdev std sd variance cv error min max mean median range \
    iterations samples runs lower upper ci";
const DATES: &str = "date timestamp datetime";
/// A setting has few values, and the largest is at least so many times the least.
const MOST_SETTINGS: usize = 64;
const LEAST_SPAN: f64 = 1.5;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// The label, or another that the table's shape gives a meaning.
    Own,
    Series,
    Date,
    Metric,
    Ignored,
}

/// What the first pass over the rows shows of a column.
#[derive(Default)]
struct Survey {
    first: String,
    filled: usize,
    numbers: usize,
    /// No more are gathered once there are too many for a setting.
    values: Vec<f64>,
}

impl Survey {
    fn see(&mut self, cell: &str) {
        if row::is_missing(cell) {
            return;
        }
        if self.filled == 0 {
            self.first = cell.into();
        }
        self.filled += 1;
        let number = row::value(cell, Decimal::Point).or_else(|| row::value(cell, Decimal::Comma));
        if let Some((number, _)) = number {
            self.numbers += 1;
            if self.values.len() <= MOST_SETTINGS && !self.values.contains(&number) {
                self.values.push(number);
            }
        }
    }

    fn may_be_setting(&self) -> bool {
        let (least, most) = (self.values.iter())
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(a, b), &v| (a.min(v), b.max(v)));
        (2..=MOST_SETTINGS).contains(&self.values.len()) && most >= LEAST_SPAN * least
    }
}

/// A table's columns, as far as its shape tells them.
pub(super) struct Columns<'a> {
    pub(super) sheet: &'a Sheet,
    pub(super) text: &'a str,
    pub(super) label: &'a str,
    pub(super) own: &'a [&'a str],
    /// Whether each metric has a column.
    pub(super) is_wide: bool,
    pub(super) options: &'a ImportOptions,
}

fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

fn is_told(name: &str, told: &[String]) -> bool {
    told.iter().any(|told| told.to_lowercase() == name)
}

impl Columns<'_> {
    /// Each column's role and its first cell, and how many rows there are.
    pub(super) fn roles(&self) -> Result<(Vec<(Role, String)>, usize)> {
        let (names, options) = (self.sheet.columns(), self.options);
        let mut told = options.series.iter().chain(&options.ignored_columns);
        if let Some(absent) = told.find(|name| !self.sheet.has(&name.to_lowercase())) {
            return Err(Error::input(format!("it has no column {absent:?}")));
        }
        let mut surveys = Vec::from_iter(names.iter().map(|_| Survey::default()));
        let is_surveyed = Vec::from_iter(names.iter().map(|name| !self.own.contains(&&**name)));
        let (mut rows, mut numbers) = (0, 0);
        for row in self.sheet.rows_in(self.text) {
            let row = row?;
            for (place, survey) in surveys.iter_mut().enumerate() {
                if is_surveyed[place] || survey.filled == 0 {
                    let before = survey.numbers;
                    survey.see(row.cell(place));
                    numbers += usize::from(self.is_wide) * (survey.numbers - before);
                }
            }
            rows += 1;
            Samples::check_count(numbers.max(rows))?;
        }
        let roles = names.iter().zip(&surveys).map(|(name, survey)| self.role(name, survey));
        let roles = roles.collect::<Result<Vec<_>>>()?;
        self.refuse_pooling(&roles, &surveys)?;
        let firsts = surveys.into_iter().map(|survey| survey.first);
        Ok((roles.iter().map(|role| role.unwrap_or(Role::Ignored)).zip(firsts).collect(), rows))
    }

    /// `None` for one that can be ignored only if it tells no rows apart.
    fn role(&self, name: &str, survey: &Survey) -> Result<Option<Role>> {
        let options = self.options;
        let is_number = 2 * survey.numbers > survey.filled;
        let is_date = !DateFormat::all_of(&survey.first, options.date_format.as_deref()).is_empty();
        Ok(Some(match name {
            _ if is_told(name, &options.ignored_columns) => Role::Ignored,
            _ if self.own.contains(&name) || name == self.label => Role::Own,
            _ if is_told(name, &options.series) => Role::Series,
            _ if self.is_wide && self.has_direction(name) => Role::Metric,
            _ if is_told(name, options.order_by.as_slice()) => Role::Date,
            _ if name.is_empty() && is_number || survey.filled == 0 => Role::Ignored,
            _ if is_among(name, SERIES) || name.starts_with("parameter_") => Role::Series,
            _ if has_any(&words(name), DATES) || is_date && !is_number => Role::Date,
            _ if is_among(name, REMARKS) => Role::Ignored,
            _ if is_date && !self.is_wide && has_any(&words(name), "time at") => Role::Date,
            _ if is_date && has_any(&words(name), "time at") && words(name).len() <= 2 => {
                return Err(Error::input(format!(
                    "is `{name}` a date or a duration? It starts with {}. For a date, pass --order-by {name}; for a duration, --better {name}=lower",
                    survey.first
                )));
            }
            _ if !self.is_wide && has_any(&words(name), STATISTICS) => Role::Ignored,
            _ if !self.is_wide || name != "time" && is_among(name, LABELS) => return Ok(None),
            _ if is_number || direction::settled_by(name, "").is_some() => Role::Metric,
            _ => return Ok(None),
        }))
    }

    fn has_direction(&self, name: &str) -> bool {
        !name.is_empty() && self.options.better.iter().any(|(told, _)| told.to_lowercase() == name)
    }

    /// Asks about a column that may tell series apart, although its name does not say so.
    fn refuse_pooling(&self, roles: &[Option<Role>], surveys: &[Survey]) -> Result<()> {
        let names = self.sheet.columns();
        let is_suspect = |&place: &usize| match roles[place] {
            Some(Role::Metric) => {
                surveys[place].may_be_setting()
                    && !self.has_direction(&names[place])
                    && !direction::counts_failures(&names[place])
            }
            role => role.is_none(),
        };
        let suspects = Vec::from_iter((0..names.len()).filter(is_suspect));
        if suspects.is_empty() {
            return Ok(());
        }
        let names_series = |&place: &usize| {
            roles[place] == Some(Role::Series)
                || roles[place] == Some(Role::Own)
                    && is_among(&names[place], "benchmark parameters metric")
        };
        let series = Vec::from_iter((0..names.len()).filter(names_series));
        let mut tallies = Vec::from_iter(suspects.iter().map(|_| Tally::default()));
        for row in self.sheet.rows_in(self.text) {
            let row: Row = row?;
            let label = hash(self.sheet.cell(&row, self.label));
            let series = hash(Vec::from_iter(series.iter().map(|&place| row.cell(place))));
            for (tally, &place) in tallies.iter_mut().zip(&suspects) {
                tally.see(label, series, hash(row.cell(place)));
            }
        }
        for (tally, &place) in tallies.iter().zip(&suspects) {
            let name = match &*names[place] {
                "" => {
                    return Err(Error::input(format!(
                        "column {} has no name; name or remove it",
                        place + 1
                    )));
                }
                name => name,
            };
            let others = match roles[place] {
                None if tally.tells_nothing_apart(is_among(name, LABELS) && name != "kernel") => {
                    continue;
                }
                None => String::new(),
                Some(_) if !tally.is_grid() => continue,
                Some(_) => format!("if it was measured, --better {name}=lower, higher or none; "),
            };
            return Err(Error::input(format!(
                "does `{name}` tell series apart, which must not be pooled? If so, pass --series {name}; {others}to leave it out, --ignore-column {name}"
            )));
        }
        Ok(())
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// The distinct values of one column, alone and beside each label and series.
#[derive(Default)]
struct Tally {
    values: HashSet<u64>,
    /// The labels, the series and their pairs: each alone, and with a value.
    keys: [[HashSet<u64>; 2]; 3],
}

impl Tally {
    fn see(&mut self, label: u64, series: u64, value: u64) {
        self.values.insert(value);
        for ([alone, paired], key) in
            self.keys.iter_mut().zip([label, series, hash((label, series))])
        {
            alone.insert(key);
            paired.insert(hash((key, value)));
        }
    }

    /// Whether each series has one value, or each label one of its own. Labels may share the
    /// value of a column that is itself a kind of label, as commits share a release.
    fn tells_nothing_apart(&self, may_be_shared: bool) -> bool {
        let [[labels, by_label], [series, by_series], _] = &self.keys;
        by_series.len() == series.len()
            || by_label.len() == labels.len()
                && (may_be_shared || self.values.len() == labels.len())
    }

    /// Whether every label and series has every value, as they would of a setting.
    fn is_grid(&self) -> bool {
        let [groups, by_group] = &self.keys[2];
        groups.len() > 1 && by_group.len() == groups.len() * self.values.len()
    }
}
