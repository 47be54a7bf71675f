//! `vet`, on Debian's kernels.

use crate::guest::debian_kernel;
use crate::support::hosts::Hosts;
use crate::support::{Sandbox, assert_has, items};

#[test]
fn a_mistake_is_refused_before_any_guest_boots() {
    let sandbox = Sandbox::new();
    ["a", "b", "junk.log"].iter().for_each(|name| sandbox.write(name, "x"));
    for (arguments, cause) in [
        ("a missing", "missing"),
        ("a '[ab]'", "names 2 kernels"),
        ("a b --new-set swappiness", "write it like vm.swappiness=10"),
        ("a b --log junk.log", "not a log line"),
        ("a b --log -", "each must be a file"),
        ("a b --cache 64", "give a unit"),
        ("a b --disk fast", "like 3000,250MB/s"),
        ("a b --network 80ms,50%", "at most 10%"),
        ("a b --fill 1GB/s", "less than the bandwidth of --disk"),
        ("a b --filesystem zfs", "zfs"),
        ("a b --junit a", "would overwrite a"),
        ("a ssh://b", "for both sides or for neither"),
        ("ssh://a ssh://b --new-set vm.swappiness=1", "changes no setting of a real machine"),
        ("a b --config nginx.conf", "cannot read nginx.conf"),
        ("a b --config junk.log", "--server nginx, apache or lighttpd"),
    ] {
        sandbox.run(&format!("vet {arguments}"), &[2]).complains(cause);
    }
    assert!(!sandbox.path("coldserve.db").exists());
}

/// A small cache and a wide threshold keep it short and sure. The second run has the old side's counts from the first.
#[test]
#[ignore = "needs QEMU, a kernel and root"]
fn a_kernel_is_safe_against_itself_and_a_loss_of_read_ahead_is_a_regression() {
    let (sandbox, kernel) = (Sandbox::new(), debian_kernel("6.1"));
    let vet = |options: &str, code| {
        let line = format!("vet {kernel} {kernel} --cache 64MiB --time 1h --junit junit.xml");
        sandbox.start(&format!("{line} {options}")).finish(&[code])
    };
    let safe = vet("--threshold 45% --markdown", 0);
    assert_has(
        &safe.out,
        &[
            "**Safe: ",
            "| CPU |",
            "| Disk |",
            "| Network |",
            "| Writes |",
            "| Memory |",
            "| Latency |",
        ],
    );
    assert_has(&sandbox.read("junit.xml"), &[r#"tests="7" failures="0" errors="0""#]);

    // That takes over a third more reads.
    let worse = vet("--threshold 20% --new-set /sys/block/vda/queue/read_ahead_kb=16 --json", 1);
    assert_has(&worse.err, &["of the old side's trials are from an earlier run"]);
    let answer = worse.json();
    crate::released::assert_keys_kept("vet", &answer);
    let areas =
        Vec::from_iter(items(&answer["areas"]).filter(|area| area["conclusion"] == "regression"));
    assert!(areas.iter().any(|area| area["area"] == "disk"), "{answer}");
    assert_eq!(answer["try"][0], "echo 128 > /sys/block/DISK/queue/read_ahead_kb", "{answer}");
    let metrics =
        Vec::from_iter(items(&answer["figures"]).map(|figure| figure["metric"].as_str().unwrap()));
    assert_eq!(
        metrics[..3],
        ["capacity_rps", "capacity_reads_per_request", "capacity_read_kib_per_request"]
    );
    assert!(metrics.contains(&"latency_p99_us"));

    let page = sandbox.read(answer["page"].as_str().unwrap());
    let (top, rest) = page.split_once("<nav>").unwrap();
    assert_has(top, &[">Regression<", "reads per 1,000 requests", "read-ahead goes"]);
    assert_has(rest, &["A flame graph"]);
    for experiment in items(&answer["experiments"]) {
        let plan = sandbox.run(&format!("run {experiment} --dry-run --json"), &[0]).json();
        assert_eq!(items(&plan["targets"]).len(), 2);
    }
}

#[test]
#[ignore = "needs root, sshd and an idle machine"]
fn slowly_a_slower_host_is_a_regression_and_an_equal_one_is_not() {
    let hosts = Hosts::new();
    let sandbox = &hosts.sandbox;
    let vet = |codes: &[i32]| {
        let answer = hosts
            .run_with_own_ssh("vet ssh://client-1 ssh://client-2 --time 3m --json", codes)
            .json();
        assert_eq!(std::fs::read_dir(sandbox.path("home")).unwrap().count(), 0, "files were left");
        println!("{}", answer["summary"]);
        answer
    };
    assert_ne!(vet(&[0, 4])["conclusion"], "regression");
    hosts.limit_bandwidth(2, "300mbit");
    let slower = vet(&[1]);
    assert_eq!(
        [&slower["figures"][0]["metric"], &slower["figures"][0]["conclusion"]],
        ["capacity_rps", "regression"]
    );
}
