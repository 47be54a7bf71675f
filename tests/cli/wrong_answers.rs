//! `load` against servers that answer, but not with what was asked for.

use std::io::Write;

use serde_json::json;

use crate::load::count;
use crate::support::{LATE, ON_TIME_OR_NOT, Sandbox, assert_has, codes, mock};

fn always(reply: &'static str) -> String {
    let port = mock::serve("127.0.0.1", move |_, stream| drop(stream.write_all(reply.as_bytes())));
    format!("http://127.0.0.1:{port}/")
}

#[test]
fn a_redirect_is_not_a_file_served() {
    let sandbox = Sandbox::new();
    sandbox.run("fileset create files --size 5M", &[0]);
    let url = always("HTTP/1.1 301 Moved\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n");
    let load = format!("load {url} -n 50 --fileset files --verify all --require 'failed<=0.1%'");
    let text = sandbox.run(&load, &[1]).out;
    assert_has(&text, &["50 got status 301 in place of the file", "* the timeout"]);

    let report = sandbox.run(&format!("load {url} -n 50 --json"), &[0]).json();
    assert_eq!((count(&report, "ok"), &report["statuses"]), (50, &json!({ "301": 50 })));
    assert!(codes(&report["warnings"]).contains(&"mostly-redirects"));
}

#[test]
fn not_modified_is_an_answer_only_to_a_condition() {
    let sandbox = Sandbox::new();
    sandbox.run("fileset create files --size 5M", &[0]);
    let load =
        format!("load {} -n 20 --fileset files", always("HTTP/1.1 304 Not Modified\r\n\r\n"));
    sandbox.run(&load, &[1]);
    sandbox.run(&format!("{load} -H 'If-None-Match: *'"), &[0]);
}

#[test]
fn an_encoding_that_changes_the_bodies_is_named() {
    let sandbox = Sandbox::new();
    sandbox.run("fileset create files --size 5M", &[0]);
    let url = always("HTTP/1.1 200 OK\r\nContent-Encoding: GZIP\r\nContent-Length: 3\r\n\r\nzip");
    let printed = sandbox.run(&format!("load {url} -n 20 --fileset files"), &[1]);
    printed.says("20 bodies differ from their files because they came with Content-Encoding: gzip");
}

#[test]
fn the_rate_told_is_the_one_that_was_offered() {
    let (sandbox, url) = (Sandbox::new(), always("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"));
    let load =
        format!("load {url} -R 2000 -n 200 --sessions --short-pause 10ms --long-pause 100ms");
    let text = sandbox.run(&load, ON_TIME_OR_NOT).out;
    assert!(text.contains("where 2,000 were asked for"), "{text}");
    let report = sandbox.run(&format!("{load} --json"), ON_TIME_OR_NOT).json();
    let offered =
        report["scheduled_rps"].as_f64().unwrap() * report["duration_s"].as_f64().unwrap();
    assert!((offered - 200.0).abs() < 0.01, "{report}");
}

#[test]
fn a_thousand_threads_fit_in_little_memory() {
    let url = always("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
    let sandbox = Sandbox::launched_by(r#"sh -c 'ulimit -v 1500000; exec "$@"' sh"#);
    let report = sandbox.load(&format!("{url} -t 1000 -R 1000 -n 100"));
    assert!(
        count(&report, "ok") == 100 && codes(&report["warnings"]).contains(&"threads-capped"),
        "{report}"
    );
}

#[test]
fn a_percentile_that_is_only_the_timeout_meets_no_requirement() {
    let port = mock::serve("127.0.0.1", |request, stream| {
        let status = if request.starts_with("GET /gone") { 404 } else { 200 };
        drop(write!(stream, "HTTP/1.1 {status} Then\r\nContent-Length: 0\r\n\r\n"));
    });
    let sandbox = Sandbox::new();
    sandbox.write("urls.txt", "/here\n/gone\n");
    let load = format!(
        "load http://127.0.0.1:{port}/ --urls urls.txt -n 100 --timeout 5s --require 'p99<60s'"
    );
    sandbox.run(&load, &[1]).says("the timeout at which failed requests count");
}

#[test]
fn a_malformed_reply_among_good_ones_is_no_pass() {
    let count = std::sync::atomic::AtomicU32::new(0);
    let port = mock::serve("127.0.0.1", move |_, stream| {
        let is_broken = count.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == 3;
        let length = if is_broken { "x" } else { "0" };
        drop(write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n"));
    });
    Sandbox::new().run(&format!("load http://127.0.0.1:{port}/ -n 20"), &[4]);
}

#[test]
fn a_bound_on_latency_needs_a_rate_and_enough_requests() {
    let url = always("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
    for options in ["-n 200 --require p99<60s", "-R 200 -n 20 --require p99<60s"] {
        let report = Sandbox::new().run(&format!("load {url} {options} --json"), &[4, LATE]).json();
        assert!(codes(&report["warnings"]).contains(&"requirement-unproven"), "{report}");
    }
}
