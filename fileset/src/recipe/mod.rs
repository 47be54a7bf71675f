//! All that determines a file set, and the files that follow from it.

mod drawn;
mod listed;
mod notation;
mod origin;
mod popularity;
mod sizes;
mod specweb99;
mod stored;

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trial::units::Size;
use trial::{Error, Result};

pub(crate) use drawn::Drawn;
pub(crate) use listed::{Row, check as check_rows, drop_larger, read_table, scale};
pub use origin::Lines;
pub(crate) use origin::Selection;
pub use popularity::{Favour, Popularity};
pub use sizes::Sizes;

use crate::Url;

pub(crate) const LARGEST_SET: Size = Size(1 << 40);
/// Their catalog takes about a gigabyte of memory.
pub(crate) const MOST_FILES: u64 = 10_000_000;
const FILES_IN_A_DIRECTORY: usize = 1000;

type SizesAndWeights = (Vec<u64>, Vec<f64>);

input::choices! {
    pub enum Preset {
        #[default]
        Specweb99,
        /// Large files, which a generator asks for in paced ranges.
        Video,
    }

    pub enum Contents {
        /// Bytes that follow from the seed, so that replies can be checked.
        #[default]
        Random,
        /// The files are allocated in a guest's disk image, and never written.
        None,
    }
}

impl Contents {
    fn is_random(&self) -> bool {
        *self == Self::Random
    }
}

/// All that determines a file set. [`crate::Design`] makes those that are not presets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "stored::Fields")]
pub struct Recipe {
    pub(crate) seed: u64,
    #[serde(skip_serializing_if = "Contents::is_random")]
    pub(crate) contents: Contents,
    #[serde(flatten)]
    pub(crate) shape: Shape,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Shape {
    /// The preset comes as near to `size` as it can.
    Preset {
        preset: Preset,
        size: Size,
    },
    Drawn(Drawn),
    Listed {
        rows: Arc<[Row]>,
        scaled_to: Option<Size>,
        lines: Lines,
        #[serde(skip_serializing_if = "Option::is_none")]
        selection: Option<Selection>,
        /// One for each file. Without them, files are numbered.
        #[serde(skip_serializing_if = "Option::is_none")]
        urls: Option<Arc<[Url]>>,
    },
}

impl Recipe {
    pub fn new(preset: Preset, size: Size, seed: u64) -> Self {
        Self { seed, contents: Contents::Random, shape: Shape::Preset { preset, size } }
    }

    /// Files of one size at these URLs, which must name different files.
    pub fn of_urls(urls: Vec<Url>, size: u64) -> Self {
        let rows = [Row { size, count: urls.len() as u64, weight: 1.0 }].into();
        let (lines, urls) = (Lines::default(), Some(urls.into()));
        Self {
            seed: 0,
            contents: Contents::Random,
            shape: Shape::Listed { rows, scaled_to: None, lines, selection: None, urls },
        }
    }

    /// The URLs of its files, if it keeps those of its log.
    pub fn urls(&self) -> Option<&[Url]> {
        match &self.shape {
            Shape::Listed { urls, .. } => urls.as_deref(),
            _ => None,
        }
    }

    /// The same files, named by number.
    pub fn without_urls(mut self) -> Self {
        if let Shape::Listed { urls, .. } = &mut self.shape {
            *urls = None;
        }
        self
    }

    /// Only the listed files for which `is_kept` is true.
    pub fn keeping(&self, is_kept: &[bool]) -> Self {
        fn kept<T>(all: impl Iterator<Item = T>, is_kept: &[bool]) -> Arc<[T]> {
            all.zip(is_kept).filter_map(|(one, is_kept)| is_kept.then_some(one)).collect()
        }
        let mut recipe = self.clone();
        if let Shape::Listed { rows, urls, .. } = &mut recipe.shape {
            let (sizes, weights) = listed::files(rows);
            let files = sizes.into_iter().zip(weights);
            *rows = kept(files.map(|(size, weight)| Row { size, count: 1, weight }), is_kept);
            *urls = urls.take().map(|urls| kept(urls.iter().cloned(), is_kept));
        }
        recipe
    }

    pub fn seed(&self) -> u64 {
        self.seed
    }

    pub fn has_contents(&self) -> bool {
        self.contents.is_random()
    }

    pub fn preset(&self) -> Option<Preset> {
        match self.shape {
            Shape::Preset { preset, .. } => Some(preset),
            _ => None,
        }
    }

    /// How the lines of its log or table fared.
    pub fn lines(&self) -> Option<&Lines> {
        match &self.shape {
            Shape::Listed { lines, .. } => Some(lines),
            _ => None,
        }
    }

    pub(crate) fn selection(&self) -> Option<&Selection> {
        match &self.shape {
            Shape::Listed { selection, .. } => selection.as_ref(),
            _ => None,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match &self.shape {
            Shape::Preset { size, .. } => check_total(*size),
            Shape::Drawn(drawn) => drawn.check(),
            Shape::Listed { rows, urls, .. } => listed::check(rows, urls.as_deref()),
        }
    }

    pub(crate) fn sizes_and_weights(&self) -> Result<SizesAndWeights> {
        self.check()?;
        match &self.shape {
            Shape::Preset { preset: Preset::Specweb99, size } => Ok(specweb99::files(size.0)),
            Shape::Preset { preset: Preset::Video, size } => Drawn::videos(*size).files(self.seed),
            Shape::Drawn(drawn) => drawn.files(self.seed),
            Shape::Listed { rows, .. } => Ok(listed::files(rows)),
        }
    }

    pub(crate) fn path(&self, file: usize) -> String {
        if let Some(urls) = self.urls() {
            return urls[file].file();
        } else if self.preset() == Some(Preset::Specweb99) {
            return specweb99::path(file);
        }
        format!("dir{:05}/file{:03}", file / FILES_IN_A_DIRECTORY, file % FILES_IN_A_DIRECTORY)
    }
}

/// Without the seed, and for a table or a log without its rows.
impl Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.shape {
            Shape::Preset { preset, size } => write!(f, "{preset} {size}"),
            Shape::Drawn(drawn) => drawn.fmt(f),
            Shape::Listed { rows, .. } => write!(f, "a list of {} rows", rows.len()),
        }?;
        f.write_str(if self.has_contents() { "" } else { ", without contents" })
    }
}

/// The number that [`Recipe::keeping`] gives each file.
pub(crate) fn new_numbers(is_kept: &[bool]) -> Vec<Option<u32>> {
    let mut numbers = 0..;
    is_kept.iter().map(|is_kept| is_kept.then(|| numbers.next())?).collect()
}

pub(crate) fn check_total(size: Size) -> Result<()> {
    if size.0 == 0 || size > LARGEST_SET {
        return Err(Error::input(format!(
            "a file set cannot have a size of {size}; give one above zero and up to {LARGEST_SET}"
        )));
    }
    Ok(())
}

fn too_large() -> Error {
    Error::input(format!(
        "a file set may have up to {MOST_FILES} files and {LARGEST_SET}; choose a smaller size"
    ))
}
