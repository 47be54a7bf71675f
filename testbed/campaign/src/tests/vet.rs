//! The answers of `vet`, its use of time, and its search for settings.

use std::time::Duration;

use analysis::Conclusion;
use trial::units::Share;

use super::Lab;
use crate::experiment::{Candidate, Experiment};
use crate::policy::vet::{Proposal, Vetted, draft, vet_in};

/// Each boot takes 5 s.
fn vet_with(lab: &Lab, choose: impl FnOnce(&mut Proposal)) -> Vetted {
    let side = |name: &str| Candidate {
        system: lab.folder.path().join(name).display().to_string(),
        ..Candidate::default()
    };
    let mut proposal = Proposal {
        old: side("1.0"),
        new: side("1.1"),
        traffic: Default::default(),
        time: Duration::from_secs(300),
        tune: false,
        threshold: Share(0.05),
    };
    choose(&mut proposal);
    let (draft, experiment) = draft(&proposal).unwrap();
    let vetted = lab.with(&experiment, |context| vet_in(context, &proposal, draft)).unwrap();
    let elapsed = lab.fakes.state().clock;
    assert!(elapsed <= proposal.time + Duration::from_secs(5), "{elapsed:?}");
    vetted
}

#[test]
fn each_pair_gets_its_conclusion_and_its_reason() {
    let mglru = "has_mglru_on = true\nmglru_leaves = 0.7";
    for (old, new, conclusion, words) in [
        ("", "", Conclusion::Safe, "Not tested: CPU-bound load"),
        ("", "capacity = 970", Conclusion::Safe, "loss of 10% in capacity is ruled out"),
        ("", "capacity = 1500", Conclusion::Safe, "a second (+50."),
        (
            "",
            "evicts_under = 'mmap'",
            Conclusion::Safe,
            "only in the new kernel: small-file-eviction",
        ),
        (
            "",
            "capacity = 900\nevicts_under = 'mmap'",
            Conclusion::Regression,
            "is changed code: it",
        ),
        (
            "",
            "capacity = 800\nevicts_under = 'sendfile-nonblocking'",
            Conclusion::Regression,
            "only the new kernel has small-file-eviction",
        ),
        (
            "has_mglru_on = false",
            mglru,
            Conclusion::Regression,
            "is a changed setting (multi-generational LRU goes from off to on",
        ),
        (
            "has_mglru_on = false",
            "has_mglru_on = true\ncapacity = 700",
            Conclusion::Regression,
            "changed code, and not the changed settings",
        ),
        (
            "has_mglru_on = false\ncapacity = 1200",
            mglru,
            Conclusion::Regression,
            "partly a changed setting",
        ),
        (
            "scheduler = 'bfq'",
            "scheduler = 'none'\ncapacity = 700",
            Conclusion::Regression,
            "changed code, or the change of the I/O scheduler from bfq to none",
        ),
        (
            "",
            "failed_share = 0.005",
            Conclusion::CannotTell,
            "on the new side alone, trials had the warning failed-requests",
        ),
        ("", "boots = false", Conclusion::Regression, "trials fail: the guest did not boot"),
        (
            "scatter = 1.2",
            "capacity = 920",
            Conclusion::CannotTell,
            "What would settle it: a longer --time",
        ),
        (
            "",
            "emulated = true\ncpu_share = 0.95",
            Conclusion::CannotTell,
            "the warning emulated-cpu-bound",
        ),
    ] {
        let upgrade = vet_with(&Lab::of(&[old, new]), |_| {}).upgrade;
        assert_eq!(upgrade.weighing.conclusion, conclusion, "{new}: {}", upgrade.summary);
        assert!(upgrade.summary.contains(words), "{new}: {}", upgrade.summary);
    }
}

