//! A user's choices for a file set, from a command line or an experiment file.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use trial::units::Size;
use trial::{Error, Result};

use crate::recipe::{self, Drawn, LARGEST_SET, Shape};
use crate::{AccessLog, Favour, Lines, Popularity, Preset, Recipe, Sizes};

const LARGEST_TABLE: u64 = 256 << 20;
/// Unless it is told otherwise, a heavy tail ends at this share of the total, so that one file
/// cannot be most of the set. With a count of files, it ends at a fixed size.
const LARGEST_SHARE: u64 = 10;
const LARGEST_FILE: Size = Size(1 << 30);

/// At most one of `preset`, `sizes`, `table` and `log`. With none, it is the default preset.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Design {
    pub preset: Option<Preset>,
    pub sizes: Option<Sizes>,
    pub table: Option<PathBuf>,
    pub log: Option<PathBuf>,
    /// The total. A table or a log is scaled to it.
    pub size: Option<Size>,
    // The rest go with `sizes`.
    pub files: Option<u64>,
    pub largest: Option<Size>,
    pub popularity: Option<Popularity>,
    pub favour: Option<Favour>,
}

impl Design {
    /// Reads the table or log, if there is one.
    pub fn recipe(&self, seed: u64) -> Result<Recipe> {
        self.check()?;
        let shape = match (self.sizes, &self.table, &self.log) {
            (Some(sizes), ..) => Shape::Drawn(self.drawn(sizes)),
            (_, Some(table), _) => {
                let rows = trial::parse_file(table, LARGEST_TABLE, recipe::read_table)?;
                let lines = Lines { read: rows.len() as u64, ..Lines::default() };
                self.listed(rows, lines)?
            }
            (.., Some(log)) => {
                let log = AccessLog::read(log, false)?;
                self.listed(log.rows, log.lines)?
            }
            _ => {
                let size = self.size.ok_or_else(|| Error::input("`size` is missing; add it"))?;
                Shape::Preset { preset: self.preset.unwrap_or_default(), size }
            }
        };
        let recipe = Recipe { seed, shape };
        recipe.check().map(|()| recipe)
    }

    fn check(&self) -> Result<()> {
        let sources =
            [self.preset.is_some(), self.sizes.is_some(), self.table.is_some(), self.log.is_some()];
        if sources.into_iter().filter(|&given| given).count() > 1 {
            return Err(Error::input("give only one of a preset, sizes, a table and a log"));
        }
        let for_sizes = [
            ("files", self.files.is_some()),
            ("largest", self.largest.is_some()),
            ("popularity", self.popularity.is_some()),
            ("favour", self.favour.is_some()),
        ];
        match for_sizes.iter().find(|(_, given)| *given && self.sizes.is_none()) {
            Some((key, _)) => {
                Err(Error::input(format!("`{key}` needs a distribution; give `sizes` too")))
            }
            None => self.size.map_or(Ok(()), recipe::check_total),
        }
    }

    fn drawn(&self, sizes: Sizes) -> Drawn {
        let tail = self.size.map_or(LARGEST_FILE, |total| Size(total.0 / LARGEST_SHARE));
        Drawn {
            sizes,
            largest: self.largest.unwrap_or(if sizes.is_bounded() { LARGEST_SET } else { tail }),
            popularity: self.popularity.unwrap_or_default(),
            favour: self.favour.unwrap_or_default(),
            files: self.files,
            size: self.size,
        }
    }

    fn listed(&self, mut rows: Vec<recipe::Row>, lines: Lines) -> Result<Shape> {
        self.size.map(|total| recipe::scale(&mut rows, total)).transpose()?;
        Ok(Shape::Listed { rows: rows.into(), scaled_to: self.size, lines })
    }
}
