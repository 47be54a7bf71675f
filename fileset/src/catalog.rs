use trial::Result;

use crate::{Content, Recipe, Sampler};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct File {
    /// Relative to the set's folder, and safe in a URL as it is.
    pub path: String,
    pub size: u64,
    /// How often it is asked for, relative to the others.
    pub weight: f64,
}

/// The files that a recipe stands for, whether or not they are on a disk.
#[derive(Clone, Debug)]
pub struct Catalog {
    recipe: Recipe,
    files: Vec<File>,
}

impl Catalog {
    pub fn new(recipe: &Recipe) -> Result<Self> {
        Ok(Self { recipe: recipe.clone(), files: recipe.files()? })
    }

    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    pub fn files(&self) -> &[File] {
        &self.files
    }

    pub fn content(&self, file: usize) -> Content {
        Content::new(self.recipe.seed(), file)
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    /// What the set takes on a disk or in the page cache, where files occupy whole pages.
    pub fn footprint_bytes(&self) -> u64 {
        self.files.iter().map(File::footprint_bytes).sum()
    }

    pub fn mean_reply_bytes(&self) -> f64 {
        let weighted: f64 = self.files.iter().map(|file| file.weight * file.size as f64).sum();
        weighted / self.files.iter().map(|file| file.weight).sum::<f64>()
    }

    /// Picks files by their popularity.
    pub fn sampler(&self) -> Sampler {
        Sampler::new(&self.files.iter().map(|file| file.weight).collect::<Vec<_>>())
    }
}

impl File {
    /// The size in whole pages of 4 KiB, the usual size of both a page and a disk block.
    pub fn footprint_bytes(&self) -> u64 {
        self.size.next_multiple_of(4096)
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
