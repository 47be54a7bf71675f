//! Interleaved rounds on pinned cores.

#[allow(dead_code, reason = "each benchmark uses a part")]
#[path = "../../tests/cli/support/nginx.rs"]
pub(crate) mod nginx;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

pub(crate) const COLDSERVE: &str = env!("CARGO_BIN_EXE_coldserve");
pub(crate) const GENERATOR_CPU: &str = "0";
pub(crate) const SERVER_CPU: &str = "1";
pub(crate) const SINGLE_FILES: [(&str, usize); 2] = [("1KiB", 1 << 10), ("1MiB", 1 << 20)];

/// From the command line: a number of rounds, and words that choose some parts.
pub(crate) struct Choice {
    pub(crate) rounds: usize,
    parts: Vec<String>,
}

impl Choice {
    pub(crate) fn read() -> Self {
        let words = || std::env::args().skip(1).filter(|word| !word.starts_with('-'));
        Self {
            rounds: words().find_map(|word| word.parse().ok()).unwrap_or(30).max(1),
            parts: words().filter(|word| word.parse::<usize>().is_err()).collect(),
        }
    }

    pub(crate) fn has(&self, part: &str) -> bool {
        self.parts.is_empty() || self.parts.iter().any(|chosen| chosen == part)
    }

    /// The median for each subject. Each round starts with another, so drift falls on all alike.
    pub(crate) fn medians<T>(
        &self,
        subjects: &[T],
        mut measure: impl FnMut(&T) -> f64,
    ) -> Vec<f64> {
        let mut values = vec![Vec::new(); subjects.len()];
        for round in 0..self.rounds {
            for index in (0..subjects.len()).map(|turn| (round + turn) % subjects.len()) {
                values[index].push(measure(&subjects[index]));
            }
        }
        values.into_iter().map(median).collect()
    }
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// `line` is split as a shell would split it, and `coldserve` in it is the one just built.
pub(crate) fn pinned(cpu: &str, folder: &Path, line: &str) -> Command {
    let words = shlex::split(line).expect("quotes are closed");
    let mut command = Command::new("taskset");
    command.args(["-c", cpu]).current_dir(folder);
    command.args(words.iter().map(|word| if word == "coldserve" { COLDSERVE } else { word }));
    command
}

/// The benchmark itself, as a word of a line.
pub(crate) fn own_program() -> String {
    let path = std::env::current_exe().expect("the benchmark has a path");
    shlex::try_quote(&path.to_string_lossy()).expect("a path has no NUL").into_owned()
}

/// Runs a command on the generator's CPU, and returns what it printed.
pub(crate) fn run(folder: &Path, line: &str) -> String {
    let output = pinned(GENERATOR_CPU, folder, line).output().expect("taskset is installed");
    assert!(!output.stdout.is_empty(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub(crate) fn load(folder: &Path, arguments: &str) -> Value {
    serde_json::from_str(&run(folder, &format!("coldserve load --json {arguments}")))
        .expect("it prints JSON")
}

/// A folder with `files` in it: a specweb99 set, and the single files.
pub(crate) fn site() -> tempfile::TempDir {
    let folder =
        tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("the build folder is writable");
    run(folder.path(), "coldserve fileset create files --size 100M");
    for (name, size) in SINGLE_FILES {
        std::fs::write(folder.path().join("files").join(name), vec![b'x'; size])
            .expect("there is room");
    }
    folder
}
