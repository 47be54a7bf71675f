//! A git repository that is only ever read.

use std::path::{Path, PathBuf};
use std::process::Command;

use agent::Stop;
use agent::process::tool;
use agent::spec::Digest;
use trial::{Error, ErrorKind, Result};

use super::{apt, archive};
use crate::artifacts::Artifacts;

pub struct Repository {
    folder: PathBuf,
    stop: Stop,
}

pub(super) fn git(folder: &Path) -> Result<Command> {
    let mut command = tool::command("git", "git")?;
    // From a hook, these would lead to the user's own repository.
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        command.env_remove(variable);
    }
    command.current_dir(folder).env("GIT_TERMINAL_PROMPT", "0");
    Ok(command)
}

impl Repository {
    /// `location` is a folder; or an archive, `apt:PACKAGE` or a URL, which is copied to the work folder.
    pub fn open(location: &str, artifacts: &Artifacts) -> Result<Self> {
        let path = match location.strip_prefix("apt:") {
            Some(package) => apt::download(package, artifacts)?.remove(0),
            None => location.into(),
        };
        // git would take a repository further up for this tree's own, and build something else.
        if path.join("MAINTAINERS").exists() && !path.join(".git").exists() {
            return Err(Error::input(format!(
                "{location} is source without a repository; name a tar archive of it, \
                 or build it there and name the folder as the kernel"
            )));
        }
        if path.exists() {
            let folder = if path.is_dir() { path } else { archive::repository(&path, artifacts)? };
            return Ok(Self { folder, stop: artifacts.stop });
        }
        let clone = |folder: &Path| {
            Self { folder: folder.into(), stop: artifacts.stop }
                .ask(&["clone", "--quiet", "--mirror", "--", location, "."])
                .map(drop)
        };
        let mirror = Self {
            folder: artifacts.folder("mirrors", &Digest::of(&location), clone)?,
            stop: artifacts.stop,
        };
        mirror.ask(&["fetch", "--quiet"]).map(|_| mirror)
    }

    /// The tags that match a pattern, without fetching anything.
    pub(super) fn tags(location: &str, pattern: &str) -> Result<Vec<String>> {
        let here = Repository { folder: ".".into(), stop: &agent::NEVER };
        let listing = here.ask(&[
            "ls-remote",
            "--tags",
            "--refs",
            "--",
            location,
            &format!("refs/tags/{pattern}"),
        ])?;
        Ok(listing
            .lines()
            .filter_map(|line| Some(line.split_once("refs/tags/")?.1.to_owned()))
            .collect())
    }

    fn ask(&self, arguments: &[&str]) -> Result<String> {
        let mut command = git(&self.folder)?;
        command.args(arguments);
        Ok(tool::run(command, self.stop)?.trim().to_owned())
    }

    pub fn commit(&self, revision: &str) -> Result<String> {
        let unknown = |error| {
            Error::input(format!("{} has no commit {revision:?} ({error})", self.folder.display()))
        };
        let commit = self.ask(&[
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ]);
        commit.map_err(|error| error.if_of(ErrorKind::Environment, unknown))
    }

    /// `good`, and then the first parents that lead from it to `bad`.
    pub fn line(&self, good: &str, bad: &str) -> Result<Vec<String>> {
        if good == bad || self.merge_base(good, bad)? != good {
            return Err(Error::input("the good commit must be an ancestor of the bad one"));
        }
        let span = format!("{good}..{bad}");
        let later = self.ask(&["rev-list", "--first-parent", "--reverse", &span])?;
        if self.ask(&["rev-list", "--first-parent", "--count", &span])?
            != later.lines().count().to_string()
        {
            return Err(Error::input(
                "there are too many commits between the two; choose nearer ones",
            ));
        }
        // Where `good` came in by a merge, the commits before that lack it.
        let later: Vec<&str> = later.lines().collect();
        let first = later
            .partition_point(|commit| self.merge_base(good, commit).is_ok_and(|base| base != good));
        Ok([good].iter().chain(&later[first..]).map(|&commit| commit.into()).collect())
    }

    pub fn parents(&self, commit: &str) -> Result<Vec<String>> {
        Ok(self.ask(&["rev-parse", &format!("{commit}^@")])?.lines().map(Into::into).collect())
    }

    pub fn merge_base(&self, one: &str, other: &str) -> Result<String> {
        self.ask(&["merge-base", one, other])
    }

    pub fn subject(&self, commit: &str) -> Result<String> {
        self.ask(&["log", "-1", "--no-show-signature", "--format=%s", commit])
    }

    /// Grows along any line of history.
    pub(super) fn depth(&self, commit: &str) -> Result<String> {
        self.ask(&["rev-list", "--count", commit])
    }

    pub(super) fn objects(&self) -> Result<String> {
        self.ask(&["rev-parse", "--path-format=absolute", "--git-path", "objects"])
    }
}
