//! `vet`, on Debian's kernels.

use crate::guest::debian_kernel;
use crate::support::Sandbox;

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

/// Without read-ahead the loss is far beyond any noise, but one round is no proof of it.
#[test]
#[ignore = "needs QEMU, a kernel and root"]
fn one_round_gives_figures_a_page_and_an_experiment_but_no_verdict() {
    let (sandbox, kernel) = (Sandbox::new(), debian_kernel("6.1"));
    let setting = "--new-set /sys/block/vda/queue/read_ahead_kb=0";
    let answer =
        sandbox.run(&format!("vet {kernel} {kernel} {setting} --time 1s --json"), &[4]).json();
    assert_eq!(
        (&answer["conclusion"], &answer["rounds"]),
        (&"cannot-tell".into(), &1.into()),
        "{answer}"
    );
    assert_eq!(answer["changed_settings"][0]["new"], "0 B", "{answer}");
    let change = |figure: &serde_json::Value| figure["change"].as_f64().unwrap();
    assert!(
        change(&answer["figures"][0]) < change(&answer["with_equal_settings"]) - 0.2,
        "{answer}"
    );

    let page = std::fs::read_to_string(sandbox.path(answer["page"].as_str().unwrap())).unwrap();
    let brief = page.split("<nav>").next().unwrap();
    assert!(
        [">Cannot tell<", "Capacity", "Tail latency", "read-ahead goes"]
            .iter()
            .all(|part| brief.contains(part))
    );
    let again = format!("run {} --dry-run --json", answer["experiment"]);
    assert_eq!(sandbox.run(&again, &[0]).json()["targets"].as_array().unwrap().len(), 3);
}
