mod language;
mod programs;
mod same_calls;
mod verdicts;

use std::path::{Path, PathBuf};
use std::process::Command;

use super::Scenario;
use crate::Gauges;

pub(super) fn scenario(body: &str) -> Scenario {
    Scenario::parse(Path::new("s"), &format!("scenario trial\n{body}")).unwrap()
}

/// A system that counts nothing beyond what a process knows of itself.
struct NoGauges;

impl Gauges for NoGauges {
    fn disk_reads(&self) -> Option<(f64, f64)> {
        None
    }
}

/// Beside the test program, because /tmp is often a tmpfs, whose files cannot be evicted.
pub(super) fn folder_on_disk() -> tempfile::TempDir {
    tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap()
}

/// Compiles C as a maintainer would, and returns the result's path.
#[track_caller]
pub(super) fn compile(source: &str, folder: &Path, name: &str, options: &[&str]) -> PathBuf {
    let (file, result) = (folder.join(format!("{name}.c")), folder.join(name));
    std::fs::write(&file, source).unwrap();
    let mut cc = Command::new("cc");
    let output =
        cc.args(["-Wall", "-Werror", "-o"]).args([&result, &file]).args(options).output().unwrap();
    assert!(output.status.success(), "{}\n{source}", String::from_utf8_lossy(&output.stderr));
    result
}
