//! A sandbox's root that fills with the machine's files as its server asks for them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::path::{Component, Path, PathBuf};

use trial::{Error, Result};

use crate::spec::sandbox::{self, Intent, Lookup};
use crate::spec::server::text::without_comments;
use crate::spec::server::{Access, Kit, PathUse};
use crate::subject::home::last_error_in;
use crate::subject::private_files::{beneath, make_folders, set_access, write_hosts};
use crate::sys;

/// The size of every stand-in for a file of the set.
pub(super) const STAND_IN_BYTES: u64 = 67;
/// The start of a name for which no stand-in appears.
pub(super) const ABSENT: &str = "coldserve-absent-";
/// Each copy is in memory.
const LARGEST_FILE: u64 = 256 << 20;
const LARGEST_CONFIGURATION: usize = 1 << 20;
const MOST_ENTRIES_LISTED: usize = 10_000;

pub(super) struct Root {
    folder: PathBuf,
    /// What has come from the machine, and what the server has made.
    pub(super) paths: BTreeMap<PathBuf, PathUse>,
    /// Files and folders that are there only to be listed, and files that have no contents yet.
    empty: HashSet<PathBuf>,
    /// Nothing of the machine's is put beneath these.
    hidden: Vec<PathBuf>,
    denied: BTreeSet<PathBuf>,
    failure: Option<io::Error>,
    /// All configuration that it has read.
    pub(super) code: String,
    pub(super) hosts_file: String,
    pub(super) has_started: bool,
    /// The files of the set that are being asked for, by the last parts of their paths.
    wanted: HashMap<OsString, PathBuf>,
    /// The names of their folders.
    wanted_folders: HashSet<OsString>,
    /// The folders in which it has looked for a file that is `ABSENT`.
    pub(super) searched: BTreeSet<PathBuf>,
    /// Where the server has looked for files of the set, and for which.
    pub(super) stand_ins: BTreeMap<PathBuf, PathBuf>,
    pub(super) found: HashSet<PathBuf>,
}

impl Root {
    pub(super) fn new(folder: PathBuf, kit: &Kit) -> Result<Self> {
        let hidden = ["/dev", "/proc", "/sys", sandbox::OWN].map(PathBuf::from);
        let code = kit.code();
        Ok(Self {
            hosts_file: write_hosts(&folder, &code)?,
            hidden: hidden.into_iter().chain(kit.caches.iter().cloned()).collect(),
            folder,
            code,
            paths: BTreeMap::new(),
            empty: HashSet::new(),
            denied: BTreeSet::new(),
            failure: None,
            has_started: false,
            wanted: HashMap::new(),
            wanted_folders: HashSet::new(),
            searched: BTreeSet::new(),
            stand_ins: BTreeMap::new(),
            found: HashSet::new(),
        })
    }

    pub(super) fn want(&mut self, files: HashMap<OsString, PathBuf>) {
        let folders = files.values().filter_map(|file| file.parent()).flatten();
        self.wanted_folders = folders.map(OsString::from).collect();
        self.wanted = files;
    }

    /// Makes ready what the call is about to use. Links are followed, so a copy is at the path by which
    /// the server knows it.
    pub(super) fn supply(&mut self, Lookup { path: named, intent }: &Lookup) {
        let (mut path, mut outcome) = (PathBuf::new(), Ok(()));
        for part in named.components() {
            if part == Component::ParentDir {
                outcome = outcome.and(self.bring(&path, Intent::Look));
                path.pop();
            } else {
                path.push(part);
            }
        }
        let name = path.file_name().unwrap_or_default();
        if name.as_encoded_bytes().starts_with(ABSENT.as_bytes()) {
            return self.searched.extend(path.parent().map(PathBuf::from));
        }
        // A server that refuses links opens each folder on the way.
        if self.wanted_folders.contains(name) && !self.wanted.contains_key(name) && !path.exists() {
            let _ = make_folders(&beneath(&self.folder, &path));
        }
        let wanted = path.file_name().and_then(|name| self.wanted.get(name)).cloned();
        let outcome = outcome.and_then(|()| {
            match wanted.filter(|_| matches!(intent, Intent::Look | Intent::Read)) {
                Some(file) => {
                    // It fails where a file stands in the place of a folder, and the server then finds nothing.
                    let _ = self.stand_in(path, file);
                    Ok(())
                }
                None => self.bring(&path, *intent),
            }
        });
        self.failure = self.failure.take().or(outcome.err());
    }

    fn stand_in(&mut self, path: PathBuf, file: PathBuf) -> io::Result<()> {
        let inside = beneath(&self.folder, &path);
        if !inside.exists() || self.empty.remove(&path) && inside.is_file() {
            inside.parent().map(make_folders).transpose()?;
            std::fs::File::create(&inside)?.set_len(STAND_IN_BYTES)?;
            set_access(&inside, Access::with_mode(0o644))?;
            self.paths.remove(&path);
            self.stand_ins.insert(path.clone(), file.clone());
        }
        if self.stand_ins.get(&path) == Some(&file) {
            self.found.insert(file);
        }
        Ok(())
    }

