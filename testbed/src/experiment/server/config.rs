//! A user's own configuration, made ready to run anywhere.
//!
//! What it includes or reads is copied into the server's home, and its path is changed to match.
//! No line moves, so the server's complaints hold for the original. What cannot be found here is
//! left as it is: the target may have it, and if not, the server says so.

use std::ops::Range;
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use server_variants::Tls;
use trial::{Error, Result};

use super::ServerTable;
use super::dialects::{Dialect, Use};
use super::packing::{Packing, files_at, tidy};
use crate::spec::server::{Carried, Outside, Preset};
use crate::spec::{Bases, Digest};

/// What comes before a directive.
const START: &str = r"(?m)(?:^|[;{}])[ \t]*";
const PATH: &str = r#"("[^"\n]*"|'[^'\n]*'|[^\s;]+)"#;

pub(super) fn read(
    path: &Path,
    preset: Preset,
    table: &ServerTable,
    tls: Tls,
    bases: &Bases,
) -> Result<Outside> {
    let missing = || Error::input(format!("there is no file {}; mend `config`", path.display()));
    let path = tidy(&bases.find(path).filter(|path| path.is_file()).ok_or_else(missing)?)?;
    let dialect = Dialect::of(preset);
    let directives = dialect.directives.iter();
    let mut reader = Reader {
        packing: Packing::new(path.parent().unwrap_or(&path))?,
        directives: directives
            .map(|&(kind, start)| (kind, regex(&[START, start, PATH].concat())))
            .collect(),
        dialect,
        unread: Vec::new(),
    };
    reader.take(&path, true)?;
    while let Some(included) = reader.unread.pop() {
        reader.take(&included, false)?;
    }
    let mut packing = reader.packing;
    packing.add_listed(&table.files, bases)?;
    let (name, mut kit) = (packing.place_of(&path).display().to_string(), packing.kit);
    kit.folders.extend(dialect.usual_folders.iter().map(PathBuf::from));
    let (program, digest) = (table.program.clone(), Digest::of(&kit.files));
    Ok(Outside::Configured { preset, program, name, tls, digest, kit })
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a test reads each dialect")
}

struct Reader {
    packing: Packing,
    dialect: &'static Dialect,
    directives: Vec<(Use, Regex)>,
    unread: Vec<PathBuf>,
}

impl Reader {
    fn take(&mut self, path: &Path, is_main: bool) -> Result<()> {
        let place = self.packing.place_of(path);
        if let Some(Carried::Template(_)) = self.packing.kit.files.get(&place) {
            return Ok(());
        }
        let mut text = Packing::text_of(path)?;
        let code = without_comments(&text);
        let mut changes = if is_main { self.dropped(&code) } else { Vec::new() };
        for (kind, directive) in self.directives.clone() {
            for word in directive.captures_iter(&code).filter_map(|found| found.get(1)) {
                let named = word.as_str().trim_matches(['"', '\'']);
                // A variable, a placeholder, a pipe or a socket.
                if !named.is_empty() && !named.contains(['$', '{', '|', ':', '"', '\\']) {
                    changes.extend(
                        self.follow(kind, named)?.map(|new| (word.range(), format!("\"{new}\""))),
                    );
                }
            }
        }
        self.add_named_modules(&code);
        changes.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
        changes.dedup_by(|(earlier, _), (later, _)| earlier.end > later.start);
        changes.into_iter().for_each(|(range, new)| text.replace_range(range, &new));
        self.packing.add(place, Carried::Template(text))
    }

    /// Those outside all braces, each with what keeps its lines.
    fn dropped(&self, code: &str) -> Vec<(Range<usize>, String)> {
        let Some(dropped) = self.dialect.dropped.map(|pattern| regex(&format!(r"\b{pattern}")))
        else {
            return Vec::new();
        };
        let is_outermost = |found: &regex_lite::Match| {
            let before = &code[..found.start()];
            let begins = before.trim_end_matches([' ', '\t']).chars().next_back();
            begins.is_none_or(|end| "\n;}".contains(end))
                && before.matches('{').count() == before.matches('}').count()
        };
        let found = dropped.find_iter(code).filter(is_outermost);
        found.map(|found| (found.range(), found.as_str().matches('\n').collect())).collect()
    }

    /// Packs what a directive names. Returns its new path, if it gets one.
    fn follow(&mut self, kind: Use, named: &str) -> Result<Option<String>> {
        let path = Path::new(named);
        if let Use::Writes | Use::WritesIn = kind {
            let folder = if kind == Use::Writes { path.parent() } else { Some(path) };
            let folder = folder.filter(|folder| folder.iter().all(|part| part != ".."));
            self.packing.kit.folders.extend(folder.map(PathBuf::from));
            return Ok(None);
        }
        let Some((pattern, found)) = self.find(path)? else { return Ok(None) };
        if kind == Use::Loads {
            let module = pattern.display().to_string();
            self.packing.kit.programs.insert(module.clone());
            return Ok(Some(module));
        }
        for file in found.iter().map(|path| files_at(path)).collect::<Result<Vec<_>>>()?.concat() {
            match kind {
                Use::Includes => self.unread.push(file),
                _ => self.packing.copy(&file, self.packing.place_of(&file))?,
            }
        }
        // Apache tells a folder from a file by looking, so a slash at the end may go.
        Ok(Some(format!("{{home}}/{}", self.packing.place_of(&pattern).display())))
    }

    /// The first place at which a path or a pattern matches anything, and all that it matches there.
    fn find(&self, path: &Path) -> Result<Option<(PathBuf, Vec<PathBuf>)>> {
        // A pattern that matches nothing beside the configuration must not bring in the system's sites.
        let is_pattern = path.to_string_lossy().contains(['*', '?', '[']);
        let usual = self.dialect.usual_places.iter().map(Path::new).filter(|_| !is_pattern);
        for base in [self.packing.base.as_path()].into_iter().chain(usual) {
            let literal_base = glob::Pattern::escape(&base.to_string_lossy());
            let pattern = tidy(&Path::new(&literal_base).join(path))?;
            let found = Vec::from_iter(
                glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten(),
            );
            if !found.is_empty() {
                return Ok(Some((tidy(&base.join(path))?, found)));
            }
        }
        Ok(None)
    }

    fn add_named_modules(&mut self, code: &str) {
        let Some((folder, unasked)) = self.dialect.named_modules else { return };
        let named = regex(r"\bmod_\w+");
        let names = named.find_iter(code).map(|name| name.as_str()).chain(unasked.iter().copied());
        let files = names.map(|name| format!("{folder}/{name}.so"));
        self.packing.kit.programs.extend(files.filter(|file| Path::new(file).is_file()));
    }
}

/// The text with spaces for its comments, so that all else keeps its place.
fn without_comments(text: &str) -> String {
    let comment_or_quote =
        regex(r#"(?m)"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|((?:^|[ \t])#.*)|[;{}](#.*)"#);
    let mut code = text.to_owned();
    for found in comment_or_quote.captures_iter(text) {
        if let Some(comment) = found.get(1).or(found.get(2)) {
            code.replace_range(comment.range(), &" ".repeat(comment.len()));
        }
    }
    code
}
