//! Probes, the cache model, tracing, users' commands and `doctor`.

use crate::guest::write_experiment;
use crate::limits::{experiment, metrics};
use crate::support::{ON_TIME_OR_NOT, Sandbox, codes};

#[test]
fn core_operations_are_timed_and_larger_ones_take_longer() {
    let sandbox = Sandbox::new();
    sandbox.run("probe ops", &[0]);
    let trial = metrics(&sandbox);
    for (small, large) in [
        ("getpid", "fork_0_pages"),
        ("read_1_pages", "read_10000_pages"),
        ("page_fault_1000_pages", "page_fault_10000_pages"),
        ("select_10", "select_1000"),
        ("tcp_round_trip", "tcp_send_8_mib"),
    ] {
        assert!(2.0 * trial[&format!("{small}_ns")] < trial[&format!("{large}_ns")], "{trial:?}");
    }
    sandbox.run("probe cache --set vm.swappiness=1", &[2]).complains("--kernel");
}

#[test]
fn users_commands_run_around_a_trial_and_their_output_is_kept() {
    let sandbox = Sandbox::new();
    let with = |hooks: &str| {
        format!(
            "repeats = 1\ntrace = true\nfileset.size = '5M'\nload = {{ rates = [200], duration = '1s' }}\n[[target]]\nkind = 'local'\n{hooks}"
        )
    };
    let is_linux = cfg!(target_os = "linux");
    let during = match is_linux {
        true => "tr '\\0' ' ' </proc/$COLDSERVE_SERVER_PID/cmdline | tr a-z A-Z; sleep 600",
        false => "ps -ww -o args $COLDSERVE_SERVER_PID | tr a-z A-Z; sleep 600",
    };
    sandbox.write(
        "e.toml",
        with(&format!("before_trial = 'echo $((6 * 7))nd >&2'\nduring_trial = '''{during}'''")),
    );
    let result = sandbox.run("run e.toml --json", ON_TIME_OR_NOT).json();
    assert_eq!(result["results"][0]["benchmark"], "trace/event/sendfile-nonblocking/200");
    assert!(result["results"][0]["metrics"]["goodput_rps"].is_null(), "{result}");
    let page = std::fs::read_to_string(sandbox.path("coldserve-run-1.html")).unwrap();
    assert!(
        page.contains("42nd")
            && page.contains("SERVE --SUPERVISED")
            && page.contains("server waits") == is_linux
    );

    sandbox.write("e.toml", with("before_trial = 'echo no disk; exit 9'"));
    sandbox.run("run e.toml", &[2]).complains("`before_trial` failed (exit status: 9): no disk");
}

#[test]
fn the_doctor_gives_a_remedy_for_all_noise_that_it_finds() {
    let sandbox = Sandbox::new();
    let diagnosis = sandbox.run("doctor --json", &[0]).json();
    let noise = diagnosis["noise"].as_array().unwrap();
    assert!(
        noise.iter().all(|checkup| checkup["fine"] == checkup["remedy"].is_null()),
        "{diagnosis}"
    );
    let aslr = noise.iter().find(|checkup| checkup["name"] == "ASLR").unwrap();
    let is_linux = cfg!(target_os = "linux");
    let read = if is_linux {
        "cat /proc/sys/kernel/randomize_va_space"
    } else {
        "sysctl -n kern.elf64.aslr.enable"
    };
    assert_eq!(
        aslr["fine"],
        std::process::Command::new("sh").args(["-c", read]).output().unwrap().stdout == b"0\n"
    );
    assert_eq!(diagnosis["abilities"].to_string().contains("KVM"), is_linux);
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs root"]
fn a_trial_under_pressure_is_set_against_the_cache_model() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "e.toml",
        experiment("100M", "16M").replace("disk.iops = 100", "").replace("'1s'", "'20s'"),
    );
    sandbox.run("run e.toml", ON_TIME_OR_NOT);
    let trial = metrics(&sandbox);
    let [optimal, lru, fifo] =
        ["optimal", "lru", "fifo"].map(|policy| trial[&format!("model_{policy}_blocks_in_per_s")]);
    assert!(
        optimal < lru && lru < fifo && (0.7..1.5).contains(&trial["disk_reads_over_lru"]),
        "{trial:?}"
    );
}

#[test]
#[ignore = "needs QEMU and a kernel"]
fn a_guest_is_traced() {
    let sandbox = Sandbox::new();
    write_experiment(
        &sandbox,
        "48M",
        "rates = [200], duration = '4s'",
        &["cache = '16M'; before_trial = 'echo hello'"],
    );
    // Equally popular files turn the cache over twice in the window, so some must be read again.
    let additions = "trace = true\nfileset.sizes = 'fixed:size=64K'";
    let experiment = std::fs::read_to_string(sandbox.path("e.toml")).unwrap();
    sandbox.write("e.toml", format!("{additions}\n{experiment}"));
    let result = sandbox.run("run e.toml --json", ON_TIME_OR_NOT).json();
    assert_eq!(result["trials"]["failed"], 0, "{result}");
    assert!(!codes(&result["notes"]).contains(&"no-tracefs"), "{result}");
    let trial = metrics(&sandbox);
    assert!(
        (0.5..2.0).contains(&(trial["traced_read_ahead_kib"] / trial["avg_read_kib"])),
        "{trial:?}"
    );
    assert!(trial["traced_read_again_share"] > 0.1, "{trial:?}");
}

#[test]
#[ignore = "needs an idle machine"]
fn the_self_test_passes_on_a_disk_and_fails_in_memory() {
    let sandbox = Sandbox::new();
    let failed = |options: &str| {
        let result = sandbox.run(&format!("doctor --self-test --json {options}"), &[0, 1]).json();
        let checkups = result["self_test"].as_array().unwrap().clone();
        assert!(checkups.len() > 20);
        let failed = checkups.into_iter().filter(|checkup| checkup["fine"] == false);
        failed.map(|checkup| checkup["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    // Other work on a test machine may spoil the rest.
    let on_disk = failed("");
    assert!(
        on_disk.iter().all(|name| !name.contains('/')
            && !["count", "counters", "server's blocks-in"].contains(&&**name)),
        "{on_disk:?}"
    );
    assert!(failed("--work-dir /dev/shm").contains(&"counters".into()));
}

#[test]
fn a_plan_of_probes_alone_has_no_load() {
    let sandbox = Sandbox::new();
    sandbox.write("e.toml", "probes = ['ops']\n[[target]]\nkind = 'local'");
    let plan = sandbox.run("run e.toml --dry-run", &[0]).out;
    assert!(plan.contains("probe/ops") && !plan.contains("warm-up") && !plan.contains("rates"));
    let plan = sandbox.run("run e.toml --dry-run --json", &[0]).json();
    assert_eq!(plan["targets"][0]["warmup_requests"], 0);
}
