//! `import` reads what a file states, and asks for the rest.

use serde_json::{Value, json};

use crate::support::{Sandbox, items};

/// The file must be refused with this `question`, unless that is empty, and be read with `flags`.
#[track_caller]
fn imported(text: &str, question: &str, flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in", text);
    if !question.is_empty() {
        sandbox.run("import in", &[2]).complains(question);
        assert!(!sandbox.path("coldserve.db").exists());
    }
    sandbox.run(&format!("import in {flags}"), &[0]);
    sandbox
}

/// `row` gets the label, and a factor near 1 for each of 4 repeats.
fn table(header: &str, row: impl Fn(&str, f64) -> String) -> String {
    let of_label =
        |label| [0.995, 1.0, 1.002, 1.005].map(|noise| row(label, noise) + "\n").concat();
    format!("{header}\n{}", ["a", "b"].map(of_label).concat())
}

fn in_b(label: &str, factor: f64) -> f64 {
    if label == "b" { factor } else { 1.0 }
}

/// Each benchmark and metric that regressed, with its change in percent.
#[track_caller]
fn regressions(sandbox: &Sandbox) -> Vec<String> {
    let comparison = sandbox.run("compare a b --json", &[1]).json();
    let all = items(&comparison["results"]);
    let told = |one: &Value| {
        let [benchmark, metric] = ["benchmark", "metric"].map(|key| one[key].as_str().unwrap());
        format!("{benchmark} {metric} {:+.0}", 100.0 * one["change"].as_f64().unwrap())
    };
    all.filter(|one| one["verdict"] == "regression").map(told).collect()
}

fn labels(sandbox: &Sandbox) -> String {
    let labels = sandbox.run("list --json", &[0]).json()["labels"].take();
    let names = labels.as_array().unwrap().iter().map(|label| label["name"].as_str().unwrap());
    Vec::from_iter(names).join(" ")
}

#[test]
fn series_are_never_pooled_or_taken_for_metrics() {
    for (column, [first, second], question, flags, name) in [
        ("test", ["tiny", "huge"], "", "", "tiny"),
        ("threads", ["1", "64"], "", "", "threads=1"),
        ("gpu", ["x", "y"], "--series gpu", "--series gpu", "x"),
        ("delay_ms", ["5", "80"], "--series delay_ms", "--series delay_ms", "delay_ms=5"),
    ] {
        let wide = table(&format!("commit,{column},wait_ms"), |label, noise| {
            format!(
                "{label},{first},{}\n{label},{second},{}",
                noise * in_b(label, 1.4),
                900.0 * noise
            )
        });
        assert_eq!(regressions(&imported(&wide, question, flags)), [format!("{name} wait_ms +40")]);
    }
    let long = table("label,benchmark,metric,value,machine", |label, noise| {
        format!(
            "{label},web,rps,{},slow\n{label},web,rps,{},fast",
            noise * in_b(label, 0.5),
            900.0 * noise
        )
    });
    assert_eq!(regressions(&imported(&long, "", "")), ["web/machine=slow rps -50"]);
    let one_each = table("commit,branch,rps", |label, noise| {
        format!("{label},of-{label},{}", noise * in_b(label, 0.5))
    });
    let sandbox =
        imported(&one_each, "no two labels have the same branch", "--ignore-column branch");
    assert_eq!(regressions(&sandbox), ["imported rps -50"]);
}

#[test]
fn labels_are_ordered_by_version_or_date_or_as_the_user_says() {
    for (text, question, flags, order) in [
        ("version,rps\nv1.10,1\nv1.9,1\nv1.10-rc1,1", "", "", "v1.9 v1.10-rc1 v1.10"),
        (
            "commit,date,rps\nx,2024-02-01,1\nz,2024-03-01,1\ny,2024-02-20T08:00+09:00,1",
            "",
            "",
            "x y z",
        ),
        ("commit,date,rps\nz,2024-03-02,1\ny,2024-03-02,1\nx,2024-03-01,1", "", "", "x y z"),
        (
            "commit,date,rps\ny,01/03/2024,1\nx,02/01/2024,1\nz,01/04/2024,1",
            "day or the month",
            "--date-format %d/%m/%Y",
            "x y z",
        ),
        (
            "commit,date,rps\nx,monday,1\ny,tuesday,1\nz,friday,1",
            "--order-by rows",
            "--order-by rows",
            "x y z",
        ),
        (
            "commit,run_date,commit_date,rps\ny,2024-05-01,2024-01-02,1\nx,2024-05-02,2024-01-01,1\nz,2024-05-03,2024-01-03,1",
            "different orders",
            "--order-by commit_date",
            "x y z",
        ),
        (
            "commit,time,rps\ny,1700000100,1\nx,1700000000,1\nz,1700000200,1",
            "a date or a duration",
            "--order-by time",
            "x y z",
        ),
        (
            "sha,rps\nccccccc,1\naaaaaaa,1\nbbbbbbb,1",
            "first row the oldest",
            "--order-by rows-reversed",
            "bbbbbbb aaaaaaa ccccccc",
        ),
    ] {
        assert_eq!(labels(&imported(text, question, flags)), order, "{text}");
    }
    let sandbox = imported("commit,date,rps\nx,2024-01-01,1\nz,2024-01-03,1", "", "");
    sandbox.write("in", "commit,date,rps\ny,2024-01-02,1");
    sandbox.run("import in", &[0]);
    assert_eq!(labels(&sandbox), "x y z");
}

