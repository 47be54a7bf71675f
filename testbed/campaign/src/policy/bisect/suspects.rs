//! The row of kernels that a bisection goes along.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agent::spec::Bases;
use machines::Artifacts;
use machines::TargetSettings;
use machines::kernel::{
    Build, Configuration, GitTable, KernelChoice, Repository, Source, options_in,
};
use serde::Serialize;
use trial::{Error, Result};

#[derive(Clone, Debug, Serialize)]
pub enum Suspects {
    Commits {
        good: String,
        bad: String,
    },
    /// Kernels, from good to bad.
    Kernels(Vec<String>),
    /// The options that differ between two configuration files.
    Options {
        good: PathBuf,
        bad: PathBuf,
    },
}

pub(super) struct Row {
    pub(super) names: Vec<String>,
    kind: Kind,
}

enum Kind {
    Kernels(Vec<Source>),
    Commits(Build),
    /// Each after the first is the good configuration with one more line of `names`.
    Options(Build, String),
}

impl Row {
    pub(super) fn new(
        question: &super::Question,
        table: &TargetSettings,
        bases: &Bases,
        artifacts: &Artifacts,
    ) -> Result<Self> {
        let build = || {
            let mut git = match &table.kernel {
                Some(KernelChoice::Git(git)) => git.clone(),
                _ => GitTable::default(),
            };
            git.git = question.git.clone().unwrap_or(git.git);
            git.config = question.config.clone().or(git.config);
            if git.git.is_empty() {
                return Err(Error::input(
                    "name the repository with --git, or in the experiment's `kernel`",
                ));
            }
            git.build(bases)
        };
        let row = match &question.suspects {
            Suspects::Kernels(names) => Self::of_kernels(names)?,
            Suspects::Commits { good, bad } => {
                let build = build()?;
                let repository = Repository::open(&build.location, artifacts)?;
                Self {
                    names: repository.line(&repository.commit(good)?, &repository.commit(bad)?)?,
                    kind: Kind::Commits(build),
                }
            }
            Suspects::Options { good, bad } => Self::of_options(build()?, good, bad)?,
        };
        if row.names.len() < 2 {
            return Err(Error::input("the good and the bad are the same; give two that differ"));
        }
        Ok(row)
    }

    /// The order is the user's, but for the kernels of one glob.
    fn of_kernels(names: &[String]) -> Result<Self> {
        let mut sources: Vec<Source> = Vec::new();
        for name in names {
            let mut found = Source::find(std::slice::from_ref(name), &[Path::new(".")])?;
            found.retain(|source| !sources.contains(source));
            found.sort_by(|a, b| trial::version_order(&a.name(), &b.name()));
            sources.extend(found);
        }
        Ok(Self {
            names: sources.iter().map(Source::argument).collect(),
            kind: Kind::Kernels(sources),
        })
    }

    /// The options come in the bad file's order, in which an option mostly follows those that it depends on.
    fn of_options(build: Build, good: &Path, bad: &Path) -> Result<Self> {
        let (good_text, bad_text) = (Configuration::read(good)?, Configuration::read(bad)?);
        let (good_options, bad_options) = (options_in(&good_text), options_in(&bad_text));
        let [before, after] = [&good_options, &bad_options]
            .map(|options| options.iter().cloned().collect::<BTreeMap<_, _>>());
        let dropped = good_options
            .iter()
            .filter(|(name, value)| value != "n" && !after.contains_key(name))
            .map(|(name, _)| (name.clone(), "n".to_owned()));
        // One that the good file does not name may be on by default.
        let differs = |(name, value): &(String, String)| before.get(name) != Some(value);
        let changes = bad_options
            .iter()
            .cloned()
            .chain(dropped)
            .filter(differs)
            .map(|(name, value)| format!("{name}={value}"));
        Ok(Self {
            names: [good.display().to_string()].into_iter().chain(changes).collect(),
            kind: Kind::Options(build, good_text),
        })
    }

    pub(super) fn source(&self, place: usize) -> Source {
        match &self.kind {
            Kind::Kernels(sources) => sources[place].clone(),
            Kind::Commits(build) => {
                Source::Git(Build { revision: self.names[place].clone(), ..build.clone() }.into())
            }
            Kind::Options(build, good) => {
                let configuration =
                    Configuration::Text(format!("{good}\n{}\n", self.names[1..=place].join("\n")));
                Source::Git(Build { configuration, ..build.clone() }.into())
            }
        }
    }

    pub(super) fn subject(&self, place: usize, artifacts: &Artifacts) -> Result<Option<String>> {
        let Kind::Commits(build) = &self.kind else { return Ok(None) };
        Repository::open(&build.location, artifacts)?.subject(&self.names[place]).map(Some)
    }

    /// If that is a merge, the branch that it brought in, from where it forked.
    pub(super) fn branch_of(&self, place: usize, artifacts: &Artifacts) -> Result<Option<Self>> {
        let Kind::Commits(build) = &self.kind else { return Ok(None) };
        let repository = Repository::open(&build.location, artifacts)?;
        let [trunk, branch] = &repository.parents(&self.names[place])?[..] else { return Ok(None) };
        let line =
            repository.merge_base(trunk, branch).and_then(|fork| repository.line(&fork, branch));
        Ok(line.ok().map(|names| Self { names, kind: Kind::Commits(build.clone()) }))
    }
}
