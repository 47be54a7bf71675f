use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::str::FromStr;

use serde::Serialize;
use trial::sheet::{Decimal, Row, Sheet};
use trial::{Benchmark, Better, Error, Metric, Result, Status, Trial, Warning, codes};
use unicode_normalization::UnicodeNormalization;

use super::unguard;
use crate::{Label, NewRun, RunId, Store};

const LARGEST_FILE: u64 = 1 << 30;
const REQUIRED: [&str; 4] = ["label", "benchmark", "metric", "value"];

/// A file of samples that has been read and found sound.
pub struct Import {
    name: String,
    /// With the file's own number for their run, in the order of the file.
    trials: Vec<(u32, Trial)>,
    samples: usize,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// Their numbers in the store.
    pub runs: Vec<RunId>,
    pub trials: usize,
    pub samples: usize,
    pub warnings: Vec<Warning>,
}

/// What rows say of a metric. One that leaves a cell empty goes by those that fill it.
#[derive(Clone, Default)]
struct Description {
    unit: Option<String>,
    better: Option<Better>,
    headline: Option<bool>,
}

/// A run, a label and a benchmark.
type Group = (u32, String, Benchmark);

struct Reader<'a> {
    sheet: &'a Sheet,
    decimal: Decimal,
    descriptions: HashMap<[&'a str; 3], Description>,
    trials: Vec<(u32, Trial)>,
    groups: HashMap<Group, Places<'a>>,
}

#[derive(Default)]
struct Places<'a> {
    /// Where each repeat is among the trials.
    repeats: BTreeMap<u32, usize>,
    /// The last repeat that each metric took.
    last_taken: HashMap<&'a str, u32>,
}

impl Import {
    pub fn read(path: &Path, decimal: Option<Decimal>) -> Result<Self> {
        let text = trial::read_text(path, LARGEST_FILE)?;
        let trials = read_trials(&text, decimal).map_err(|error| {
            Error::input(format!("{}: {error}; nothing was imported", path.display()))
        })?;
        let samples = trials.iter().map(|(_, trial)| trial.measurement.metrics.len()).sum();
        Ok(Self {
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            trials,
            samples,
        })
    }

    /// Names that differ only in letter case, Unicode form or a final full stop may be slips.
    fn similar_names(&self) -> Vec<Warning> {
        let mut spellings = BTreeMap::<(&str, String), BTreeSet<&String>>::new();
        for (_, trial) in &self.trials {
            let metrics = trial.measurement.metrics.keys().map(|name| ("metric", name));
            for (column, name) in
                metrics.chain([("label", &trial.label), ("benchmark", &trial.benchmark.name)])
            {
                let plain =
                    name.trim_end_matches('.').nfkc().flat_map(char::to_lowercase).collect();
                spellings.entry((column, plain)).or_default().insert(name);
            }
        }
        let warning = |((column, _), names): ((&str, String), BTreeSet<&String>)| {
            let message = format!("the {column}s {names:?} look alike, and are kept apart");
            (names.len() > 1).then(|| {
                Warning::new(
                    codes::SIMILAR_NAMES,
                    message,
                    "if they are one, mend the file and import it again",
                )
            })
        };
        spellings.into_iter().filter_map(warning).collect()
    }

    /// Adds every trial, or none. Each run in the file becomes a new one.
    pub fn save(&self, store: &Store, command: &str) -> Result<Imported> {
        let run = NewRun::new(&self.name, command);
        Ok(Imported {
            runs: store.save_whole_runs(&run, &self.trials)?,
            trials: self.trials.len(),
            samples: self.samples,
            warnings: self.similar_names(),
        })
    }
}

fn read_trials(text: &str, decimal: Option<Decimal>) -> Result<Vec<(u32, Trial)>> {
    let sheet = Sheet::parse(text, &REQUIRED)?;
    if sheet.rows.is_empty() {
        return Err(Error::input("it has no rows below its header"));
    }
    let decimal = decimal
        .map_or_else(|| sheet.decimal("value", "pass --decimal point or --decimal comma"), Ok)?;
    let mut reader = Reader {
        sheet: &sheet,
        decimal,
        descriptions: HashMap::new(),
        trials: Vec::new(),
        groups: HashMap::new(),
    };
    sheet.rows.iter().try_for_each(|row| reader.describe(row))?;
    sheet.rows.iter().try_for_each(|row| reader.add(row))?;
    Ok(reader.trials)
}

fn yes_or_no(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "yes" | "y" | "true" | "1" => Some(true),
        "no" | "n" | "false" | "0" => Some(false),
        _ => None,
    }
}

fn parsed<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

/// A spreadsheet may show a count as `3.0` or `3,00`.
fn whole_number(text: &str) -> Option<u32> {
    let shown_whole = text.split_once(['.', ',']).filter(|(_, zeros)| matches!(*zeros, "0" | "00"));
    parsed(shown_whole.map_or(text, |(whole, _)| whole))
}

