//! Users' own workloads, from the command line and from experiment files.

use std::io::Write;

use std::collections::BTreeMap;
use std::process::Command;

use crate::load::count;
use crate::support::nginx::Nginx;
use crate::support::{ON_TIME_OR_NOT, Sandbox, assert_has, codes, wait_until};

/// 200 requests for 20 paths over 100 s, out of order, and a broken line.
fn access_log() -> String {
    let line = |n: u32| {
        let (minute, second) = (n * 37 % 100 / 60, n * 37 % 100 % 60);
        let (path, size) = (n % 20, 1000 * (n % 20));
        format!(
            "h - - [01/Jan/2020:00:{minute:02}:{second:02} +0000] \"GET /../{path}?{n} HTTP/1.1\" 200 {size}\n"
        )
    };
    (0..200).map(line).chain(["cut sh".into()]).collect()
}

#[test]
fn a_log_becomes_a_file_set_and_replays_without_failure() {
    let sandbox = Sandbox::new();
    sandbox.write("log", access_log());
    for (size, files) in [("", 20), ("--size 570kB", 60)] {
        sandbox.run(&format!("fileset create files --from-log log {size}"), &[0]);
        let set = sandbox.run("fileset show files --json", &[0]).json();
        assert_eq!([&set["files"], &set["lines_read"], &set["lines_skipped"]], [files, 201, 1]);
        let (_server, url) = sandbox.serve_files("");
        let replay =
            format!("load {url} --fileset files --replay log --speed 200 --verify all --json");
        let report = sandbox.run(&replay, ON_TIME_OR_NOT).json();
        assert_eq!([&report["bodies_verified"], &report["body_bytes"]], [200, 1_900_000]);
        assert_eq!(report["duration_s"], 0.5);
        sandbox.run(&format!("{replay} --hdr-log log"), &[2]).complains("would overwrite log");
    }
}

#[test]
fn an_experiment_file_takes_the_same_workloads() {
    let sandbox = Sandbox::new();
    sandbox.write("log", access_log());
    sandbox.write("table.csv", "size;count\n1kB;3\n");
    sandbox.write("urls", "/dir00000/file001 3\n/dir00000/file002");
    sandbox.write("sessions", "/dir00000/file001\n\t/dir00000/file002 method=HEAD");
    let table = "table = 'table.csv'";
    for (fileset, load, megabits) in [
        ("log = 'log'", "replay = true, rates = [200], duration = '1s'", 15.2),
        (table, "urls = 'urls', steps = '100:500ms,300:500ms', hdr_logs = true", 1.6),
        (table, "wsesslog = 'sessions', rates = [200], duration = '1s'", 0.8),
        (
            "sizes = 'fixed:size=500', files = 9",
            "rates = [200], duration = '1s', pipeline = 4, verify = 'all'",
            0.8,
        ),
    ] {
        sandbox.write(
            "e.toml",
            format!("repeats = 1\nfileset = {{ {fileset} }}\nload = {{ {load} }}"),
        );
        let _ = std::fs::remove_file(sandbox.path("coldserve.db"));
        sandbox.run("run e.toml", ON_TIME_OR_NOT);
        let trial = sandbox.metrics();
        // A session's second request is due at its first reply, which may come after the window.
        let least = if load.contains("wsesslog") { 180.0 } else { 200.0 };
        assert!((least..=200.0).contains(&trial["scheduled_rps"]), "{load}: {trial:?}");
        assert_eq!(trial["failed_share"], 0.0, "{load}");
        assert!((0.5..=1.001).contains(&(trial["throughput_mbps"] / megabits)), "{trial:?}");
    }
    assert!(sandbox.path("coldserve.logs/run-1").is_dir());

    sandbox.write("e.toml", "repeats = 1\nfileset.size = '5M'\nload = { rates = [200], duration = '200ms', require = ['goodput>1k'] }");
    let result = sandbox.run("run e.toml --json", &[1]).json();
    assert!(codes(&result["notes"]).contains(&"requirement-missed"), "{result}");
}

#[test]
#[ignore = "needs nginx"]
fn videos_are_watched_in_ranges() {
    let sandbox = Sandbox::new();
    sandbox.run("fileset create files --preset video --size 50M", &[0]);
    let nginx = Nginx::start(Command::new("nginx"), &sandbox.path(""), "off");
    let load =
        format!("load {} --fileset files -n 200 --video-pause 1ms --verify all --json", nginx.url);
    let report = sandbox.run(&load, ON_TIME_OR_NOT).json();
    assert_eq!((count(&report, "ok"), &report["bodies_verified"]), (200, &200.into()));
}

