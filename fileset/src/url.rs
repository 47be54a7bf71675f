//! The URLs that a log's files had, which a set keeps for a server that treats paths differently.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};
use serde::{Deserialize, Serialize};

/// What servers send for a URL that ends in a slash.
const INDEX: &str = "index.html";
/// File systems allow a name 255 bytes, and a path 4,096. The rest is for a copy's number and a root.
const LONGEST_NAME: usize = 240;
const MOST_NAMES: usize = 15;
/// All but the characters that RFC 3986 allows in a path.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b'+')
    .remove(b',')
    .remove(b'=')
    .remove(b':')
    .remove(b'@');

/// A host, which may be empty, and a decoded path that is safe to use as a file's. It has no query.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(String, String)", into = "(String, String)")]
pub struct Url {
    host: String,
    /// Without the first slash.
    path: String,
}

/// A manifest is cleaned like a log, so that neither can name a file outside the set.
impl From<(String, String)> for Url {
    fn from((host, path): (String, String)) -> Self {
        Self::new(&host, &path)
    }
}

impl From<Url> for (String, String) {
    fn from(url: Url) -> Self {
        (url.host, url.path)
    }
}

impl Url {
    /// `path` is not percent-encoded.
    pub fn new(host: &str, path: &str) -> Self {
        let mut names = Vec::new();
        for name in path.split('/') {
            match name {
                "" | "." => {}
                ".." => drop(names.pop()),
                name => names.push(file_name(name)),
            }
        }
        let last = names.pop();
        names.truncate(MOST_NAMES - 1);
        names.extend(last);
        let slash = if path.ends_with('/') && !names.is_empty() { "/" } else { "" };
        let is_a_host = host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c));
        Self {
            host: if is_a_host { host.to_ascii_lowercase() } else { String::new() },
            path: names.join("/") + slash,
        }
    }

    /// `target` is as a request has it.
    pub(crate) fn of_request(host: &[u8], target: &[u8]) -> Self {
        let path = target.split(|&byte| byte == b'?').next().unwrap_or_default();
        Self::new(&String::from_utf8_lossy(host), &percent_decode(path).decode_utf8_lossy())
    }

    pub fn host(&self) -> Option<&str> {
        Some(self.host.as_str()).filter(|host| !host.is_empty())
    }

    /// Its path as a request has it, without the first slash.
    pub fn target(&self) -> String {
        utf8_percent_encode(&self.path, ESCAPED).to_string()
    }

    pub fn is_of_a_folder(&self) -> bool {
        self.path.is_empty() || self.path.ends_with('/')
    }

    /// The path of its file in a set.
    pub fn file(&self) -> String {
        format!("{}{}", self.path, if self.is_of_a_folder() { INDEX } else { "" })
    }

    /// It keeps the folder and the extension, by which servers choose how to send a file.
    fn copy(&self, number: u64) -> Self {
        let mut path = self.file();
        let name = path.rfind('/').map_or(0, |slash| slash + 1);
        let end =
            path[name..].rfind('.').filter(|&dot| dot > 0).map_or(path.len(), |dot| name + dot);
        path.insert_str(end, &format!("~{number}"));
        Self { host: self.host.clone(), path }
    }
}

impl Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.target())
    }
}

/// The listing that fills an XFS image cannot have white space in a name, nor `$` or `:` at its start.
fn file_name(name: &str) -> String {
    let is_unfit = |(place, c): (usize, char)| {
        c.is_whitespace() || c.is_control() || place == 0 && "$:".contains(c)
    };
    let clean =
        String::from_iter(name.char_indices().map(|one| if is_unfit(one) { '_' } else { one.1 }));
    // The end is kept, since it has the extension. A copy's name may be a little longer.
    let excess = if clean.len() > LONGEST_NAME + 10 { clean.len() - LONGEST_NAME } else { 0 };
    let start = (excess..).find(|&place| clean.is_char_boundary(place)).unwrap_or(0);
    if start > 0 { format!("_{}", &clean[start..]) } else { clean }
}

/// A URL with a file of its own for each of `count` copies of each URL. The first to want a path gets
/// it, and the others get a number: `a.mp4`, `a~2.mp4`. No file gets a `reserved` path.
pub(crate) fn with_distinct_files(wanted: &[(Url, u64)], reserved: &[&str]) -> Vec<Url> {
    let folders = wanted.iter().flat_map(|(Url { path, .. }, _)| {
        path.match_indices('/').map(move |(slash, _)| path[..slash].to_owned())
    });
    let mut taken: HashSet<String> =
        folders.chain(reserved.iter().map(|&path| path.into())).collect();
    let mut last_numbers = HashMap::new();
    let copies = wanted.iter().flat_map(|(url, count)| std::iter::repeat_n(url, *count as usize));
    let distinct = |url: &Url| {
        let mut free = url.clone();
        while !taken.insert(free.file()) {
            free = url
                .copy(*last_numbers.entry(url.file()).and_modify(|last| *last += 1).or_insert(2));
            free = Url::new(&free.host, &free.path);
        }
        free
    };
    copies.map(distinct).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(target: &str) -> Url {
        Url::of_request(b"Example.com", target.as_bytes())
    }

    #[test]
    fn no_request_names_a_file_outside_the_set() {
        for (target, file, asked) in [
            ("/vod/a%C3%A9.mp4?token=1", "vod/aé.mp4", "vod/a%C3%A9.mp4"),
            ("/../../etc/passwd", "etc/passwd", "etc/passwd"),
            ("/a/%2e%2e/%2E%2E/b", "b", "b"),
            ("//a//b/", "a/b/index.html", "a/b/"),
            ("/", "index.html", ""),
            ("/a%20b%00%0a/$", "a_b__/_", "a_b__/_"),
            ("/100%25%3F", "100%?", "100%25%3F"),
        ] {
            assert_eq!((url(target).file(), url(target).target()), (file.into(), asked.into()));
        }
        let long = url(&format!("{}/{}.mp4", "/é".repeat(3000), "é".repeat(3000))).file();
        assert!(long.len() < 300 && long.ends_with("é.mp4"), "{long}");
        assert_eq!(Url::new("a\r\nB: c", "x").host(), None);
    }

    #[test]
    fn each_file_gets_a_path_of_its_own() {
        let wanted = [("/a", 1), ("/a/b.js", 3), ("/a/b~3.js", 1), ("/", 1), ("/index.html", 1)];
        let urls = with_distinct_files(&wanted.map(|(target, count)| (url(target), count)), &[]);
        assert_eq!(
            Vec::from_iter(urls.iter().map(Url::target)),
            ["a~2", "a/b.js", "a/b~2.js", "a/b~3.js", "a/b~3~2.js", "", "index~2.html"]
        );
    }
}
