//! An experiment file's text, and errors that point into it.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};
use trial::{Error, Result};

use super::target_sweep::{self, Origin};

const LONGEST_BYTES: u64 = 1 << 20;

pub(super) struct Source {
    pub(super) path: PathBuf,
    pub(super) text: String,
    /// One for each target.
    pub(super) origins: Vec<Origin>,
    /// Whether a command wrote it, so that its lines would mean nothing to the user.
    is_generated: bool,
}

impl Source {
    pub(super) fn generated(text: &str) -> Self {
        Self {
            path: PathBuf::new(),
            text: text.to_owned(),
            origins: Vec::new(),
            is_generated: true,
        }
    }

    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = input::read_text(path, LONGEST_BYTES)?;
        let source = Self { path: path.into(), text, origins: Vec::new(), is_generated: false };
        match trial::redact::first_redacted(&source.text) {
            Some(offset) => Err(source.error_at(
                offset,
                "this value was redacted when it was stored; put the real one back",
            )),
            None => Ok(source),
        }
    }

    pub(super) fn deserialize<T: DeserializeOwned>(&mut self) -> Result<T> {
        let misread = |error: toml::de::Error| {
            self.error_at(
                error.span().map_or(0, |span| span.start),
                &in_plain_words(error.message()),
            )
        };
        let mut root = DeTable::parse(&self.text).map_err(misread)?;
        let origins = target_sweep::expand(root.get_mut())
            .map_err(|(offset, rule)| self.error_at(offset, &rule))?;
        let settings = T::deserialize(toml::de::Deserializer::from(root)).map_err(misread);
        self.origins = origins;
        settings
    }

    /// Whether some table stands for several targets.
    pub(super) fn is_swept(&self) -> bool {
        self.origins.windows(2).any(|pair| pair[0].place == pair[1].place)
    }

    /// Points `error` at the table that `path` leads to, or at the key there that it names first.
    pub(super) fn locate(&self, path: &[&str], error: &Error) -> Error {
        let message = error.to_string();
        let offset = DeTable::parse(&self.text).map_or(0, |root| {
            let (mut offset, mut value) = (0, &DeValue::Table(root.into_inner()));
            for step in path {
                let origin = |index| self.origins.get(index).filter(|_| path[0] == "target");
                let found = step.parse::<usize>().map_or_else(
                    |_| value.get(*step),
                    |index| value.get(origin(index).map_or(index, |origin: &Origin| origin.place)),
                );
                let Some(found) = found else { return offset };
                (offset, value) = (found.span().start, found.get_ref());
            }
            let words = message.replace('_', " ");
            let mentions = value.as_table().into_iter().flatten().filter_map(|(key, value)| {
                let mention = words.find(key.get_ref().replace('_', " ").trim_end_matches('s'))?;
                Some((mention, value.span().start))
            });
            mentions.min().map_or(offset, |(_, offset)| offset)
        });
        self.error_at(offset, &message)
    }

    fn error_at(&self, offset: usize, message: &str) -> Error {
        match self.is_generated {
            true => Error::input(message),
            false => input::point_at(
                &self.path,
                &trial::redact::lines_to_quote(&self.text),
                offset,
                message,
            ),
        }
    }
}

/// Rewords serde's messages for someone who is editing a file, and names the nearest known word.
fn in_plain_words(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let what = match message.split('`').next() {
        Some("unknown field ") => "key",
        Some("unknown variant ") => "value",
        Some("missing field ") => {
            return format!("`{}` is missing; add it", quoted.next().unwrap_or_default());
        }
        _ => {
            let types = [
                ("a nonzero u32", "a whole number above zero"),
                ("u16", "a whole number up to 65535"),
                ("a sequence", "a list, or [[double brackets]]"),
            ];
            let integers = ["u32", "u64", "usize"].map(|name| (name, "a whole number, 0 or more"));
            return types.into_iter().chain(integers).fold(
                message.to_owned(),
                |message, (rust, plain)| {
                    message.replace(&format!("expected {rust}"), &format!("expected {plain}"))
                },
            );
        }
    };
    let (found, known) = (quoted.next().unwrap_or_default(), quoted.collect::<Vec<_>>());
    input::unknown_word(what, found, &known)
}
