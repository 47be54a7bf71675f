//! The `local` target under real control groups.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::run::wait_until_gone;
use crate::support::{ON_TIME_OR_NOT, Printed, Running, Sandbox, codes, wait_until};

pub(crate) fn experiment(size: &str, memory: &str) -> String {
    format!(
        "repeats = 1\nfileset.size = '{size}'\nload = {{ rates = [3000], duration = '3s', timeout = '1s', connections = 64 }}\n\
         [[target]]\nkind = 'local'\nmemory = '{memory}'\ndisk.iops = 100\n"
    )
}

/// Reads a metric of the only trial, even if a busy test machine made that trial invalid.
pub(crate) fn metric(export: &str, name: &str) -> f64 {
    let row =
        export.lines().map(|line| line.split(',').collect::<Vec<_>>()).find(|row| row[2] == name);
    row.expect(name)[3].parse().unwrap()
}

/// Checks a trial of `experiment("100M", "16M")`.
pub(crate) fn assert_limits_held(export: &str) {
    let value = |name| metric(export, name);
    assert!((4.0..=16.0).contains(&value("cache_mib")), "{export}");
    assert!(
        value("evictions_per_s") > 100.0 && value("disk_bytes_per_byte_served") > 0.1,
        "{export}"
    );
    // Unthrottled, it would serve all 3,000 a second.
    assert!((1.0..2000.0).contains(&value("goodput_rps")), "{export}");
    assert!(value("server_blocks_in_per_s") <= 1.05 * value("blocks_in_per_s"), "{export}");
}

fn groups_of(agent: Pid) -> Vec<PathBuf> {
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
    assert_limits_held(&sandbox.run("export", &[0]).out);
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
    const NOBODY: u32 = 65_534;
    // The build folder may be closed to other users.
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o777)).unwrap();
    std::fs::write(folder.path().join("e.toml"), experiment("5M", "16M")).unwrap();
    // Copied by another process: a descriptor that this one held could leak into a parallel
    // test's child, and make the copy too busy to run.
    assert!(
        Command::new("cp")
            .arg(env!("CARGO_BIN_EXE_coldserve"))
            .arg(folder.path())
            .status()
            .unwrap()
            .success()
    );
    let as_nobody = |arguments: &[&str]| {
        let mut command = Command::new(folder.path().join("coldserve"));
        command.args(arguments).current_dir(folder.path()).uid(NOBODY).gid(NOBODY);
        command
    };
    Printed::expecting(as_nobody(&["run", "e.toml"]).output().unwrap(), &[3]).complains("as root");
    let mut built_in = Running::start(as_nobody(&["run"]));
    built_in.wait_for_line("NO MEMORY LIMIT");
    built_in.wait_for_line("preparing the file set");
}