#[test]
fn units_are_converted_within_a_file_and_between_files() {
    let cell = |label: &str, noise: f64| match label {
        "a" => format!("{label},{}ms,{} MiB", 800.0 * noise, 512.0 * noise),
        _ => format!("{label},{} s,{}GiB", 1.2 * noise, noise),
    };
    let text = table("version,latency,rss", cell);
    let right = ["imported latency +50", "imported rss +100"];
    assert_eq!(regressions(&imported(&text, "", "")), right);

    let of = |label| {
        Vec::from_iter(text.lines().filter(|line| line.starts_with(['v', label]))).join("\n")
    };
    let sandbox = imported(&of('a'), "", "");
    sandbox.write("in", of('b'));
    sandbox.run("import in", &[0]);
    assert_eq!(regressions(&sandbox), right);

    for (cells, cause) in [
        (["5ms", "7"], "do not convert"),
        (["5ms", "7MB"], "do not convert"),
        (["1m3s", "1m4s"], "not a number"),
    ] {
        sandbox.write("in", format!("version,latency\nc,{}\nc,{}", cells[0], cells[1]));
        sandbox.run("import in", &[2]).complains(cause);
    }
}

#[test]
fn a_direction_comes_from_the_file_or_a_name_or_unit_or_the_user() {
    for (column, metric, cell, question, flags) in [
        ("direction", "x", "lower", "", ""),
        ("unit", "x", "us", "", ""),
        ("note", "Latency", "n", "", ""),
        ("direction", "x", "rx", "--better x=lower", "--better x=lower"),
        ("unit", "uptime", "s", "which way is better", "--better lower"),
        ("better", "rps", "higher", "", "--better RPS=lower"),
    ] {
        let text = table(&format!("label,benchmark,metric,value,{column}"), |label, noise| {
            format!("{label},w,{metric},{},{cell}", noise * in_b(label, 2.0))
        });
        assert_eq!(regressions(&imported(&text, question, flags)), [format!("w {metric} +100")]);
    }
}

#[test]
fn missing_values_are_counted_and_many_leave_no_pass() {
    for (missing, words) in [("b,N/A,\n", ";"), ("b,1,nan\n", " of wait_ms")] {
        let text = table("version,rps,wait_ms", |label, noise| format!("{label},{noise},{noise}"));
        let told = imported(&(text + &missing.repeat(2)), "", "").run("compare a b", &[4]);
        told.says(&format!("2 of the 6 repeats of imported on b have no value{words}"));
    }
    let long =
        table("label,benchmark,metric,value", |label, noise| format!("{label},w,rps,{noise}"))
            + "b,w,rps,NaN";
    assert!(imported(&long, "", "").run("compare a b", &[0]).out.contains("1 of the 5 repeats"));
}

