//! A user's commands end with the window, and nothing of theirs outlives the agent.

use nix::sys::signal::{Signal, kill};

use crate::guest::write_experiment;
use crate::support::{ON_TIME_OR_NOT, Sandbox, codes, wait_until, wait_until_gone};

fn with_hook(load: &str, during: &str) -> Sandbox {
    Sandbox::with(format!(
        "repeats = 1\nfileset.size = '5M'\nload = {{ rates = [50], {load} }}\n\
         [[target]]\nkind = 'local'\nduring_trial = '''{during}'''"
    ))
}

#[test]
fn a_hook_ends_with_the_window_though_requests_are_still_open() {
    // The server stands still until the hook is interrupted, so the requests can end only after it.
    let pause = "kill -STOP $COLDSERVE_SERVER_PID; sleep 600; kill -CONT $COLDSERVE_SERVER_PID";
    let sandbox = with_hook("duration = '500ms', timeout = '60s'", pause);
    // The exit code is 1 unless a reply comes before the hook starts, since goodput is then zero.
    sandbox.run("run e.toml", &[0, 1]);
    sandbox.assert_all_served(1);
}

#[test]
fn a_loop_is_stopped_and_a_slow_report_is_not() {
    let sandbox =
        with_hook("duration = '300ms'", "trap 'echo > ended' EXIT; while :; do sleep 0.05; done");
    sandbox.run("run e.toml", ON_TIME_OR_NOT);
    // A shell that had to be killed runs no trap.
    assert!(sandbox.path("ended").exists());

    let sandbox = with_hook("duration = '300ms'", "sleep 600; sh -c 'sleep 1; echo > reported'");
    sandbox.run("run e.toml", ON_TIME_OR_NOT);
    assert!(sandbox.path("reported").exists());
}

#[test]
fn children_and_folders_go_when_the_agent_is_killed() {
    let sandbox = Sandbox::new();
    let command = "[[command]]\nname = 'wait'\nrun = 'sleep 601 & sleep 602'";
    sandbox.write("e.toml", format!("repeats = 1\n{command}\n[[target]]\nkind = 'local'\nduring_trial = 'sleep 603 & sleep 604'"));
    let run = sandbox.start("run e.toml");
    let lines = ["601", "602", "603", "604"].map(|word| run.wait_for_descendant(word));
    let scratch = crate::support::process::folder(lines[0][0]);
    assert!(scratch.starts_with(sandbox.path("coldserve-work")));
    let agent = lines[0][lines[0].len() - 2];
    kill(agent, Signal::SIGKILL).unwrap();
    wait_until_gone(&lines.map(|line| line[0]));
    wait_until(|| (!scratch.exists()).then_some(()));
}

#[test]
#[ignore = "needs QEMU, a kernel and root"]
fn a_hooks_writes_in_a_guest_are_not_blamed_on_the_kernel() {
    let sandbox = Sandbox::new();
    let target =
        "cache = '32M'; programs = ['head']; during_trial = 'head -c 20M /dev/zero > /tmp/log'";
    write_experiment(&sandbox, "100M", "rates = [150], duration = '4s'", &[target]);
    let result = sandbox.measure();
    let notes = codes(&result["notes"]);
    assert!(notes.contains(&"cache-taken") && !notes.contains(&"worse-than-lru"), "{result}");
}
