//! The listings in `tests/fixtures/*/interface`: checking against them, and recording a new one.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// One promise on each line, as `SUBJECT: VALUE`.
pub(super) type Listing = BTreeSet<String>;

/// Fails unless `now` has every line of each release's listing called `name`. If `COLDSERVE_RECORD`
/// names a release's folder, it instead writes there the lines that no earlier release has.
#[track_caller]
pub(super) fn assert_kept(name: &str, now: &Listing) {
    let file_in = |release: &Path| release.join(format!("interface/{name}.txt"));
    let files = fs::read_dir(FIXTURES).unwrap().map(|release| file_in(&release.unwrap().path()));
    let text: String =
        files.filter(|file| file.exists()).map(|file| fs::read_to_string(file).unwrap()).collect();
    let released: BTreeSet<&str> = text.lines().collect();
    if let Some(release) = std::env::var_os("COLDSERVE_RECORD") {
        let is_needed = |line: &&String| !name.starts_with("json") || !is_implied(line, now);
        let new = now.iter().filter(|line| !released.contains(line.as_str())).filter(is_needed);
        return record(&file_in(&Path::new(FIXTURES).join(release)), &new.cloned().collect());
    }
    assert!(!text.is_empty(), "no release has a listing called {name}");

    let mut report = String::new();
    for line in released.iter().filter(|&&line| !now.contains(line)) {
        report += &format!("\ngone or changed: {line}");
        let is_successor =
            |new: &&String| subject(new) == subject(line) && !released.contains(new.as_str());
        for new in now.iter().filter(is_successor) {
            report += &format!("\n            now: {new}");
        }
    }
    assert!(report.is_empty(), "this breaks what was released in interface/{name}.txt:{report}");
}

fn subject(line: &str) -> &str {
    line.split_once(": ").map_or(line, |(subject, _)| subject)
}

/// A key's type shows that it is there, and what it holds shows its type.
fn is_implied(line: &str, all: &Listing) -> bool {
    let says_more = |other: &String| {
        let rest = other.strip_prefix(subject(line));
        other != line && rest.is_some_and(|rest| rest.trim_start().starts_with([':', '.', '[']))
    };
    all.iter().any(says_more)
}

fn record(path: &Path, listing: &Listing) {
    if listing.is_empty() {
        return;
    }
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut file = File::create_new(path).expect("a release's listing is never replaced");
    for line in listing {
        writeln!(file, "{line}").unwrap();
    }
}
