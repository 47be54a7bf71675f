//! Runs coldserve on the suite's kernel, and keeps its answers.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;

use agent::spec::{Bases, Digest};
use machines::Artifacts;
use machines::kernel::{GitTable, KernelChoice};
use serde_json::Value;

use crate::cases::{Case, FOLDER};

const COLDSERVE: &str = env!("CARGO_BIN_EXE_coldserve");
const BOOTS: usize = 2;
/// A regression is there if it is this much worse, beyond a standard deviation of each side.
const LEAST_LOSS: f64 = 0.05;

pub(crate) struct Lab {
    root: PathBuf,
    kernel: PathBuf,
    /// What tells this coldserve's answers from another's.
    build: String,
}

/// A case's metric on either side. More is worse, and a side whose trials all failed has none.
pub(crate) struct Shown {
    pub(crate) old: Option<Spread>,
    pub(crate) new: Option<Spread>,
}

#[derive(Clone, Copy)]
pub(crate) struct Spread {
    pub(crate) mean: f64,
    deviation: f64,
}

impl Shown {
    pub(crate) fn is_reproduced(&self) -> bool {
        let is_worse = |old: Spread, new: Spread| {
            new.mean - new.deviation > (1.0 + LEAST_LOSS) * (old.mean + old.deviation)
        };
        self.old.is_some_and(|old| self.new.is_none_or(|new| is_worse(old, new)))
    }
}

impl Lab {
    /// Builds the kernel, unless that was done before.
    pub(crate) fn with(table: &GitTable) -> Self {
        static NEVER: AtomicBool = AtomicBool::new(false);
        let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("regressions");
        let bases = Bases::of_file(&Path::new(FOLDER).join("cases.toml"));
        let artifacts = Artifacts::new(root.join("work"), &NEVER);
        eprintln!("building the kernel; the answers will be in {}", root.display());
        let kernel = (KernelChoice::Git(table.clone()).sources(&bases))
            .and_then(|sources| sources[0].fetch(None, &artifacts))
            .unwrap_or_else(|error| panic!("{error}"));
        let binary = fs_err::read(COLDSERVE).expect("cargo has built it");
        Self { root, kernel: kernel.image, build: blake3::hash(&binary).to_string() }
    }

    /// Runs the case's own workload on both sides.
    pub(crate) fn show(&self, case: &Case) -> Shown {
        let file = |ending| Path::new(FOLDER).join(format!("workloads/{}.{ending}", case.workload));
        let workload = fs_err::read_to_string(file("toml")).expect("the workload exists");
        let scenario = std::fs::read_to_string(file("scenario")).unwrap_or_default();
        let side = |append: &Option<String>| {
            let line = |key, value: &str| format!("{key} = {}\n", toml::Value::from(value));
            let kernel = line("kernel", &self.kernel.to_string_lossy());
            let append = append.as_deref().map(|words| line("append", words)).unwrap_or_default();
            let files = [
                ("workload.toml".into(), format!("repeats = {BOOTS}\n{workload}{kernel}{append}")),
                (format!("{}.scenario", case.workload), scenario.clone()),
            ];
            let run = self.answer(&case.workload, &["run", "workload.toml"], &files);
            (run["trials"]["failed"] != BOOTS).then(|| {
                let metric = &run["results"][0]["metrics"][&case.metric];
                let mean = metric["mean"].as_f64();
                let mean =
                    mean.unwrap_or_else(|| panic!("{}: trials lack {}", case.name, case.metric));
                Spread { mean, deviation: mean * metric["cv"].as_f64().unwrap_or(0.0) }
            })
        };
        Shown { old: side(&case.old), new: side(&case.new) }
    }

    pub(crate) fn vet(&self, case: &Case) -> Value {
        let sides = [("--old-append", &case.old), ("--new-append", &case.new)];
        let flags = sides.into_iter().filter_map(|(flag, words)| Some([flag, words.as_deref()?]));
        self.vet_with(&case.name, flags.flatten())
    }

    pub(crate) fn vet_itself(&self, run: usize) -> Value {
        self.vet_with(&format!("itself-{run}"), [])
    }

    fn vet_with<'a>(&self, name: &str, flags: impl IntoIterator<Item = &'a str>) -> Value {
        let kernel = self.kernel.to_string_lossy();
        let mut arguments = vec!["vet", &kernel, &kernel];
        for flag in flags {
            arguments.push(flag);
        }
        self.answer(&format!("vet-{:.8}/{name}", self.build), &arguments, &[])
    }

    /// What coldserve prints in a folder with these files. Several cases may ask for the same.
    fn answer(&self, name: &str, arguments: &[&str], files: &[(String, String)]) -> Value {
        let folder = self.root.join(format!("{name}-{:.8}", Digest::of(&(arguments, files))));
        let kept = folder.join("answer.json");
        let read = || serde_json::from_slice(&std::fs::read(&kept).ok()?).ok();
        let ask = || {
            fs_err::create_dir_all(&folder)?;
            let lock = std::fs::File::open(&folder)?;
            lock.lock()?;
            if let Some(answer) = read() {
                return Ok(answer);
            }
            eprintln!("running {name}");
            files.iter().try_for_each(|(file, text)| fs_err::write(folder.join(file), text))?;
            let mut command = Command::new(COLDSERVE);
            command.args(arguments).args(["--json", "--work-dir"]).arg(self.root.join("work"));
            let output = command.current_dir(&folder).output()?;
            fs_err::write(&kept, output.stdout)?;
            read().ok_or_else(|| std::io::Error::other(String::from_utf8_lossy(&output.stderr)))
        };
        ask().unwrap_or_else(|error: std::io::Error| panic!("{name}: {error}"))
    }
}
