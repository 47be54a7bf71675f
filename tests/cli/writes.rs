//! Fills, and popularity that drifts.

use crate::guest::debian_kernel;
use crate::support::{ON_TIME_OR_NOT, Sandbox, codes};

#[test]
fn a_fill_writes_at_its_rate_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.attempt("repeats = 1\nfileset.size = '5M'\nload = { rates = [50], duration = '2s', fill = '1MiB/s' }", ON_TIME_OR_NOT);
    let trial = sandbox.metrics();
    assert!((512.0..=1024.0).contains(&trial["fill_kib_per_s"]), "{trial:?}");
    assert!(trial.contains_key("blocks_out_per_s"));
    assert_eq!(
        sandbox.shell("find coldserve-work/filesets/. -maxdepth 1 -type d ! -name . | wc -l"),
        "1"
    );
}

#[test]
fn what_could_not_be_measured_is_refused() {
    let sandbox = Sandbox::new();
    for (load, complaint) in [
        ("drift = '1s'", "start it at 3s or later"),
        ("drift = '5s..4s'", "is not a drift"),
        ("drift = '5s..10s'", "inside the window"),
        ("fill = '900GiB/s'", "at most 1 TiB"),
    ] {
        sandbox.write("e.toml", format!("fileset.size = '5M'\nload = {{ {load} }}"));
        sandbox.run("run e.toml --dry-run", &[2]).complains(complaint);
    }
}

#[test]
#[ignore = "needs root and an idle machine"]
fn under_a_control_group_a_fill_is_throttled_too() {
    let sandbox = Sandbox::new();
    let target =
        "[[target]]\nkind = 'local'\nmemory = '24M'\npressure = false\ndisk.bandwidth = '2MiB/s'";
    let load = "load = { rates = [5], duration = '5s', fill = '40MiB/s' }";
    sandbox.write("e.toml", format!("repeats = 1\nfileset.size = '5M'\n{load}\n{target}"));
    let result = sandbox.measure();
    assert!(codes(&result["notes"]).contains(&"fill-behind"), "{result}");
    // What the disk takes, and at most all the memory.
    assert!(sandbox.metrics()["fill_kib_per_s"] < 2048.0 + 24.0 * 1024.0 / 5.0);
}

#[test]
#[ignore = "needs QEMU, a kernel, root and an idle machine"]
fn a_guest_writes_its_fill_to_its_disk_and_recovers_from_a_drift_as_the_model_does() {
    let sandbox = Sandbox::new();
    let experiment = format!(
        "repeats = 1
        fileset = {{ size = '60M', sizes = 'fixed:size=128K', popularity = 'hot:files=10%,requests=99%' }}
        load = {{ rates = [60], duration = '16s', timeout = '10s', warmup = 1000, fill = '512KiB/s', drift = '4s' }}
        [[target]]
        kind = 'vm'
        kernel = '{}'
        cache = '24M'
        set = {{ vm.dirty_background_bytes = 262144, vm.dirty_writeback_centisecs = 50 }}",
        debian_kernel("6.1")
    );
    sandbox.attempt(experiment, ON_TIME_OR_NOT);
    let trial = sandbox.metrics();
    let written = trial["blocks_out_per_s"] / trial["fill_kib_per_s"];
    assert!((0.6..1.5).contains(&written), "{trial:?}");
    assert!(trial["dirty_mib"] > 0.0 && trial.contains_key("writeback_mib"), "{trial:?}");
    assert!(trial["recovery_s"] >= 1.0 && trial["model_recovery_s"] >= 1.0, "{trial:?}");
}
