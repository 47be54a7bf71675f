use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use trial::Result;

use crate::recipe::{Row, Shape};
use crate::{Content, Fetch, Lines, Recipe, Sampler, Url};

#[derive(Clone, Debug)]
pub struct File {
    /// Relative to the set's folder.
    pub path: String,
    pub size: u64,
    /// How often it is asked for, relative to the others.
    pub weight: f64,
}

/// The files that a recipe stands for, whether or not they are on a disk. A clone shares them.
#[derive(Clone, Debug)]
pub struct Catalog {
    recipe: Recipe,
    listing: Arc<Listing>,
}

#[derive(Debug)]
struct Listing {
    sizes: Vec<u64>,
    weights: Vec<f64>,
    /// With their paths, files take five times the memory, so they are made only when asked for.
    files: OnceLock<Vec<File>>,
}

impl Catalog {
    pub fn new(recipe: &Recipe) -> Result<Self> {
        let (sizes, weights) = recipe.sizes_and_weights()?;
        let listing = Arc::new(Listing { sizes, weights, files: OnceLock::new() });
        Ok(Self { recipe: recipe.clone(), listing })
    }

    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// For a large set, [`Self::sizes`], [`Self::weights`] and [`Self::path`] are much cheaper.
    pub fn files(&self) -> &[File] {
        let file = |(index, (&size, &weight))| File { path: self.path(index), size, weight };
        let all = || self.sizes().iter().zip(self.weights()).enumerate().map(file).collect();
        self.listing.files.get_or_init(all)
    }

    #[inline]
    pub fn sizes(&self) -> &[u64] {
        &self.listing.sizes
    }

    pub fn weights(&self) -> &[f64] {
        &self.listing.weights
    }

    pub fn path(&self, file: usize) -> String {
        self.recipe.path(file)
    }

    pub fn url(&self, file: usize) -> Url {
        self.recipe.urls().map_or_else(|| Url::new("", &self.path(file)), |urls| urls[file].clone())
    }

    /// The path of its URL, without the first slash. For a numbered file, this is cheaper than [`Self::url`].
    pub fn target(&self, file: usize) -> String {
        self.recipe.urls().map_or_else(|| self.path(file), |urls| urls[file].target())
    }

    pub fn content(&self, file: usize) -> Content {
        Content::new(self.recipe.seed(), file)
    }

    pub fn bytes(&self) -> u64 {
        self.sizes().iter().sum()
    }

    /// What the set takes on a disk or in the page cache, where files occupy whole pages.
    pub fn footprint_bytes(&self) -> u64 {
        self.sizes().iter().copied().map(footprint_bytes).sum()
    }

    /// What it takes of this machine's disk. Without contents, that is an inode and a name for each file.
    pub fn disk_bytes(&self) -> u64 {
        const METADATA_BYTES: u64 = 1024;
        match self.recipe.has_contents() {
            true => self.footprint_bytes(),
            false => METADATA_BYTES * self.sizes().len() as u64,
        }
    }

    pub fn mean_reply_bytes(&self) -> f64 {
        let files = self.sizes().iter().zip(self.weights());
        let weighted: f64 = files.map(|(&size, weight)| weight * size as f64).sum();
        weighted / self.weights().iter().sum::<f64>()
    }

    /// A set of only the files that `fetches` name, at their own URLs, and the same requests for it. Files that
    /// have contents are known by their numbers, so such a set stays whole.
    pub fn excerpt(&self, fetches: &[Fetch]) -> (Recipe, Vec<Fetch>) {
        if self.recipe.has_contents() {
            return (self.recipe.clone(), fetches.into());
        }
        let (mut places, mut rows, mut urls) = (HashMap::new(), Vec::new(), Vec::new());
        let renumbered = |&fetch: &Fetch| {
            let file = *places.entry(fetch.file).or_insert_with(|| {
                rows.push(Row { size: self.sizes()[fetch.file as usize], count: 1, weight: 1.0 });
                urls.push(self.url(fetch.file as usize));
                rows.len() as u32 - 1
            });
            Fetch { file, ..fetch }
        };
        let fetches = fetches.iter().map(renumbered).collect();
        let (lines, urls) = (Lines::default(), Some(urls.into()));
        let shape =
            Shape::Listed { rows: rows.into(), scaled_to: None, lines, selection: None, urls };
        (Recipe { shape, ..self.recipe.clone() }, fetches)
    }

    /// Picks files by their popularity.
    pub fn sampler(&self) -> Sampler {
        Sampler::new(self.weights())
    }
}

pub(crate) fn footprint_bytes(size: u64) -> u64 {
    size.next_multiple_of(4096)
}

impl File {
    /// The size in whole pages of 4 KiB, the usual size of both a page and a disk block.
    pub(crate) fn footprint_bytes(&self) -> u64 {
        footprint_bytes(self.size)
    }
}

/// File sizes by powers of ten.
pub const SIZE_CLASSES: [&str; 6] =
    ["under 1 kB", "1 to 10 kB", "10 to 100 kB", "100 kB to 1 MB", "1 to 10 MB", "10 MB and over"];

/// An index into [`SIZE_CLASSES`].
#[inline]
pub fn size_class(bytes: u64) -> usize {
    (bytes.max(100).ilog10() as usize - 2).min(SIZE_CLASSES.len() - 1)
}
