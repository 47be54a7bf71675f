//! Runs the real binary, each test in a folder of its own.

pub(crate) mod debian;
pub(crate) mod hosts;
pub(crate) mod mock;
pub(crate) mod nginx;
pub(crate) mod process;
mod running;
pub(crate) mod synthetic;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

pub(crate) use running::{Running, wait_until};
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

    /// `prefix` is a command that runs another, such as `env A=b`.
    pub(crate) fn launched_by(prefix: &str) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        Self { folder, launcher: format!("{prefix} {}", shlex::try_quote(COLDSERVE).unwrap()) }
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

/// A test machine may be too busy for the generator to keep time, which rightly gives exit code 1.
pub(crate) const ON_TIME_OR_NOT: &[i32] = &[0, 1];
pub(crate) const ANY_VERDICT: &[i32] = &[0, 1, 4];

pub(crate) struct Printed {
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Printed {
    #[track_caller]
    pub(crate) fn expecting(output: Output, codes: &[i32]) -> Self {
        let [out, err] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let code = output.status.code().unwrap_or(-1);
        assert!(codes.contains(&code), "{}, not {codes:?}\n{out}\n{err}", output.status);
        Self { out, err }
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        let document: Value = serde_json::from_str(&self.out).expect(&self.err);
        assert_eq!(document["format"], 1);
        document
    }

    #[track_caller]
    pub(crate) fn complains(&self, words: &str) {
        assert!(self.err.contains(words), "{words:?} is not in {:?}", self.err);
    }
}

/// The codes of a JSON list of warnings or notes.
pub(crate) fn codes(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item["code"].as_str().unwrap()).collect()
}
