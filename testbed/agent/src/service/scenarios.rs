//! Requests to run a scenario.

use std::path::{Path, PathBuf};

use probes::{Outcome, Scenario, Stage};
use trial::{Context, ErrorKind, Facts, Result};

use super::Service;
use crate::process::Tether;
use crate::protocol::requests::*;
use crate::spec::Place;
use crate::spec::guest_layout::{CGROUP_ROOT, SCENARIO_DISK};
use crate::sys;

/// A scenario's files go in a folder of this name. It lies in the file set's, to be on the same disk.
const FOLDER: &str = ".scenario";

/// The folder belongs to this agent, so that it goes even if the one that uses it is killed.
pub(super) struct Folder {
    pub(super) path: PathBuf,
    _tether: Tether,
}

impl Folder {
    pub(super) fn create(path: PathBuf) -> Result<Self> {
        let folder = Self { _tether: Tether::of_folder(&path)?, path };
        folder.remove();
        fs_err::create_dir(&folder.path)?;
        Ok(folder)
    }

    fn remove(&self) {
        // If any of it stays, making it again fails, with the cause.
        let _ = std::fs::remove_dir_all(&self.path);
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.remove();
    }
}

impl Service {
    /// A scenario may get its process killed for lack of memory. That ends the scenario, not the trial.
    pub(super) fn stage_scenario(&mut self, request: StageScenario) -> Result<(Outcome, Facts)> {
        match self.try_scenario(request) {
            Err(error) if matches!(error.kind(), ErrorKind::Environment | ErrorKind::Subject) => {
                Ok((Outcome::not_run(error), Facts::new()))
            }
            outcome => outcome,
        }
    }

    /// Makes a folder of that name, and moves `place` to its disk. It also gives that disk's settings.
    pub(super) fn make_folder(&mut self, place: &mut Place, name: &str) -> Result<(Folder, Facts)> {
        if let Some(setup) = &self.guest {
            self.ballast.freeze()?;
            sys::guest::ready_scenario_disk(setup)?;
            place.folder = SCENARIO_DISK.into();
        }
        let folder = Folder::create(place.folder.join(name))?;
        let mut settings = sys::describe(&folder.path)?;
        settings.retain(|key, _| key.starts_with("disk."));
        Ok((folder, settings))
    }

    fn try_scenario(
        &mut self,
        StageScenario { text, mut place, counting }: StageScenario,
    ) -> Result<(Outcome, Facts)> {
        let (folder, settings) = self.make_folder(&mut place, FOLDER)?;
        // A scenario's control groups would take it out of the one that the user asked for.
        let cgroup_root = self
            .guest
            .as_ref()
            .filter(|setup| sys::IS_LINUX && !setup.has_cgroup)
            .map(|_| CGROUP_ROOT.into());
        let cache_bytes = self.cache_bytes;
        let request =
            RunScenario { text, folder: folder.path.clone(), cgroup_root, cache_bytes, counting }
                .into();
        let outcome: Outcome = serde_json::from_value(self.pass_on(Confined { place, request })?)
            .context("cannot read the scenario's outcome")?;
        self.cache_bytes = cache_bytes.or(outcome.cache_bytes());
        Ok((outcome, settings))
    }

    pub(super) fn run_scenario(&self, request: RunScenario) -> Result<Outcome> {
        sys::kill_first_for_memory(std::process::id());
        let gauges = sys::Gauges::new(&request.folder);
        let stage = Stage::new(&request.folder, &gauges, self.stop)
            .with_cache(request.cache_bytes)
            .with_counting(request.counting)
            .with_zfs(sys::hides_its_cache(&request.folder));
        Scenario::parse(Path::new("the scenario"), &request.text)?
            .run(&stage.with_cgroups(request.cgroup_root.as_deref()))
    }
}
