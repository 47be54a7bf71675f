//! Kernels from source. Each repository has one checkout and one output folder of coldserve's own,
//! so a build redoes only what changed since the last.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use agent::process::tool;
use agent::spec::Digest;
use serde::Serialize;
use trial::{Error, ErrorKind, Result};

use super::git::{Repository, git};
use super::{Kernel, leftovers, toolchain};
use crate::artifacts::Artifacts;
use crate::platform::PLATFORM;

/// Built in, whatever the configuration says, so that no module has to be built.
const NEEDED: [&str; 21] = [
    "BLK_DEV_INITRD",
    "BINFMT_ELF",
    "DEVTMPFS",
    "PROC_FS",
    "SYSFS",
    "TTY",
    "SERIAL_8250",
    "SERIAL_8250_CONSOLE",
    "PCI",
    "VIRTIO_MENU",
    "VIRTIO_PCI",
    "VIRTIO_BLK",
    "EXT4_FS",
    "NET",
    "INET",
    "NETDEVICES",
    "VIRTIO_NET",
    "TASKSTATS",
    "TASK_XACCT",
    "TASK_IO_ACCOUNTING",
    "VM_EVENT_COUNTERS",
];
const LONGEST_LOG: u64 = 64 << 20;
const SIGNS_OF_ERROR: [&str; 8] = [
    ": error: ",
    "fatal error: ",
    ": Error: ",
    "ERROR: ",
    "FAILED",
    "undefined reference",
    "multiple definition",
    "No rule to make",
];
/// In the workshop, while make runs.
const UNFINISHED: &str = "output/.unfinished";
/// What a target's `cgroup` needs. Other kernels go without, since MEMCG changes how pages age.
const FOR_CONTROL_GROUPS: [&str; 4] = ["CGROUPS", "MEMCG", "BLK_CGROUP", "BLK_DEV_THROTTLING"];
/// A compiler that is newer than a kernel finds new things to warn of.
const NO_WERROR: &str = "CONFIG_WERROR=n\n";
/// A distribution's configuration names key files that only its own tree has.
const NO_KEYS: &str = "CONFIG_SYSTEM_TRUSTED_KEYS=\"\"\nCONFIG_SYSTEM_REVOCATION_KEYS=\"\"\n";

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Configuration {
    /// Such as `defconfig`.
    Target(String),
    Text(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Build {
    pub location: String,
    pub revision: String,
    pub configuration: Configuration,
    /// By their full names. Each must take.
    pub options: BTreeMap<String, String>,
    pub patches: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compiler: Option<String>,
}

/// In the order of the file. One that is not set has the value `n`.
pub fn options_in(configuration: &str) -> Vec<(String, String)> {
    let option = |line: &str| {
        let unset = line
            .strip_prefix("# ")
            .and_then(|rest| rest.strip_suffix(" is not set"))
            .map(|name| (name, "n"));
        let (name, value) =
            unset.or(line.split_once('=')).filter(|(name, _)| name.starts_with("CONFIG_"))?;
        Some((name.to_owned(), value.to_owned()))
    };
    configuration.lines().map(str::trim).filter_map(option).collect()
}

impl Configuration {
    /// The text of a configuration file.
    pub fn read(path: &Path) -> Result<String> {
        let checked = |text: &str| match options_in(text).is_empty() {
            true => Err(Error::input("which sets no CONFIG_ option")),
            false => Ok(text.into()),
        };
        input::parse_file(path, 16 << 20, checked)
    }
}

impl Build {
    pub fn add_control_groups(&mut self) {
        self.build_in(&FOR_CONTROL_GROUPS);
    }

    /// Adds what a simulated link needs.
    pub(crate) fn add_link(&mut self) {
        self.build_in(&["NET_CORE", "TUN", "HIGH_RES_TIMERS"]);
    }

    fn build_in(&mut self, names: &[&str]) {
        for name in names {
            self.options.entry(format!("CONFIG_{name}")).or_insert("y".into());
        }
    }

    /// With what tells its release from other commits'. Not building is a fault of the subject.
    pub(super) fn kernel(&self, artifacts: &Artifacts) -> Result<(Kernel, String)> {
        let repository = Repository::open(&self.location, artifacts)?;
        let commit = repository.commit(&self.revision)?;
        let patches = self.patches.iter().map(fs_err::read).collect::<Result<Vec<_>, _>>()?;
        let mut key = Digest::of(&(&commit, &self.configuration, &self.options, &patches));
        if let Some(compiler) = &self.compiler {
            key = Digest::of(&(key, compiler));
        }
        let folder = artifacts.folder("built", &key, |folder| {
            let workshop = artifacts.root.join("workshops").join(Digest::of(&self.location));
            self.unless_it_failed_before(&key, artifacts, || {
                self.check_out(&repository, &commit, &workshop, artifacts)?;
                self.compile(&workshop, &commit, artifacts)
            })?;
            for (from, to) in [(PLATFORM.image_in_tree, PLATFORM.image_name), (".config", "config")]
            {
                fs_err::copy(workshop.join("output").join(from), folder.join(to))?;
            }
            Ok(fs_err::write(folder.join("depth"), repository.depth(&commit)?)?)
        })?;
        let kernel =
            Kernel::new(folder.join(PLATFORM.image_name), Vec::new(), Some(folder.join("config")))?;
        // The depth puts labels in the order of their commits.
        let suffix = format!("+{}-g{commit:.12}", fs_err::read_to_string(folder.join("depth"))?);
        Ok((kernel, suffix))
    }

    /// A commit's fault is remembered for as long as the compiler stays the same.
    fn unless_it_failed_before(
        &self,
        key: &str,
        artifacts: &Artifacts,
        build: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let compiler = toolchain::version(self.compiler.as_deref(), artifacts.stop)?;
        let folder = artifacts.root.join("unbuildable");
        let record = folder.join(Digest::of(&(key, compiler)));
        if let Ok(fault) = std::fs::read_to_string(&record) {
            return Err(Error::subject(format!(
                "{fault} (remove {} to try again)",
                record.display()
            )));
        }
        let built = build();
        if let Some(fault) = built.as_ref().err().filter(|error| error.kind() == ErrorKind::Subject)
        {
            fs_err::create_dir_all(folder)?;
            fs_err::write(record, fault.to_string())?;
        }
        built
    }

    /// The checkout borrows the repository's objects, and writes nothing there.
    fn check_out(
        &self,
        repository: &Repository,
        commit: &str,
        workshop: &Path,
        artifacts: &Artifacts,
    ) -> Result<()> {
        let source = workshop.join("source");
        fs_err::create_dir_all(&source)?;
        let run = |arguments: &[&str], last: &Path| {
            let mut command = git(&source)?;
            command.args(arguments).arg(last);
            tool::run(command, artifacts.stop)
        };
        run(&["init", "--quiet"], Path::new("."))?;
        fs_err::write(source.join(".git/objects/info/alternates"), repository.objects()?)?;
        // The cache's lock is held, so this one is from a git that was killed.
        let _ = std::fs::remove_file(source.join(".git/index.lock"));
        run(&["read-tree", "--reset", "-u"], Path::new(commit))?;
        for patch in &self.patches {
            let misfit = |error| {
                let has_cr = std::fs::read(patch).is_ok_and(|text| text.ends_with(b"\r\n"));
                let remedy = if has_cr { "; its lines end in CR LF, so try dos2unix" } else { "" };
                Error::subject(format!(
                    "{} does not apply to {commit:.12}: {error}{remedy}",
                    patch.display()
                ))
            };
            run(&["apply", "--index", "--whitespace=nowarn"], patch)
                .map_err(|error| error.if_of(ErrorKind::Environment, misfit))?;
        }
        Ok(())
    }

    fn compile(&self, workshop: &Path, commit: &str, artifacts: &Artifacts) -> Result<()> {
        if let Ok(start) = workshop.join(UNFINISHED).metadata().and_then(|mark| mark.modified()) {
            leftovers::remove_unfinished(&workshop.join("output"), start)?;
        }
        let make =
            |target: &str| make(target, self.compiler.as_deref(), workshop, commit, artifacts);
        let file = workshop.join("output/.config");
        fs_err::create_dir_all(workshop.join("output"))?;
        let base = match &self.configuration {
            Configuration::Text(text) => text.clone(),
            Configuration::Target(target) => {
                make(target).and_then(|()| Ok(fs_err::read_to_string(&file)?))?
            }
        };
        // Of two lines for one option, the later counts.
        let needed = NEEDED.map(|name| format!("CONFIG_{name}=y\n")).concat();
        let own: String =
            self.options.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
        fs_err::write(&file, format!("{base}\n{needed}{NO_KEYS}{NO_WERROR}{own}"))?;
        make("olddefconfig")?;
        let settled = BTreeMap::from_iter(options_in(&fs_err::read_to_string(&file)?));
        let took = |(name, value): &(&String, &String)| {
            settled.get(*name).map_or("n", String::as_str) == *value
        };
        match self.options.iter().find(|option| !took(option)) {
            Some((name, value)) => Err(Error::subject(format!(
                "{name}={value} did not take; check its spelling, and what it depends on"
            ))),
            None => make(PLATFORM.image_name),
        }
    }
}

fn make(
    target: &str,
    compiler: Option<&str>,
    workshop: &Path,
    commit: &str,
    artifacts: &Artifacts,
) -> Result<()> {
    let jobs = std::thread::available_parallelism().map_or(1, usize::from);
    let logs = artifacts.root.join("build-logs");
    let log = std::path::absolute(logs.join(format!("{commit:.12}.log")))?;
    fs_err::create_dir_all(logs)?;
    // The first error may be followed by more than a pipe's tail keeps.
    let mut command = tool::command("sh", "dash")?;
    command.current_dir(workshop.join("source")).args(["-c", r#"exec "$@" 2>"$0""#]).arg(&log);
    command.arg(tool::command("make", "make")?.get_program());
    command.args([&format!("-j{jobs}"), "--no-print-directory", "O=../output", "LOCALVERSION="]);
    command.args(toolchain::variables(compiler)).args(["--", target]);
    fs_err::write(workshop.join(UNFINISHED), "")?;
    let compiled = artifacts.files_compiled.clone();
    let status = tool::run_following(command, artifacts.stop, move |line| {
        let step = line.split_whitespace().next();
        compiled.fetch_add(matches!(step, Some("CC" | "AS")).into(), Ordering::Relaxed);
    })?;
    if status.code().is_some() {
        fs_err::remove_file(workshop.join(UNFINISHED))?;
    }
    let mut errors = Vec::new();
    fs_err::File::open(&log)?.take(LONGEST_LOG).read_to_end(&mut errors)?;
    let errors = String::from_utf8_lossy(&errors);
    match (status.code(), toolchain::lack_in(&errors)) {
        (Some(0), _) => Ok(fs_err::remove_file(log)?),
        (Some(_), None) => Err(Error::subject(format!(
            "{commit:.12} does not build: {:.300}; the log is {}",
            first_error(&errors),
            log.display()
        ))),
        (_, lack) => {
            Err(toolchain::cannot_build(lack.unwrap_or("make was killed"), artifacts.stop))
        }
    }
}

/// A warning may have the word in a name, and make's own lines tell only which target it gave up on.
fn first_error(errors: &str) -> &str {
    let is_error = |line: &&str| {
        line.starts_with("error:") || SIGNS_OF_ERROR.iter().any(|sign| line.contains(sign))
    };
    let before_giving_up = errors.lines().take_while(|line| !line.contains("***")).last();
    errors
        .lines()
        .find(is_error)
        .or(before_giving_up)
        .or(errors.lines().next())
        .unwrap_or("it says nothing")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_real_error_is_told() {
        let noise = "lib/error-inject.c:3:1: warning: unused 'error_code' [-Wno-error=unused]\n    3 | int error_code;\n";
        for error in [
            "mm/a.c:9:2: error: 'x' undeclared",
            "a.c:(.text+0x5): undefined reference to `f'",
            "make[2]: *** No rule to make target 'b.o'.  Stop.",
            "gen-table: bad input",
        ] {
            let log = format!("{noise}{error}\nmake[1]: *** [Makefile:1: a] Error 1\n");
            assert_eq!(super::first_error(&log), error);
        }
    }
}
