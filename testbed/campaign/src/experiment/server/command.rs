//! A server that is a command line, which may run a script or be one.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use agent::spec::Bases;
use agent::spec::server::{Carried, Outside};
use server_variants::Tls;
use trial::{Error, Result};

use super::ServerTable;
use super::packing::Packing;

/// What kernels read of a script's first line.
const LONGEST_FIRST_LINE: u64 = 256;

pub(super) fn read(line: &str, table: &ServerTable, tls: Tls, bases: &Bases) -> Result<Outside> {
    let mut packing = Packing::new(bases.folders()[0])?;
    packing.add_listed(&table.files, bases)?;
    let (script, own_text) = (line.trim_start(), line.trim_start().starts_with("#!"));
    if own_text {
        packing.add(
            Outside::SCRIPT.into(),
            Carried { is_template: true, ..Carried::new(script, 0o700) },
        )?;
    }
    let words = match own_text {
        true => Some(vec![format!("{{home}}/{}", Outside::SCRIPT)]),
        false => shlex::split(line).filter(|words| !words.is_empty()),
    };
    let words = words
        .ok_or_else(|| Error::input("the command is empty, or has a quote that is never closed"))?;
    let file = words[0].contains('/').then(|| Path::new(&words[0]));
    // The current folder comes first, since that is where a local target looks.
    let file =
        file.and_then(|file| if file.exists() { Some(file.into()) } else { bases.find(file) });
    if own_text {
        packing.digest.add(script);
        packing.kit.programs.extend(interpreters(script));
    } else if let Some((file, first_line)) =
        file.and_then(|file| first_line(&file).map(|line| (file, line)))
    {
        packing.kit.programs.extend(interpreters(&first_line));
        let script = Packing::read(&file)?.bytes;
        packing.digest.add(&script);
        packing.add(Outside::SCRIPT.into(), Carried::new(script, 0o700))?;
    }
    let digest = (own_text || !table.files.is_empty()).then(|| packing.digest.key());
    let name = table.name.clone().unwrap_or(words[0].rsplit('/').next().unwrap_or_default().into());
    Ok(Outside::Command { name, words, tls, digest, kit: packing.kit })
}

/// `None` unless the file is a script.
fn first_line(path: &Path) -> Option<String> {
    let file = path.is_file().then(|| std::fs::File::open(path))?.ok()?;
    let line = BufReader::new(file.take(LONGEST_FIRST_LINE)).lines().next()?.ok()?;
    line.starts_with("#!").then_some(line)
}

/// The programs that a script's first line names.
fn interpreters(script: &str) -> Vec<String> {
    let mut words =
        script.lines().next().unwrap_or_default().trim_start_matches("#!").split_whitespace();
    let first = words.next();
    let through_env = first.filter(|first| first.ends_with("/env"));
    let second =
        through_env.and_then(|_| words.find(|word| !word.starts_with('-') && !word.contains('=')));
    first.into_iter().chain(second).map(String::from).collect()
}
