//! Writes a sysctl or sysfs value, and checks that it took.

use std::io::Write;

use trial::{Error, Result};

use crate::sys::linux::environment::selected;
use crate::sys::linux::read;

pub(super) fn set(path: &str, value: &str) -> Result<()> {
    let refused = |why: String| {
        Error::input(format!("cannot set {path} to {value:?}: {why}; change or remove it in `set`"))
    };
    let written = std::fs::File::options()
        .write(true)
        .open(path)
        .and_then(|mut file| file.write_all(format!("{value}\n").as_bytes()));
    written.map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => refused("this kernel has no such setting".into()),
        _ => refused(error.to_string()),
    })?;
    // One that cannot be read is an action, and the write's success is all there is to know.
    match read(path).map(selected) {
        Some(found) if !means_the_same(value, &found) => {
            Err(refused(format!("it reads back as {found:?}")))
        }
        _ => Ok(()),
    }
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