#[test]
#[ignore = "needs nginx and httperf"]
fn httperf_asks_for_the_same_from_one_session_log() {
    let sandbox = Sandbox::new();
    sandbox.run("fileset create files --size 20M", &[0]);
    let nginx = Nginx::start(Command::new("nginx"), &sandbox.path(""), "access.log");
    let write = "--fileset files --sessions --short-pause 1ms --long-pause 2ms -n 1000 --write-wsesslog log --json";
    let sessions = sandbox.run(&format!("load {} {write}", nginx.url), &[0]).json()["sessions"]
        .as_u64()
        .unwrap();
    let written = sandbox.read("log");
    sandbox.write(
        "log",
        written + "# more\n/missing\n /a method=HEAD\n/b method=POST contents='x y'\n/c\n",
    );

    let asked = |total: usize| {
        let whole = |log: &String| log.lines().count() >= total && log.ends_with('\n');
        let log =
            wait_until(|| std::fs::read_to_string(sandbox.path("access.log")).ok().filter(whole));
        let mut counts = BTreeMap::<String, u32>::new();
        for line in log.lines().skip(total - 1004) {
            *counts.entry(line.split('"').nth(1).unwrap().into()).or_default() += 1;
        }
        counts
    };
    sandbox.run(&format!("load {} --wsesslog log", nginx.url), ON_TIME_OR_NOT);
    let own = asked(1004);
    let (port, log) = (nginx.port, format!("--wsesslog={},0,log", sessions + 1));
    sandbox
        .shell(&format!("httperf --server=127.0.0.1 --port={port} --rate=500 --timeout=30 {log}"));
    assert!(own.len() > 50 && own["POST /b HTTP/1.1"] == 1 && own == asked(2008));
}

#[test]
fn a_log_is_replayed_by_its_own_paths_and_each_has_its_results() {
    let (sandbox, (sender, seen)) = (Sandbox::new(), std::sync::mpsc::channel());
    let port = crate::support::mock::serve("127.0.0.1", move |request, stream| {
        sender.send(request.split(" HTTP").next().unwrap().to_owned()).unwrap();
        let status = if request.contains("gone") { 404 } else { 200 };
        write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n").unwrap();
    });
    let lines = [
        (2, "GET /a?q=1", 200),
        (1, "GET http://elsewhere.example/\\xC3\\xA9 \\\"", 304),
        (3, "DELETE /a", 200),
        (4, "HEAD /gone", 404),
        (5, "GET /a?q=1", 200),
    ];
    let line = |(second, request, status)| {
        format!("::1 - - [17/May/2015:10:05:0{second} +0000] \"{request} HTTP/1.1\" {status} 9\n")
    };
    sandbox.write("log", lines.map(line).concat());
    let load = format!("load http://127.0.0.1:{port}/ --replay log --speed 20 -c 1");
    let printed = sandbox.run(&format!("{load} --json"), ON_TIME_OR_NOT);
    printed.complains("skipped 1, from line 3 on: neither a GET");
    assert_eq!(
        Vec::from_iter(seen.try_iter()),
        ["GET /%C3%A9%20%22", "GET /a?q=1", "HEAD /gone", "GET /a?q=1"]
    );
    let urls = &printed.json()["by_url"];
    assert_eq!((&urls[0]["name"], &urls[0]["requests"]["ok"]), (&"/a?q=1".into(), &2.into()));
    assert_eq!(
        (&urls[2]["name"], &urls[2]["requests"]["bad_status"]),
        (&"HEAD /gone".into(), &1.into())
    );

    let text = sandbox.run(&format!("{load} --latency"), ON_TIME_OR_NOT).out;
    let bars = text.lines().filter(|line| line.contains(" µs ") && line.ends_with('#'));
    assert_eq!(
        bars.map(|line| line.split_whitespace().nth(2).unwrap().parse::<u32>().unwrap())
            .sum::<u32>(),
        4,
        "{text}"
    );
    assert_has(&text, &["first byte", "p99.99", "stdev", "75.00000%", "HEAD /gone"]);
}
