//! `vet`, on Debian's kernels.

use crate::guest::debian_kernel;
use crate::support::{Running, Sandbox, assert_has, items};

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
        ("a b --config nginx.conf", "cannot read nginx.conf"),
        ("a b --config junk.log", "--server nginx, apache or lighttpd"),
    ] {
        sandbox.run(&format!("vet {arguments}"), &[2]).complains(cause);
    }
    assert!(!sandbox.path("coldserve.db").exists());
}

/// Vets 6.1 against itself.
fn start(sandbox: &Sandbox, options: &str) -> Running {
    let kernel = debian_kernel("6.1");
    sandbox.start(&format!("vet {kernel} {kernel} {options} --time 30m --json"))
}

/// Without read-ahead each page is a request of its own, which loses far more than any noise.
#[test]
#[ignore = "needs QEMU, a kernel and root"]
fn a_loss_of_read_ahead_is_a_regression_with_a_page_and_an_experiment() {
    let sandbox = Sandbox::launched_by("env COLDSERVE_QEMU=./qemu");
    sandbox.write_program("qemu", "test ! -e broken && exec qemu-system-x86_64 \"$@\"");
    let mut vet = start(&sandbox, "--new-set /sys/block/vda/queue/read_ahead_kb=0");
    // A regression stands even if the catalogue's guests cannot start, which also saves a minute.
    vet.wait_for_line("looking for known faults");
    sandbox.write("broken", "");
    let answer = vet.finish(&[1]).json();
    assert_eq!(answer["conclusion"], "regression");
    assert_eq!(answer["figures"][0]["outlook"], "worse", "{answer}");
    assert_eq!(answer["changed_settings"][0]["new"], "0 B", "{answer}");
    let [as_given, with_old_setting] = [&answer["figures"][0], &answer["with_equal_settings"]]
        .map(|capacity| capacity["new"].as_f64().unwrap());
    assert!(as_given < with_old_setting, "{answer}");

    crate::released::assert_keys_kept("vet", &answer);

    let page = sandbox.read(answer["page"].as_str().unwrap());
    let brief = page.split("<nav>").next().unwrap();
    assert_has(brief, &[">Regression<", "Capacity", "Tail latency", "read-ahead goes"]);
    let again = format!("run {} --dry-run --json", answer["experiment"]);
    assert_eq!(items(&sandbox.run(&again, &[0]).json()["targets"]).len(), 3);
}

/// The threshold is so wide that the fewest rounds rule out a loss of capacity.
#[test]
#[ignore = "needs QEMU, a kernel and root"]
fn a_kernel_is_safe_against_itself() {
    let sandbox = Sandbox::new();
    let answer = start(&sandbox, "--threshold 45%").finish(&[0]).json();
    assert_eq!(answer["conclusion"], "safe");
    for list in ["changed_settings", "suspects"] {
        assert_eq!(items(&answer[list]).len(), 0, "{answer}");
    }
}
