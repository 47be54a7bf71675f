//! The answers of `vet`, its use of time and of earlier counts, and its search for settings.

use std::time::Duration;

use analysis::{Area, Conclusion, Part, Upgrade};
use trial::Result;
use trial::units::Size;

use super::Lab;
use crate::experiment::{Candidate, Experiment, Proposal, Site};
use crate::policy::vet::{Venue, Vetted, vet_at};
use crate::scheduler::Context;

const MGLRU_COSTS: &str = "has_mglru_on = true\nmglru_leaves = 0.7";
/// One count of the disk, and two each of the CPU, the network, memory and mappings.
const BOOTS_OF_A_SIDE: u64 = 9;

impl Venue for Lab {
    fn with<T>(
        &self,
        experiment: &Experiment,
        work: impl FnOnce(Context) -> Result<T>,
    ) -> Result<T> {
        Lab::with(self, experiment, work)
    }
}

/// Each boot takes 5 s.
fn try_vet(lab: &Lab, choose: impl FnOnce(&mut Proposal)) -> Result<Vetted> {
    let side = |name: &str| Candidate {
        system: lab.folder.path().join(name).display().to_string(),
        ..Candidate::default()
    };
    let mut site = Site::default();
    site.cache = Some(Size(32 << 20));
    let mut proposal = Proposal {
        old: side("1.0"),
        new: side("1.1"),
        traffic: Default::default(),
        site,
        time: Duration::from_secs(600),
        tune: false,
        is_fresh: false,
        threshold: None,
    };
    choose(&mut proposal);
    vet_at(lab, &proposal, &|_| {}, &lab.folder.path().join("store"))
}

fn vet_with(lab: &Lab, choose: impl FnOnce(&mut Proposal)) -> Vetted {
    try_vet(lab, choose).unwrap()
}

fn words(upgrade: &Upgrade) -> String {
    let remarks =
        upgrade.remarks(None).into_iter().map(|remark| format!("{}: {}", remark.lead, remark.text));
    Vec::from_iter([upgrade.summary.clone()].into_iter().chain(remarks)).join("\n")
}

fn areas_that(upgrade: &Upgrade, conclusion: Conclusion) -> Vec<Area> {
    upgrade.areas.iter().filter(|one| one.conclusion == conclusion).map(|one| one.area).collect()
}

#[test]
fn each_loss_is_a_regression_in_its_own_area_alone() {
    for (cost, area) in [
        ("instructions = 1.03", Area::Cpu),
        ("connection_instructions = 1.03", Area::Cpu),
        ("reads = 1.06", Area::Disk),
        ("read_bytes = 1.06", Area::Disk),
        ("random_lookups = 1.6", Area::Disk),
        ("download = 1.12", Area::Network),
        ("beside_writers = 1.12", Area::Writes),
        ("connection_memory = 1.12", Area::Memory),
        ("recovery = 1.25", Area::Latency),
    ] {
        let upgrade = vet_with(&Lab::of(&["", &format!("costs.{cost}")]), |_| {}).upgrade;
        assert_eq!(upgrade.conclusion, Conclusion::Regression, "{cost}: {}", words(&upgrade));
        assert_eq!(areas_that(&upgrade, Conclusion::Regression), [area], "{cost}");
        assert_eq!(areas_that(&upgrade, Conclusion::Safe).len(), 5, "{cost}: {}", words(&upgrade));
    }
}

#[test]
fn each_pair_gets_its_conclusion_and_its_reason() {
    use Conclusion::{CannotTell, Regression, Safe};
    for (old, new, conclusion, reason) in [
        ("", "", Safe, "in CPU, disk, network, writes, memory and latency."),
        ("", "costs = { reads = 1.04, instructions = 1.015 }", Safe, "Not tested: many cores"),
        ("", "costs.reads = 0.5", Safe, "and better in disk"),
        (
            "",
            "costs.has_link = false",
            CannotTell,
            "measuring network, where the network was not assessed",
        ),
        ("", "boots = false", Regression, "trials fail: the guest did not boot"),
        ("", "costs.reads = 2", Regression, "as with less read-ahead"),
        ("", "costs.random_lookups = 4", Regression, "only in a mapping with MADV_RANDOM"),
        (
            "scenario_cost = 1",
            "costs.reads = 2\nscenario_cost = 5",
            Regression,
            "only the new kernel has the known fault",
        ),
        (
            "",
            "costs = { instructions = 1.1, read_bytes = 0.5 }",
            Regression,
            "in CPU, and better in disk.\nCause: the trials do not show why.\nLimit: the disk's bandwidth runs out first",
        ),
        (
            "has_mglru_on = false",
            MGLRU_COSTS,
            Regression,
            "from off to on. With the old setting, the change is 0.0%.\nTry: echo n > /sys/kernel/mm/lru_gen/enabled",
        ),
        (
            "has_mglru_on = false",
            "has_mglru_on = true\ncosts.reads = 1.3",
            Regression,
            "with the old setting, the change is still +30.0%",
        ),
        (
            "scheduler = 'bfq'",
            "scheduler = 'none'\ncosts.reads = 1.3",
            Regression,
            "Settings: the I/O scheduler goes from bfq to none",
        ),
    ] {
        let upgrade = vet_with(&Lab::of(&[old, new]), |_| {}).upgrade;
        assert!(
            upgrade.conclusion == conclusion && words(&upgrade).contains(reason),
            "{new}: {}",
            words(&upgrade)
        );
    }
}

#[test]
fn an_old_side_that_does_not_work_is_an_error() {
    let error = try_vet(&Lab::of(&["boots = false", ""]), |_| {}).unwrap_err();
    assert_eq!(error.to_string(), "the old side does not work: the guest did not boot");
}

