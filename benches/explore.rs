//! How many eviction-free patterns a second `explore` counts in guests, against the same patterns
//! on this machine's own kernel.
//!
//! `cargo bench --bench explore [-- ROUNDS]`. Needs root, QEMU, two idle CPUs, and
//! `scripts/fetch-debian-kernels kernels 6.12`.

#[allow(dead_code, reason = "this benchmark pins nothing")]
mod support;

use std::process::Command;

use serde_json::Value;

use support::{COLDSERVE, Choice};

const KERNEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/linux-image-6.12.*.deb");

fn main() {
    let folder =
        tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("the build folder is writable");
    let guest = format!("[[target]]\nkind = 'vm'\nkernel = '{KERNEL}'\n");
    // Guests count side by side, and local targets, which share a disk, in turn.
    let subjects =
        [(&*guest, "40s", 1.0), ("[[target]]\nkind = 'local'\nmemory = '64MiB'\n", "5s", 2.0)];
    let rates = Choice::read().medians(&subjects, |&(target, time, turns)| {
        std::fs::write(folder.path().join("e.toml"), target.repeat(2)).expect("there is room");
        let mut explore = Command::new(COLDSERVE);
        explore.args(["explore", "e.toml", "--json", "--time", time]).current_dir(folder.path());
        let output = explore.output().expect("coldserve starts");
        let explored: Value = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
        turns * explored["patterns_per_s"].as_f64().expect("it gives its rate")
    });
    println!(
        "patterns a second: {:.1} in a guest, {:.1} on this machine; a ratio of {:.2}",
        rates[0],
        rates[1],
        rates[0] / rates[1]
    );
}
