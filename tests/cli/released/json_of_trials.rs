//! The JSON keys of the commands that run trials.

use std::collections::BTreeSet;

use analysis::Store;
use serde_json::Value;
use trial::{Benchmark, Better, Measurement, Metric, Trial, Warning};

use super::json_keys::add_keys;
use super::listing::{Listing, assert_kept};
use super::rig;
use crate::support::{Printed, Sandbox};

/// Makes `valid.db`, with an unfinished copy of the last run of `coldserve.db`, and valid trials in
/// place of that store's failed ones. A command that resumes it then needs no guest, and gives the
/// same answer on a busy machine.
fn make_valid_copy(
    sandbox: &Sandbox,
    repeats: u32,
    measure: impl Fn(&str, &Benchmark, &mut Measurement),
) {
    let failed = Store::open(&sandbox.path("coldserve.db")).unwrap();
    let valid = Store::open_or_create(&sandbox.path("valid.db")).unwrap();
    let run = valid.begin_run(&failed.runs().unwrap().pop().unwrap().about).unwrap();
    let samples = sandbox.run("export --json", &[0]).json()["samples"].take();
    let benchmarks: BTreeSet<_> = samples.as_array().unwrap().iter().map(benchmark_of).collect();
    // A file that is no kernel has none in its fingerprint, and stays without trials.
    for label in failed.labels().unwrap().iter().filter(|it| it.fingerprint.contains_key("kernel"))
    {
        for benchmark in &benchmarks {
            for repeat in 1..=repeats {
                let mut trial = Trial::new(&label.name, benchmark.clone(), repeat);
                measure(&label.name, benchmark, &mut trial.measurement);
                valid.save(run, label, &trial).unwrap();
            }
        }
    }
}

fn benchmark_of(sample: &Value) -> Benchmark {
    let parameters = serde_json::from_value(sample["parameters"].clone()).unwrap();
    Benchmark::new(sample["benchmark"].as_str().unwrap(), parameters)
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux runs guests")]
fn run_keeps_its_keys() {
    let (sandbox, mut listing) = (rig::sandbox_with_stand_ins(), Listing::new());
    let plan = sandbox.run("run every-kind.toml --dry-run --json", &[0]).json();
    add_keys("run --dry-run", &plan, &mut listing);

    sandbox.run("run every-kind.toml", &[1]);
    make_valid_copy(&sandbox, 2, |_, benchmark, measurement| {
        // The server saturates at 200 a second, and then collapses.
        let goodput = benchmark.rate().map_or(1.0, |rate| rate.min(40_000.0 / rate));
        measurement.record("goodput_rps", Metric::headline(goodput, "1/s", Better::Higher));
        measurement.warn(Warning::new("doubt", "a message", "a remedy"));
    });
    let result = sandbox.run("run every-kind.toml --resume --store valid.db --json", &[0]).json();
    add_keys("run", &result, &mut listing);
    assert_kept("json-run", &listing);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux runs guests")]
fn bisect_keeps_its_keys() {
    let (sandbox, mut listing) = (rig::sandbox_with_stand_ins(), Listing::new());
    // The first has a culprit, and the second has a kernel to skip.
    for (kernels, code) in [("vmlinuz-1 vmlinuz-3", 0), ("vmlinuz-1 vmlinuz-2 vmlinuz-3", 4)] {
        let bisect = format!("bisect two-kernels.toml --metric score --kernels {kernels} --json");
        // The run stores both labels; a bisection stops at its first kernel that does not boot.
        sandbox.run("run two-kernels.toml", &[1]);
        sandbox.run(&bisect, &[3]);
        make_valid_copy(&sandbox, 30, |label, _, measurement| {
            let score = if label.starts_with('1') { 2.0 } else { 1.0 };
            measurement.record("score", Metric::headline(score, "", Better::Higher));
        });
        let blame = sandbox.run(&format!("{bisect} --store valid.db"), &[code]).json();
        add_keys("bisect", &blame, &mut listing);
    }
    assert_kept("json-bisect", &listing);
}

#[test]
fn track_keeps_its_keys() {
    let (sandbox, mut listing) = (rig::sandbox_with_stand_ins(), Listing::new());
    let mut track = sandbox.command("track tracked.toml --baseline old --json");
    let output = track.env("STATE", sandbox.path("")).output().unwrap();
    add_keys("track", &Printed::expecting(output, &[1]).json(), &mut listing);
    assert_kept("json-track", &listing);
}
