//! `[[command]]` benchmarks, and the queue that runs wait in.

use nix::sys::signal::Signal;

use crate::support::Sandbox;

fn experiment(keys: &str) -> String {
    format!("repeats = 1\n[[command]]\nname = 'c'\n{}", keys.replace(";; ", "\n"))
}

const FIGURE: &str =
    r"metrics.speed = { pattern = '^speed (\S+)', unit = 'MB/s', better = 'higher' }";

#[test]
fn a_commands_time_and_figures_are_metrics() {
    let run = "run = 'echo speed 1; sleep 0.2; touch mine; echo speed 4e1 >&2'";
    let sandbox = Sandbox::with(experiment(&format!("{run};; {FIGURE}")));
    let table = sandbox.run("run e.toml", &[0]).out;
    let row = ["command/c", "speed", "1/1", "40", "–"];
    assert!(table.lines().any(|line| line.split_whitespace().eq(row)), "{table}");
    let trial = sandbox.metrics();
    assert!(
        trial["speed"] == 40.0 && trial["wall_s"] >= 0.2 && trial["context_switches_per_s"] > 0.0,
        "{trial:?}"
    );
    assert!(!sandbox.path("mine").exists());
}

#[test]
fn a_command_that_fails_is_never_a_zero() {
    let sandbox = Sandbox::new();
    for (keys, cause) in [
        (
            "run = 'echo speed 5; echo no disk; exit 4'",
            "exited with status 4; it last printed no disk",
        ),
        ("run = 'echo speed nan'", "the output has no speed"),
        ("run = 'sleep 600';; timeout = '100ms'", "did not end in 0.1 s"),
    ] {
        sandbox.attempt(experiment(&format!("{keys};; {FIGURE}")), &[1]).complains(cause);
    }
    assert!(sandbox.metrics().is_empty());
    for (keys, code, cause) in [
        ("programs.absent = 'its-package'", 3, "install its-package"),
        ("metrics.a = { pattern = 'a', better = 'lower' }", 2, "needs (parentheses)"),
        ("metrics.wall_s = { pattern = '(1)', better = 'lower' }", 2, "a metric wall_s of its own"),
    ] {
        sandbox.attempt(experiment(&format!("run = 'echo 1';; {keys}")), &[code]).complains(cause);
    }
}

#[test]
fn a_second_run_waits_for_the_first() {
    let sandbox = Sandbox::new();
    sandbox.write("slow.toml", experiment("run = 'sleep 600'"));
    sandbox.write("quick.toml", experiment("run = 'true'"));
    let first = sandbox.start("run slow.toml");
    first.wait_for_descendant("sleep 600");
    let mut second = sandbox.start("run quick.toml --store other.db --work-dir other");
    second.wait_for_line("waiting for another coldserve");
    first.signal(Signal::SIGKILL);
    second.finish(&[0]);
}

#[test]
#[ignore = "needs root"]
fn a_daemon_does_not_outlive_its_trial() {
    let sandbox = Sandbox::new();
    let run = format!(
        "run = 'setsid sleep 600 & echo $! >\"{}\"; sleep 0.5'",
        sandbox.path("daemon").display()
    );
    sandbox.attempt(
        experiment(&format!("{run};; [[target]];; kind = 'local';; memory = '64M'")),
        &[0],
    );
    let daemon = sandbox.read("daemon");
    crate::support::wait_until_gone(&[nix::unistd::Pid::from_raw(daemon.trim().parse().unwrap())]);
}

#[test]
fn a_run_that_did_no_work_fails_and_says_why() {
    let keys = "run = 'echo 0';; metrics.jobs = { pattern = '(\\d+)', better = 'higher' }";
    Sandbox::new().attempt(experiment(keys), &[1]).says("no-goodput in");
}
