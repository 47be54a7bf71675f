//! What `compare`, `check` and `history` conclude where little or nothing was measured, or where
//! the instrument's own schedule could pass for the server's doing.

use serde_json::json;

use crate::support::{ON_TIME_OR_NOT, Sandbox, assert_has, codes, find, items};

/// Each series is the start of its rows, and their values. `rest` is the last columns.
fn imported(series: &[(&str, &[f64])], rest: &str) -> Sandbox {
    let rows = series.iter().flat_map(|(key, values)| {
        values.iter().map(move |value| format!("{key},{value},{rest}\n"))
    });
    let sandbox = Sandbox::new();
    sandbox.write(
        "in.csv",
        "label,benchmark,metric,value,headline,better\n".to_owned() + &rows.collect::<String>(),
    );
    sandbox.run("import in.csv --better higher", &[0]);
    sandbox
}

/// `codes` are the exit codes without `--strict` and with it. Returns the first sentence.
#[track_caller]
fn concludes(sandbox: &Sandbox, command: &str, conclusion: &str, codes: [i32; 2]) -> String {
    sandbox.run(&format!("{command} --strict"), &codes[1..]);
    let document = sandbox.run(&format!("{command} --json"), &codes[..1]).json();
    assert_eq!(document["conclusion"], conclusion, "{document}");
    document["summary"].as_str().unwrap().split(". ").next().unwrap().to_owned()
}

const STEADY: &[f64] = &[700.0, 702.0, 701.0];

#[test]
fn a_mistyped_url_passes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("urls.txt", "/mistyped\n");
    sandbox.write("e.toml", "repeats = 3\nfileset.size = '5M'\nload = { rates = [100], duration = '200ms', urls = 'urls.txt' }");
    for label in ["a", "b"] {
        let progress = sandbox.run(&format!("run e.toml --label {label}"), &[1]).err;
        let tells = |line: &str| line.contains("ok, but") && line.contains("no-goodput");
        assert!(progress.lines().any(tells), "{progress}");
    }
    for command in ["compare a b", "check a"] {
        assert!(concludes(&sandbox, command, "cannot-tell", [4, 1]).contains("nothing was served"));
    }
    sandbox.run("history", &[0]).says("nothing was served");
}

#[test]
fn what_was_not_compared_is_cannot_tell() {
    let no_headline = imported(&[("a,web,speed", STEADY), ("b,web,speed", &[7.0, 8.0, 7.0])], "no");
    let why = concludes(&no_headline, "compare a b", "cannot-tell", [4, 1]);
    assert_has(&why, &["no headline metric in common"]);
    concludes(&no_headline, "check a", "cannot-tell", [4, 1]);

    let lacking =
        imported(&[("a,web,speed", STEADY), ("a,disk,speed", STEADY), ("b,web,speed", STEADY)], "");
    for command in ["compare a b", "compare b a"] {
        let why = concludes(&lacking, command, "cannot-tell", [4, 1]);
        assert_has(&why, &["b lacks the benchmark disk"]);
    }

    let erratic = imported(&[("a,web,speed", STEADY), ("b,web,speed", &[0.0, 650.0, 0.0])], "");
    concludes(&erratic, "compare a b", "cannot-tell", [4, 1]);
}

#[test]
fn each_sound_comparison_has_its_own_conclusion() {
    let around =
        |mean: f64| [-1.4, -0.7, 0.0, 0.7, 1.4].map(|percent| mean * (1.0 + percent / 100.0));
    let keys = ["a,w,m", "same,w,m", "small,w,m", "loss,w,m", "better,w,m", "worse,w,m"];
    let values = [100.0, 100.2, 103.7, 96.0, 120.0, 80.0].map(around);
    let series = Vec::from_iter(keys.into_iter().zip(values.iter().map(|values| &values[..])));
    let sandbox = imported(&series, "");
    assert_eq!(
        concludes(&sandbox, "compare a same", "no-change", [0, 0]),
        "same is within 5% of a"
    );
    concludes(&sandbox, "compare a better", "improvement", [0, 0]);
    concludes(&sandbox, "compare a worse", "regression", [1, 1]);
    concludes(&sandbox, "check a", "stable", [0, 0]);

    // Both intervals reach past 5%, which matters only for the loss.
    assert!(concludes(&sandbox, "compare a small", "no-change", [0, 0]).contains("real but small"));
    assert!(
        concludes(&sandbox, "compare a loss", "cannot-tell", [4, 1]).contains("real but small")
    );
    assert!(!sandbox.run("compare a small", &[0]).out.contains("improve"));
}

#[test]
fn latency_can_be_made_a_headline() {
    let sandbox = imported(
        &[("a,web,latency_p99_us", STEADY), ("b,web,latency_p99_us", &[2100.0, 2110.0, 2090.0])],
        "no,lower",
    );
    concludes(&sandbox, "compare a b --headline p99", "regression", [1, 1]);
    sandbox.run("compare a b --headline p98", &[2]).complains("no trial has the metric");

    sandbox.write("e.toml", "repeats = 1\nheadlines = ['p99']\nfileset.size = '5M'\nload = { rates = [100], duration = '200ms' }");
    sandbox.run("run e.toml --store run.db", ON_TIME_OR_NOT);
    let export = sandbox.run("export --store run.db --json", &[0]).json();
    let is_headline = |metric| find(&export["samples"], "metric", metric)["headline"] == true;
    assert!(is_headline("latency_p99_us") && !is_headline("latency_p50_us"));
    sandbox
        .attempt("headlines = ['cache_mib']\nfileset.size = '5M'", &[2])
        .complains("better direction");
}

