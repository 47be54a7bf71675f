//! Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use analysis::Table;
use comfy_table::CellAlignment;
use serde::Serialize;
use trial::{Context, Result, Understood, Warning, redact};

/// The version of every JSON document's layout. Keys are added without changing it.
const JSON_FORMAT: u32 = 1;

/// Standard output, which takes a reader that has gone (`| head`) for one that has had enough.
pub(crate) struct Stdout;

fn unless_closed<T>(result: io::Result<T>, as_if: T) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(as_if),
        result => result,
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(io::stdout().write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(io::stdout().flush(), ())
    }
}

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Format {
    /// Print the result as JSON
    #[arg(long)]
    pub(crate) json: bool,
}

impl Format {
    pub(crate) fn print(
        self,
        document: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<()> {
        #[derive(Serialize)]
        struct Versioned<'a, T> {
            format: u32,
            #[serde(flatten)]
            document: &'a T,
        }
        let text = match self.json {
            true => serde_json::to_string_pretty(&Versioned { format: JSON_FORMAT, document })
                .context("cannot encode JSON")?,
            false => printable(&text()),
        };
        writeln!(Stdout, "{}", text.trim_end()).context("cannot write the result")
    }
}

/// Text from files and servers must not drive the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// Standard error often ends up in a CI job's log, so it is redacted.
pub(crate) fn tell(message: impl Display) {
    // With standard error gone there is no one left to tell.
    let _ = writeln!(io::stderr(), "{}", printable(&redact::text(&message.to_string())));
}

pub(crate) fn tell_understood(understood: &Understood) {
    understood.to_string().lines().for_each(tell);
}

/// Nothing, if it has no rows.
pub(crate) fn table(cells: &Table) -> String {
    if cells.rows.is_empty() {
        return String::new();
    }
    let mut table = comfy_table::Table::new();
    table
        .load_preset(comfy_table::presets::NOTHING)
        .set_header(&cells.header)
        .add_rows(&cells.rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if index < cells.text_columns {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt() + "\n"
}

/// Text in lines that fit a usual terminal. Names with dashes stay whole.
pub(crate) fn paragraph(indent: &str, text: &str) -> String {
    let options = textwrap::Options::new(100).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(
        text,
        options.break_words(false).initial_indent(indent).subsequent_indent(indent),
    ) + "\n"
}

pub(crate) fn bullets(points: &[String]) -> String {
    points.iter().map(|point| format!("- {point}\n")).collect()
}

pub(crate) fn warnings(warnings: &[Warning]) -> String {
    let line = |warning: &Warning| {
        format!("{}: {warning}\n", if warning.invalidates { "INVALID" } else { "warning" })
    };
    warnings.iter().map(line).collect()
}
