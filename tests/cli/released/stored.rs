//! What joins old runs to new: a run's labels and rates, each benchmark's name and parameters, and
//! each label's fingerprint. Each is one line, so an added key fails too.

use std::fs;
use std::path::Path;

use analysis::{Label, NewRun, Purpose, Store};
use serde_json::{Value, json};
use trial::Shortfall;

use super::listing::{Listing, assert_kept};
use super::rig;
use crate::support::Sandbox;

/// A trial is stored under the same names whether it passes or fails.
const PASSED_OR_FAILED: &[i32] = &[0, 1];

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux runs guests")]
fn benchmarks_keep_their_names() {
    assert_kept("stored-benchmarks", &run_each("benchmarks"));
}

#[test]
#[ignore = "needs Apache's modules"]
fn apache_keeps_its_names() {
    assert_kept("stored-apache", &run_each("apache"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux runs guests")]
fn targets_keep_their_names() {
    assert_kept("stored-targets", &run_each("targets"));
}

#[test]
#[ignore = "needs root"]
fn limited_targets_and_disk_images_keep_their_names() {
    assert_kept("stored-targets-as-root", &run_each("targets-as-root"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux runs guests")]
fn probes_and_bisections_keep_their_names() {
    let (sandbox, mut listing) = (rig::sandbox_with_stand_ins(), Listing::new());
    for (case, command) in [
        ("probe-ops", "probe ops --kernel vmlinuz-1 --append quiet --set vm.swappiness=10"),
        ("probe-cache", "probe cache --kernel vmlinuz-1"),
        ("bisect-metric", "bisect two-kernels.toml --metric score --kernels vmlinuz-1 vmlinuz-3"),
        ("bisect-finding", "bisect --finding small-file-eviction --kernels vmlinuz-1 vmlinuz-3"),
    ] {
        sandbox.run(&format!("{command} --store {case}.db"), &[3]);
        add_store(&sandbox, case, &mut listing);
    }
    assert_kept("stored-commands", &listing);
}

/// Runs each experiment in a folder of `inputs`, with a store of its own.
fn run_each(folder: &str) -> Listing {
    let (sandbox, mut listing) = (rig::sandbox_with_stand_ins(), Listing::new());
    for file in fs::read_dir(Path::new(rig::INPUTS).join(folder)).unwrap() {
        let path = file.unwrap().path();
        let case = path.file_stem().unwrap().to_str().unwrap();
        fs::copy(&path, sandbox.path("e.toml")).unwrap();
        sandbox.run(&format!("run e.toml --store {case}.db"), PASSED_OR_FAILED);
        add_store(&sandbox, case, &mut listing);
    }
    listing
}

fn add_store(sandbox: &Sandbox, case: &str, listing: &mut Listing) {
    let mut add = |subject: &str, value: &Value| {
        listing.insert(without_this_kernel(&format!("{case} {subject}: {value}")));
    };
    // This comes first, because a release cannot read its store once this build has migrated it.
    let export = sandbox.run(&format!("export --store {case}.db --json"), &[0]).json();
    let store = Store::open(&sandbox.path(format!("{case}.db"))).unwrap();
    // A run is resumed only if its purpose, labels and shortfalls are equal. Its rates are then taken over.
    let NewRun { purpose, labels, mut shortfalls, rates, .. } = store.run(1).unwrap().about;
    // Whether a guest can have a tap device depends on the machine and the user.
    shortfalls.remove(&Shortfall::GeneratorInside);
    for (key, value) in
        [("labels", json!(labels)), ("shortfalls", json!(shortfalls)), ("rates", json!(rates))]
    {
        if value != json!([]) {
            add(key, &value);
        }
    }
    if let Purpose::Bisection(question) = purpose {
        add("question", &json!(question));
    }
    for label in store.labels().unwrap() {
        add(&format!("label {}", label.name), &json!([label.version, fingerprint(&label)]));
    }
    for sample in export["samples"].as_array().unwrap() {
        add(&format!("benchmark {}", sample["benchmark"].as_str().unwrap()), &sample["parameters"]);
    }
}

fn fingerprint(label: &Label) -> trial::Facts {
    let mut facts = label.fingerprint.clone();
    let has = |key: &str, value: &str| label.fingerprint.get(key).is_some_and(|it| it == value);
    // This too depends on whether there can be a tap device.
    if has("generator", "inside the guest") {
        facts.remove("generator");
    }
    // The first release left a disk image's CPUs out, which the store's migration adds.
    if facts.contains_key("image") && !has("cpus", "1") {
        facts.remove("cpus");
    }
    // The first release gave one kernel another digest on each file system. That on ext4 stays.
    if has("file system", "xfs") || has("file system", "btrfs") {
        let kernel = facts.get_mut("kernel").unwrap();
        *kernel = format!("{} <digest>", kernel.split_once(' ').unwrap().0);
    }
    facts
}

/// Puts placeholders for what a local target takes from the kernel that runs the tests.
fn without_this_kernel(line: &str) -> String {
    let read = |file: &str| fs::read_to_string(format!("/proc/{file}")).unwrap().trim().to_owned();
    let arguments = |text: &str| format!("\"boot arguments\":{}", json!(text));
    line.replace(
        &arguments(&trial::redact::boot_arguments(&read("cmdline"))),
        &arguments("<arguments>"),
    )
    .replace(&read("sys/kernel/version"), "<build>")
    .replace(&read("sys/kernel/osrelease"), "<release>")
}

#[test]
#[ignore = "needs root"]
fn a_disk_images_fingerprint_has_its_cpus() {
    let sandbox = rig::sandbox_with_stand_ins();
    let experiment = Path::new(rig::INPUTS).join("targets-as-root/image.toml");
    fs::copy(experiment, sandbox.path("e.toml")).unwrap();
    sandbox.run("run e.toml --store e.db", PASSED_OR_FAILED);
    let labels = Store::open(&sandbox.path("e.db")).unwrap().labels().unwrap();
    let of = |name: &str| &labels.iter().find(|label| label.name == name).unwrap().fingerprint;
    assert_eq!(of("two-cpus")["cpus"], "2");
    assert_ne!(of("one-cpu"), of("two-cpus"));
}
