//! The experiment that `coldserve explore` runs: targets, and no work of its own.

use std::path::Path;

use toml::Table;
use trial::Result;
use trial::units::Size;

use super::source::Source;
use super::{Experiment, ProbeGuest, Settings};

/// This holds any eviction-free pattern, and is quick to turn over.
const CACHE: Size = Size(32 << 20);

impl Experiment {
    /// The targets of an experiment file. With `own_defaults`, guests are not made equal.
    pub fn to_explore(path: &Path, own_defaults: bool) -> Result<Self> {
        Self::of_targets(Source::read(path)?, own_defaults)
    }

    /// A guest for each kernel and each image.
    pub fn to_explore_guests(guest: &ProbeGuest, own_defaults: bool) -> Result<Self> {
        // A table each keeps the kernels in their order, and lets one be named twice.
        let targets = guest.targets(&Table::from_iter([("kind".to_owned(), "vm".into())]), true)?;
        let targets = Table::from_iter([("target".to_owned(), targets.into())]);
        let text = format!("name = \"explore\"\n\n{targets}");
        Self::of_targets(
            Source::generated(Path::new("the exploration's experiment"), &text),
            own_defaults,
        )
    }

    fn of_targets(mut source: Source, own_defaults: bool) -> Result<Self> {
        let Settings { name, seed, mut targets, .. } = source.deserialize()?;
        targets.iter_mut().for_each(|target| target.size_guest(CACHE, own_defaults));
        let nothing = Source::generated(&source.path, "").deserialize()?;
        Self::settle(Settings { name, seed, targets, explores: true, ..nothing }, source)
    }
}
