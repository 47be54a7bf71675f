//! How long the cache model takes over 10 million requests: `cargo bench --bench model --workspace`.

use std::time::Instant;

use coldserve_fileset::{Catalog, Policy, Preset, Random, Recipe, Replay};
use strum::VariantArray;
use trial::units::Size;

fn main() -> trial::Result<()> {
    let catalog = Catalog::new(&Recipe::new(Preset::Specweb99, Size(10 << 30), 1))?;
    let sampler = catalog.sampler();
    let requests: Vec<u32> =
        (0..10_000_000).map(|n| sampler.pick(Random::new(1).bits(n)) as u32).collect();
    let start = Instant::now();
    let replay = Replay::new(&catalog, &[], &requests);
    for &policy in Policy::VARIANTS {
        let missed = replay.missed_bytes(policy, 1 << 30) >> 20;
        println!("{policy}: {missed} MiB missed, {:.2} s so far", start.elapsed().as_secs_f64());
    }
    Ok(())
}
