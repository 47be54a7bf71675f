//! `import`, `compare`, `check` and `history` on samples whose right answer is known.

use serde_json::Value;

use crate::support::{ON_TIME_OR_NOT, Sandbox, codes, items};

const HEADER: &str = "label,benchmark,metric,value,better,headline,status\n";

/// `repeats` rows around `mean`, evenly scattered by up to `noise` of it. `rest` is the last columns.
fn rows(key: &str, mean: f64, noise: f64, repeats: u32, rest: &str) -> String {
    let offset = |repeat: u32| 2.0 * f64::from(repeat * 7 % repeats) / f64::from(repeats - 1) - 1.0;
    (0..repeats)
        .map(|repeat| format!("{key},{},{rest}\n", mean * (1.0 + noise * offset(repeat))))
        .collect()
}

fn store_of(parts: &[String]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", HEADER.to_owned() + &parts.concat());
    sandbox.run("import in.csv", &[0]);
    sandbox
}

fn result<'a>(document: &'a Value, benchmark: &str, metric: &str) -> &'a Value {
    let mut results = items(&document["results"]);
    results
        .find(|result| result["benchmark"] == benchmark && result["metric"] == metric)
        .expect(metric)
}

#[test]
fn a_regression_is_named_with_the_counter_behind_it() {
    let sandbox = store_of(&[
        rows("old,web,speed", 100.0, 0.01, 5, ""),
        rows("new,web,speed", 80.0, 0.01, 5, ""),
        rows("old,web,reads", 50.0, 0.02, 5, "none,no"),
        rows("new,web,reads", 50.0, 0.02, 5, "none,no"),
        rows("old,web,switches", 100.0, 0.02, 5, "none,no"),
        rows("new,web,switches", 80.0, 0.02, 5, "none,no"),
        rows("old,build,time", 10.0, 0.01, 5, "lower"),
        rows("new,build,time", 8.0, 0.01, 5, "lower"),
        rows("old,quiet,speed", 100.0, 0.001, 5, ""),
        rows("new,quiet,speed", 99.0, 0.001, 5, ""),
        rows("old,noisy,speed", 100.0, 0.2, 5, ""),
        rows("new,noisy,speed", 100.0, 0.2, 5, ""),
        rows("old,signed,speed", -10.0, 0.01, 5, ""),
        rows("new,signed,speed", -20.0, 0.01, 5, ""),
    ]);
    let comparison = sandbox.run("compare old new --json", &[1]).json();
    let verdicts = [
        ("web", "speed"),
        ("build", "time"),
        ("quiet", "speed"),
        ("noisy", "speed"),
        ("signed", "speed"),
    ]
    .map(|(benchmark, metric)| result(&comparison, benchmark, metric)["verdict"].as_str().unwrap());
    assert_eq!(verdicts, ["regression", "improvement", "no-change", "inconclusive", "regression"]);
    assert!((result(&comparison, "web", "speed")["change"].as_f64().unwrap() + 0.2).abs() < 1e-9);
    assert!(result(&comparison, "signed", "speed")["change"].is_null());
    assert!(
        (70..110)
            .contains(&result(&comparison, "noisy", "speed")["repeats_needed"].as_u64().unwrap())
    );

    // Reads per unit of work rose; context switches only followed the work.
    let text = sandbox.run("compare old new --markdown", &[1]).out;
    assert!(text.contains("For the same work done: reads +25.0%."), "{text}");
    sandbox.run("compare old old", &[4]);
    sandbox.run("compare old newer", &[2]).complains("the store has \"old\" and \"new\"");
}

