//! `--list`: the catalogue, or the text of the scenarios named, to start one's own from.

use std::path::PathBuf;

use probes::Scenario;
use serde::Serialize;
use trial::Result;

use crate::commands::Exit;
use crate::output::{Format, paragraph};

#[derive(Serialize)]
struct Entry<'a> {
    code: &'a str,
    means: &'a str,
    text: &'a str,
}

#[derive(Serialize)]
struct Listing<'a> {
    scenarios: Vec<Entry<'a>>,
}

pub(super) fn print(names: &[PathBuf], format: Format) -> Result<Exit> {
    let named = names.iter().map(|name| Scenario::named(name)).collect::<Result<Vec<_>>>()?;
    let shown = if named.is_empty() { Scenario::catalogue() } else { &named };
    let entries =
        shown.iter().map(|one| Entry { code: one.code(), means: one.meaning(), text: one.text() });
    let listing = Listing { scenarios: entries.collect() };
    let describe = |entry: &Entry| match named.is_empty() {
        true => format!("{}\n{}", entry.code, paragraph("    ", entry.means)),
        false => format!("{}\n", entry.text.replace('\t', "    ")),
    };
    format.print(&listing, || listing.scenarios.iter().map(describe).collect())?;
    Ok(Exit::Fine)
}
