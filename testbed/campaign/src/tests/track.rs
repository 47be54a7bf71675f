use analysis::Conclusion::{CannotTell, NoChange, Regression};

use super::Lab;
use crate::policy::track::track_in;
use crate::{Tracked, Tracking};

const SATURATED: &str = "load.rates = [2000]";
pub(super) const TRACKING: Tracking =
    Tracking { baseline: None, threshold: None, explore: None, accept: Vec::new() };

fn track(lab: &Lab, keys: &str) -> Tracked {
    lab.campaign(keys, |context| track_in(context, &TRACKING)).unwrap()
}

#[test]
fn only_new_kernels_are_run_and_a_regression_is_confirmed_against_both_references() {
    let lab = Lab::of(&["", ""]);
    let first = track(&lab, SATURATED);
    assert!(
        first.conclusion() == NoChange && first.new == ["1.0", "1.1"] && first.runs.len() == 1,
        "{first:?}"
    );
    let trials = lab.fakes.state().boots;
    assert!(track(&lab, SATURATED).new.is_empty() && lab.fakes.state().boots == trials);

    lab.write("1.2", "capacity = 800");
    let second = track(&lab, SATURATED);
    assert!(
        second.conclusion() == Regression && second.new == ["1.2"] && second.runs.len() == 2,
        "{second:?}"
    );
    for (verdict, against) in second.verdicts.iter().zip(["1.0", "1.1"]) {
        assert_eq!(verdict.against, against);
        assert_eq!(
            Vec::from_iter(&verdict.regressions),
            ["web/event/sendfile-nonblocking/2000 goodput_rps"]
        );
    }
    assert_eq!(second.verdicts.len(), 2);

    let again = track(&lab, SATURATED);
    assert!(again.new.is_empty() && again.conclusion() == Regression, "{again:?}");
    let accepting = Tracking { accept: vec!["1.2".into()], ..TRACKING };
    let accepted = lab.campaign(SATURATED, |context| track_in(context, &accepting)).unwrap();
    assert_eq!([accepted.conclusion(), track(&lab, SATURATED).conclusion()], [NoChange; 2]);
}

#[test]
fn a_change_that_does_not_come_again_is_no_regression() {
    let tracked = track(&Lab::of(&["", "bad_spell = 10"]), SATURATED);
    assert!(
        tracked.conclusion() == NoChange && tracked.verdicts[0].unconfirmed.len() == 1,
        "{tracked:?}"
    );
}

#[test]
fn a_kernel_that_does_not_boot_or_has_a_new_finding_does_not_pass() {
    let broken = track(&Lab::of(&["", "boots = false"]), SATURATED);
    assert!(broken.conclusion() == Regression && broken.unmeasured == ["1.1"], "{broken:?}");

    let faulty = track(&Lab::of(&["", "evicts_under = 'mmap'"]), "probes = ['cache']");
    assert_eq!(Vec::from_iter(&faulty.verdicts[0].regressions), ["small-file-eviction"]);
}

#[test]
fn a_kernel_that_serves_nothing_never_passes_and_stays_new() {
    let lab = Lab::of(&["capacity = 0", "capacity = 0"]);
    for _ in 0..2 {
        let tracked = track(&lab, SATURATED);
        assert!(
            tracked.conclusion() == CannotTell && tracked.unmeasured == ["1.0", "1.1"],
            "{tracked:?}"
        );
    }
}

#[test]
fn a_loss_on_an_emulated_cpu_is_neither_confirmed_nor_passed() {
    let bound = "emulated = true\ncpu_share = 0.95";
    let tracked = track(&Lab::of(&[bound, &format!("{bound}\ncapacity = 700")]), SATURATED);
    assert!(
        tracked.conclusion() == CannotTell && tracked.verdicts[0].regressions.is_empty(),
        "{tracked:?}"
    );
}

#[test]
fn a_broken_kernel_is_told_of_once_unless_all_are_broken() {
    for (first, new_next_time) in [("", 0), ("boots = false", 2)] {
        let lab = Lab::of(&[first, "boots = false"]);
        assert_ne!(track(&lab, SATURATED).conclusion(), NoChange);
        assert_eq!(track(&lab, SATURATED).new.len(), new_next_time);
    }
}
