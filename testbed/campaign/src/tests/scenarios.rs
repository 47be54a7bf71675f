//! Scenarios' findings in runs, comparisons, tracking and bisecting.

use analysis::{Comparison, Scorecard};
use trial::{Facts, codes};

use super::Lab;
use super::bisect::question;
use super::track::TRACKING;
use crate::experiment::Experiment;
use crate::policy::bisect::bisect_in;
use crate::policy::run::run_in;
use crate::policy::track::track_in;
use crate::{Plan, Suspects, Symptom};

const HEALTHY: &str = "scenario_cost = 1";
const FAULTY: &str = "scenario_cost = 5";
const UNASSESSED: &str = "";
const MINE: &str = "scenario mine
files a 20*cache of 1MiB
keep a
test: fadvise a random
count read a
judge disk-requests found=3x clear=2x";

fn lab_with_my_scenario(systems: &[&str]) -> Lab {
    let lab = Lab::of(systems);
    lab.write("mine.scenario", MINE);
    lab
}

#[test]
fn a_fault_is_new_only_where_the_kernel_before_was_clear() {
    let lab = Lab::of(&[HEALTHY, FAULTY, UNASSESSED, FAULTY, HEALTHY]);
    let all = lab.run("repeats = 2\nprobes = ['cache']").unwrap();
    let card = Scorecard::of(&all);
    let row = card.table().rows.into_iter().find(|row| row[0] == "slow-to-adapt").unwrap();
    assert_eq!(row[1..], ["clear", "NEW 5x", "not assessed", "found 5x", "clear"]);
    let sentences = card.sentences();
    assert!(
        sentences[0].starts_with("Against 1.3, 1.4 no longer has advice-hides-use"),
        "{sentences:?}"
    );
    assert!(
        sentences[3].starts_with("Against 1.0, 1.1 newly has advice-hides-use (5x)"),
        "{sentences:?}"
    );

    let compare =
        |a: usize, b: usize| Comparison::new(&lab.store(), &all[a], &all[b], None).unwrap();
    let doubts = |comparison: &Comparison| {
        comparison.warnings.iter().any(|w| w.code == codes::NOT_ASSESSED)
            && comparison.summary.contains("was not assessed for")
    };
    let regressed = compare(0, 1);
    assert!(
        regressed.conclusion == analysis::Conclusion::Regression
            && !doubts(&regressed)
            && !regressed.new_findings.is_empty()
    );
    assert!(
        regressed
            .summary
            .starts_with("1.1 regressed from 1.0, which was clear of advice-hides-use")
    );
    for (a, b, is_open) in [(1, 3, false), (2, 3, true), (0, 2, true), (1, 4, false)] {
        let comparison = compare(a, b);
        assert!(comparison.new_findings.is_empty() && doubts(&comparison) == is_open, "{a} {b}");
    }

    let page = analysis::report(&lab.store(), all, None).unwrap();
    assert!(page.contains("<h2>Scorecard</h2>") && page.contains(r#"class="found new""#));
}

#[test]
fn a_users_scenario_is_tracked_and_keeps_its_program() {
    let lab = lab_with_my_scenario(&[HEALTHY, FAULTY]);
    let keys = "scenarios = ['mine.scenario']";
    let tracked = lab.campaign(keys, |context| track_in(context, &TRACKING)).unwrap();
    assert_eq!(
        Vec::from_iter(&tracked.verdicts[0].regressions),
        ["mine", "scenario/mine fault_cost/mine"]
    );
    let results = lab.store().select("1.1").unwrap();
    assert_eq!(results.found()[0].cost, Some(5.0));
    assert_eq!(
        Vec::from_iter(lab.store().attachments(&results).unwrap().into_keys()),
        ["mine.c", "mine.txt"]
    );
}

#[test]
fn bisecting_skips_a_kernel_that_was_not_assessed() {
    let bisect = |systems: &[&str], keys: &str, code: &str| {
        let lab = lab_with_my_scenario(systems);
        let symptom = Symptom::Finding(code.into(), Facts::new());
        let question = question(symptom, Suspects::Kernels(vec![lab.kernels()]));
        lab.campaign(keys, |context| bisect_in(context, &question))
    };
    for (keys, code) in
        [("scenarios = ['mine.scenario']", "mine"), ("probes = ['cache']", "slow-to-adapt")]
    {
        let blame = bisect(&[HEALTHY, HEALTHY, FAULTY, FAULTY], keys, code).unwrap();
        assert!(blame.first_bad.unwrap().ends_with("1.2"));
        let blame = bisect(&[HEALTHY, UNASSESSED, FAULTY], keys, code).unwrap();
        assert_eq!((blame.first_bad, blame.range.len()), (None, 2));
        assert_eq!(Vec::from_iter(blame.skipped.values()), ["not assessed: it is made up"]);
    }
    let error = bisect(&[HEALTHY, FAULTY], "probes = ['cache']", "mine").unwrap_err();
    assert!(error.to_string().contains("add it to `scenarios`"), "{error}");
}

#[test]
fn a_plan_holds_scenarios_to_their_limits() {
    let lab = lab_with_my_scenario(&[]);
    let read = |memory: &str| {
        let text = format!(
            "scenarios = ['mine.scenario']\n[[target]]\nkind = 'local'\nmemory = '{memory}'"
        );
        Experiment::read(&lab.write("e.toml", &text)).unwrap()
    };
    assert_eq!(Plan::new(&read("48M"), ".".as_ref()).unwrap().scenarios, ["scenario/mine"]);
    assert!(
        Plan::new(&read("400M"), ".".as_ref())
            .unwrap_err()
            .to_string()
            .contains("the limit is 4 GiB")
    );
}

#[test]
fn a_run_is_resumed_only_if_its_scenarios_still_do_the_same() {
    let lab = lab_with_my_scenario(&[HEALTHY]);
    let resume = |scenario: &str| {
        lab.write("mine.scenario", scenario);
        lab.campaign("scenarios = ['mine.scenario']", |context| run_in(context, true)).unwrap()
    };
    let edits = [
        MINE.into(),
        format!("{MINE}\nmeans Much. # A comment."),
        MINE.replace("random", "normal"),
    ];
    assert_eq!(edits.each_ref().map(|scenario| resume(scenario)), [1, 1, 2]);
}
