//! How an outside server is started, once it is known where.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tls::Identity;
use trial::{Error, Result};

use super::{Carried, Kit};

pub(super) const PORT: &str = "{port}";
pub(super) const CERTIFICATE: &str = "{certificate}";
pub(super) const SCRATCH: &str = "{scratch}";

/// What a trial gives its server, besides a place.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Provisions {
    pub(crate) identity: Option<Identity>,
    /// The room for writes on the file set's disk, in bytes. Without any, there is no folder for them.
    pub(crate) room_to_write: u64,
}

/// Where a server is about to run.
pub(crate) struct Site<'a> {
    /// A folder of its own.
    pub(crate) home: &'a str,
    pub(crate) folder: &'a str,
    pub(crate) scratch: Option<&'a str>,
    pub(crate) address: SocketAddr,
    pub(crate) identity: Option<&'a Identity>,
    /// Given if it will be started by root.
    pub(crate) roots_group: Option<&'a str>,
    pub(crate) is_guest: bool,
}

/// How to start a server in the foreground. Relative paths are in its home.
#[derive(Debug, Default)]
pub(crate) struct Launch {
    pub(crate) words: Vec<String>,
    /// The program's copy in its home, for a system that lacks the original.
    pub(crate) spare_program: Option<String>,
    /// If not, it runs where coldserve was started, since it may name files there.
    pub(crate) runs_at_home: bool,
    /// Whether its workers are another user, who must get through its home.
    pub(crate) shares_its_home: bool,
    pub(crate) files: BTreeMap<PathBuf, Vec<u8>>,
    pub(crate) folders: BTreeSet<PathBuf>,
    /// Each link, and what it leads to.
    pub(crate) links: Vec<(PathBuf, String)>,
    /// Arguments that make the program print its version, and test its configuration.
    pub(crate) version: Option<Vec<String>>,
    pub(crate) test: Option<Vec<String>>,
}

impl Launch {
    /// The folder of a home in which coldserve's own files are out of a user's way.
    pub(crate) const OWN: &str = ".coldserve";
    pub(crate) const CERTIFICATE: &str = ".coldserve/certificate.pem";
    pub(crate) const KEY: &str = ".coldserve/key.pem";
    /// Under this are copies of files that were not beside their configuration, by their paths.
    pub(crate) const ELSEWHERE: &str = ".coldserve/root";
    pub(super) const FILES: &str = ".coldserve/files";
    const SCRATCH: &str = ".coldserve/scratch";

    /// The permissions of a file with these bytes: a private key is its owner's, and all else may run.
    pub(crate) fn mode_of(bytes: &[u8]) -> u32 {
        const MARK: &[u8] = b"PRIVATE KEY-----";
        if bytes.windows(MARK.len()).any(|part| part == MARK) { 0o600 } else { 0o755 }
    }

    pub(crate) fn mode_of_home(&self) -> u32 {
        if self.shares_its_home { 0o711 } else { 0o700 }
    }

    /// The error for a test that failed. The server's words name the files as the user does.
    pub(crate) fn rejection(&self, complaint: &str, home: &str) -> Error {
        let elsewhere = format!("{home}/{}", Self::ELSEWHERE);
        let complaint = complaint.replace(&elsewhere, "").replace(&format!("{home}/"), "");
        Error::input(format!("{} rejects the configuration:\n{}", self.words[0], complaint.trim()))
    }

