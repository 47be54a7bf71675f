//! Runs that are killed, starved of disk, or given a broken store.

use std::collections::BTreeSet;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::limits::groups_of;
use crate::support::{ON_TIME_OR_NOT, Sandbox, wait_until, wait_until_gone};

const EXPERIMENT: &str =
    "repeats = 20\nfileset.size = '20M'\nload = { rates = [200, 400], duration = '200ms' }\n";

/// Only the line of a saved trial has this. An attempt that is tried again has a line too.
const SAVED: &str = " left] ";

/// One row for each trial, which has a value that no second try would repeat.
fn trials(sandbox: &Sandbox) -> Vec<String> {
    let export = sandbox.run("export", &[0, 2]).out;
    export.lines().filter(|row| row.contains(",generator_cpu_share,")).map(Into::into).collect()
}

#[test]
#[ignore = "needs root"]
fn twenty_kills_lose_no_trial_double_none_and_leave_nothing() {
    let sandbox = Sandbox::launched_by("env TMPDIR=temporary");
    std::fs::create_dir(sandbox.path("temporary")).unwrap();
    sandbox.write(
        "e.toml",
        format!("{EXPERIMENT}[[target]]\nkind = 'local'\nmemory = '64M'\npressure = false"),
    );
    let mut saved = BTreeSet::new();
    for kill in 1..=20_u64 {
        let mut run = sandbox.start("run e.toml --resume");
        // The first fall while the files and the store are made, and the rest anywhere in a trial.
        let waits = kill > 5 && kill % 2 == 0;
        waits.then(|| run.wait_for_line(SAVED));
        std::thread::sleep(Duration::from_millis(kill * 7919 % (kill * 30)));
        let family = run.family();
        run.signal(Signal::SIGKILL);
        let reported = run.finish(&[-1]).err.matches(SAVED).count() + usize::from(waits);
        wait_until_gone(&family);
        wait_until(|| family.iter().all(|&process| groups_of(process).is_empty()).then_some(()));
        let now = BTreeSet::from_iter(trials(&sandbox));
        assert!(now.is_superset(&saved) && now.len() >= saved.len() + reported, "kill {kill}");
        saved = now;
    }
    sandbox.run("run e.toml --resume", ON_TIME_OR_NOT);
    let all = trials(&sandbox);
    assert_eq!(all.len(), 40);
    assert!(saved.iter().all(|trial| all.contains(trial)));
    assert_eq!(sandbox.path("temporary").read_dir().unwrap().count(), 0);
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_ends_a_run_that_can_then_be_resumed() {
    let script = format!(
        "mount -t tmpfs -o size=4m small small; \"$0\" run e.toml --store small/s.db 2>errors & \
        for try in $(seq 999); do grep -qF \"{SAVED}\" errors && break; sleep 0.1; done; cat /dev/zero >small/filler; \
        wait $!; status=$?; cat errors >&2; cp small/s.db coldserve.db; exit $status"
    );
    let (small, sandbox) = (format!("unshare -m sh -c '{script}'"), Sandbox::new());
    std::fs::create_dir(sandbox.path("small")).unwrap();
    sandbox.write("e.toml", EXPERIMENT.replace("20\n", "6\n"));
    sandbox.run_by(&small, "", &[3]).complains("check its folder, permissions and free space");
    assert!((1..12).contains(&trials(&sandbox).len()));
    sandbox.run("run e.toml --resume", ON_TIME_OR_NOT);
    assert_eq!(trials(&sandbox).len(), 12);
}

#[test]
fn a_damaged_store_is_never_a_crash_and_is_left_untouched() {
    let sandbox = Sandbox::new();
    std::fs::copy(crate::formats::fixture("coldserve.db"), sandbox.path("coldserve.db")).unwrap();
    // The first reader migrates it.
    sandbox.run("list", &[0]);
    let whole = std::fs::read(sandbox.path("coldserve.db")).unwrap();
    let mut refusals = 0;
    for start in (0..whole.len()).step_by(4096 + 37) {
        let mut damaged = whole.clone();
        damaged[start..].iter_mut().take(2000).for_each(|byte| *byte = !*byte);
        sandbox.write("coldserve.db", &damaged);
        refusals += usize::from(sandbox.run("report", &[0, 2]).err.contains("is damaged"));
        assert!(std::fs::read(sandbox.path("coldserve.db")).unwrap() == damaged);
    }
    assert!(refusals > 5, "{refusals}");
    sandbox.write("coldserve.db", &whole[..whole.len() / 2]);
    sandbox.attempt(EXPERIMENT, &[2]).complains("is damaged");
}
