//! Scenarios, their scorecard and their reproducers, on this machine's kernel and on Debian's.

use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::guest::{debian_kernel, write_experiment};
use crate::support::{
    Running, Sandbox, assert_has, codes, items, process, wait_until, wait_until_gone,
};

/// Every kernel has this fault: without read-ahead, each block is a request of its own.
const MINE: &str = "scenario no-read-ahead
files a 1 of 4MiB
keep a
test: fadvise a random
count read a block=4KiB
judge disk-requests found=4x clear=2x
";

#[test]
fn the_catalogue_is_listed_and_a_scenario_is_printed_to_start_from() {
    let sandbox = Sandbox::new();
    let listed = sandbox.run("probe cache --list --json", &[0]).json();
    for code in ["slow-to-adapt", "mapped-readahead-stuck", "small-file-eviction"] {
        assert!(codes(&listed["scenarios"]).contains(&code), "{listed}");
    }
    let text = sandbox.run("probe cache --list --scenario slow-to-adapt", &[0]).out;
    sandbox.write("copy.scenario", &text);
    assert_eq!(sandbox.run("probe cache --list --scenario copy.scenario", &[0]).out, text);
}

#[test]
fn a_bad_scenario_is_refused_before_any_work() {
    let sandbox = Sandbox::new();
    sandbox.write("bad.scenario", MINE.replace("block=", "blok="));
    sandbox.write("mine.scenario", MINE);
    for (command, complaint) in [
        (
            "probe cache --scenario bad.scenario",
            "bad.scenario, line 5, column 14: unknown option `blok`",
        ),
        ("probe cache --scenario slow-to-adopt", "the nearest is `slow-to-adapt`"),
        ("probe cache --scenario absent.scenario", "cannot read absent.scenario"),
        ("probe cache --scenario mine.scenario --scenario mine.scenario", "has this name"),
        ("probe cache --report mine.scenario/x", "mine.scenario/x"),
        ("probe ops --scenario mine.scenario", "only `probe cache`"),
        ("bisect --finding bad.scenario --kernels a b", "line 5, column 14"),
        ("bisect --finding slow-to-adapt --case x --kernels a b", "there is no case"),
    ] {
        sandbox.run(command, &[2]).complains(complaint);
    }
    assert!(!sandbox.path("coldserve.db").exists());
}

#[test]
#[ignore = "needs root"]
fn a_users_scenario_counts_only_its_own_reads_and_leaves_no_file() {
    let sandbox = Sandbox::new();
    sandbox.write("mine.scenario", MINE);
    sandbox.write("other", vec![1; 8 << 20]);
    let reads = "while dd if=other of=/dev/null bs=4k iflag=direct status=none; do :; done";
    let mut reader = Command::new("sh");
    reader.args(["-c", reads]).current_dir(sandbox.path(""));
    let _reader = Running::start(reader);
    let probed =
        sandbox.run("probe cache --scenario mine.scenario --report out --json", &[1]).json();

    let requests = &probed["results"][0]["metrics"]["test_count/no-read-ahead"]["mean"];
    assert!((1024.0..1040.0).contains(&requests.as_f64().unwrap_or(0.0)), "{probed}");
    let finding = &probed["findings"][0];
    assert_eq!([&finding["code"], &finding["send"]], ["no-read-ahead", "any"]);
    assert_eq!(finding["reproduce"], "coldserve probe cache --scenario ./mine.scenario");
    assert_eq!(probed["written"], json!(["out/no-read-ahead.c", "out/no-read-ahead.txt"]));
    for set in sandbox.path("coldserve-work/filesets").read_dir().unwrap() {
        assert!(!set.unwrap().path().join(".scenario").exists());
    }
}

#[test]
#[ignore = "needs root"]
fn a_probe_that_assessed_nothing_does_not_pass() {
    let probed =
        Sandbox::new().run("probe cache --scenario memory-min-ignored --json", &[4]).json();
    assert_eq!([&probed["findings"], &probed["clear"]], [&json!([]); 2]);
    assert!(probed["not_assessed"][0]["reason"].as_str().unwrap().contains("--kernel"), "{probed}");
}

