//! Campaigns against made-up systems, in which a trial takes no time.

mod bisect;
mod explore;
mod fake;
mod fake_agent;
mod fake_counts;
mod fake_guest;
mod plan;
mod scenarios;
mod scheduler;
mod track;
mod vet;
mod web;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use analysis::{Results, Store};
use tempfile::TempDir;
use trial::Result;

use crate::experiment::Experiment;
use crate::policy::run::run_in;
use crate::scheduler::{Context, Session};
use fake::Fakes;

/// A folder with kernels and a store. Each kernel is a file that holds a [`fake::System`].
struct Lab {
    folder: TempDir,
    fakes: Fakes,
    jobs: Option<NonZeroUsize>,
}

impl Lab {
    /// The kernels are named `1.0`, `1.1` and so on.
    fn of(systems: &[&str]) -> Self {
        let lab =
            Self { folder: tempfile::tempdir().unwrap(), fakes: Fakes::default(), jobs: None };
        for (minor, system) in systems.iter().enumerate() {
            lab.write(&format!("1.{minor}"), system);
        }
        lab
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        path
    }

    fn kernels(&self) -> String {
        self.folder.path().join("1.*").display().to_string()
    }

    /// Does a campaign of an experiment with these `keys`, on every kernel.
    fn campaign<T>(&self, keys: &str, work: impl FnOnce(Context) -> Result<T>) -> Result<T> {
        let text = format!(
            "fileset.size = '256M'\nload.warmup = 0\n{keys}\n[[target]]\nkind = 'vm'\ncache = '32M'\nkernel = '1.*'"
        );
        self.with(&Experiment::read(&self.write("experiment.toml", &text))?, work)
    }

    fn with<T>(
        &self,
        experiment: &Experiment,
        work: impl FnOnce(Context) -> Result<T>,
    ) -> Result<T> {
        let session = &Session {
            store: self.folder.path().join("store"),
            work_dir: self.folder.path().into(),
            label: None,
            command: String::new(),
            jobs: self.jobs,
            progress: &|_| {},
            stop: &agent::NEVER,
        };
        work(Context { experiment, session, provider: &self.fakes })
    }

    fn store(&self) -> Store {
        Store::open(&self.folder.path().join("store")).unwrap()
    }

    fn run(&self, keys: &str) -> Result<Vec<Results>> {
        let run = self.campaign(keys, |context| run_in(context, false))?;
        self.store().results_of_run(run)
    }
}
