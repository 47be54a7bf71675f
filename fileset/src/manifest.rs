//! The file that marks a folder as a file set, and says whether the set is whole.

use std::io::{ErrorKind, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use trial::{Context, Error, Result};

use crate::{Catalog, Recipe};

/// The name of a set's manifest, in its folder.
pub const NAME: &str = "coldserve-fileset.json";
/// Written first and renamed, so that a crash never leaves half a manifest.
pub(crate) const DRAFT_NAME: &str = "coldserve-fileset.json.new";
const FORMAT: u32 = 1;
/// Holds a row for each of the most files that a set may have.
const LONGEST_BYTES: u64 = 512 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    format: u32,
    /// False from before the first file is touched until the last is on the disk.
    pub(crate) complete: bool,
    pub(crate) recipe: Recipe,
    files: usize,
    bytes: u64,
}

impl Manifest {
    pub(crate) fn read(folder: &Path) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }

        let path = folder.join(NAME);
        if path
            .metadata()
            .is_err_and(|e| matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
        {
            return Ok(None);
        }
        let json = input::read_text(&path, LONGEST_BYTES)?;
        let damaged = |cause| {
            Error::input(format!(
                "{} is damaged ({cause}); remove the folder and create the set again",
                path.display()
            ))
        };
        let Versioned { format } = serde_json::from_str(&json).map_err(damaged)?;
        if format > FORMAT {
            return Err(Error::input(format!(
                "{} has format {format}, and this coldserve reads up to {FORMAT}; upgrade coldserve",
                path.display()
            )));
        }
        serde_json::from_str(&json).map(Some).map_err(damaged)
    }

    pub(crate) fn write(folder: &Path, catalog: &Catalog, complete: bool) -> Result<()> {
        let manifest = Self {
            format: FORMAT,
            complete,
            recipe: catalog.recipe().clone(),
            files: catalog.sizes().len(),
            bytes: catalog.bytes(),
        };
        let json = serde_json::to_string(&manifest).context("cannot encode the manifest")?;
        let mut draft = fs_err::File::create(folder.join(DRAFT_NAME))?;
        writeln!(draft, "{json}")?;
        draft.sync_all()?;
        fs_err::rename(draft.path(), folder.join(NAME))?;
        Ok(fs_err::File::open(folder)?.sync_all()?)
    }
}
