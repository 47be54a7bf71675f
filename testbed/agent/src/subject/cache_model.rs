//! What simple caches would have read for a web trial's requests, and what stayed cached.

use fileset::{Catalog, FileSet, Policy, Replay};
use strum::VariantArray;
use trial::metrics::{self, Description};
use trial::{Breakdown, Measurement, Result, Series};

use crate::protocol::requests::ReplayServed;

const MIB: f64 = (1 << 20) as f64;
/// The miss curve's sizes, as multiples of the real cache.
const CURVE: [f64; 7] = [0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0];
/// The curve takes seven times as long as its one measured size.
const MOST_REQUESTS_FOR_CURVE: usize = 2_000_000;

/// Replays the files that some loads really got. The last load, of `seconds`, is counted, and those
/// before it warm the cache. A load that did not list its files leaves nothing to say.
pub(crate) fn replay(request: &ReplayServed, served: &[Option<Vec<u32>>]) -> Result<Measurement> {
    let ReplayServed { recipe, cache_mib, seconds, each_second } = request;
    let loads: Option<Vec<&[u32]>> = served.iter().map(Option::as_deref).collect();
    let Some([warmup @ .., window]) = loads.as_deref() else { return Ok(Measurement::default()) };
    let replay = Replay::new(&Catalog::new(recipe)?, &warmup.concat(), window);
    let mut model = model(&replay, *cache_mib, *seconds);
    if !each_second.is_empty() {
        model
            .series
            .insert(metrics::MODEL_LRU.name().into(), lru_series(&replay, *cache_mib, each_second));
    }
    Ok(model)
}

fn lru_series(replay: &Replay, cache_mib: f64, requests_each_second: &[usize]) -> Series {
    let mut kib = vec![0.0; requests_each_second.len()];
    let mut seconds = (0..)
        .zip(requests_each_second)
        .flat_map(|(second, &count)| std::iter::repeat_n(second, count));
    replay.visit_misses(Policy::Lru, (cache_mib * MIB) as u64, |bytes| {
        seconds.next().into_iter().for_each(|second: usize| kib[second] += bytes as f64 / 1024.0);
    });
    Series::new(metrics::MODEL_LRU.unit(), kib.into_iter().map(Some))
}

fn metric_of(policy: Policy) -> Description {
    match policy {
        Policy::Lru => metrics::MODEL_LRU,
        Policy::Fifo => metrics::MODEL_FIFO,
        _ => metrics::MODEL_OPTIMAL,
    }
}

fn model(replay: &Replay, cache_mib: f64, seconds: f64) -> Measurement {
    let blocks_in = |policy, mib: f64| {
        replay.missed_bytes(policy, (mib * MIB) as u64) as f64 / 1024.0 / seconds
    };
    let mut model = Measurement::default();
    let mut curve =
        Breakdown::new(Policy::VARIANTS.iter().map(ToString::to_string).collect(), Vec::new());
    let is_short = replay.requests() <= MOST_REQUESTS_FOR_CURVE;
    for factor in CURVE.into_iter().filter(|&factor| is_short || factor == 1.0) {
        let rates: Vec<f64> =
            Policy::VARIANTS.iter().map(|&policy| blocks_in(policy, factor * cache_mib)).collect();
        if factor == 1.0 {
            for (&policy, &rate) in Policy::VARIANTS.iter().zip(&rates) {
                model.set(&metric_of(policy), rate);
            }
        }
        curve.rows.push((
            format!("{:.2}", factor * cache_mib),
            rates.iter().map(|rate| rate.round() as u64).collect(),
        ));
    }
    model.breakdowns.insert(metrics::MISS_CURVE.into(), curve);
    model
}

/// KiB cached and in all, by file size and by popularity.
pub(crate) fn what_is_cached(set: &FileSet) -> Result<Measurement> {
    const RANKS: [(f64, &str); 4] =
        [(0.01, "the top 1%"), (0.1, "1 to 10%"), (0.5, "10 to 50%"), (1.0, "the rest")];
    let files = set.catalog().files();
    let mut by_popularity: Vec<usize> = (0..files.len()).collect();
    by_popularity.sort_by(|&a, &b| files[b].weight.total_cmp(&files[a].weight));
    let mut sizes = fileset::SIZE_CLASSES.map(|name| (name.to_owned(), vec![0, 0]));
    let mut ranks = RANKS.map(|(_, name)| (name.to_owned(), vec![0, 0]));
    for (rank, index) in by_popularity.into_iter().enumerate() {
        let residency = set.residency(index)?;
        let band =
            RANKS.iter().take_while(|(share, _)| rank as f64 >= share * files.len() as f64).count();
        for (_, sums) in [&mut sizes[fileset::size_class(files[index].size)], &mut ranks[band]] {
            sums[0] += residency.cached_bytes() / 1024;
            sums[1] += residency.total_bytes() / 1024;
        }
    }
    let mut cached = Measurement::default();
    for (name, rows) in [("cached_by_file_size", &sizes[..]), ("cached_by_popularity", &ranks[..])]
    {
        let rows = rows.iter().filter(|(_, sums)| sums[1] > 0).cloned().collect();
        cached.breakdowns.insert(
            name.into(),
            Breakdown::new(vec!["cached_kib".into(), "total_kib".into()], rows),
        );
    }
    Ok(cached)
}
