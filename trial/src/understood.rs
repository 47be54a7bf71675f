use std::fmt::{self, Display};

use serde::Serialize;

use crate::Facts;

/// A log in JSON may have hundreds of keys.
const MOST_IGNORED_SHOWN: usize = 40;

/// What a reader made of a user's log, table or list, so that a misreading shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Understood {
    pub formats: Vec<Layout>,
    /// What was assumed, left out or could not be read.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub left_out: LeftOut,
}

/// The shares of a log that its file set does not stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LeftOut {
    /// Those that tell of no file sent.
    pub lines: f64,
    /// Of the other lines, by their files.
    pub requests: f64,
    pub bytes: f64,
}

impl LeftOut {
    /// The shares are of what is still in.
    pub fn add(&mut self, requests: f64, bytes: f64) {
        self.requests += (1.0 - self.requests) * requests;
        self.bytes += (1.0 - self.bytes) * bytes;
    }
}

/// A format that some lines had.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Layout {
    pub name: String,
    pub lines: u64,
    /// The column that gave each thing, such as the `size`.
    pub columns: Facts,
    pub ignored_columns: Vec<String>,
}

impl Layout {
    pub fn new(name: &str, lines: u64, columns: Facts, ignored_columns: Vec<String>) -> Self {
        Self { name: name.into(), lines, columns, ignored_columns }
    }
}

impl Understood {
    pub fn new(formats: Vec<Layout>, notes: Vec<String>) -> Self {
        Self { formats, notes, ..Self::default() }
    }
}

impl Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "format: {}, {} line", self.name, self.lines)?;
        f.write_str(if self.lines == 1 { "" } else { "s" })?;
        let used = self.columns.iter().map(|(thing, column)| match thing == column {
            true => thing.clone(),
            false => format!("{column} (as the {thing})"),
        });
        if !self.columns.is_empty() {
            write!(f, "\n  used: {}", Vec::from_iter(used).join(", "))?;
        }
        let ignored = &self.ignored_columns;
        if !ignored.is_empty() {
            let shown = ignored.len().min(MOST_IGNORED_SHOWN);
            write!(f, "\n  ignored: {}", ignored[..shown].join(", "))?;
            if shown < ignored.len() {
                write!(f, ", and {} more", ignored.len() - shown)?;
            }
        }
        Ok(())
    }
}

/// Each line ends in a newline.
impl Display for Understood {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.formats.iter().try_for_each(|layout| writeln!(f, "{layout}"))?;
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))
    }
}
