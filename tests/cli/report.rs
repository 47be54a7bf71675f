//! Verdicts and pages of whole web runs.

use crate::support::{Sandbox, assert_has, synthetic};

const HOSTILE: &str = "</svg><img src=x onerror=alert(1)>";

fn sandbox(labels: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    let names =
        (1..labels).map(|number| format!("6.{number}.0-cloud-amd64")).chain([HOSTILE.into()]);
    synthetic::store(&sandbox.path("coldserve.db"), &names.collect::<Vec<_>>(), 2);
    sandbox
}

#[test]
fn a_comparison_leads_with_the_mismatch_and_reads_the_sweeps() {
    let sandbox = sandbox(2);
    let comparison =
        sandbox.run(&format!("compare 6.1.0-cloud-amd64 '{HOSTILE}' --json"), &[1]).json();
    let first_sentence = comparison["summary"].as_str().unwrap().split(". ").next().unwrap();
    assert_has(first_sentence, &["cache size (96MiB against 48MiB)", "regressed"]);
    assert_eq!(
        comparison["environment"][1],
        serde_json::json!({ "key": "CONFIG_LRU_GEN", "values": [null, "y"] })
    );
    let sweep = &comparison["sweeps"][0];
    assert_eq!(sweep["saturation_rate"], 4000.0);
    assert!((0.22..0.28).contains(&sweep["collapse"].as_f64().unwrap()), "{sweep}");

    let check = sandbox.run("check 6.1.0-cloud-amd64", &[1]).out;
    assert_has(&check, &["1 unstable", "web/server0/1000: goodput_rps had not settled"]);
    sandbox.run("report -o ./coldserve.db", &[2]).complains("would overwrite");
}

#[test]
fn a_page_opens_with_the_conclusion_its_figures_and_the_failures() {
    let sandbox = sandbox(3);
    sandbox.run("compare 6. 6.2", &[2]).complains("type more of it");
    sandbox.run("report 6.1 6.2@1 -o page.html", &[0]);
    let page = sandbox.read("page.html");
    let (brief, rest) = page.split_once("<nav>").unwrap();
    assert_has(brief, &["class=\"conclusion\"", "Requests served", " → ", "Requests failed in"]);
    assert!(rest.contains(">6.2.0</text>") && !rest.contains("amd64</text>"));
}

#[test]
fn the_page_of_one_overloaded_system_opens_with_its_curves() {
    let sandbox = sandbox(1);
    sandbox.run("report -o page.html", &[0]);
    let page = sandbox.read("page.html");
    let opening = page.split_once("<nav>").unwrap().0;
    assert_has(opening, &["under overload", "<svg", "of that at the top rate"]);
    assert!(!opening.contains("Not repeatable"));
}

#[test]
fn compare_and_check_write_their_verdicts_for_ci() {
    let sandbox = sandbox(3);
    for command in ["compare 6.1 '</svg'", "check '</svg'"] {
        let text = sandbox.run(&format!("{command} --markdown --junit junit.xml"), &[1]).out;
        let xml = sandbox.read("junit.xml");
        assert!(
            text.starts_with("**") && !text.contains("><img") && !xml.contains("<img"),
            "{text}"
        );
        assert_has(&xml, &[r#"name="verdict"><failure"#, "goodput_rps"]);
    }
    sandbox.run("check 6.1 --junit coldserve.db", &[2]).complains("would overwrite");
}

/// The page as a browser holds it, and what its console said.
fn open_in_chromium(sandbox: &Sandbox, page: &str) -> (String, Vec<String>) {
    let as_root = if nix::unistd::geteuid().is_root() { "--no-sandbox" } else { "" };
    let shown = sandbox.shell(&format!(
        "timeout 120 chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync \
            --disable-background-networking --disable-component-update --enable-logging=stderr \
            --dump-dom {as_root} --user-data-dir=\"$PWD/profile\" \"$PWD/{page}\" 2>log"
    ));
    let log = sandbox.read("log");
    (shown, log.lines().filter(|line| line.contains(":CONSOLE")).map(Into::into).collect())
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_shows_the_page_without_a_complaint() {
    for labels in [1, 12] {
        let sandbox = sandbox(labels);
        sandbox.run("report -o page.html", &[0]);
        let (page, console) = open_in_chromium(&sandbox, "page.html");
        assert_eq!(console, Vec::<String>::new());
        assert!(page.contains("&lt;img src=x") && !page.contains("<img"));
        for section in [
            "Verdicts",
            "Throughput",
            "Disk",
            "Latency",
            "Timelines",
            "Failures by file size",
            "Environment",
            "Repeating it",
        ] {
            assert!(page.contains(&format!("<h2>{section}</h2>")), "{section}");
        }
    }
    // The same means must catch a chart that is really broken.
    let sandbox = Sandbox::new();
    sandbox.write("broken.html", "<svg><path d='MNaN'/></svg>");
    assert_eq!(open_in_chromium(&sandbox, "broken.html").1.len(), 1);
}
