use std::ops::RangeInclusive;

use fileset::Catalog;
use trial::units::rounded_size;
use trial::{Error, Result};

const USE_THE_PRESET: &str =
    "use the specweb99 preset, with 256MiB or more and five times the cache";

/// Files of certain sizes that a benchmark takes from the file set for one purpose.
#[derive(Clone, Debug)]
pub struct FileNeed {
    sizes: RangeInclusive<u64>,
    files: usize,
    bytes: u64,
    remedy: &'static str,
}

impl FileNeed {
    pub(crate) fn files(files: usize, sizes: RangeInclusive<u64>) -> Self {
        Self { sizes, files, bytes: 0, remedy: USE_THE_PRESET }
    }

    pub(crate) fn bytes(bytes: u64, sizes: RangeInclusive<u64>) -> Self {
        Self { sizes, files: 0, bytes, remedy: USE_THE_PRESET }
    }

    pub(crate) fn met_by(self, remedy: &'static str) -> Self {
        Self { remedy, ..self }
    }

    /// Gives each need files of its own, by their places in the catalog. `user` names the
    /// benchmark in the error.
    pub fn allot(needs: &[Self], catalog: &Catalog, user: &str) -> Result<Vec<Vec<usize>>> {
        let mut taken = vec![false; catalog.sizes().len()];
        let allot = |need: &Self| {
            let (mut chosen, mut bytes) = (Vec::new(), 0);
            let is_met = |files: usize, bytes: u64| files >= need.files && bytes >= need.bytes;
            for (index, size) in catalog.sizes().iter().enumerate() {
                if !is_met(chosen.len(), bytes) && !taken[index] && need.sizes.contains(size) {
                    taken[index] = true;
                    chosen.push(index);
                    bytes += size;
                }
            }
            match is_met(chosen.len(), bytes) {
                true => Ok(chosen),
                false => Err(need.shortfall(user, chosen.len(), bytes)),
            }
        };
        needs.iter().map(allot).collect()
    }

    fn shortfall(&self, user: &str, files: usize, bytes: u64) -> Error {
        let sizes = match (*self.sizes.start(), *self.sizes.end()) {
            (least, u64::MAX) => format!("{} or more", rounded_size(least)),
            (least, most) => format!("{} to {}", rounded_size(least), rounded_size(most)),
        };
        let (wanted, found) = match self.files {
            0 => (format!("{} in", rounded_size(self.bytes)), rounded_size(bytes)),
            count => (count.to_string(), files.to_string()),
        };
        Error::input(format!(
            "{user} needs {wanted} files of {sizes} each, and the file set has {found} to spare; {}",
            self.remedy
        ))
    }
}
