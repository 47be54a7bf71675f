//! Probes, the cache model, tracing, users' commands and `doctor`.

use crate::guest::write_experiment;
use crate::limits::experiment;
use crate::support::{ON_TIME_OR_NOT, Sandbox, assert_has, codes, items};

#[test]
fn core_operations_are_timed_and_larger_ones_take_longer() {
    let sandbox = Sandbox::new();
    sandbox.run("probe ops", &[0]);
    let trial = sandbox.metrics();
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
    let result = sandbox.measure();
    assert_eq!(result["results"][0]["benchmark"], "trace/event/sendfile-nonblocking/200");
    assert!(result["results"][0]["metrics"]["goodput_rps"].is_null(), "{result}");
    let page = sandbox.read("coldserve-run-1.html");
    assert_has(&page, &["42nd", "SERVE --SUPERVISED"]);
    assert_eq!(page.contains("server waits"), is_linux);

    sandbox
        .attempt(with("before_trial = 'echo no disk; exit 9'"), &[2])
        .complains("`before_trial` failed (exit status: 9): no disk");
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
    let read = "cat /proc/sys/kernel/randomize_va_space || sysctl -n kern.elf64.aslr.enable";
    assert_eq!(aslr["fine"], sandbox.shell(read) == "0");
    assert_eq!(diagnosis["abilities"].to_string().contains("KVM"), is_linux);
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs root and an idle machine"]
fn a_trial_under_pressure_is_set_against_the_cache_model() {
    let unthrottled = experiment("100M", "16M").replace("disk.iops = 100", "");
    let sandbox = Sandbox::with(unthrottled.replace("'1s'", "'20s'"));
    sandbox.run("run e.toml", ON_TIME_OR_NOT);
    let trial = sandbox.metrics();
    let [optimal, lru, fifo] =
        ["optimal", "lru", "fifo"].map(|policy| trial[&format!("model_{policy}_blocks_in_per_s")]);
    assert!(
        optimal < lru && lru < fifo && (0.7..1.5).contains(&trial["disk_reads_over_lru"]),
        "{trial:?}"
    );
}

#[test]
#[ignore = "needs QEMU, a kernel and an idle machine"]
fn a_guest_is_traced() {
    let sandbox = Sandbox::new();
    let target = "cache = '16M'; before_trial = 'echo hello'";
    write_experiment(&sandbox, "48M", "rates = [200], duration = '4s'", &[target]);
    // Equally popular files turn the cache over twice in the window, so some must be read again.
    let additions = "trace = true\nfileset.sizes = 'fixed:size=64K'";
    let experiment = sandbox.read("e.toml");
    sandbox.write("e.toml", format!("{additions}\n{experiment}"));
    let result = sandbox.measure();
    assert!(!codes(&result["notes"]).contains(&"no-tracefs"), "{result}");
    let trial = sandbox.metrics();
    let agreement = trial["traced_read_ahead_kib"] / trial["avg_read_kib"];
    assert!((0.5..2.0).contains(&agreement), "{trial:?}");
    assert!(trial["traced_read_again_share"] > 0.1, "{trial:?}");
}

#[test]
#[ignore = "needs an idle machine"]
fn the_self_test_passes_on_a_disk_and_fails_in_memory() {
    let sandbox = Sandbox::new();
    let failed = |options: &str, codes: &[i32]| {
        let result = sandbox.run(&format!("doctor --self-test --json {options}"), codes).json();
        assert!(items(&result["self_test"]).len() > 20);
        crate::released::assert_keys_kept("doctor --self-test", &result);
        let failed = items(&result["self_test"]).filter(|checkup| checkup["fine"] == false);
        failed.map(|checkup| checkup["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    // Other work on a test machine may spoil the checkups of timing.
    for name in failed("", &[0, 1]) {
        let is_exact =
            name.contains('/') || ["count", "counters", "server's blocks-in"].contains(&&*name);
        assert!(!is_exact, "{name}");
    }
    assert!(failed("--work-dir /dev/shm", &[1]).contains(&"counters".into()));
}

#[test]
fn a_plan_of_probes_alone_has_no_load() {
    let sandbox = Sandbox::with("probes = ['ops']\n[[target]]\nkind = 'local'");
    let plan = sandbox.run("run e.toml --dry-run", &[0]).out;
    assert!(plan.contains("probe/ops") && !plan.contains("warm-up") && !plan.contains("rates"));
    let plan = sandbox.run("run e.toml --dry-run --json", &[0]).json();
    assert_eq!(plan["targets"][0]["warmup_requests"], 0);
}
