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
use crate::spec::Bases;
use crate::spec::server::{Carried, Outside, Preset};

/// What comes before a directive.
const START: &str = r"(?m)(?:^|[;{}])[ \t]*";
const PATH: &str = r#"("[^"\n]*"|'[^'\n]*'|[^\s;]+)"#;
/// Marks for what is known only once all files are read. No text has a NUL.
const DEFAULTS: &str = "\0defaults";
const BUFFERS: &str = "\0buffers";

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
        all_code: String::new(),
        drops_everywhere: preset != Preset::Nginx,
    };
    reader.take(&path, true)?;
    while let Some(included) = reader.unread.pop() {
        reader.take(&included, false)?;
    }
    reader.settle_marks(preset == Preset::Nginx && table.program.is_none());
    let mut packing = reader.packing;
    packing.add_listed(&table.files, bases)?;
    let (name, digest) = (packing.place_of(&path).display().to_string(), packing.digest.key());
    let mut kit = packing.kit;
    kit.folders.extend(dialect.usual_folders.iter().map(PathBuf::from));
    let program = table.program.clone();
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
    all_code: String,
    /// In a file that nginx includes, `user` may be a key of a map.
    drops_everywhere: bool,
}

impl Reader {
    fn take(&mut self, path: &Path, is_main: bool) -> Result<()> {
        let place = self.packing.place_of(path);
        if let Some(Carried::Template(_)) = self.packing.kit.files.get(&place) {
            return Ok(());
        }
        let mut text = Packing::text_of(path)?;
        let code = without_comments(&text);
        self.packing.digest.add(&text);
        self.all_code += &code;
        let mut changes =
            if is_main || self.drops_everywhere { self.dropped(&code) } else { Vec::new() };
        let http = regex(&format!(r"{START}http\s*\{{")).find(&code);
        changes.extend(http.map(|block| (block.end()..block.end(), DEFAULTS.into())));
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

    /// The system's nginx would otherwise make its compiled-in folders root's, and write to its log.
    /// Another build may lack the modules whose directives prevent that.
    fn settle_marks(&mut self, is_systems_nginx: bool) {
        let buffers = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|of| (format!("{of}_temp_path"), format!("{BUFFERS}/.{of}")));
        let defaults = buffers.into_iter().chain([("access_log".into(), "off".into())]);
        let defaults =
            defaults.filter(|(name, _)| is_systems_nginx && !self.all_code.contains(name));
        let defaults: String = defaults.map(|(name, value)| format!(" {name} {value};")).collect();
        // A reply is renamed from its buffer into the cache, so both must be on one disk.
        let buffers = if self.all_code.contains("_cache_path") { "{scratch}" } else { "{home}" };
        for file in self.packing.kit.files.values_mut() {
            if let Carried::Template(text) = file {
                *text = text.replace(DEFAULTS, &defaults).replace(BUFFERS, buffers);
            }
        }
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
        let flat = named.replace('/', "-");
        match kind {
            // A cache must start empty, and be on the disk that is measured.
            Use::Caches => return Ok(Some(format!("{{scratch}}/{flat}"))),
            Use::Buffers => return Ok(Some(format!("{BUFFERS}/.{flat}"))),
            Use::Writes | Use::WritesIn => return Ok(self.make_way_for(path, kind == Use::Writes)),
            Use::Includes | Use::Reads | Use::Loads => {}
        }
        let Some((pattern, found)) = self.find(path)? else { return Ok(None) };
        if kind == Use::Loads {
            self.packing.kit.programs.insert(pattern.display().to_string());
            if !pattern.starts_with(&self.packing.base) {
                return Ok(Some(pattern.display().to_string()));
            }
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

    /// Notes the folder of something that is written. What is the system's own goes to the home instead.
    fn make_way_for(&mut self, path: &Path, is_file: bool) -> Option<String> {
        let is_systems =
            path.starts_with("/var") && !path.starts_with("/var/tmp") || path.starts_with("/run");
        let place = if is_systems { self.packing.place_of(path) } else { path.into() };
        let folder = if is_file { place.parent()? } else { &place };
        self.packing
            .kit
            .folders
            .insert(folder.iter().all(|part| part != "..").then_some(folder)?.into());
        is_systems.then(|| format!("{{home}}/{}", place.display()))
    }

    /// The first place at which a path or a pattern matches anything, and all that it matches there.
    fn find(&self, path: &Path) -> Result<Option<(PathBuf, Vec<PathBuf>)>> {
        // A pattern that matches nothing beside the configuration must not bring in the system's sites.
        let is_pattern = path.to_string_lossy().contains(['*', '?', '[']);
        let usual = self.dialect.usual_places.iter().map(Path::new).filter(|_| !is_pattern);
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        for base in [self.packing.base.as_path()].into_iter().chain(usual) {
            let literal_base = glob::Pattern::escape(&base.to_string_lossy());
            let pattern = tidy(&Path::new(&literal_base).join(path))?;
            let found = Vec::from_iter(
                glob::glob_with(&pattern.to_string_lossy(), options)
                    .into_iter()
                    .flatten()
                    .flatten(),
            );
            let path = tidy(&base.join(path))?;
            // Another machine must not fill an empty folder of ours with its own sites.
            if !found.is_empty() || is_pattern && path.parent().is_some_and(Path::is_dir) {
                return Ok(Some((path, found)));
            }
        }
        Ok(None)
    }

    fn add_named_modules(&mut self, code: &str) {
        let Some((folders, unasked)) = self.dialect.named_modules else { return };
        let named = regex(r"\bmod_\w+");
        let names = named.find_iter(code).map(|name| name.as_str()).chain(unasked.iter().copied());
        let files =
            names.flat_map(|name| folders.iter().map(move |folder| format!("{folder}/{name}.so")));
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
