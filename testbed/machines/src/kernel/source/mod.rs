//! From the names in an experiment file to one source for each kernel.

use std::path::{Path, PathBuf};

use trial::{Error, Result};

use super::deb::{self, Part, field};
use super::package::{self, Format};
use super::{Build, Kernel, Repository, apt, file_name, installed};
use crate::artifacts::Artifacts;
use crate::platform::PLATFORM;

/// Names the kernel that this machine runs, unless a file is called so.
pub const RUNNING: &str = "running";

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Source {
    Image(PathBuf),
    BuildTree(PathBuf),
    /// The parts of one kernel.
    Packages(Vec<PathBuf>),
    Apt(String),
    Git(Box<Build>),
}

impl Source {
    /// Relative paths are looked for in each of `bases` in turn. Nothing is downloaded or unpacked.
    pub fn find(names: &[String], bases: &[&Path]) -> Result<Vec<Self>> {
        let (mut sources, mut debs) = (Vec::new(), Vec::new());
        for name in names {
            if let Some(package) = name.strip_prefix("apt:") {
                sources.extend(apt::matching(package)?.into_iter().map(Self::Apt));
                continue;
            }
            let paths = match matching(name, bases) {
                Err(_) if name == RUNNING => vec![installed::running()?],
                paths => paths?,
            };
            let has_kernel = paths.iter().any(|path| package::may_boot(path));
            for path in paths {
                match Format::of(&path) {
                    _ if path.is_dir() => sources.push(Self::BuildTree(path)),
                    Some(Format::Deb) => debs.extend(with_siblings(path)),
                    Some(_) if has_kernel && !package::may_boot(&path) => {}
                    Some(_) => sources.push(Self::Packages(package::with_other_parts(path))),
                    None => sources.push(Self::Image(path)),
                }
            }
        }
        let mut distinct = Vec::new();
        for source in sources.into_iter().chain(group(debs)) {
            if !distinct.contains(&source) {
                distinct.push(source);
            }
        }
        Ok(distinct)
    }

    /// One for each tag, if the revision is a pattern.
    pub fn of_build(build: Build) -> Result<Vec<Self>> {
        if !build.revision.contains('*') {
            return Ok(vec![Self::Git(build.into())]);
        }
        let mut tags = Repository::tags(&build.location, &build.revision)?;
        if tags.is_empty() {
            return Err(Error::input(format!(
                "{} has no tag like {}",
                build.location, build.revision
            )));
        }
        tags.sort_by(|a, b| trial::version_order(a, b));
        Ok(tags
            .into_iter()
            .map(|revision| Self::Git(Build { revision, ..build.clone() }.into()))
            .collect())
    }

    /// What to call it until its release is known.
    pub fn name(&self) -> String {
        let path = match self {
            Self::Apt(package) => return package.clone(),
            Self::Git(build) => {
                return format!("{:.100}", build.revision.replace(char::is_control, "?"));
            }
            Self::Image(path) | Self::BuildTree(path) => path,
            Self::Packages(parts) => &parts[0],
        };
        format!(
            "{:.100}",
            path.file_name().unwrap_or_default().to_string_lossy().replace(char::is_control, "?")
        )
    }

    /// With the commit, since a branch moves on.
    pub fn exact_name(&self, artifacts: &Artifacts) -> Result<String> {
        let Self::Git(build) = self else { return Ok(self.name()) };
        let commit = Repository::open(&build.location, artifacts)?.commit(&build.revision)?;
        Ok(if commit == build.revision { commit } else { format!("{}-g{commit:.12}", self.name()) })
    }

    /// How to name it on a command line in the current folder.
    pub fn argument(&self) -> String {
        let path = match self {
            Self::Apt(package) => return format!("apt:{package}"),
            Self::Git(build) => return format!("A-BUILD-OF-{}", build.revision),
            Self::Image(path) | Self::BuildTree(path) => path,
            Self::Packages(parts) => &parts[0],
        };
        let here = std::env::current_dir().unwrap_or_default();
        path.strip_prefix(here).unwrap_or(path).display().to_string()
    }

