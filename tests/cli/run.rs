//! Whole runs on this machine, without limits, so that any user can run them.

use nix::sys::signal::{Signal, kill};

use crate::support::{ON_TIME_OR_NOT, Sandbox, assert_has, wait_until_gone};

const EXPERIMENT: &str = r#"
name = "<script>"
repeats = 2
fileset = { size = "5M" }
load = { rates = [200, 400], duration = "500ms" }
"#;

/// The benchmark and repeat of each stored trial.
fn stored_trials(sandbox: &Sandbox) -> Vec<String> {
    let export = sandbox.run("export", &[0]).out;
    let rows = export
        .lines()
        .map(|line| line.split(',').collect::<Vec<_>>())
        .filter(|row| row[2] == "scheduled_rps");
    rows.map(|row| format!("run {} repeat {} at {}", row[4], row[5], row[3])).collect()
}

const ALL_TRIALS: [&str; 4] = [
    "run 1 repeat 1 at 200.0",
    "run 1 repeat 2 at 200.0",
    "run 1 repeat 1 at 400.0",
    "run 1 repeat 2 at 400.0",
];

#[test]
fn a_run_ends_with_a_table_a_page_and_a_store() {
    let sandbox = Sandbox::with(EXPERIMENT);
    let printed = sandbox.run("run e.toml --label 'a <b>'", ON_TIME_OR_NOT);
    assert!(printed.out.contains("web/event/sendfile-nonblocking/400"), "{}", printed.out);
    assert_eq!(stored_trials(&sandbox), ALL_TRIALS);
    let page = sandbox.read("coldserve-run-1.html");
    assert!(page.contains("a &lt;b&gt;") && !page.contains("<script"));

    assert_eq!(sandbox.run("list --json", &[0]).json()["labels"][0]["name"], "a <b>");
    sandbox.run("forget 2", &[2]).complains("no run 2");
    sandbox.run("forget 1", &[0]);
    assert!(stored_trials(&sandbox).is_empty());
}

#[test]
fn a_stopped_run_leaves_no_server_and_resumes_without_loss_or_doubles() {
    for (signal, code) in [(Signal::SIGINT, 130), (Signal::SIGKILL, -1)] {
        let sandbox = Sandbox::with(EXPERIMENT);
        let mut run = sandbox.start("run e.toml");
        run.wait_for_line("[1/4");
        let server_and_ancestors = run.wait_for_descendant("serve");
        run.signal(signal);
        run.finish(&[code]);
        wait_until_gone(&server_and_ancestors);
        assert!((1..4).contains(&stored_trials(&sandbox).len()));

        sandbox.run("run e.toml --resume", ON_TIME_OR_NOT);
        assert_eq!(stored_trials(&sandbox), ALL_TRIALS);
    }
}

#[test]
fn a_server_that_dies_fails_its_trial_and_the_run_goes_on() {
    let sandbox = Sandbox::with(EXPERIMENT);
    let run = sandbox.start("run e.toml --json");
    kill(run.wait_for_descendant("serve")[0], Signal::SIGKILL).unwrap();
    let result = run.finish(&[1]).json();
    assert_eq!(result["trials"]["failed"], 1);
    assert_has(&result["notes"], &["the server was killed by SIGKILL"]);
    assert_eq!(stored_trials(&sandbox).len(), 3);
}

#[test]
fn a_server_that_dies_in_the_window_keeps_its_figures_up_to_then() {
    let sandbox = Sandbox::new();
    let target =
        "[[target]]\nkind = 'local'\nduring_trial = 'sleep 1; kill -9 $COLDSERVE_SERVER_PID'";
    sandbox.write("e.toml", format!("repeats = 1\nfileset.size = '5M'\nload = {{ rates = [200], duration = '4s' }}\n{target}"));
    sandbox.run("run e.toml", &[1]).says("1 until it died");
    let trial = sandbox.metrics();
    // Over the whole window, the goodput would be a quarter of the rate.
    assert!(trial["served_for_s"] < 4.0 && trial["goodput_rps"] > 150.0, "{trial:?}");
    assert!(!trial.contains_key("latency_p99_us"));
}

#[test]
fn a_dry_run_foresees_a_lack_of_pressure_and_touches_nothing() {
    let sandbox = Sandbox::new();
    for (warmup, expected) in [("warmup = 100", 1), ("", 0)] {
        let experiment = format!(
            "[fileset]\nsize = '512M'\n[load]\nrates = [100]\n{warmup}\n[[target]]\nkind = 'local'\nmemory = '200M'"
        );
        sandbox.write("e.toml", experiment);
        let plan = sandbox.run("run e.toml --dry-run --json", &[0]).json();
        assert_eq!(plan["warnings"].as_array().unwrap().len(), expected, "{plan}");
    }
    sandbox
        .attempt("repeat = 3", &[2])
        .complains("line 1, column 1: unknown key `repeat`; the nearest is `repeats`");
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 1);
}
