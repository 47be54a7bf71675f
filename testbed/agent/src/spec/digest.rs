use std::path::Path;

use trial::Result;

/// A short name for some content. 64 bits make a clash in one work folder unthinkable.
#[derive(Default)]
pub struct Digest(blake3::Hasher);

impl Digest {
    pub fn of(value: &impl serde::Serialize) -> String {
        Self::default().add(serde_json::to_vec(value).unwrap_or_default()).key()
    }

    pub fn add(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.update(&bytes.as_ref().len().to_le_bytes()).update(bytes.as_ref());
        self
    }

    pub fn add_file(&mut self, path: &Path) -> Result<&mut Self> {
        self.0.update_reader(fs_err::File::open(path)?)?;
        Ok(self.add([]))
    }

    pub fn key(&self) -> String {
        self.0.finalize().to_hex()[..16].to_owned()
    }
}
