//! Writes sysctl and sysfs values, and checks that they took.

use std::io::Write;

use trial::{Error, Facts, Result};

use crate::sys::linux::environment::selected;
use crate::sys::linux::read;

pub(super) const READ_AHEAD: &str = "read_ahead_kb";

/// Setting one may change another, as `max_sectors_kb` does the read-ahead. So that is written last,
/// and none is read back until all are written.
pub(super) fn set_all(settings: &Facts) -> Result<()> {
    let refused = |path: &str, why: String| {
        let value = &settings[path];
        Error::input(format!("cannot set {path} to {value:?}: {why}; change or remove it in `set`"))
    };
    let (read_ahead, others): (Vec<_>, Vec<_>) =
        settings.iter().partition(|(path, _)| path.ends_with(READ_AHEAD));
    for (path, value) in others.into_iter().chain(read_ahead) {
        let written = std::fs::File::options()
            .write(true)
            .open(path)
            .and_then(|mut file| file.write_all(format!("{value}\n").as_bytes()));
        written.map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => refused(path, "this kernel has no such setting".into()),
            _ => refused(path, error.to_string()),
        })?;
    }
    // One that cannot be read is an action, and the write's success is all there is to know.
    settings.iter().try_for_each(|(path, value)| match read(path).map(selected) {
        Some(found) if !means_the_same(value, &found) => {
            Err(refused(path, format!("once all are set, it reads back as {found:?}")))
        }
        _ => Ok(()),
    })
}

pub fn takes(path: &str, value: &str) -> bool {
    set_all(&[(path.into(), value.into())].into()).is_ok()
}

/// The same as [`set_all`], but a disk whose queue is changed keeps the read-ahead that it had, unless that is set too.
pub(super) fn set_keeping_read_ahead(mut settings: Facts) -> Result<()> {
    let queues = settings.keys().filter_map(|path| path.split_once("/queue/"));
    let paths = Vec::from_iter(queues.map(|(disk, _)| format!("{disk}/queue/{READ_AHEAD}")));
    for (kib, path) in paths.into_iter().filter_map(|path| Some((read(&path)?, path))) {
        settings.entry(path).or_insert(kib);
    }
    set_all(&settings)
}

/// Kernels print values in their own way: `0` as `0x0000` or `N`, spaces as tabs.
fn means_the_same(written: &str, found: &str) -> bool {
    let switch = |word: &str| match word.to_ascii_lowercase().as_str() {
        "y" | "yes" | "on" | "true" => Some(true),
        "n" | "no" | "off" | "false" => Some(false),
        _ => None,
    };
    let number = |word: &str| {
        word.strip_prefix("0x")
            .map_or(word.parse::<i128>(), |hex| i128::from_str_radix(hex, 16))
            .ok()
    };
    let truth = |word: &str| switch(word).or(number(word).map(|number| number != 0));
    let same = |(written, found): (&str, &str)| match (number(written), number(found)) {
        (Some(written), Some(found)) => written == found,
        _ => {
            written == found || truth(written).is_some_and(|written| truth(found) == Some(written))
        }
    };
    let (written, found) = (written.split_whitespace(), found.split_whitespace());
    written.clone().count() == found.clone().count() && written.zip(found).all(same)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_took_if_it_reads_back_in_any_spelling() {
        for (written, found) in
            [("0", "0x0000"), ("y", "0x0007"), ("1", "Y"), ("1 2", "1\t2"), ("bbr", "bbr")]
        {
            assert!(means_the_same(written, found), "{written} {found}");
        }
        for (written, found) in
            [("7", "0x0001"), ("y", "0x0000"), ("130", "128"), ("1", "1\t2"), ("a", "b")]
        {
            assert!(!means_the_same(written, found), "{written} {found}");
        }
    }
}
