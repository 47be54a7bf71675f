use trial::{Facts, Finding, Result};

use super::Lab;
use crate::policy::bisect::Blame;
use crate::policy::bisect::bisect_in;
use crate::{Question, Suspects, Symptom};

const SATURATED: &str = "load.rates = [2000]";

fn goodput() -> String {
    "goodput_rps".into()
}

pub(super) fn question(symptom: Symptom, suspects: Suspects) -> Question {
    Question { symptom, suspects, benchmark: None, git: None, config: None }
}

fn among_kernels(lab: &Lab, keys: &str, symptom: Symptom) -> Result<Blame> {
    let question = question(symptom, Suspects::Kernels(vec![lab.kernels()]));
    lab.campaign(keys, |context| bisect_in(context, &question))
}

#[track_caller]
fn assert_blames(blame: &Blame, name: &str) {
    assert!(blame.first_bad.as_ref().is_some_and(|bad| bad.ends_with(name)), "{blame:?}");
}

#[test]
fn a_metric_is_traced_past_a_kernel_that_does_not_boot() {
    let slow = "capacity = 800";
    let lab = Lab::of(&["", "", "", "boots = false", "", slow, slow]);
    assert_blames(&among_kernels(&lab, SATURATED, Symptom::Metric(goodput())).unwrap(), "1.5");
    // Its kernels get unequal numbers of trials, and none of those is missing.
    for results in lab.store().results_of_run(1).unwrap() {
        let check = analysis::Check::new(&lab.store(), &results, None).unwrap();
        assert!(!check.summary.contains("missing"), "{}", check.summary);
    }

    let lab = Lab::of(&["", "boots = false", slow]);
    let blame = among_kernels(&lab, SATURATED, Symptom::Metric(goodput())).unwrap();
    assert_eq!((blame.first_bad, blame.range.len(), blame.skipped.len()), (None, 2, 1));
    assert_eq!(lab.store().run(1).unwrap().trials.failed, 3);

    let lab = Lab::of(&["", "boots = false"]);
    among_kernels(&lab, SATURATED, Symptom::Spread(goodput())).unwrap_err();
    assert_eq!(lab.store().run(1).unwrap().trials.failed, 3);
}

#[test]
fn ends_that_agree_blame_nothing_and_a_misspelt_metric_is_refused() {
    // With any scatter, equal ends differ by chance once in a few dozen seeds.
    let steady = "scatter = 0";
    let lab = Lab::of(&[steady, "capacity = 800", steady]);
    assert!(among_kernels(&lab, SATURATED, Symptom::Metric(goodput())).unwrap().range.is_empty());
    let error = among_kernels(&lab, SATURATED, Symptom::Metric("godput".into())).unwrap_err();
    assert!(error.to_string().contains("goodput_rps"), "{error}");
}

#[test]
fn the_limit_of_an_emulated_cpu_is_blamed_on_no_kernel() {
    let bound = "emulated = true\ncpu_share = 0.95";
    let lab = Lab::of(&[bound, &format!("{bound}\ncapacity = 800")]);
    let blame = among_kernels(&lab, SATURATED, Symptom::Metric(goodput())).unwrap();
    assert!(blame.first_bad.is_none() && blame.summary.starts_with("Cannot tell"), "{blame:?}");
    assert_eq!(blame.doubts, ["emulated-cpu-bound"]);
}

#[test]
fn a_spread_is_traced_where_the_mean_stays() {
    let wide = "scatter = 0.4";
    let lab = Lab::of(&["", "", "", wide, wide]);
    assert_blames(&among_kernels(&lab, SATURATED, Symptom::Spread(goodput())).unwrap(), "1.3");
}

#[test]
fn a_finding_is_traced_by_its_probe_and_under_the_conditions_given() {
    let (mmap, copying) = ("evicts_under = 'mmap'", "evicts_under = 'read-write'");
    let lab = Lab::of(&["", mmap, mmap, copying, copying]);
    let keys = "probes = ['cache']\nload.rates = [10]\n[[server]]\narch = 'event'";
    let finding = |about| Symptom::Finding("small-file-eviction".into(), about);
    assert_blames(&among_kernels(&lab, keys, finding(Facts::new())).unwrap(), "1.1");
    let about = [(Finding::SEND.into(), "read-write".into())].into();
    assert_blames(&among_kernels(&lab, keys, finding(about)).unwrap(), "1.3");
}

#[test]
fn one_option_is_found_among_those_that_two_configurations_differ_in() {
    let lab = Lab::of(&[""]);
    let good = lab.write("good", "CONFIG_A=y\n# CONFIG_SLOW is not set\nCONFIG_D=y\n");
    let bad = lab.write("bad", "CONFIG_A=m\nCONFIG_B=y\nCONFIG_SLOW=y\nCONFIG_C=4\n");
    let mut question = question(Symptom::Metric(goodput()), Suspects::Options { good, bad });
    question.git = Some("host:linux".into());
    let blame = lab.campaign(SATURATED, |context| bisect_in(context, &question)).unwrap();
    assert_blames(&blame, "CONFIG_SLOW=y");
}
