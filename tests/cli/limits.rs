//! The `local` target under real control groups.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::run::wait_until_gone;
use crate::support::{ON_TIME_OR_NOT, Running, Sandbox, codes, wait_until};

pub(crate) fn experiment(size: &str, memory: &str) -> String {
    format!(
        "repeats = 1\nfileset.size = '{size}'\nload = {{ rates = [3000], duration = '3s', timeout = '1s', connections = 64 }}\n\
         [[target]]\nkind = 'local'\nmemory = '{memory}'\ndisk.iops = 100\n"
    )
}

/// The metrics of the only trial, even if a busy test machine made that trial invalid.
pub(crate) fn metrics(sandbox: &Sandbox) -> BTreeMap<String, f64> {
    metrics_in(sandbox, "coldserve.db")
}

pub(crate) fn metrics_in(sandbox: &Sandbox, store: &str) -> BTreeMap<String, f64> {
    let export = sandbox.run(&format!("export --json --store {store}"), &[0]).json();
    let metric =
        |sample: &Value| Some((sample["metric"].as_str()?.to_owned(), sample["value"].as_f64()?));
    export["samples"].as_array().unwrap().iter().filter_map(metric).collect()
}

/// Checks a trial of `experiment("100M", "16M")`.
pub(crate) fn assert_limits_held(trial: &BTreeMap<String, f64>, offered_rps: f64) {
    assert!((4.0..=16.0).contains(&trial["cache_mib"]), "{trial:?}");
    assert!(
        trial["evictions_per_s"] > 100.0 && trial["server_blocks_in_per_s"] > 100.0,
        "{trial:?}"
    );
    // Replies that timed out read from disk, and served nothing for it.
    assert_eq!(trial.contains_key("disk_bytes_per_byte_served"), trial["timeout_share"] <= 0.01);
    // Unthrottled, it would serve all that is offered.
    assert!((1.0..0.7 * offered_rps).contains(&trial["goodput_rps"]), "{trial:?}");
    assert!(trial["server_blocks_in_per_s"] <= 1.05 * trial["blocks_in_per_s"], "{trial:?}");
}

pub(crate) fn groups_of(agent: Pid) -> Vec<PathBuf> {
    let found = Command::new("find")
        .args(["/sys/fs/cgroup", "-name", &format!("coldserve-{agent}")])
        .output();
    String::from_utf8(found.unwrap().stdout).unwrap().lines().map(Into::into).collect()
}

#[test]
#[ignore = "needs root"]
fn the_limits_hold_and_bring_pressure() {
    let sandbox = Sandbox::new();
    sandbox.write("e.toml", experiment("100M", "16M"));
    let result = sandbox.run("run e.toml --json", ON_TIME_OR_NOT).json();
    assert!(!codes(&result["notes"]).contains(&"no-memory-pressure"));
    assert_limits_held(&metrics(&sandbox), 3000.0);
}

#[test]
#[ignore = "needs root"]
fn too_much_memory_is_invalid_and_too_little_fails() {
    let sandbox = Sandbox::new();
    sandbox
        .write("e.toml", experiment("5M", "128M") + "[[target]]\nkind = 'local'\nmemory = '100K'");
    let result = sandbox.run("run e.toml --json", &[1]).json();
    assert_eq!(result["trials"], serde_json::json!({ "valid": 0, "invalid": 1, "failed": 1 }));
    assert!(codes(&result["notes"]).contains(&"no-memory-pressure"));
    assert!(result["notes"].to_string().contains("killed for lack of memory"), "{result}");
}

#[test]
#[ignore = "needs root"]
fn a_window_too_gentle_to_evict_is_judged_by_the_load_after_it() {
    for (size, memory, has_pressure) in [("100M", "16M", true), ("5M", "128M", false)] {
        let sandbox = Sandbox::new();
        let gentle = "[2], duration = '1s', flat_out = '1s'";
        sandbox
            .write("e.toml", experiment(size, memory).replace("[3000], duration = '3s'", gentle));
        let result = sandbox.run("run e.toml --json", ON_TIME_OR_NOT).json();
        assert_eq!(result["trials"]["failed"], 0, "{result}");
        assert_eq!(
            codes(&result["notes"]).contains(&"no-memory-pressure"),
            !has_pressure,
            "{result}"
        );
    }
}

#[test]
#[ignore = "needs root"]
fn an_overloaded_thread_server_gives_a_result_beside_other_work() {
    let sandbox = Sandbox::new();
    let target = "[[target]]\nkind = 'local'\nmemory = '24MiB'\ndisk.iops = 50";
    let load = "load = { rates = [4000], duration = '4s' }";
    sandbox.write(
        "e.toml",
        format!(
            "repeats = 1\nfileset.size = '200MiB'\n{load}\n[[server]]\narch = 'thread'\n{target}"
        ),
    );
    let mut hog = Command::new("taskset");
    hog.args(["-c", "0", "sh", "-c", "while :; do :; done"]);
    let _hog = Running::start(hog);
    let result = sandbox.run("run e.toml --json", &[1]).json();
    assert!(result["notes"].to_string().contains("killed for lack of memory"), "{result}");
    let figures = &result["results"][0]["until_failure"];
    assert!(figures["goodput_rps"]["mean"].as_f64() > Some(0.0), "{result}");
    assert!(figures["served_for_s"]["mean"].as_f64() > Some(0.0), "{result}");
}

#[test]
#[ignore = "needs root"]
fn groups_are_removed_at_once_or_by_the_next_run() {
    let sandbox = Sandbox::new();
    sandbox.write("e.toml", experiment("100M", "16M"));
    for kill_the_agent_too in [false, true] {
        let run = sandbox.start("run e.toml");
        let family = run.wait_for_descendant("serve");
        assert!(!groups_of(family[1]).is_empty());
        if kill_the_agent_too {
            kill(family[1], Signal::SIGKILL).unwrap();
        }
        run.signal(Signal::SIGKILL);
        wait_until_gone(&family);
        if kill_the_agent_too {
            sandbox.run("run e.toml", ON_TIME_OR_NOT);
        }
        wait_until(|| groups_of(family[1]).is_empty().then_some(()));
    }
}

#[test]
#[ignore = "needs root"]
fn without_the_right_to_limit_only_the_built_in_experiment_goes_on() {
    let sandbox = Sandbox::of_ordinary_user();
    sandbox.write("e.toml", experiment("5M", "16M"));
    sandbox.run("run e.toml", &[3]).complains("as root");
    let mut built_in = sandbox.start("run");
    built_in.wait_for_line("NO MEMORY LIMIT");
    built_in.wait_for_line("making the file set");
}