    /// `modules` replaces the folders that would be searched for modules.
    pub fn fetch(&self, modules: Option<&Path>, artifacts: &Artifacts) -> Result<Kernel> {
        let mut suffix = String::new();
        let mut kernel = match self {
            Self::Packages(parts) => package::kernel(parts, artifacts)?,
            Self::Apt(name) => package::kernel(&apt::download(name, artifacts)?, artifacts)?,
            Self::Git(build) => {
                let kernel;
                (kernel, suffix) = build.kernel(artifacts)?;
                kernel
            }
            Self::BuildTree(tree) => {
                let image = tree.join(PLATFORM.image_in_tree);
                if !image.exists() {
                    return Err(Error::subject(format!(
                        "there is no {}; build the kernel first",
                        image.display()
                    )));
                }
                Kernel::new(image, vec![tree.clone()], Some(tree.join(".config")))?
            }
            Self::Image(image) => installed::kernel(image)?,
        };
        if let Some(folder) = modules {
            // A folder such as /lib/modules holds those of many kernels.
            let own = Some(folder.join(&kernel.release)).filter(|own| own.is_dir());
            kernel.module_folders = vec![own.unwrap_or(folder.to_owned())];
        }
        kernel.release += &suffix;
        Ok(kernel)
    }
}

fn matching(name: &str, bases: &[&Path]) -> Result<Vec<PathBuf>> {
    for base in bases {
        let base = std::path::absolute(base)?;
        if !name.is_empty() && base.join(name).exists() {
            return Ok(vec![base.join(name)]);
        }
        let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(name);
        let paths = glob::glob(&pattern.to_string_lossy())
            .map_err(|error| Error::input(format!("the kernel {name:?} is a bad glob: {error}")))?;
        let paths: Vec<_> = paths.flatten().collect();
        if !name.is_empty() && !paths.is_empty() {
            return Ok(paths);
        }
    }
    Err(Error::input(format!(
        "no kernel matches {name:?}, beside the experiment file or in the current folder; \
         name an image, a build tree, a .deb, .rpm or Arch package, or `running` for this machine's"
    )))
}

/// A package, and the other parts of its kernel that lie beside it under Debian's file names.
fn with_siblings(deb: PathBuf) -> Vec<PathBuf> {
    let siblings = file_name(&deb).split_once('_').and_then(|(package, ending)| {
        let release = Part::of(package)?.release;
        Some(
            ["binary", "modules", "base"]
                .map(|part| deb.with_file_name(format!("linux-{part}-{release}_{ending}"))),
        )
    });
    [deb]
        .into_iter()
        .chain(siblings.into_iter().flatten().filter(|sibling| sibling.exists()))
        .collect()
}

/// Gathers packages of one release and version. Other packages are dropped if there is a kernel
/// among them, so that a glob may cover headers too. One that cannot be read fails by itself later.
fn group(mut debs: Vec<PathBuf>) -> Vec<Source> {
    debs.sort();
    debs.dedup();
    let mut groups: Vec<Vec<(PathBuf, Part, String)>> = Vec::new();
    let (mut unreadable, mut others) = (Vec::new(), Vec::new());
    for deb in debs {
        let Ok(control) = deb::control(&deb) else {
            unreadable.push(vec![deb]);
            continue;
        };
        let Some(part) = field(&control, "Package").and_then(Part::of) else {
            others.push(deb);
            continue;
        };
        let version = field(&control, "Version").unwrap_or_default().to_owned();
        // The same part twice is two builds of one version.
        let belongs = |(_, other, other_version): &(PathBuf, Part, String)| {
            (&other.release, other_version) == (&part.release, &version) && other.part != part.part
        };
        match groups.iter_mut().find(|group| group.iter().all(belongs)) {
            Some(group) => group.push((deb, part, version)),
            None => groups.push(vec![(deb, part, version)]),
        }
    }
    let others = (groups.is_empty() && !others.is_empty()).then_some(others);
    let groups = groups.into_iter().map(|mut group| {
        // A kernel goes by its first package's name, and users know it as linux-image.
        group.sort_by_key(|(_, part, _)| !part.part.starts_with("image"));
        group.into_iter().map(|(deb, ..)| deb).collect()
    });
    groups.chain(others).chain(unreadable).map(Source::Packages).collect()
}

#[cfg(test)]
mod tests;
