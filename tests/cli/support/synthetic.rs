//! Stores of made-up web trials, for tests and benchmarks.

use std::path::Path;

use analysis::{Label, NewRun, Store};
use trial::{Benchmark, Better, Breakdown, Facts, Metric, Series, Trial};

const RATES: [f64; 5] = [1000.0, 2000.0, 3000.0, 4000.0, 5000.0];
const REPEATS: u32 = 5;
const COUNTERS: usize = 28;

/// 25 trials for each label and server. Servers saturate at 3,000 a second and lose a quarter of
/// that at the top rate. The second half of the labels have half the cache, and are a fifth slower.
pub(crate) fn store(path: &Path, labels: &[String], servers: usize) -> Store {
    let store = Store::open_or_create(path).unwrap();
    let mut about = NewRun::new("made-up </title>", "coldserve run e.toml");
    about.experiment = "# </pre>".into();
    let run = store.begin_run(&about).unwrap();
    let mut draws = 0_u64;
    let mut noise = || {
        draws =
            draws.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        0.98 + 0.04 * (draws >> 40) as f64 / f64::from(1 << 24)
    };
    for (position, name) in labels.iter().enumerate() {
        let label = Label::new(name, Facts::new(), None).unwrap();
        for (server, rate) in (0..servers).flat_map(|server| RATES.map(|rate| (server, rate))) {
            for repeat in 1..=REPEATS {
                let mut trial =
                    trial(position >= labels.len().div_ceil(2), server, rate, &mut noise);
                trial.repeat = repeat;
                store.save(run, &label, &trial).unwrap();
            }
        }
    }
    store.finish_run(run).unwrap();
    store
}

fn trial(is_slow: bool, server: usize, rate: f64, noise: &mut impl FnMut() -> f64) -> Trial {
    let (capacity, cache, reads) =
        if is_slow { (2400.0, "48MiB", 8.0) } else { (3000.0, "96MiB", 5.0) };
    let goodput = rate.min(capacity * noise()) * if rate == RATES[4] { 0.75 } else { 1.0 };
    let parameters = Facts::from([(Benchmark::RATE.into(), rate.to_string())]);
    let mut trial =
        Trial::new("", Benchmark::new(format!("web/server{server}/{rate}"), parameters), 1);
    let measurement = &mut trial.measurement;
    measurement.record("goodput_rps", Metric::headline(goodput, "1/s", Better::Higher));
    measurement
        .record("throughput_mbps", Metric::headline(goodput * 0.118, "Mbit/s", Better::Higher));
    let overload = rate / goodput;
    let named = [
        ("blocks_in_per_s", reads * goodput * noise()),
        ("avg_read_kib", 40.0 * noise()),
        ("latency_p50_us", 200.0 * overload.powi(8) * noise()),
        ("latency_p99_us", 9000.0 * overload.powi(5) * noise()),
        ("failed_share", 1.0 - 1.0 / overload),
    ];
    let unnamed: Vec<_> =
        (0..COUNTERS).map(|number| (format!("counter{number}"), goodput * noise())).collect();
    for (name, value) in
        named.map(|(name, value)| (name.to_owned(), value)).into_iter().chain(unnamed)
    {
        measurement
            .series
            .insert(name.clone(), Series::new("", [0; 10].map(|_| Some(value * noise()))));
        measurement.record(
            &name,
            Metric::explaining(
                value,
                if name == "avg_read_kib" { "KiB" } else { "" },
                Better::None,
            ),
        );
    }
    // The first server is still warming up at the lowest rate.
    let slope = if (server, rate) == (0, RATES[0]) { 0.05 } else { 0.0 };
    let seconds =
        (0..10).map(|second| Some(goodput * noise() * (1.0 + slope * f64::from(second - 5))));
    measurement.series.insert("goodput_rps".into(), Series::new("1/s", seconds));
    let rows = vec![
        ("small".into(), vec![100, 0]),
        ("large".into(), vec![goodput as u64, (rate - goodput) as u64]),
    ];
    measurement.breakdowns.insert(
        "outcomes_by_file_size".into(),
        Breakdown::new(vec!["ok".into(), "timeout".into()], rows),
    );
    measurement.environment =
        Facts::from([("cache".into(), cache.into()), ("machine".into(), "made-up".into())]);
    measurement.environment.extend(is_slow.then(|| ("CONFIG_LRU_GEN".into(), "y".into())));
    trial
}
