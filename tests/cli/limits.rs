//! The `local` target under real control groups.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{
    ON_TIME_OR_NOT, Running, Sandbox, assert_has, codes, wait_until, wait_until_gone,
};

pub(crate) fn experiment(size: &str, memory: &str) -> String {
    format!(
        "repeats = 1\nfileset.size = '{size}'\nload = {{ rates = [3000], duration = '3s', timeout = '1s', connections = 64 }}\n\
         [[target]]\nkind = 'local'\nmemory = '{memory}'\ndisk.iops = 100\n"
    )
}

/// Checks a trial of 100M of files in 16M of memory, on a disk that is too slow for the rate.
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
    // The two are read at different moments, and a window may have only 60 reads.
    assert!(trial["server_blocks_in_per_s"] <= 1.25 * trial["blocks_in_per_s"], "{trial:?}");
}

pub(crate) fn groups_of(agent: Pid) -> Vec<PathBuf> {
    let found = Command::new("find")
        .args(["/sys/fs/cgroup", "-name", &format!("coldserve-{agent}")])
        .output();
    String::from_utf8(found.unwrap().stdout).unwrap().lines().map(Into::into).collect()
}

#[test]
#[ignore = "needs root and an idle machine"]
fn the_limits_hold_and_bring_pressure() {
    let sandbox = Sandbox::with(experiment("100M", "16M"));
    sandbox.measure();
    assert_limits_held(&sandbox.metrics(), 3000.0);
}

#[test]
#[ignore = "needs root"]
fn too_much_memory_is_invalid_and_too_little_fails() {
    let brief = experiment("5M", "128M").replace("'3s'", "'500ms'");
    let sandbox = Sandbox::with(brief + "[[target]]\nkind = 'local'\nmemory = '100K'");
    let result = sandbox.run("run e.toml --json", &[1]).json();
    assert_eq!(result["trials"], serde_json::json!({ "valid": 0, "invalid": 1, "failed": 1 }));
    assert!(codes(&result["notes"]).contains(&"no-memory-pressure"));
    assert_has(&result["notes"], &["killed for lack of memory"]);
}

#[test]
#[ignore = "needs root"]
fn a_window_too_gentle_to_evict_is_judged_by_the_load_after_it() {
    let gentle = |size, memory| {
        experiment(size, memory)
            .replace("[3000], duration = '3s'", "[2], duration = '1s', flat_out = '1s'")
    };
    Sandbox::with(gentle("100M", "16M")).measure();
    Sandbox::new().attempt(gentle("5M", "128M"), &[1]).says("no-memory-pressure");
}

#[test]
#[ignore = "needs root and an idle machine"]
fn an_overloaded_thread_server_gives_a_result_beside_other_work() {
    let sandbox = Sandbox::with(
        "repeats = 1\nfileset.size = '200MiB'\nload = { rates = [4000], duration = '4s' }\n\
         [[server]]\narch = 'thread'\n[[target]]\nkind = 'local'\nmemory = '24MiB'\ndisk.iops = 50",
    );
    let mut hog = Command::new("taskset");
    hog.args(["-c", "0", "sh", "-c", "while :; do :; done"]);
    let _hog = Running::start(hog);
    let result = sandbox.run("run e.toml --json", &[1]).json();
    assert_has(&result["notes"], &["killed for lack of memory"]);
    let figures = &result["results"][0]["until_failure"];
    assert!(figures["goodput_rps"]["mean"].as_f64() > Some(0.0), "{result}");
    for metric in ["served_for_s", "oom_kills"] {
        assert!(figures[metric]["mean"].as_f64() > Some(0.0), "{result}");
    }
}

#[test]
#[ignore = "needs root and an idle machine"]
fn groups_are_removed_at_once_or_by_the_next_run() {
    let sandbox = Sandbox::with(experiment("100M", "16M"));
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
    sandbox.attempt(experiment("5M", "16M"), &[3]).complains("as root");
    let mut built_in = sandbox.start("run");
    built_in.wait_for_line("NO MEMORY LIMIT");
    built_in.wait_for_line("making the file set");
}