#[test]
fn failed_and_invalid_trials_never_pass() {
    let sandbox = store_of(&[
        rows("good,web,speed", 100.0, 0.01, 5, ""),
        rows("flaky,web,speed", 100.0, 0.01, 5, "") + "flaky,web,,,,,failed\n",
        "dead,web,,,,,failed\n".repeat(3),
        rows("sick,web,speed", 100.0, 0.01, 3, "") + &"sick,web,,,,,failed\n".repeat(17),
        rows("spoiled,web,speed", 100.0, 0.01, 5, ",,invalid"),
        rows("other,disk,speed", 100.0, 0.01, 5, ""),
    ]);
    for (label, metric, verdict, [compared, checked]) in [
        ("flaky", "failed_trials", "regression", [1, 1]),
        ("dead", "speed", "regression", [1, 4]),
        ("spoiled", "speed", "inconclusive", [4, 4]),
    ] {
        let comparison = sandbox.run(&format!("compare good {label} --json"), &[compared]).json();
        assert_eq!(result(&comparison, "web", metric)["verdict"], verdict);
        sandbox.run(&format!("check {label}"), &[checked]);
    }
    sandbox.run("compare spoiled spoiled", &[4]);
    sandbox.run("compare flaky flaky", &[0]);
    assert!(sandbox.run("compare flaky sick --json", &[1]).json()["index"].is_number());
    assert!(sandbox.run("compare good dead --json", &[1]).json()["index"].is_null());
    sandbox.write(
        "turned.csv",
        HEADER.to_owned() + &rows("turned,web,speed", 100.0, 0.01, 5, "lower"),
    );
    sandbox.run("import turned.csv", &[0]);
    sandbox.run("compare good turned", &[2]).complains("better lower");
    sandbox.run("compare good other", &[2]).complains("no benchmark in common");
}

#[test]
fn scatter_and_groups_are_unstable_and_a_wider_spread_is_a_finding() {
    let sandbox = store_of(&[
        rows("steady,web,speed", 100.0, 0.01, 10, ""),
        rows("loose,web,speed", 100.0, 0.2, 10, ""),
        rows("loose,web,merges", 500.0, -0.3, 10, "none,no"),
        rows("split,web,speed", 97.0, 0.002, 5, "") + &rows("split,web,speed", 103.0, 0.002, 5, ""),
    ]);
    assert_eq!(sandbox.run("check steady --json", &[0]).json()["results"][0]["verdict"], "stable");
    sandbox.run("check loose", &[1]).says("Moving with speed across repeats: merges (r = -1.00)");
    sandbox.run("check split", &[1]).says("two groups, 5 near 97 and 5 near 103");
    assert_eq!(
        sandbox.run("compare steady loose --json", &[1]).json()["results"][0]["spread"],
        "wider"
    );
}

#[test]
fn history_finds_a_step_skips_an_outlier_and_weighs_the_index() {
    let label = |number: u32| {
        let level = match number {
            4 => 50.0,
            ..12 => 100.0,
            _ => 80.0,
        };
        let noisy = if number == 0 { 100.0 } else { 101.0 };
        rows(
            &format!("k{number},steady,speed"),
            level + f64::from(number * 2 % 5) / 10.0,
            0.001,
            3,
            "",
        ) + &rows(&format!("k{number},noisy,speed"), noisy, 0.5, 3, "")
    };
    let history =
        store_of(&(0..20).map(label).collect::<Vec<_>>()).run("history --json", &[0]).json();
    let [change] = &history["changes"].as_array().unwrap()[..] else { panic!("{history}") };
    assert!(
        change["label"] == "k12" && (change["change"].as_f64().unwrap() + 0.2).abs() < 0.005,
        "{change}"
    );
    // The noisy benchmark, which did not fall, has a fiftieth of the weight.
    assert!(
        (history["labels"][15]["index"].as_f64().unwrap() - 0.8037).abs() < 0.0005,
        "{history}"
    );
}

