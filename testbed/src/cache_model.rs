//! A web trial's disk reads against what simple caches would have read, and what stayed cached.

use fileset::{Catalog, FileSet, Policy, Recipe, Replay};
use strum::VariantArray;
use trial::units::figure;
use trial::{Better, Breakdown, Measurement, Metric, Result, Warning};

const MIB: f64 = (1 << 20) as f64;
/// The miss curve's sizes, as multiples of the real cache.
const CURVE: [f64; 7] = [0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0];
/// The curve takes seven times as long as its one measured size.
const MOST_REQUESTS_FOR_CURVE: usize = 2_000_000;
/// Healthy kernels come within a tenth of LRU, and one that records no accesses reads a third more.
const MUCH_WORSE: f64 = 1.2;
/// Fewer bytes than this are a handful of large files, which chance decides.
const LEAST_MISSED_MIB: f64 = 8.0;
/// Failed requests read from disk too, and are not in the replay.
const MOST_FAILED_SHARE: f64 = 0.01;

/// The files that a generator's loads really got.
#[derive(Default)]
pub(crate) struct Served {
    pub(crate) recipe: Option<Recipe>,
    /// `None` for a load that did not list them.
    pub(crate) loads: Vec<Option<Vec<u32>>>,
}

impl Served {
    /// The last load, of `seconds`, is counted; those before it warm the cache.
    pub(crate) fn replay(&self, cache_mib: f64, seconds: f64) -> Result<Measurement> {
        let loads: Option<Vec<&[u32]>> = self.loads.iter().map(Option::as_deref).collect();
        let (Some(recipe), Some([warmup @ .., window])) = (&self.recipe, loads.as_deref()) else {
            return Ok(Measurement::default());
        };
        Ok(model(
            &Replay::new(&Catalog::new(recipe)?, &warmup.concat(), window),
            cache_mib,
            seconds,
        ))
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
        for (policy, &rate) in Policy::VARIANTS.iter().zip(&rates).filter(|_| factor == 1.0) {
            model.record(
                &format!("model_{policy}_blocks_in_per_s"),
                Metric::explaining(rate, "KiB/s", Better::None),
            );
        }
        curve.rows.push((
            format!("{:.2}", factor * cache_mib),
            rates.iter().map(|rate| rate.round() as u64).collect(),
        ));
    }
    model.breakdowns.insert("miss_curve".into(), curve);
    model
}

/// Needs the trial's counters and its replay.
pub(crate) fn judge(measurement: &mut Measurement, seconds: f64) {
    let value = |name| measurement.value(name);
    let (Some(read), Some(lru)) =
        (value("server_blocks_in_per_s"), value("model_lru_blocks_in_per_s"))
    else {
        return;
    };
    let fifo = value("model_fifo_blocks_in_per_s").unwrap_or(f64::NAN);
    if value("failed_share") > Some(MOST_FAILED_SHARE) {
        return;
    }
    measurement
        .record("disk_reads_over_lru", Metric::explaining(read / lru, "ratio", Better::Lower));
    if lru * seconds / 1024.0 > LEAST_MISSED_MIB && read > MUCH_WORSE * lru {
        let message = format!(
            "the kernel read {} times what LRU would have in the same cache, where ignoring all accesses (FIFO) gives {}",
            figure(read / lru),
            figure(fifo / lru)
        );
        let mut finding =
            Warning::new("worse-than-lru", message, "`coldserve probe cache` may name the cause");
        finding.about.insert("model".into(), "lru".into());
        measurement.warn(finding);
    }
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
