//! Reads samples from a table, in either shape: a row for each sample, or a column for each metric.

mod direction;
mod long;
mod row;
mod samples;
mod wide;

use std::path::Path;

use serde::Serialize;
use trial::sheet::{Decimal, Sheet};
use trial::{Better, Error, Result, Understood, Warning};

use crate::{NewRun, RunId, Store};
use samples::Samples;

const LARGEST_FILE: u64 = 1 << 30;
const DECIMAL_REMEDY: &str = "pass --decimal point or --decimal comma";

/// A file of samples that has been read and found sound.
pub struct Import {
    name: String,
    samples: Samples,
    understood: Understood,
}

/// What a user says of a file, where it leaves a doubt.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    pub decimal: Option<Decimal>,
    /// Directions by metric, which hold whatever the file says.
    pub better: Vec<(String, Better)>,
    /// The column with the labels, in a table that has a column for each metric.
    pub label_column: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// Their numbers in the store.
    pub runs: Vec<RunId>,
    pub trials: usize,
    pub samples: usize,
    pub warnings: Vec<Warning>,
    pub understood: Understood,
}

impl Import {
    pub fn read(path: &Path, decimal: Option<Decimal>) -> Result<Self> {
        Self::read_with(path, &ImportOptions { decimal, ..ImportOptions::default() })
    }

    pub fn read_with(path: &Path, options: &ImportOptions) -> Result<Self> {
        let text = trial::read_text(path, LARGEST_FILE)?;
        let (samples, understood) = read_samples(&text, options).map_err(|error| {
            Error::input(format!("{}: {error}; nothing was imported", path.display()))
        })?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, samples, understood })
    }

    /// Adds every trial, or none. Each run in the file becomes a new one.
    pub fn save(&self, store: &Store, command: &str) -> Result<Imported> {
        let run = NewRun::new(&self.name, command);
        let (trials, samples) = self.samples.counts();
        Ok(Imported {
            runs: store.save_whole_runs(&run, self.samples.runs(), self.samples.trials())?,
            trials,
            samples,
            warnings: self.samples.similar_names(),
            understood: self.understood.clone(),
        })
    }
}

fn read_samples(text: &str, options: &ImportOptions) -> Result<(Samples, Understood)> {
    let mut samples = Samples::default();
    let mut understood = match Sheet::header(text, &long::REQUIRED) {
        Ok(sheet) => long::read(&sheet, text, options, &mut samples)?,
        Err(error) => match wide::header(text, options) {
            Some(header) => wide::read(&header, text, options, &mut samples)?,
            None => {
                return Err(Error::input(format!(
                    "{error}. A table with a column for each metric needs instead a column of labels, called {} or named with --label-column",
                    wide::LABELS[..3].join(", ")
                )));
            }
        },
    };
    understood.notes.extend(samples.finish(&options.better)?);
    Ok((samples, understood))
}
