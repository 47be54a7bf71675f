//! `explore`, on this machine's kernel and in guests.

use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::guest::write_experiment;
use crate::support::{Sandbox, codes};

fn differences(explored: &Value) -> impl Iterator<Item = &Value> {
    explored["differences"].as_array().unwrap().iter()
}

#[test]
fn bad_input_is_refused_before_any_work() {
    let sandbox = Sandbox::new();
    sandbox.write("e.toml", "[[target]]\nkind = 'local'");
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
    let sandbox = Sandbox::new();
    sandbox.write("e.toml", "[[target]]\nkind = 'local'\nmemory = '256MiB'");
    let command = "explore e.toml --no-catalogue --report out --json --time";
    let mut first = sandbox.start(&format!("{command} 3m"));
    first.wait_for_line(" by mmap takes ");
    first.signal(Signal::SIGINT);
    first.finish(&[130]).complains("the same command goes on");

    let explored = sandbox.run(&format!("{command} 1s"), &[1]).json();
    assert_eq!(explored["run"], 1);
    let found = differences(&explored).find(|found| found["calls"].to_string().contains("mmap"));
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
    let explored = sandbox.run("explore e.toml --time 24s --no-catalogue --json", &[1]).json();
    let notices = explored["notices"].to_string();
    assert!(
        notices.contains("32MiB on each side")
            && notices.contains("128 KiB on with and 0 KiB on without"),
        "{notices}"
    );
    let found = differences(&explored).find(|found| found["worse"] == "without");
    let found = found.unwrap_or_else(|| panic!("{explored}"));
    assert_eq!([&found["better"], &found["metric"]], ["with", "disk-requests"]);
    let program = sandbox.path(found["reproducer"].as_str().unwrap());
    assert!(
        Command::new("cc")
            .args(["-Wall", "-Werror", "-fsyntax-only"])
            .arg(program)
            .status()
            .unwrap()
            .success()
    );
}
