//! How an outside server is started, once it is known where.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tls::Identity;
use trial::{Error, Result};

use super::{Access, Carried, Kit, Tree};

pub(super) const PORT: &str = "{port}";
pub(super) const CERTIFICATE: &str = "{certificate}";
pub(super) const SCRATCH: &str = "{scratch}";

/// What a trial gives its server, besides a place.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Provisions {
    pub identity: Option<Identity>,
    /// The room for writes on the file set's disk, in bytes. Without any, there is no folder for them.
    pub room_to_write: u64,
    /// Whether the load has the server change its files, as a PUT does.
    pub changes_files: bool,
}

/// Where a server is about to run, by the paths that it will see.
pub struct Surroundings<'a> {
    /// A folder of its own.
    pub home: &'a str,
    pub folder: &'a str,
    pub scratch: Option<&'a str>,
    pub address: SocketAddr,
    pub identity: Option<&'a Identity>,
    /// Given if root starts it, and `nobody` could not reach the file set.
    pub roots_group: Option<&'a str>,
    /// Whether all files are a sandbox's or a guest's, so that any may be made.
    pub is_private: bool,
}

/// How to start a server in the foreground. Relative paths are in its home.
#[derive(Debug, Default)]
pub struct Launch {
    pub words: Vec<String>,
    /// A command that runs those words.
    pub wrapper: Vec<String>,
    pub environment: Vec<(&'static str, &'static str)>,
    /// The program's copy in its home, for a system that lacks the original.
    pub spare_program: Option<String>,
    /// If not, it runs where coldserve was started, since it may name files there.
    pub runs_at_home: bool,
    /// Whether its workers are another user, who must get through its home.
    pub shares_its_home: bool,
    pub tree: Tree,
    /// Each link, and what it leads to.
    pub links: Vec<(PathBuf, String)>,
    /// Arguments that make the program print its version, and test its configuration.
    pub version: Option<Vec<String>>,
    pub test: Option<Vec<String>>,
}

impl Launch {
    /// The folder of a home in which coldserve's own files are out of a user's way.
    pub const OWN: &str = ".coldserve";
    pub const CERTIFICATE: &str = ".coldserve/certificate.pem";
    pub const KEY: &str = ".coldserve/key.pem";
    pub(super) const FILES: &str = ".coldserve/files";
    const SCRATCH: &str = ".coldserve/scratch";

    pub fn mode_of_home(&self) -> u32 {
        if self.shares_its_home { 0o711 } else { 0o700 }
    }

    /// The error for a configuration that the server does not take. A temporary home is cut from
    /// the names of its files.
    pub fn rejection(&self, complaint: &str, temporary_home: Option<&str>) -> Error {
        let shorten = |home| complaint.replace(&format!("{home}/"), "");
        let complaint = temporary_home.map_or(complaint.into(), shorten);
        // nginx tells of the variable that keeps it in the foreground.
        let lines = complaint.lines().filter(|line| !line.contains("using inherited sockets"));
        let complaint = Vec::from_iter(lines).join("\n");
        Error::input(format!("{} rejects the configuration:\n{}", self.words[0], complaint.trim()))
    }

    /// A launch with its files filled in, and no command yet.
    pub fn with_files(surroundings: &Surroundings, kit: &Kit) -> Result<Self> {
        let belongs = |path: &Path| path.is_relative() || surroundings.is_private;
        let mut tree = kit.tree.clone();
        tree.folders.retain(|path, _| belongs(path));
        tree.files.retain(|path, _| belongs(path));
        for file in tree.files.values_mut().filter(|file| file.is_template) {
            file.bytes = surroundings.fill_text(&file.bytes)?;
        }
        if let Some(Identity { certificate, key }) = surroundings.identity.cloned() {
            tree.files.insert(Self::CERTIFICATE.into(), Carried::new(certificate, 0o644));
            tree.files.insert(Self::KEY.into(), Carried::new(key, 0o600));
        }
        tree.folders.insert(Self::OWN.into(), Access::with_mode(0o755));
        let links =
            [(Self::FILES, Some(surroundings.folder)), (Self::SCRATCH, surroundings.scratch)];
        let links = links.into_iter().filter_map(|(link, to)| Some((link.into(), to?.into())));
        Ok(Self { tree, links: links.collect(), ..Self::default() })
    }
}