#[test]
fn a_spreadsheets_file_reads_like_a_clean_one() {
    let export = |text: &str| {
        let sandbox = Sandbox::new();
        sandbox.write("in.csv", text);
        sandbox.run("import in.csv --better higher", &[0]);
        sandbox.run("export", &[0]).out
    };
    let clean = export("label,benchmark,metric,value\n6.1,a,m,1234.5\n6.1,a,m,1.234\n");
    for saved in [
        "\u{feff}sep=;\r\nResults;;;\r\n;;;\r\n LABEL ;Benchmark;METRIC;Value\r\n6.1;a;m;1.234,5\r\n\r\n;;;\r\n6.1;a;m;1,234\r\n",
        "value\tnote\tmetric\tbenchmark\tlabel\t\n1 234.5\tx\tm\ta\t6.1\t\n1.234E+00\t\tm\ta\t6.1",
        "label,benchmark,metric,value\n\"6.1\",a,m,\"1,234.50\"\nlabel,benchmark,metric,value\n6.1,a,m,1.234\n",
    ] {
        assert_eq!(export(saved), clean, "{saved}");
    }
    let odd = export(
        "label,benchmark,metric,value,run,status\n=A1,'@x,m,-1e-300,7,\n=A1,\"a;\"\"b\",,,9,failed\n",
    );
    assert!(odd.contains("\n'=A1,'@x,m,-1e-300,1,") && export(&odd) == odd, "{odd}");
}

#[test]
fn a_doubtful_file_is_refused_whole_with_its_line() {
    let sandbox = store_of(&[rows("old,web,speed", 100.0, 0.01, 2, "")]);
    let before = sandbox.run("export", &[0]).out;
    for (body, cause) in [
        ("a,b,m,1\n\na,b,m,\"1,234\"", "line 4: \"1,234\" is ambiguous"),
        (
            "a,b,m,1.5\na,b,m,\"2,5\"",
            "line 3: \"2,5\" has a decimal comma, and line 2 a decimal point",
        ),
        ("a,b,m,1\na,b,m,inf", "line 3: the value \"inf\" is not a number"),
        ("a,b,m,1,2,5", "line 2: it has more cells than the header"),
        ("a,b,m,1,1\na,b,m,2,1", "line 3: repeat 1 already has m"),
        ("a,b,m,1\n,b,m,1", "line 3: the label is empty"),
        ("a,b,m,1\n\"a,b,m,1\na,b,m,1", "line 3: a quoted cell runs on"),
        ("", "no rows"),
    ] {
        sandbox.write("bad.csv", format!("label,benchmark,metric,value,repeat\n{body}"));
        sandbox.run("import bad.csv", &[2]).complains(cause);
    }
    assert_eq!(sandbox.run("export", &[0]).out, before);

    sandbox.write("slip.csv", "label,benchmark,metric,value\na,web,m,1\na,Web,m,2");
    sandbox.run("import slip.csv --better m=none", &[0]).complains("look alike");
}

#[test]
fn repeats_stop_once_precise_and_separate_runs_are_warned_of() {
    let sandbox = Sandbox::new();
    // Goodput in so short a window is exact unless the machine stalls, and any figure is within 90%.
    let experiment = "repeats = { min = 3, max = 30, precision = '90%' }\nfileset.size = '5M'\nload = { rates = [200], duration = '300ms' }";
    sandbox.write("e.toml", experiment);
    for _ in 0..2 {
        let trials = &sandbox.run("run e.toml --label a --json", ON_TIME_OR_NOT).json()["trials"];
        let count = trials["valid"].as_u64().unwrap() + trials["invalid"].as_u64().unwrap();
        assert!((3..30).contains(&count), "{trials}");
    }
    // Late trials may leave too few for a verdict.
    let comparison = sandbox.run("compare a@1 a --threshold 90% --json", &[0, 4]).json();
    assert_eq!(
        (codes(&comparison["warnings"]), &comparison["b"]["run"]),
        (vec!["not-interleaved"], &2.into())
    );
    assert!(codes(&comparison["remarks"]).contains(&"few-samples"), "{comparison}");
}
