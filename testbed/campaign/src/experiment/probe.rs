//! The experiment that `coldserve probe` stands for.

use std::path::PathBuf;

use fileset::{Contents, Design, Sizes};
use machines::{TargetSettings, USUAL_CACHE};
use probes::MappingsProbe;
use trial::units::Size;
use trial::{Error, Result};

use super::{Experiment, Guests, Repeats, Settings};
use crate::bench::Probe;

/// The memory of a guest whose cache does not matter.
const ROOMY_GUEST: Size = Size(384 << 20);
const FILES_FOR_OPS: Size = Size(5 << 20);
/// The cache probe's file set has at least this size, and this many times the cache.
const FILES_FOR_CACHE: Size = Size(256 << 20);
const FILES_PER_CACHE: u64 = 5;
/// With less, a read-ahead of 8 MiB would be much of the cache.
pub(super) const CACHE_FOR_MAPPINGS: Size = Size(256 << 20);
/// A larger set gets no contents, where its guests allow that.
const MOST_WRITTEN: Size = Size(1 << 30);

/// How a probe is run.
#[derive(Clone, Debug, Default)]
pub struct ProbeOptions {
    /// With none, this machine's own kernel is probed.
    pub guests: Guests,
    pub repeats: u32,
    /// For the cache probe. Scenarios, by name or by file, take the place of all else.
    pub scenarios: Vec<PathBuf>,
    pub cache: Option<Size>,
}

/// Every file fits in the cache of that guest, and each of the preset's sizes is there.
const FILES_TO_COUNT: Size = Size(5 << 20);

/// The files of the probe of mappings.
pub(super) fn files_to_map(Size(cache): Size) -> Design {
    let each = MappingsProbe::file_bytes(cache);
    Design {
        sizes: Some(Sizes::Fixed(Size(each))),
        largest: Some(Size(each)),
        size: Some(Size(each.saturating_mul(MappingsProbe::FILES as u64))),
        ..Design::default()
    }
}

impl Experiment {
    /// Cached requests to the built-in server, in guests that count instructions.
    pub fn of_cached_requests(guests: &Guests) -> Result<Self> {
        let guest = TargetSettings { memory: Some(ROOMY_GUEST), ..Default::default() };
        let (name, targets) = (Some("cached-requests".into()), guests.targets(&guest, false)?);
        let mut settings = Settings { name, targets, ..Settings::default() };
        settings.fileset.size = Some(FILES_TO_COUNT);
        Self::of(settings)?.counting_if(true)
    }

    /// One probe alone, with targets that suit it.
    pub fn of_probe(
        probe: Probe,
        ProbeOptions { guests, repeats, scenarios, cache }: ProbeOptions,
    ) -> Result<Self> {
        if probe != Probe::Cache && !scenarios.is_empty() {
            return Err(Error::input("only `probe cache` has scenarios; leave that option out"));
        }
        let cache = match (probe, cache) {
            (Probe::Cache, _) => Some(cache.unwrap_or(USUAL_CACHE)),
            (Probe::Mappings, _) => Some(cache.unwrap_or(CACHE_FOR_MAPPINGS)),
            (Probe::Ops, None) => None,
            (Probe::Ops, _) => {
                return Err(Error::input("`probe ops` has no cache; leave --cache out"));
            }
        };
        let guest = TargetSettings {
            cache,
            memory: cache.is_none().then_some(ROOMY_GUEST),
            ..Default::default()
        };
        let mut targets = guests.targets(&guest, false)?;
        if targets.is_empty() {
            targets.push(TargetSettings { memory: cache, ..TargetSettings::default() });
        }
        let (name, repeats) = (Some(format!("probe-{probe}")), Repeats::exactly(repeats));
        let mut settings = Settings { name, repeats, scenarios, targets, ..Settings::default() };
        if settings.scenarios.is_empty() {
            let sized = |size| Design { size: Some(size), ..Design::default() };
            settings.probes = vec![probe];
            settings.fileset = match (probe, cache) {
                (_, None) => sized(FILES_FOR_OPS),
                (Probe::Mappings, Some(cache)) => files_to_map(cache),
                (_, Some(Size(cache))) => {
                    sized(FILES_FOR_CACHE.max(Size(cache.saturating_mul(FILES_PER_CACHE))))
                }
            };
            let is_large = settings.fileset.size > Some(MOST_WRITTEN);
            let are_kernels = !guests.kernel.is_empty() && guests.image.is_empty();
            settings.fileset.contents = (is_large && are_kernels).then_some(Contents::None);
        }
        Self::of(settings)
    }
}