/// Whether a path needs no quoting in any configuration or script.
pub(super) fn is_plain(path: &str) -> bool {
    path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+".contains(c))
}

impl Surroundings<'_> {
    /// Fills one word of a command, in which any path is safe.
    pub(super) fn fill_word(&self, word: &str) -> String {
        let filled = fill(word.as_bytes(), &self.values(|_| true));
        String::from_utf8_lossy(&filled).into_owned()
    }

    /// Fills a configuration or a script. A path that would need quoting goes through a link in the home.
    fn fill_text(&self, text: &[u8]) -> Result<Vec<u8>> {
        let values = self.values(is_plain);
        let is_used = |name: &str| memchr::memmem::find(text, name.as_bytes()).is_some();
        let is_unfit = |value: &str| value.starts_with('/') && !is_plain(value);
        match values.iter().any(|(name, value)| is_unfit(value) && is_used(name)) {
            false => Ok(fill(text, &values)),
            true => Err(Error::environment(format!(
                "a configuration cannot name the folder {}; set TMPDIR, or the target's `dir`, to a plainer path",
                self.home
            ))),
        }
    }

    fn values(&self, is_fit: fn(&str) -> bool) -> Vec<(&'static str, String)> {
        let at_home = |name| format!("{}/{name}", self.home);
        let direct_or = |path: Option<&str>, link| {
            path.filter(|path| is_fit(path)).map_or(at_home(link), Into::into)
        };
        let mut values = vec![
            ("{address}", self.address.ip().to_string()),
            (PORT, self.address.port().to_string()),
            ("{folder}", direct_or(Some(self.folder), Launch::FILES)),
            ("{home}", self.home.into()),
            (SCRATCH, direct_or(self.scratch, Launch::SCRATCH)),
        ];
        if self.identity.is_some() {
            values.extend([
                (CERTIFICATE, at_home(Launch::CERTIFICATE)),
                ("{key}", at_home(Launch::KEY)),
            ]);
        }
        values
    }
}

/// In one pass, so that nothing in a value is taken for a placeholder. `${port}` is the text's own variable.
fn fill(text: &[u8], values: &[(&str, String)]) -> Vec<u8> {
    let (mut filled, mut rest) = (Vec::new(), text);
    while let Some(start) = memchr::memchr(b'{', rest) {
        let (before, from) = rest.split_at(start);
        let is_here = |(name, _): &&(&str, String)| from.starts_with(name.as_bytes());
        let known = values.iter().find(is_here).filter(|_| !before.ends_with(b"$"));
        let (name, value) = known.map_or(("{", "{"), |(name, value)| (*name, value.as_str()));
        filled.extend([before, value.as_bytes()].concat());
        rest = &from[name.len()..];
    }
    [&filled, rest].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_placeholders_are_filled_and_only_private_files_are_made() {
        let mut surroundings = Surroundings {
            home: "/h",
            folder: "/a {port}; b",
            scratch: None,
            address: ([127, 0, 0, 1], 80).into(),
            identity: None,
            roots_group: None,
            is_private: false,
        };
        assert_eq!(surroundings.fill_word("{folder}:{port}{x}"), "/a {port}; b:80{x}");
        let text = Carried::new(b"s { root {folder}; ${port} {{port}} \xff\r\n", 0o600);
        let text = Carried { is_template: true, ..text };
        let files = [("c".into(), text), ("/etc/x".into(), Carried::new("{port}", 0o644))].into();
        let folders = [("/var/y".into(), Access::with_mode(0o777))].into();
        let kit = Kit { tree: Tree { files, folders }, ..Kit::default() };
        let tree = Launch::with_files(&surroundings, &kit).unwrap().tree;
        assert_eq!(
            Vec::from_iter(tree.files.values().map(|file| (&file.bytes[..], file.access.mode))),
            [(&b"s { root /h/.coldserve/files; ${port} {80} \xff\r\n"[..], 0o600)]
        );
        assert!(tree.folders.keys().all(|folder| folder.is_relative()));
        surroundings.is_private = true;
        let tree = Launch::with_files(&surroundings, &kit).unwrap().tree;
        assert_eq!(
            (&tree.files[Path::new("/etc/x")].bytes[..], tree.folders.len()),
            (&b"{port}"[..], 2)
        );
        surroundings.home = "/h; x";
        assert!(Launch::with_files(&surroundings, &kit).is_err());
    }
}