#[test]
fn a_ramp_that_repeats_is_stable_and_its_rate_is_shown_rounded() {
    let sandbox =
        Sandbox::with("repeats = 3\nfileset.size = '5M'\nload.steps = '110:1s,100..700:5s'");
    let printed = sandbox.run("run e.toml --label ramp", ON_TIME_OR_NOT);
    // Only late trials may leave no verdict.
    let is_late = ["generator-", "host-busy"].iter().any(|code| printed.out.contains(code));
    let check = sandbox.run("check ramp", &[0, 1, 4]).out;
    // Without a limit, the cache and the disk are the whole machine's, and other tests move them.
    let is_machines = |line: &&str| line.contains("cache_mib") || line.contains("disk_read_kib");
    let unsettled = Vec::from_iter(check.lines().filter(|line| line.contains("had not settled")));
    assert!(unsettled.iter().all(is_machines), "{check}");
    assert!(is_late || !unsettled.is_empty() || check.contains("vary by under 5%"), "{check}");
    let page = sandbox.read("coldserve-run-1.html");
    for text in [printed.out, printed.err, check, page] {
        assert!(text.contains("sendfile-nonblocking/352") && !text.contains("351.66"), "{text}");
    }
}

#[test]
fn sessions_that_fall_short_of_their_rate_by_chance_are_not_saturated() {
    let sandbox = Sandbox::with(
        "seed = 3\nrepeats = 1\nfileset.size = '5M'\nload = { rates = [10, 25], duration = '2s', sessions = true }",
    );
    let result = sandbox.measure();
    assert!(sandbox.values("goodput_rps")[0] < 9.0, "the seed is meant to fall short: {result}");
    assert!(result["sweeps"][0]["saturation_rate"].is_null(), "{result}");
}

#[test]
fn history_calls_a_change_recent_only_near_the_end() {
    for (first, labels, is_recent) in [(6, 10, true), (4, 11, false)] {
        let sandbox = Sandbox::new();
        let row = |place: u32| {
            let level = if place < first { 800.0 } else { 400.0 };
            format!("v{place:02},web,speed,{}\n", level + f64::from(place * place * 5 % 13) / 2.0)
        };
        let rows: String = (0..labels).map(row).collect();
        sandbox.write("in.csv", format!("label,benchmark,metric,value\n{rows}"));
        sandbox.run("import in.csv --better higher", &[0]);
        let history = sandbox.run("history --json", &[0]).json();
        let changes = items(&history["changes"]).map(|one| json!([one["label"], one["recent"]]));
        assert_eq!(Vec::from_iter(changes), [json!([format!("v{first:02}"), is_recent])]);
    }
}

#[test]
fn a_running_run_is_unfinished_and_cannot_be_forgotten() {
    let sandbox = Sandbox::with(
        "repeats = 1000\nfileset.size = '5M'\nload = { rates = [400], duration = '300ms' }",
    );
    let mut run = sandbox.start("run e.toml --label a");
    run.wait_for_line("[3/1000");
    sandbox.run("forget 1", &[2]).complains("still running");
    run.wait_for_line("[4/1000");
    drop(run);
    let check = sandbox.run("check a --strict --json", &[1]).json();
    assert!(codes(&check["warnings"]).contains(&"unfinished-run"), "{check}");
    sandbox.run("forget 1", &[0]);
    assert!(!sandbox.path("coldserve.db-run-1.lock").exists());
}

#[test]
fn a_plan_takes_any_number_of_rates_and_tells_how_much_of_a_log_is_played() {
    let sandbox = Sandbox::new();
    let touched = |rates: &[u32]| {
        sandbox.write(
            "e.toml",
            format!("fileset.size = '1G'\nload = {{ warmup = 50, rates = {rates:?} }}"),
        );
        sandbox.run("run e.toml --dry-run --json", &[0]).json()["targets"][0]["touched_bytes"]
            .take()
    };
    let (many, few) = (touched(&Vec::from_iter(1..=10_000)), touched(&[3, 700, 10_000]));
    assert_eq!(json!([many[2], many[699], many[9999]]), few);

    let line = |second: u32| {
        format!(
            "::1 - - [01/Mar/2026:10:00:{second:02} +0000] \"GET /{second} HTTP/1.1\" 200 900\n"
        )
    };
    sandbox.write("access.log", (0..60).map(line).collect::<String>());
    sandbox.write("e.toml", "repeats = 1\nfileset.log = 'access.log'\nload = { replay = true, rates = [100], duration = '200ms' }");
    for command in ["run e.toml --dry-run", "run e.toml"] {
        let text = sandbox.run(command, ON_TIME_OR_NOT).out;
        assert_has(&text, &["only the first 20 of the log's 60 requests", "future"]);
    }
}