#[test]
#[ignore = "needs QEMU and a kernel"]
fn debians_6_1_has_its_known_faults_and_no_others() {
    let sandbox = Sandbox::new();
    write_experiment(&sandbox, "5M", "", &[]);
    let probed = sandbox.run("probe cache --kernel k.deb --report out --json", &[1]).json();
    let findings = probed["findings"].as_array().unwrap();
    let small: Vec<_> =
        findings.iter().filter(|found| found["code"] == "small-file-eviction").collect();
    assert!(small.iter().any(|found| found["send"] == "sendfile-nonblocking"), "{probed}");
    for found in small {
        assert_eq!(
            [&found["descriptor"], &found["reproduce"]],
            ["kept", "coldserve probe cache --kernel k.deb"]
        );
    }
    let waste = findings.iter().find(|found| found["code"] == "mapped-readaround-waste").unwrap();
    assert_eq!(waste["cost"], 32.0);
    assert!(codes(&probed["findings"]).contains(&"noreuse-protects-nothing"), "{probed}");
    for code in [
        "advice-hides-use",
        "dontneed-in-steps-ignored",
        "mapped-readahead-stuck",
        "memory-min-ignored",
        "readahead-lost",
    ] {
        assert!(probed["clear"].as_array().unwrap().contains(&code.into()), "{code}: {probed}");
    }
    let mail = sandbox.read("out/mapped-readaround-waste.txt");
    assert_has(&mail, &["kernel.release = 6.1.", "disk.read_ahead_kb = 128"]);
    assert_has(&mail, &["CONFIG_MEMCG = y", "against 8"]);
    assert!(sandbox.path("out/small-file-eviction.c").exists());
    crate::released::assert_keys_kept("probe", &probed);
}

#[test]
#[ignore = "needs QEMU and kernels"]
fn a_fault_that_6_12_has_and_6_1_had_not_is_new_and_its_program_tells_the_two_apart() {
    let sandbox = Sandbox::new();
    let [old, new] = ["6.1", "6.12"].map(debian_kernel);
    let options = "--scenario memory-min-ignored --report out --json";
    let probed = sandbox
        .run(&format!("probe cache --kernel '{old}' --kernel '{new}' {options}"), &[1])
        .json();
    let scores = items(&probed["scorecard"]);
    let scores: Value = scores.map(|score| json!([score["state"], score["new"]])).collect();
    assert_eq!(scores, json!([["clear", false], ["found", true]]), "{probed}");

    let program = sandbox.path("out/memory-min-ignored");
    let program = program.display();
    sandbox.shell(&format!("cc -Wall -Werror -o '{program}' '{program}.c'"));
    sandbox.write(
        "e.toml",
        format!(
            "repeats = 1
            [[command]]
            name = 'program'
            run = '\"{program}\" .; echo exit=$?'
            programs = {{ '{program}' = 'none' }}
            metrics.exit = {{ pattern = 'exit=(.)', better = 'lower' }}
            [[target]]
            kind = 'vm'
            kernel = ['{old}', '{new}']
            cache = '48MiB'
            pressure = false"
        ),
    );
    let result = sandbox.run("run e.toml --json", &[0]).json();
    let exits = [0, 1].map(|kernel| result["results"][kernel]["metrics"]["exit"]["mean"].as_f64());
    assert_eq!(exits, [Some(0.0), Some(1.0)], "{result}");
}

#[test]
#[ignore = "needs QEMU and a kernel"]
fn guests_count_side_by_side_without_a_turn_and_end_with_their_run() {
    let sandbox = Sandbox::new();
    let turn = std::fs::File::create(sandbox.path(".lock")).unwrap();
    turn.lock().unwrap();
    let target = format!("kind = 'vm'\ncache = '32M'\nkernel = '{}'", debian_kernel("6.1"));
    sandbox.write(
        "e.toml",
        format!("repeats = 99\nscenarios = ['willneed-cut-short']\n[[target]]\n{target}"),
    );
    let saved = || sandbox.run("list --json", &[0]).json()["runs"][0]["trials"]["valid"].as_u64();
    for (signal, code) in [(Signal::SIGINT, 130), (Signal::SIGKILL, -1)] {
        let mut run = sandbox.start("run e.toml --resume --jobs 2");
        run.wait_for_line(": ok");
        let before = saved().unwrap();
        let family = wait_until(|| {
            let is_guest = |&&one: &&_| process::arguments(one).contains(&"-kernel".into());
            Some(run.family()).filter(|family| family.iter().filter(is_guest).count() == 2)
        });
        run.signal(signal);
        run.finish(&[code]);
        wait_until_gone(&family);
        assert!(before > u64::from(signal == Signal::SIGKILL) && saved() >= Some(before));
    }
}