#[test]
fn it_stops_when_it_is_sure_and_its_experiment_can_be_run_again() {
    let lab = Lab::of(&["scatter = 0", "capacity = 500"]);
    let vetted = vet_with(&lab, |_| {});
    assert_eq!((vetted.upgrade.weighing.rounds, lab.fakes.state().boots), (3, 2 + 6 + 2));
    let text = lab.store().run(vetted.run).unwrap().about.experiment;
    let again = Experiment::read(&lab.write("again.toml", &text)).unwrap();
    // 45% of the 250 reads a second that it made flat out, and half of what the slower side then serves.
    assert_eq!(again.settings.targets[1].disk.to_string(), "110 IOPS, 4600kB/s");
    assert_eq!(again.workload.listed_rates().unwrap()[0].0, 110.0);
}

#[test]
fn a_new_fault_is_stored_with_its_program() {
    let lab = Lab::of(&["scenario_cost = 1", "scenario_cost = 5"]);
    let new = vet_with(&lab, |_| {}).upgrade.new;
    let kept = lab.store().attachments(&lab.store().select(&new).unwrap()).unwrap();
    assert!(kept["slow-to-adapt.c"].contains("int main"), "{:?}", kept.keys());
}

#[test]
fn a_verdict_on_too_little_of_a_log_is_no_pass() {
    let line = |file: u32, reply: &str| {
        format!("::1 - - [05/Mar/2024:10:00:00 +0000] \"GET /{file} HTTP/1.1\" {reply}\n")
    };
    for (count, reply, conclusion, words) in [
        (10, "404 0", Conclusion::Safe, "1.96% of the log's lines"),
        (500, "404 0", Conclusion::CannotTell, "50% of the log's lines"),
        (1, "200 100000000", Conclusion::CannotTell, "with 66.7% of their bytes"),
    ] {
        let lab = Lab::of(&["", ""]);
        let log = String::from_iter((0..500).map(|file| line(file, "200 100000")))
            + &line(500, reply).repeat(count);
        let upgrade =
            vet_with(&lab, |proposal| proposal.traffic.logs = vec![lab.write("log", &log)]).upgrade;
        assert!(
            upgrade.weighing.conclusion == conclusion && upgrade.summary.contains(words),
            "{}",
            upgrade.summary
        );
    }
}

#[test]
fn every_warning_of_the_trials_is_carried() {
    let upgrade = vet_with(&Lab::of(&["failed_share = 0.005"; 2]), |_| {}).upgrade;
    assert!(
        upgrade.warnings.iter().any(|warning| warning.code == "failed-requests"),
        "{upgrade:?}"
    );
    assert!(upgrade.summary.contains("some requests failed"), "{}", upgrade.summary);
}

#[test]
fn too_little_time_is_no_pass() {
    let upgrade =
        vet_with(&Lab::of(&["", ""]), |proposal| proposal.time = Duration::from_secs(25)).upgrade;
    assert_eq!(upgrade.weighing.conclusion, Conclusion::CannotTell);
    assert!(
        upgrade.summary.contains("it takes 3 rounds") && upgrade.summary.contains("the catalogue"),
        "{}",
        upgrade.summary
    );
}

#[test]
fn tuning_drops_losers_after_one_trial_and_joins_what_helps() {
    let tune =
        |new: &str| vet_with(&Lab::of(&["", new]), |proposal| proposal.tune = true).tuning.unwrap();
    let tuning = tune("has_mglru_on = true\nmglru_leaves = 0.7\nreopening_leaves = 1.2");
    assert_eq!(tuning.winner, ["multi-generational LRU off", "no descriptor cache"]);
    assert_eq!(tuning.lines[0], "echo n > /sys/kernel/mm/lru_gen/enabled");
    assert!((0.68..0.75).contains(&tuning.confirmation.unwrap().change.unwrap()));
    assert!(
        tuning.tried.iter().all(|tried| (tried.gain.unwrap() > 0.1) || tried.trials == 1),
        "{:?}",
        tuning.tried
    );

    let nothing = tune("has_mglru_on = true");
    assert!(nothing.winner.is_empty() && nothing.tried.len() == 5, "{nothing:?}");
}