    /// One with all the files, and no words yet.
    pub(crate) fn furnished(site: &Site, kit: &Kit) -> Result<Self> {
        if kit.templates().next().is_some() && !site.has_plain_home() {
            return Err(Error::environment(format!(
                "a configuration cannot name the folder {}; set TMPDIR, or the target's `dir`, to a plainer path",
                site.home
            )));
        }
        let belongs = |path: &PathBuf| path.is_relative() || site.is_guest;
        let file = |(path, file): (&PathBuf, &Carried)| match file {
            Carried::Template(text) => (path.clone(), site.fill_text(text).into()),
            Carried::Bytes(bytes) => (path.clone(), bytes.clone()),
        };
        let mut files =
            BTreeMap::from_iter(kit.files.iter().filter(|(path, _)| belongs(path)).map(file));
        if let Some(Identity { certificate, key }) = site.identity.cloned() {
            files.extend([
                (Self::CERTIFICATE.into(), certificate.into()),
                (Self::KEY.into(), key.into()),
            ]);
        }
        let links = [(Self::FILES, Some(site.folder)), (Self::SCRATCH, site.scratch)];
        let links = links.into_iter().filter_map(|(link, to)| Some((link.into(), to?.into())));
        let parents = files.keys().filter_map(|path: &PathBuf| path.parent()).map(PathBuf::from);
        let folders = kit.folders.iter().filter(|path| belongs(path)).cloned().chain(parents);
        let folders = folders.chain([Self::OWN.into()]).filter(|path| path.file_name().is_some());
        Ok(Self { folders: folders.collect(), files, links: links.collect(), ..Self::default() })
    }
}

impl Site<'_> {
    fn has_plain_home(&self) -> bool {
        self.home.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+".contains(c))
    }

    /// Fills one word of a command, in which any path is safe.
    pub(super) fn fill_word(&self, word: &str) -> String {
        self.fill(word, self.folder)
    }

    /// Fills a configuration or a script. Its paths all go through the home, so that none needs quoting.
    fn fill_text(&self, text: &str) -> String {
        self.fill(text, &format!("{}/{}", self.home, Launch::FILES))
    }

    /// In one pass, so that nothing in a value is taken for a placeholder. `${port}` is the text's own variable.
    fn fill(&self, text: &str, folder: &str) -> String {
        let at_home = |name| format!("{}/{name}", self.home);
        let values = [
            ("{address}", self.address.ip().to_string()),
            (PORT, self.address.port().to_string()),
            ("{folder}", folder.into()),
            ("{home}", self.home.into()),
            (SCRATCH, at_home(Launch::SCRATCH)),
        ];
        let for_tls =
            [(CERTIFICATE, at_home(Launch::CERTIFICATE)), ("{key}", at_home(Launch::KEY))];
        let values = [&values[..], if self.identity.is_some() { &for_tls } else { &[] }].concat();
        let (mut filled, mut rest) = (String::new(), text);
        while let Some(start) = rest.find('{') {
            let (before, from) = rest.split_at(start);
            let known =
                values.iter().find(|(name, _)| from.starts_with(name) && !before.ends_with('$'));
            let (name, value) = known.map_or(("{", "{"), |(name, value)| (*name, value.as_str()));
            filled.extend([before, value]);
            rest = &from[name.len()..];
        }
        filled + rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_placeholders_are_filled_and_only_a_guest_is_changed() {
        let mut site = Site {
            home: "/h",
            folder: "/a {port}; b",
            scratch: None,
            address: ([127, 0, 0, 1], 80).into(),
            identity: None,
            roots_group: None,
            is_guest: false,
        };
        assert_eq!(site.fill_word("{folder}:{port}{x}"), "/a {port}; b:80{x}");
        let text = Carried::Template("s { root {folder}; ${port} {{port}}".into());
        let files = [("c".into(), text), ("/etc/x".into(), Carried::Bytes(vec![]))].into();
        let kit = Kit { files, folders: ["/var/y".into()].into(), ..Kit::default() };
        let launch = Launch::furnished(&site, &kit).unwrap();
        assert_eq!(
            Vec::from_iter(launch.files.values()),
            [b"s { root /h/.coldserve/files; ${port} {80}"]
        );
        assert!(launch.folders.iter().all(|folder| folder.is_relative()));
        site.is_guest = true;
        let launch = Launch::furnished(&site, &kit).unwrap();
        assert_eq!((launch.files.len(), launch.folders.len()), (2, 3));
        site.home = "/h; x";
        assert!(Launch::furnished(&site, &kit).is_err());
    }
}
