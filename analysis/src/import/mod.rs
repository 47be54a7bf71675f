//! Reads other tools' results. What a file leaves in doubt is asked, and never guessed.

mod columns;
mod dates;
mod direction;
mod hyperfine;
mod order;
mod phoronix;
mod row;
mod samples;
mod table;

use std::path::Path;

use input::sheet::Decimal;
use serde::Serialize;
use trial::{Better, Error, Result, Understood, Warning};

use crate::{NewRun, Purpose, RunId, Store};
use order::Order;
use samples::Samples;

const LARGEST_FILE: u64 = 1 << 30;
const FORMATS: &str = "coldserve reads CSV, hyperfine's JSON and Phoronix's composite.xml";

/// A file of samples that has been read and found sound.
pub struct Import {
    name: String,
    samples: Samples,
    order: Order,
    understood: Understood,
}

/// What a user says of a file. It holds whatever the file says.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    pub decimal: Option<Decimal>,
    /// Directions by metric. One without a name is for all that are in doubt.
    pub better: Vec<(String, Better)>,
    pub label_column: Option<String>,
    /// The label of a whole file from hyperfine.
    pub label: Option<String>,
    /// Columns that tell series apart.
    pub series: Vec<String>,
    pub ignored_columns: Vec<String>,
    /// A column, `rows` or `rows-reversed`.
    pub order_by: Option<String>,
    /// In the manner of strptime.
    pub date_format: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Imported {
    /// Their numbers in the store.
    pub runs: Vec<RunId>,
    pub trials: usize,
    pub samples: usize,
    pub warnings: Vec<Warning>,
    pub understood: Understood,
}

impl Import {
    pub fn read(path: &Path, options: &ImportOptions) -> Result<Self> {
        let text = input::read_text(path, LARGEST_FILE)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self::parse(name, &text, options).map_err(|error| {
            Error::input(format!("{}: {error}; nothing was imported", path.display()))
        })
    }

    fn parse(name: String, text: &str, options: &ImportOptions) -> Result<Self> {
        let mut samples = Samples::default();
        let (mut understood, readings) = match text.trim_start().as_bytes() {
            [b'{', ..] | [b'[', b'{' | b'\n' | b' ' | b']', ..] => {
                (hyperfine::read(text, options, &mut samples)?, Vec::new())
            }
            _ if options.label.is_some() => {
                return Err(Error::input("it has labels of its own; leave out --label"));
            }
            [b'<', ..] => (phoronix::read(text, &mut samples)?, Vec::new()),
            _ => table::read(text, options, &mut samples)?,
        };
        understood.notes.extend(samples.finish(&options.better)?);
        let order = Order::of(&samples.labels(), readings, options)?;
        understood.notes.extend(order.note());
        Ok(Self { name, samples, order, understood })
    }

    /// Adds every trial, or none. Each run in the file becomes a new one.
    pub fn save(&self, store: &Store, command: &str) -> Result<Imported> {
        let run = NewRun { purpose: Purpose::Import, ..NewRun::new(&self.name, command) };
        let (trials, samples) = self.samples.counts();
        let in_order = self.samples.trials(&self.order);
        Ok(Imported {
            runs: store.save_whole_runs(&run, self.samples.runs(), in_order)?,
            trials,
            samples,
            warnings: [self.samples.missing_values(), self.samples.similar_names()].concat(),
            understood: self.understood.clone(),
        })
    }
}