    fn bring(&mut self, path: &Path, intent: Intent) -> io::Result<()> {
        if self.hidden.iter().any(|hidden| path.starts_with(hidden)) {
            return Ok(());
        }
        let writes = matches!(intent, Intent::Append | Intent::Make);
        if !path.parent().map_or(Ok(true), |parent| self.bring_folder(parent, writes))? {
            return Ok(());
        }
        let inside = beneath(&self.folder, path);
        let is_lacking = self.empty.contains(path) || !inside.exists();
        match intent {
            Intent::Append if is_lacking => {
                fs_err::write(&inside, "")?;
                set_access(&inside, Access::with_mode(0o666))?;
                self.note(path, PathUse::Log);
            }
            Intent::Make if is_lacking => {
                self.note(path, PathUse::Made);
                // The server's own user may be the one to make it, in a folder that the machine has for root.
                inside
                    .parent()
                    .map(|parent| set_access(parent, Access::with_mode(0o777)))
                    .transpose()?;
            }
            Intent::Append | Intent::Make => {}
            _ if path.is_dir() => {
                self.bring_folder(path, false)?;
                if intent == Intent::Read && !self.has_started {
                    self.list(path)?;
                }
            }
            _ if is_lacking && self.paths.get(path).is_none_or(|&used| used < PathUse::Log) => {
                self.bring_file(path, intent)?
            }
            _ => {}
        }
        Ok(())
    }

    /// Returns whether the folder is there now. One that is to be written in is made in any case.
    fn bring_folder(&mut self, path: &Path, is_needed: bool) -> io::Result<bool> {
        let inside = beneath(&self.folder, path);
        let was_only_listed = self.empty.contains(path);
        if inside.exists() && !was_only_listed {
            return Ok(inside.is_dir());
        }
        // A link to nowhere, such as Red Hat's /etc/httpd/run, leads to a folder that a service manager makes.
        let is_needed = is_needed || path.is_symlink() && !path.exists();
        let access = match self.original(path) {
            Some(original) if original.is_dir() => Access::of(&original),
            None if is_needed => Access::with_mode(0o777),
            _ => return Ok(false),
        };
        if !path.parent().map_or(Ok(true), |parent| self.bring_folder(parent, true))? {
            return Ok(false);
        }
        make_folders(&inside)?;
        set_access(&inside, access)?;
        self.note(path, PathUse::Folder);
        Ok(true)
    }

    fn bring_file(&mut self, path: &Path, intent: Intent) -> io::Result<()> {
        // The machine's own server may be running, and this one must not hear of it.
        let is_pid = path.extension().is_some_and(|ending| ending == "pid");
        let Some(original) = self.original(path).filter(|file| file.is_file() && !is_pid) else {
            return self.bring_folder(path, false).map(drop);
        };
        let inside = beneath(&self.folder, path);
        if intent == Intent::Look {
            self.note(path, PathUse::Seen);
            return self.add_empty(path, &original);
        }
        let bytes = match original.len() {
            ..=LARGEST_FILE => std::fs::read(path),
            _ => {
                return Err(io::Error::other(format!(
                    "it reads {}, which is over 256 MiB",
                    path.display()
                )));
            }
        };
        let Ok(bytes) = bytes else {
            self.denied.insert(path.into());
            self.paths.remove(path);
            return if self.empty.remove(path) { fs_err::remove_file(inside) } else { Ok(()) };
        };
        fs_err::write(&inside, &bytes)?;
        set_access(&inside, Access::of(&original))?;
        self.note(path, if self.has_started { PathUse::ReadLater } else { PathUse::ReadAtStart });
        if let Some(interpreter) = sys::elf::interpreter(&bytes) {
            self.bring(interpreter, Intent::Run)?;
        } else if !self.has_started
            && bytes.len() <= LARGEST_CONFIGURATION
            && !bytes.contains(&0)
            && !path.starts_with("/usr/share")
            && !path.starts_with("/usr/lib")
        {
            self.code += &(without_comments(&bytes) + "\n");
            self.hosts_file = write_hosts(&self.folder, &self.code)?;
        }
        Ok(())
    }

    /// Lets the server match a pattern against the folder's entries.
    fn list(&mut self, folder: &Path) -> io::Result<()> {
        for entry in
            std::fs::read_dir(folder).into_iter().flatten().flatten().take(MOST_ENTRIES_LISTED)
        {
            let path = entry.path();
            if let (false, Ok(original)) = (beneath(&self.folder, &path).exists(), path.metadata())
            {
                self.add_empty(&path, &original)?;
            }
        }
        Ok(())
    }

    fn add_empty(&mut self, path: &Path, original: &Metadata) -> io::Result<()> {
        let inside = beneath(&self.folder, path);
        match original.is_dir() {
            true => make_folders(&inside)?,
            false => fs_err::File::create(&inside)?.set_len(original.len())?,
        }
        self.empty.insert(path.into());
        set_access(&inside, Access::of(original))
    }

    fn original(&mut self, path: &Path) -> Option<Metadata> {
        let is_denied = |error: &io::Error| error.kind() == io::ErrorKind::PermissionDenied;
        path.metadata()
            .inspect_err(|error| _ = is_denied(error) && self.denied.insert(path.into()))
            .ok()
    }

    fn note(&mut self, path: &Path, used: PathUse) {
        self.empty.remove(path);
        self.paths.insert(path.into(), used);
    }

    /// The paths that a mount of the file set must not hide.
    pub(super) fn occupied(&self) -> impl Iterator<Item = PathBuf> {
        let paths = self.paths.iter().filter(|&(_, &used)| used != PathUse::Folder);
        paths.map(|(path, _)| path.clone()).chain(self.hidden.iter().cloned())
    }

    /// What may explain why the server did not start, a line each.
    pub(super) fn clues(&self) -> String {
        let logs = self.paths.iter().filter(|&(_, &used)| used == PathUse::Log);
        let logs = Vec::from_iter(logs.map(|(log, _)| beneath(&self.folder, log)));
        let denied = self
            .denied
            .iter()
            .map(|path| format!("you may not read {}; run as a user who may", path.display()));
        last_error_in(logs.iter()).into_iter().chain(denied).map(|line| line + "\n").collect()
    }

    pub(super) fn check(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |error| {
            Err(Error::environment(format!("cannot give the server its files: {error}")))
        })
    }
}
