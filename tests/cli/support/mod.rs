//! Runs the real binary, each test in a folder of its own.

pub(crate) mod debian;
pub(crate) mod hosts;
pub(crate) mod mock;
pub(crate) mod nginx;
mod printed;
pub(crate) mod process;
mod running;
pub(crate) mod synthetic;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub(crate) use printed::*;
pub(crate) use running::{Running, wait_until, wait_until_gone};
use serde_json::Value;
use tempfile::TempDir;

const COLDSERVE: &str = env!("CARGO_BIN_EXE_coldserve");

pub(crate) struct Sandbox {
    folder: TempDir,
    /// The words that start coldserve.
    launcher: String,
}

impl Sandbox {
    /// Under the build folder, because /tmp is often a tmpfs, whose files cannot be evicted.
    pub(crate) fn new() -> Self {
        Self::launched_by("")
    }

    /// One whose e.toml is this experiment.
    pub(crate) fn with(experiment: impl AsRef<[u8]>) -> Self {
        let sandbox = Self::new();
        sandbox.write("e.toml", experiment);
        sandbox
    }

    /// `prefix` is a command that runs another, such as `env A=b`.
    pub(crate) fn launched_by(prefix: &str) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        // A release's promises are recorded from its own binary.
        let program = std::env::var("COLDSERVE_RELEASED").unwrap_or(COLDSERVE.into());
        Self { folder, launcher: format!("{prefix} {}", shlex::try_quote(&program).unwrap()) }
    }

    /// One that other users can enter.
    pub(crate) fn in_the_open() -> Self {
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o777)).unwrap();
        Self { folder, ..Self::new() }
    }

    /// For root to use. It has its own copy of coldserve, since the build folder may be private.
    pub(crate) fn of_ordinary_user() -> Self {
        let Self { folder, .. } = Self::in_the_open();
        // By another process: a descriptor that this one held could leak into a parallel test's
        // child, and make the copy too busy to run.
        assert!(Command::new("cp").arg(COLDSERVE).arg(folder.path()).status().unwrap().success());
        Self {
            folder,
            launcher: "setpriv --reuid=65534 --regid=65534 --clear-groups ./coldserve".into(),
        }
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn write_program(&self, name: &str, script: &str) {
        self.write(name, format!("#!/bin/sh\n{script}"));
        std::fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    #[track_caller]
    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).expect(name)
    }

    /// Returns what the script printed. It finds Debian's kernels in `$KERNELS`.
    #[track_caller]
    pub(crate) fn shell(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.path(""));
        shell.env("KERNELS", concat!(env!("CARGO_MANIFEST_DIR"), "/kernels"));
        Printed::expecting(shell.output().unwrap(), &[0]).out.trim().to_owned()
    }

    /// The environment of a store's first trial.
    pub(crate) fn facts_in(&self, store: &str) -> Value {
        let store = rusqlite::Connection::open(self.path(store)).unwrap();
        let first = "SELECT facts FROM environments JOIN trials ON environments.id = environment";
        let facts: String = store.query_row(first, [], |row| row.get(0)).unwrap();
        serde_json::from_str(&facts).unwrap()
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        self.command_by("", arguments)
    }

    fn command_by(&self, prefix: &str, arguments: &str) -> Command {
        let words = shlex::split(&format!("{prefix} {} {arguments}", self.launcher)).unwrap();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.folder.path()).stdin(Stdio::null());
        // Tests run side by side.
        command.env("COLDSERVE_LOCK", self.path(".lock"));
        command
    }

    #[track_caller]
    pub(crate) fn run(&self, arguments: &str, codes: &[i32]) -> Printed {
        self.run_by("", arguments, codes)
    }

    #[track_caller]
    pub(crate) fn run_by(&self, prefix: &str, arguments: &str, codes: &[i32]) -> Printed {
        Printed::expecting(self.command_by(prefix, arguments).output().unwrap(), codes)
    }

    /// The result of e.toml, of whose trials none may fail, or be invalid but for lateness.
    #[track_caller]
    pub(crate) fn measure(&self) -> Value {
        self.run("run e.toml --json", ON_TIME_OR_NOT).json()
    }

    /// The report of a load that may be late.
    #[track_caller]
    pub(crate) fn load(&self, arguments: &str) -> Value {
        self.run(&format!("load {arguments} --json"), ON_TIME_OR_NOT).json()
    }

    /// Writes e.toml and runs it.
    #[track_caller]
    pub(crate) fn attempt(&self, experiment: impl AsRef<[u8]>, codes: &[i32]) -> Printed {
        self.write("e.toml", experiment);
        self.run("run e.toml", codes)
    }

    /// Each metric's value in the only trial, even if lateness made that trial invalid.
    pub(crate) fn metrics(&self) -> BTreeMap<String, f64> {
        self.samples_in("coldserve.db").into_iter().collect()
    }

    /// A metric's value in each trial, valid or not.
    pub(crate) fn values(&self, metric: &str) -> Vec<f64> {
        let samples = self.samples_in("coldserve.db").into_iter();
        samples.filter(|(name, _)| name == metric).map(|(_, value)| value).collect()
    }

    pub(crate) fn samples_in(&self, store: &str) -> Vec<(String, f64)> {
        let export = self.run(&format!("export --json --store {store}"), &[0]).json();
        let pair = |one: &Value| Some((one["metric"].as_str()?.into(), one["value"].as_f64()?));
        items(&export["samples"]).filter_map(pair).collect()
    }

    /// The store must have so many web trials, and no request of theirs may have failed.
    #[track_caller]
    pub(crate) fn assert_all_served(&self, trials: usize) {
        assert_eq!(self.values("failed_share"), vec![0.0; trials]);
    }

    pub(crate) fn start(&self, arguments: &str) -> Running {
        self.start_by("", arguments)
    }

    pub(crate) fn start_by(&self, prefix: &str, arguments: &str) -> Running {
        Running::start(self.command_by(prefix, arguments))
    }

    /// The coldserve that it runs.
    pub(crate) fn program(&self) -> PathBuf {
        Some(self.path("coldserve")).filter(|own| own.exists()).unwrap_or(COLDSERVE.into())
    }

    /// Serves a small file set from `files`, and returns its URL.
    pub(crate) fn serve(&self, arguments: &str) -> (Running, String) {
        self.run("fileset create files --size 5M", &[0]);
        self.serve_files(arguments)
    }

    pub(crate) fn serve_files(&self, arguments: &str) -> (Running, String) {
        let mut server = self.start(&format!("serve files --listen 0 {arguments}"));
        let line = server.wait_for_line("://");
        (server, line.split(' ').find(|word| word.contains("://")).unwrap().to_owned())
    }
}
