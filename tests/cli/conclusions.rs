//! What `compare`, `check` and `history` conclude where little or nothing was measured, or where
//! the instrument's own schedule could pass for the server's doing.

use serde_json::{Value, json};

use crate::support::{ANY_VERDICT, ON_TIME_OR_NOT, Sandbox, codes};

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
    assert!(sandbox.run("history", &[0]).out.contains("nothing was served"));
}

#[test]
fn what_was_not_compared_is_cannot_tell() {
    let no_headline = imported(&[("a,web,speed", STEADY), ("b,web,speed", &[7.0, 8.0, 7.0])], "no");
    assert!(
        concludes(&no_headline, "compare a b", "cannot-tell", [4, 1])
            .contains("no headline metric in common")
    );
    concludes(&no_headline, "check a", "cannot-tell", [4, 1]);

    let lacking =
        imported(&[("a,web,speed", STEADY), ("a,disk,speed", STEADY), ("b,web,speed", STEADY)], "");
    for command in ["compare a b", "compare b a"] {
        assert!(
            concludes(&lacking, command, "cannot-tell", [4, 1])
                .contains("b lacks the benchmark disk")
        );
    }

    let erratic = imported(&[("a,web,speed", STEADY), ("b,web,speed", &[0.0, 650.0, 0.0])], "");
    concludes(&erratic, "compare a b", "cannot-tell", [4, 1]);
}

#[test]
fn each_sound_comparison_has_its_own_conclusion() {
    let around =
        |mean: f64| [-1.4, -0.7, 0.0, 0.7, 1.4].map(|percent| mean * (1.0 + percent / 100.0));
    let [a, same, small, slight_loss, better, worse] =
        [100.0, 100.2, 103.7, 96.0, 120.0, 80.0].map(around);
    let series: [(&str, &[f64]); 6] = [
        ("a,w,m", &a),
        ("same,w,m", &same),
        ("small,w,m", &small),
        ("loss,w,m", &slight_loss),
        ("better,w,m", &better),
        ("worse,w,m", &worse),
    ];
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
    let samples = export["samples"].as_array().unwrap();
    let is_headline = |metric: &str| {
        samples.iter().find(|sample| sample["metric"] == metric).unwrap()["headline"] == true
    };
    assert!(is_headline("latency_p99_us") && !is_headline("latency_p50_us"));
    sandbox.write("e.toml", "headlines = ['cache_mib']\nfileset.size = '5M'");
    sandbox.run("run e.toml", &[2]).complains("better direction");
}

#[test]
fn a_ramp_that_repeats_is_stable_and_its_rate_is_shown_rounded() {
    let sandbox = Sandbox::new();
    sandbox.write("e.toml", "repeats = 3\nfileset.size = '5M'\nload.steps = '110:1s,100..700:5s'");
    let printed = sandbox.run("run e.toml --label ramp", ON_TIME_OR_NOT);
    let check = sandbox.run("check ramp", ANY_VERDICT).out;
    assert!(!check.contains("had not settled"), "{check}");
    // A busy test machine may spoil trials, which leaves no verdict.
    assert!(
        check.contains("vary by under 5%")
            || check.contains("host-busy")
            || check.contains("generator-lag"),
        "{check}"
    );
    let page = std::fs::read_to_string(sandbox.path("coldserve-run-1.html")).unwrap();
    for text in [printed.out, printed.err, check, page] {
        assert!(text.contains("sendfile-nonblocking/352") && !text.contains("351.66"), "{text}");
    }
}

#[test]
fn sessions_that_fall_short_of_their_rate_by_chance_are_not_saturated() {
    let sandbox = Sandbox::new();
    sandbox.write("e.toml", "seed = 3\nrepeats = 1\nfileset.size = '5M'\nload = { rates = [10, 25], duration = '2s', sessions = true }");
    let result = sandbox.run("run e.toml --json", ON_TIME_OR_NOT).json();
    let goodput = &result["results"][0]["metrics"]["goodput_rps"]["mean"];
    assert!(
        goodput.as_f64().is_none_or(|goodput| goodput < 9.0),
        "the seed is meant to fall short: {result}"
    );
    assert!(result["sweeps"][0]["saturation_rate"].is_null(), "{result}");
}

/// The label of each change, and whether it is recent.
fn changes(values: impl IntoIterator<Item = f64>) -> Value {
    let rows: Vec<_> = values
        .into_iter()
        .enumerate()
        .map(|(place, value)| (format!("v{place:02},web,speed"), [value]))
        .collect();
    let series: Vec<_> = rows.iter().map(|(key, value)| (key.as_str(), &value[..])).collect();
    let history = imported(&series, "").run("history --json", &[0]).json();
    history["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|change| json!([change["label"], change["recent"]]))
        .collect()
}

#[test]
fn history_puts_each_change_on_its_own_label() {
    let wobble = |place: u32| f64::from(place * place * 5 % 13) / 6.0 - 1.0;
    let drop_at = |first: u32, labels: u32| {
        (0..labels)
            .map(move |place| if place < first { 800.0 } else { 400.0 } + 3.0 * wobble(place))
    };
    assert_eq!(changes(drop_at(6, 10)), json!([["v06", true]]));
    assert_eq!(changes(drop_at(4, 11)), json!([["v04", false]]));
    let three_levels = (0..60).map(|place| {
        [20.0, 30.0, 100.0, 100.0][place as usize / 15] * (1.0 + 0.08 * wobble(place))
    });
    assert_eq!(changes(three_levels), json!([["v15", false], ["v30", false]]));
}

#[test]
fn a_running_run_is_unfinished_and_cannot_be_forgotten() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "e.toml",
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
        assert!(
            text.contains("only the first 20 of the log's 60 requests") && text.contains("future"),
            "{text}"
        );
    }
}