impl<'a> Reader<'a> {
    /// `None` for an empty cell.
    fn optional<T>(
        &self,
        row: &Row,
        column: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        match self.sheet.cell(row, column) {
            "" => Ok(None),
            cell => parse(cell).map(Some).ok_or_else(|| {
                row.error(format_args!("the {column} {cell:.60?} is not {expected}"))
            }),
        }
    }

    fn text(&self, row: &Row, column: &str) -> Result<String> {
        let one_line = |cell: &str| (!cell.contains('\n')).then(|| unguard(cell).to_owned());
        let text =
            self.optional(row, column, "on one line; is a closing quote missing?", one_line)?;
        text.ok_or_else(|| {
            row.error(format_args!("the {column} is empty; fill it in, or remove the row"))
        })
    }

    fn metric_key(&self, row: &'a Row) -> [&'a str; 3] {
        ["metric", "benchmark", "run"].map(|column| self.sheet.cell(row, column))
    }

    fn describe(&mut self, row: &'a Row) -> Result<()> {
        let unit = self.optional(row, "unit", "text", |cell| Some(unguard(cell).to_owned()))?;
        let better = self.optional(row, "better", "higher, lower or none", parsed)?;
        let headline = self.optional(row, "headline", "yes or no", yes_or_no)?;
        let key = self.metric_key(row);
        let known = self.descriptions.entry(key).or_default();
        let differs = |a: Option<String>, b: Option<String>| a.zip(b).filter(|(a, b)| a != b);
        let directions = differs(
            known.better.map(|known| known.to_string()),
            better.map(|new: Better| new.to_string()),
        );
        if let Some((earlier, now)) = differs(known.unit.clone(), unit.clone()).or(directions) {
            return Err(row.error(format_args!(
                "{} is described as {now:?} here and as {earlier:?} above; use one",
                key[0]
            )));
        }
        *known = Description {
            unit: known.unit.take().or(unit),
            better: known.better.or(better),
            headline: known.headline.or(headline),
        };
        Ok(())
    }

    fn add(&mut self, row: &'a Row) -> Result<()> {
        let label = self.text(row, "label")?;
        Label::check_name(&label).map_err(|error| row.error(error))?;
        let parameters = self.optional(row, "parameters", "a JSON object of strings", |cell| {
            serde_json::from_str(cell).ok()
        })?;
        let benchmark =
            Benchmark::new(self.text(row, "benchmark")?, parameters.unwrap_or_default());
        let run = self.optional(row, "run", "a whole number", whole_number)?.unwrap_or(0);
        let repeat = self.optional(row, "repeat", "a whole number", whole_number)?;
        let status =
            self.optional(row, "status", "ok, invalid or failed", parsed)?.unwrap_or(Status::Ok);
        let sample = self.sample(row, status)?;
        let metric_cell = self.sheet.cell(row, "metric");

        let Places { repeats, last_taken } =
            self.groups.entry((run, label.clone(), benchmark.clone())).or_default();
        // Without a repeat, a metric's n-th sample goes to the n-th trial that has its status.
        let last = last_taken.entry(metric_cell).or_default();
        let suits = |number: &u32| {
            repeats.get(number).is_none_or(|&at| self.trials[at].1.measurement.status == status)
        };
        let number =
            repeat.or_else(|| (last.saturating_add(1)..=u32::MAX).find(suits)).unwrap_or(u32::MAX);
        *last = number.max(*last);
        let at = *repeats.entry(number).or_insert_with(|| {
            let mut trial = Trial::new(label, benchmark, number);
            trial.measurement.status = status;
            self.trials.push((run, trial));
            self.trials.len() - 1
        });
        let measurement = &mut self.trials[at].1.measurement;
        if measurement.status != status {
            return Err(row.error(format_args!(
                "repeat {number} is {status} here and {} above; use one",
                measurement.status
            )));
        }
        match sample.and_then(|(name, metric)| measurement.metrics.insert(name, metric)) {
            Some(_) => Err(row.error(format_args!(
                "repeat {number} already has {metric_cell}; number the repeats apart"
            ))),
            None => Ok(()),
        }
    }

    /// A row may stand for a trial that has no figures.
    fn sample(&self, row: &'a Row, status: Status) -> Result<Option<(String, Metric)>> {
        let expected = format!("a number with a decimal {}", self.decimal);
        let Some(value) = self.optional(row, "value", &expected, |cell| self.decimal.read(cell))?
        else {
            let is_bare = status != Status::Ok
                || self.sheet.cell(row, "metric").is_empty()
                    && !self.sheet.cell(row, "status").is_empty();
            return if is_bare {
                Ok(None)
            } else {
                Err(row.error("the value is empty; fill it in, or remove the row"))
            };
        };
        let Description { unit, better, headline } =
            self.descriptions[&self.metric_key(row)].clone();
        let headline = yes_or_no(self.sheet.cell(row, "headline")).or(headline).unwrap_or(true);
        let metric = Metric::new(
            value,
            &unit.unwrap_or_default(),
            better.unwrap_or(Better::Higher),
            headline,
        );
        Ok(Some((self.text(row, "metric")?, metric)))
    }
}
