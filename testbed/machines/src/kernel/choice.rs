//! The value of a `vm` target's `kernel`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use agent::spec::Bases;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use trial::{Error, Result};

use super::{Build, Configuration, Source};

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum KernelChoice {
    /// Paths, globs and `apt:` packages.
    Names(Vec<String>),
    Git(GitTable),
    /// A step of a bisection.
    Found(Source),
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct GitTable {
    /// Also an archive or a package of source, for which `source` is the better word.
    #[serde(alias = "source")]
    pub git: String,
    pub rev: Option<String>,
    /// A file, or a target of make's such as `defconfig`.
    pub config: Option<String>,
    #[serde(default)]
    options: BTreeMap<String, toml::Value>,
    #[serde(default)]
    patches: Vec<PathBuf>,
    compiler: Option<String>,
}

impl KernelChoice {
    pub fn sources(&self, bases: &Bases) -> Result<Vec<Source>> {
        match self {
            Self::Names(names) => Source::find(names, &bases.folders()),
            Self::Git(table) => Source::of_build(table.build(bases)?),
            Self::Found(source) => Ok(vec![source.clone()]),
        }
    }
}

impl GitTable {
    pub fn build(&self, bases: &Bases) -> Result<Build> {
        let find = |path: &Path| bases.find(path).and_then(|found| std::path::absolute(found).ok());
        let missing = |what: &str, name: &Path| {
            Error::input(format!("there is no {what} {}", name.display()))
        };
        let location = match find(Path::new(&self.git)) {
            Some(folder) => folder.display().to_string(),
            None if self.git.contains(':') => self.git.clone(),
            None => return Err(missing("repository or archive", Path::new(&self.git))),
        };
        let name = self.config.as_deref().unwrap_or("defconfig");
        let is_target =
            name.ends_with("config") && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let configuration = match find(Path::new(name)) {
            Some(file) => Configuration::Text(Configuration::read(&file)?),
            None if is_target => Configuration::Target(name.into()),
            None => return Err(missing("configuration", Path::new(name))),
        };
        // make hands it to a shell.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._+-".contains(c);
        if let Some(name) = self.compiler.as_ref().filter(|name| {
            !name.chars().all(is_plain) || name.contains('/') && !name.starts_with('/')
        }) {
            return Err(Error::input(format!(
                "the compiler {name:?} must be a program's name or absolute path, without spaces, such as gcc-12"
            )));
        }
        let patches =
            self.patches.iter().map(|patch| find(patch).ok_or_else(|| missing("patch", patch)));
        Ok(Build {
            location,
            revision: self.rev.clone().unwrap_or("HEAD".into()),
            configuration,
            options: self.options.iter().map(option).collect(),
            patches: patches.collect::<Result<_>>()?,
            compiler: self.compiler.clone(),
        })
    }
}

/// Spells an option as a configuration file does.
fn option((name, value): (&String, &toml::Value)) -> (String, String) {
    let value = match value {
        toml::Value::Boolean(on) => if *on { "y" } else { "n" }.into(),
        toml::Value::String(word)
            if ["y", "m", "n"].contains(&word.as_str()) || word.starts_with("0x") =>
        {
            word.clone()
        }
        toml::Value::String(text) => format!("{text:?}"),
        other => other.to_string(),
    };
    (format!("CONFIG_{}", name.trim_start_matches("CONFIG_")), value)
}

impl<'de> Deserialize<'de> for KernelChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyForm)
    }
}

struct AnyForm;

impl<'de> Visitor<'de> for AnyForm {
    type Value = KernelChoice;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a path, a glob, \"apt:PACKAGE\", a list of them, or a table such as { git = \"linux\" }")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<KernelChoice, E> {
        Ok(KernelChoice::Names(vec![name.to_owned()]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<KernelChoice, A::Error> {
        let names = Vec::deserialize(SeqAccessDeserializer::new(list))?;
        if names.is_empty() {
            Err(de::Error::invalid_length(0, &self))
        } else {
            Ok(KernelChoice::Names(names))
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<KernelChoice, A::Error> {
        GitTable::deserialize(MapAccessDeserializer::new(table)).map(KernelChoice::Git)
    }
}
