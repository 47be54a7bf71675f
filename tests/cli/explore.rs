//! `explore`, on this machine's kernel and in guests.

use nix::sys::signal::Signal;

use crate::guest::write_experiment;
use crate::support::{Sandbox, assert_has, codes, find, items};

#[test]
fn bad_input_is_refused_before_any_work() {
    let sandbox = Sandbox::with("[[target]]\nkind = 'local'");
    sandbox.write("bad.toml", "[[target]]\nkind = 'vm'\nkernal = 'k'");
    for (arguments, complaint) in [
        ("", "--kernel"),
        ("e.toml --kernel k", "cannot be used with"),
        ("e.toml --ratio 1", "from 1.1 to 1000"),
        ("e.toml --ratio NaN", "from 1.1 to 1000"),
        ("e.toml --time 0s", "from a second"),
        ("e.toml --report e.toml/x", "e.toml/x"),
        ("bad.toml", "line 3"),
    ] {
        sandbox.run(&format!("explore {arguments}"), &[2]).complains(complaint);
    }
    assert!(!sandbox.path("coldserve.db").exists());
}

/// Every kernel reads around a touch of a mapping, and does not around a `pread`.
#[test]
#[ignore = "needs root"]
fn this_kernels_mappings_differ_from_its_reads_even_after_an_interruption() {
    let sandbox = Sandbox::with("[[target]]\nkind = 'local'\nmemory = '256MiB'");
    let command = "explore e.toml --no-catalogue --report out --json --time";
    let mut first = sandbox.start(&format!("{command} 3m"));
    first.wait_for_line(" by mmap takes ");
    first.signal(Signal::SIGINT);
    first.finish(&[130]).complains("the same command goes on");

    let explored = sandbox.run(&format!("{command} 1s"), &[1]).json();
    assert_eq!(explored["run"], 1);
    let found =
        items(&explored["differences"]).find(|found| found["calls"].to_string().contains("mmap"));
    let found = found.unwrap_or_else(|| panic!("{explored}"));
    let scenario = found["scenario"].as_str().unwrap();
    let probed = sandbox
        .run(&format!("probe cache --cache 256MiB --scenario {scenario} --json"), &[1])
        .json();
    assert_eq!(codes(&probed["findings"]), [&found["code"]], "{probed}");
    for set in sandbox.path("coldserve-work/filesets").read_dir().unwrap() {
        assert!(!set.unwrap().path().join(".patterns-0").exists());
    }
}

#[test]
#[ignore = "needs QEMU and a kernel"]
fn a_guest_without_read_ahead_makes_more_requests() {
    let sandbox = Sandbox::new();
    let without = "label = 'without'; set.'/sys/block/vda/queue/read_ahead_kb' = 0";
    write_experiment(&sandbox, "5M", "", &["label = 'with'", without]);
    // A fixed time may pass on a busy machine before any pattern differs. A lead is always confirmed.
    let command = "explore e.toml --no-catalogue --json --time";
    let mut first = sandbox.start(&format!("{command} 3m"));
    first.wait_for_line("times the requests of with ");
    first.signal(Signal::SIGINT);
    first.finish(&[130]);
    let explored = sandbox.run(&format!("{command} 1s"), &[1]).json();
    assert_has(
        &explored["notices"],
        &["32MiB on each side", "128 KiB on with and 0 KiB on without"],
    );
    crate::released::assert_keys_kept("explore", &explored);
    let found = find(&explored["differences"], "worse", "without");
    assert_eq!([&found["better"], &found["metric"]], ["with", "disk-requests"]);
    sandbox.shell(&format!("cc -Wall -Werror -fsyntax-only {}", found["reproducer"]));
}
