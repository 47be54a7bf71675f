//! A user's own configuration, with what it includes and reads. Its text stays as it is.
//!
//! This is all that goes to another machine, and where placeholders are looked for. What is missed
//! here, a preflight finds; or else the target has it, or the server says that it is missing.

use std::path::{Path, PathBuf};

use agent::spec::Bases;
use agent::spec::server::text::{DIRECTIVE_START, regex, without_comments};
use agent::spec::server::{Access, Carried, Outside, Preset};
use regex_lite::Regex;
use server_variants::Tls;
use trial::{Error, Result};

use super::ServerTable;
use super::dialects::{Dialect, Use};
use super::packing::{Packing, files_at, tidy};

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
    let (dialect, base) = (Dialect::of(preset), path.parent().unwrap_or(&path));
    let directives = dialect.directives.iter();
    let mut reader = Reader {
        packing: Packing::of_configuration(base)?,
        directives: directives
            .map(|&(kind, start)| (kind, regex(&[DIRECTIVE_START, start, PATH].concat())))
            .collect(),
        dialect,
        root: base.into(),
        unread: Vec::new(),
    };
    reader.take(&path, &path)?;
    while let Some((included, expected)) = reader.unread.pop() {
        reader.take(&included, &expected)?;
    }
    let envvars = base.join(Preset::ENVVARS);
    if preset == Preset::Apache && envvars.is_file() {
        reader.packing.copy(&envvars, Preset::ENVVARS.into())?;
    }
    dialect.usual_folders.iter().for_each(|folder| reader.make_way_for(Path::new(folder)));
    let mut packing = reader.packing;
    packing.add_listed(&table.files, bases)?;
    let (name, digest) = (packing.place_of(&path).display().to_string(), packing.digest.key());
    let (program, port) = (table.program.clone(), table.port);
    Ok(Outside::Configured { preset, program, name, tls, port, digest, kit: packing.kit })
}

struct Reader {
    packing: Packing,
    dialect: &'static Dialect,
    directives: Vec<(Use, Regex)>,
    /// The folder that relative paths start from.
    root: PathBuf,
    /// Each file, with the path at which the server expects it.
    unread: Vec<(PathBuf, PathBuf)>,
}

impl Reader {
    fn take(&mut self, path: &Path, expected: &Path) -> Result<()> {
        let place = self.packing.place_of(expected);
        if self.packing.kit.tree.files.get(&place).is_some_and(|file| file.is_template) {
            return Ok(());
        }
        let file = Carried { is_template: true, ..Packing::read(path)? };
        let code = without_comments(&file.bytes);
        self.packing.digest.add(&file.bytes);
        self.packing.add(place, file)?;
        for (kind, directive) in self.directives.clone() {
            for word in directive.captures_iter(&code).filter_map(|found| found.get(1)) {
                let named = word.as_str().trim_matches(['"', '\'']);
                // A variable, a placeholder, a pipe or a socket.
                if !named.is_empty() && !named.contains(['$', '{', '|', ':', '"', '\\']) {
                    self.follow(kind, Path::new(named))?;
                }
            }
        }
        Ok(())
    }

    /// Packs what a directive names.
    fn follow(&mut self, kind: Use, named: &Path) -> Result<()> {
        let path = tidy(&self.root.join(named))?;
        match kind {
            Use::Root => self.root = path,
            Use::Caches => _ = self.packing.kit.caches.insert(path),
            Use::Logs => self.make_way_for(named.parent().unwrap_or(named)),
            // A target has its own modules.
            Use::Loads if named.is_absolute() || self.root != self.packing.base => {}
            Use::Includes | Use::Reads | Use::Loads => {
                for (file, expected) in self.find(named)? {
                    let place = self.packing.place_of(&expected);
                    match kind {
                        Use::Includes => self.unread.push((file, expected)),
                        // A module of the system's changes with its package, as the program does.
                        Use::Loads if file != expected => {
                            self.packing.add(place, Packing::read(&file)?)?
                        }
                        _ => self.packing.copy(&file, place)?,
                    }
                }
            }
        }
        Ok(())
    }

    /// Notes a folder that the server may write in.
    fn make_way_for(&mut self, folder: &Path) {
        let is_plain = folder.file_name().is_some() && folder.iter().all(|part| part != "..");
        if is_plain && !folder.starts_with("/dev") && !folder.starts_with("/proc") {
            self.packing.kit.tree.folders.entry(folder.into()).or_insert(Access::with_mode(0o777));
        }
    }

    /// The files that a path or a pattern names, each with the path at which the server expects it.
    fn find(&self, named: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
        // A pattern that matches nothing beside the configuration must not bring in the system's sites.
        let is_pattern = named.to_string_lossy().contains(['*', '?', '[']);
        let usual = self.dialect.usual_places.iter().map(Path::new).filter(|_| !is_pattern);
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        for base in [self.root.as_path()].into_iter().chain(usual) {
            let literal_base = glob::Pattern::escape(&base.to_string_lossy());
            let pattern = tidy(&Path::new(&literal_base).join(named))?;
            let matches =
                glob::glob_with(&pattern.to_string_lossy(), options).into_iter().flatten();
            let files =
                matches.flatten().map(|path| files_at(&path)).collect::<Result<Vec<_>>>()?.concat();
            let expected = |file: PathBuf| match file
                .strip_prefix(base)
                .ok()
                .filter(|_| named.is_relative())
            {
                Some(within) => (file.clone(), self.root.join(within)),
                None => (file.clone(), file),
            };
            if !files.is_empty() {
                return Ok(files.into_iter().map(expected).collect());
            }
        }
        Ok(Vec::new())
    }
}
