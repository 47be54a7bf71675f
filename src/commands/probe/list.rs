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
    full_size: Option<&'a str>,
    text: &'a str,
}

#[derive(Serialize)]
struct Listing<'a> {
    scenarios: Vec<Entry<'a>>,
}

pub(super) fn print(names: &[PathBuf], format: Format) -> Result<Exit> {
    let named = names.iter().map(|name| Scenario::named(name)).collect::<Result<Vec<_>>>()?;
    let shown = if named.is_empty() { Scenario::catalogue() } else { &named };
    let entries = shown.iter().map(|one| Entry {
        code: one.code(),
        means: one.meaning(),
        full_size: one.at_full_size(),
        text: one.text(),
    });
    let listing = Listing { scenarios: entries.collect() };
    let describe = |entry: &Entry| match named.is_empty() {
        true => {
            let notes = [entry.means].into_iter().chain(entry.full_size);
            format!("{}\n{}", entry.code, paragraph("    ", &Vec::from_iter(notes).join(" ")))
        }
        false => format!("{}\n", entry.text.replace('\t', "    ")),
    };
    format.print(&listing, || listing.scenarios.iter().map(describe).collect())?;
    Ok(Exit::Fine)
}