#[test]
fn a_second_run_measures_only_the_new_side_and_each_experiment_can_be_run_again() {
    let lab = Lab::of(&["", "costs.download = 2"]);
    let run = |is_fresh| {
        let before = lab.fakes.state().boots;
        let vetted = vet_with(&lab, |proposal| proposal.is_fresh = is_fresh);
        assert_eq!(areas_that(&vetted.upgrade, Conclusion::Regression), [Area::Network]);
        (lab.fakes.state().boots - before, vetted)
    };
    assert_eq!(
        [false, false, true].map(|is_fresh| run(is_fresh).0),
        [2, 1, 2].map(|sides| sides * BOOTS_OF_A_SIDE)
    );
    for part in run(false).1.parts {
        let again = Experiment::read(&lab.write("again.toml", &part.experiment)).unwrap();
        let stored = lab.store().benchmarks_of(part.run).unwrap();
        assert!(stored.contains(&again.planned_benches()[0].benchmark()), "{}", part.experiment);
    }
}

#[test]
fn a_kernel_against_itself_is_measured_twice() {
    let lab = Lab::of(&[""]);
    vet_with(&lab, |proposal| proposal.new = proposal.old.clone());
    assert_eq!(lab.fakes.state().boots, 2 * BOOTS_OF_A_SIDE);
}

#[test]
fn with_kvm_and_cores_to_spare_timed_trials_see_what_counts_cannot() {
    for (has_kvm, cores, conclusion) in [
        (true, 8, Conclusion::Regression),
        (false, 8, Conclusion::Safe),
        (true, 2, Conclusion::Safe),
    ] {
        let kvm = format!("has_kvm = {has_kvm}");
        let mut lab = Lab::of(&[&kvm, &format!("{kvm}\ncapacity = 700")]);
        lab.fakes.capacity.cores = cores;
        let upgrade = vet_with(&lab, |_| {}).upgrade;
        assert_eq!(upgrade.conclusion, conclusion, "{}", words(&upgrade));
        assert!(
            upgrade
                .losses()
                .iter()
                .all(|loss| (loss.part, loss.area) == (Part::TimedCpu, Area::Cpu))
        );
        assert_eq!(words(&upgrade).contains("many cores"), conclusion == Conclusion::Safe);
    }
}

fn log(files: u32, reply: &str) -> String {
    let line = |file| {
        format!(
            "::1 - - [05/Mar/2024:10:00:00 +0000] \"GET /{reply:.3}/{file} HTTP/1.1\" {reply}\n"
        )
    };
    (0..files).map(line).collect()
}

#[test]
fn a_verdict_on_too_little_of_a_log_is_no_pass() {
    for (errors, conclusion, reason) in [
        (100, Conclusion::Safe, "1.96% of the log's lines"),
        (5000, Conclusion::CannotTell, "50% of the log's lines"),
    ] {
        let lab = Lab::of(&["", ""]);
        let path = lab.write("log", &(log(5000, "200 100000") + &log(errors, "404 0")));
        let upgrade = vet_with(&lab, |proposal| proposal.traffic.logs = vec![path]).upgrade;
        assert!(
            upgrade.conclusion == conclusion && words(&upgrade).contains(reason),
            "{}",
            words(&upgrade)
        );
    }
}

#[test]
fn the_model_follows_the_log_the_servers_cache_and_the_time() {
    const GIB: u64 = 1 << 30;
    // Each file has 4 MiB.
    for (files, cache, minutes, sizes_mib, remark) in [
        (4096, None, 10, [1024, 2048], "give your server's cache with --cache"),
        (4096, Some(4 * GIB), 10, [1024, 4096], "at a scale of 1 to 4"),
        (4096, Some(64 * GIB), 10, [1024, 8192], "too little to turn 64 GiB over"),
        (4096, Some(4 * GIB), 3, [512, 4096], "m, the model would have 1 GiB"),
        (50, None, 10, [256, 256], "copies of its files"),
    ] {
        let lab = Lab::of(&["", ""]);
        let path = lab.write("log", &log(files, "200 4194304"));
        let upgrade = vet_with(&lab, |proposal| {
            (proposal.traffic.logs, proposal.site.cache) = (vec![path], cache.map(Size));
            proposal.time = Duration::from_secs(60 * minutes);
        })
        .upgrade;
        let model = upgrade.model.as_ref().unwrap();
        assert_eq!([model.cache_mib, model.server_cache_mib], sizes_mib, "{}", words(&upgrade));
        assert!(words(&upgrade).contains(remark), "{}", words(&upgrade));
    }
}

#[test]
fn tuning_joins_what_helps_and_advises_nothing_that_costs_cpu() {
    let tune =
        |new: &str| vet_with(&Lab::of(&["", new]), |proposal| proposal.tune = true).tuning.unwrap();
    let tuning = tune(&format!("{MGLRU_COSTS}\nreopening_leaves = 1.2"));
    assert_eq!(tuning.winner, ["multi-generational LRU off", "no descriptor cache"]);
    assert_eq!(tuning.lines[0], "echo n > /sys/kernel/mm/lru_gen/enabled");
    assert!((0.71..0.72).contains(&tuning.confirmation.unwrap().change.unwrap()));

    let costly = tune("reopening_leaves = 1.2\nreopening_costs = 1.1");
    assert!(costly.winner.is_empty() && costly.drawback.unwrap().area == Area::Cpu);
    let nothing = tune("has_mglru_on = true");
    assert!(nothing.winner.is_empty() && nothing.tried.len() == 4, "{nothing:?}");
}