#[test]
fn hyperfines_json_is_read_in_both_forms() {
    let times = |factor: f64| [0.995, 1.0, 1.005].map(|noise| noise * factor);
    let first =
        |name, factor| json!({ "command": name, "times": times(factor), "exit_codes": [0, 0, 0] });
    let second = |name, factor| {
        let runs = times(factor).map(|time| json!({ "time_wall_clock": { "value": time, "unit": "second" }, "exit_code": 0 }));
        json!({ "command": "./run", "name": name, "measurements": runs })
    };
    let scan = |name, factor| json!({ "command": format!("./{name}/zip"), "times": times(factor), "parameters": { "commit": name } });
    for (results, name) in [
        ([first("a", 1.0), first("b", 3.0)], "imported"),
        ([second("a", 1.0), second("b", 3.0)], "imported"),
        ([scan("a", 1.0), scan("b", 3.0)], "./{commit}/zip"),
    ] {
        let sandbox = imported(&json!({ "results": results }).to_string(), "", "");
        assert_eq!(regressions(&sandbox), [format!("{name} time +200")]);
    }
    let sandbox = imported(&json!({ "results": [first("zip", 1.0)] }).to_string(), "", "--label a");
    let crashed = json!({ "command": "zip", "times": times(0.01), "exit_codes": [1, null, 1] });
    sandbox.write("in", json!({ "results": [crashed] }).to_string());
    sandbox.run("import in --label b", &[0]);
    sandbox.run("compare a b", &[1]).says("3 of 6 trials failed");
}

#[test]
fn phoronixs_xml_is_read_with_its_own_directions() {
    let result = |title, scale, proportion, format| {
        let entries = [("a", "99:100:101"), ("b", "198:200:202")]
            .map(|(system, runs)| format!("<Entry><Identifier>{system}</Identifier><Value>0</Value><RawString>{runs}</RawString></Entry>"));
        format!(
            "<Result><Title>{title}</Title><Description>R &amp; W</Description><Scale>{scale}</Scale><Proportion>{proportion}</Proportion>\
             <DisplayFormat>{format}</DisplayFormat><Data>{}</Data></Result>",
            entries.concat()
        )
    };
    let results = [
        result("Pack", "Score", "LIB", "BAR_GRAPH"),
        result("Live", "Seconds", "HIB", "BAR_GRAPH"),
        result("Heat", "Celsius", "LIB", "LINE_GRAPH"),
    ];
    let text = format!(
        "<?xml version=\"1.0\"?>\n<PhoronixTestSuite>{}</PhoronixTestSuite>",
        results.concat()
    );
    assert_eq!(regressions(&imported(&text, "", "")), ["Pack: R & W Score +100"]);
}

#[test]
fn other_json_and_xml_are_named() {
    let sandbox = Sandbox::new();
    for (text, what) in [
        (r#"{"context": {}, "benchmarks": []}"#, "Google Benchmark's JSON"),
        (r#"[{"primaryMetric": {}}]"#, "JMH's JSON"),
        (r#"{"results": [{"command": "a", "ti"#, "broken JSON"),
        ("<testsuites/>", "XML with the root <testsuites>"),
    ] {
        sandbox.write("in", text);
        sandbox.run("import in", &[2]).complains(what);
    }
}

#[test]
fn a_table_with_a_column_for_each_metric_is_a_history_whichever_end_is_newest() {
    let row = |day: u32| {
        format!(
            "2024-03-{:02};c{day:02};{};7,{};me;NA\n",
            day + 1,
            if day < 6 { 500 } else { 400 } + day % 3,
            day % 2
        )
    };
    for rows in [String::from_iter((0..12).map(row)), (0..12).rev().map(row).collect()] {
        let sandbox = Sandbox::new();
        sandbox.write("h.csv", format!("time;commit;rps;latency_ms;author;rss\n{rows}"));
        let imported = sandbox.run("import h.csv --json", &[0]).json();
        assert_eq!((&imported["trials"], &imported["samples"]), (&json!(12), &json!(24)));
        assert_eq!(
            imported["understood"]["formats"][0]["ignored_columns"],
            json!(["author", "rss"])
        );
        let changes = sandbox.run("history --json", &[0]).json()["changes"].clone();
        assert_eq!(changes.as_array().unwrap().len(), 1, "{changes}");
        assert_eq!((&changes[0]["label"], &changes[0]["metric"]), (&json!("c06"), &json!("rps")));
    }
}

#[test]
fn a_label_that_is_also_a_columns_name_is_no_header() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "name,time\nfetch,2500000000\nbuild,2100000000\ntest,30\n");
    assert_eq!(sandbox.run("import t.csv --better time=lower --json", &[0]).json()["samples"], 3);
}

#[test]
fn an_import_past_its_limit_is_refused_before_it_is_read() {
    let sandbox = Sandbox::new();
    std::fs::File::create(sandbox.path("big.csv")).unwrap().set_len((1 << 30) + 1).unwrap();
    sandbox.run("import big.csv", &[2]).complains("limit of 1GiB");
}
