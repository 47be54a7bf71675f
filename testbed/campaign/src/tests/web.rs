//! The rate ladder, searches, and the doubts and findings of web trials.

use analysis::{Conclusion, Rank, Summary};
use trial::codes;

use super::Lab;
use crate::experiment::Experiment;
use crate::policy::run::run_in;

fn summary(system: &str, keys: &str) -> Summary {
    Summary::of(&Lab::of(&[system]).run(&format!("repeats = 1\n{keys}")).unwrap())
}

fn rates(summary: &Summary) -> Vec<&str> {
    summary.results.iter().map(|row| row.parameters["rate"].as_str()).collect()
}

#[test]
fn the_ladder_spans_half_to_twice_the_capacity_and_later_runs_keep_it() {
    let lab = Lab::of(&["scatter = 0"]);
    let ladder = ["500", "1000", "1500", "2000"];
    assert_eq!(rates(&Summary::of(&lab.run("repeats = 1").unwrap())), ladder);
    lab.write("1.0", "capacity = 9000");
    assert_eq!(rates(&Summary::of(&lab.run("repeats = 1").unwrap())), ladder);
}

#[test]
fn the_ladder_stays_below_the_generators_limit_and_says_so() {
    let lab = Lab::of(&["scatter = 0\ngenerator_limit = 1500"]);
    assert_eq!(rates(&Summary::of(&lab.run("repeats = 1").unwrap())), ["120", "250", "380", "500"]);
    assert!(lab.store().run(1).unwrap().about.notices[0].contains("The rates stop at 500"));

    for (system, cause) in
        [("generator_limit = 1", "keeps falling behind"), ("boots = false", "did not boot")]
    {
        let error = Lab::of(&[system]).run("").unwrap_err().to_string();
        assert!(error.contains("cannot find rates") && error.contains(cause), "{error}");
    }
}

#[test]
fn each_doubt_and_finding_has_its_own_cause() {
    for (system, expected) in [
        ("", None),
        ("reads_over_lru = 1.15", None),
        ("reads_over_lru = 1.21", Some(codes::WORSE_THAN_LRU)),
        ("reads_over_lru = 1.2001\nfailed_share = 0.01", Some(codes::WORSE_THAN_LRU)),
        ("reads_over_lru = 1.2001\nfailed_share = 0.02", None),
        ("reads_over_lru = 1.21\nwritten = 1", Some(codes::WORSE_THAN_LRU)),
        ("reads_over_lru = 1.21\nwritten = 8", Some(codes::CACHE_TAKEN)),
        ("qemu_wait = 0.05", None),
        ("qemu_wait = 0.3", Some(codes::HOST_BUSY)),
        ("other_reads = 0.09", None),
        ("other_reads = 0.2", Some(codes::OTHER_DISK_READS)),
        ("cpu_share = 0.95", None),
        ("emulated = true", None),
        ("emulated = true\ncpu_share = 0.95", Some(codes::EMULATED_CPU_BOUND)),
    ] {
        let notes = summary(system, "load.rates = [100]").notes;
        let codes: Vec<_> = notes.iter().map(|note| note.code.as_str()).collect();
        assert_eq!(codes, expected.as_slice(), "{system}");
    }
}

#[test]
fn the_report_draws_the_miss_curve_wherever_the_model_holds() {
    for (failed_share, is_drawn) in [(0.0, true), (0.005, true), (0.02, false)] {
        let lab = Lab::of(&[&format!("failed_share = {failed_share}")]);
        let results = lab.run("repeats = 1\nload.rates = [100]").unwrap();
        let page = analysis::report(&lab.store(), results, None).unwrap();
        assert_eq!(page.contains("What ideal caches"), is_drawn, "{failed_share}");
    }
}

#[test]
fn a_search_that_the_generator_cuts_short_is_invalid() {
    let search = |system| summary(system, "load.rates = 'search'\nload.require = ['p99<10ms']");
    let whole = search("capacity = 3000\nscatter = 0");
    let highest = whole.results[0].metrics["highest_rate_rps"].mean;
    assert!((2900.0..=3000.0).contains(&highest) && whole.notes.is_empty(), "{whole:?}");

    let short = search("capacity = 3000\ngenerator_limit = 2500");
    assert_eq!((short.trials.invalid, short.notes[0].code.as_str()), (1, codes::SEARCH_CUT_SHORT));
}

#[test]
fn an_invalid_trial_is_tried_again_within_bounds_and_counted() {
    for (system, valid, repeated) in
        [("hiccups = [1, 2]", 3, 2), ("hiccups = [1, 2, 3]", 2, 2), ("generator_limit = 1", 0, 2)]
    {
        let lab = Lab::of(&[system]);
        let counts = lab.run("repeats = 3\nload.rates = [100]").unwrap()[0].counts();
        assert_eq!(
            (counts.total(), counts.valid, counts.repeated),
            (3, valid, repeated),
            "{system}"
        );
        assert_eq!((lab.fakes.state().boots, lab.store().run(1).unwrap().trials), (5, counts));
    }
}

#[test]
fn no_ladder_is_made_of_rates_that_an_emulated_cpu_bounds() {
    let error = Lab::of(&["emulated = true\ncpu_share = 0.95"]).run("").unwrap_err().to_string();
    assert!(error.contains("the emulated CPU is always busy"), "{error}");
    let lab = Lab::of(&["scatter = 0\nemulated = true\ncpu_follows_load = true"]);
    let summary = Summary::of(&lab.run("repeats = 1").unwrap());
    assert_eq!((rates(&summary), summary.notes.len()), (vec!["120", "250", "380", "500"], 0));
    assert!(lab.store().run(1).unwrap().about.notices[0].contains("disk = \"auto\""));
}

fn one_target(lab: &Lab, keys: &str) -> trial::Result<Experiment> {
    let load = "fileset.size = '256M'\nrepeats = 3\nload = { warmup = 0, rates = [2000] }";
    Experiment::read(
        &lab.write("one.toml", &format!("{load}\n[[target]]\nkind = 'vm'\nkernel = '1.0'\n{keys}")),
    )
}

#[test]
fn a_disk_is_sized_once_and_later_runs_keep_it() {
    let lab = Lab::of(&[""]);
    let experiment = one_target(&lab, "cache = '32M'\ndisk = 'auto'").unwrap();
    for (run, trials) in [(1, 1 + 3), (2, 1 + 6)] {
        lab.with(&experiment, |context| run_in(context, false)).unwrap();
        assert_eq!(lab.fakes.state().boots, trials);
        assert_eq!(lab.store().run(run).unwrap().about.disk.unwrap()["iops"], 110);
    }
}

#[test]
fn lists_in_a_target_are_swept_and_ranked() {
    let lab = Lab::of(&["mglru_leaves = 0.7"]);
    let keys = "cache = ['32M', '48M']\nappend = ['']\nset = { '/sys/kernel/mm/lru_gen/enabled' = ['y', 'n'] }";
    let experiment = one_target(&lab, keys).unwrap();
    let all = lab
        .with(&experiment, |context| run_in(context, false))
        .and_then(|run| lab.store().results_of_run(run))
        .unwrap();
    let ranks = Rank::all_of(&lab.store(), &all, None).unwrap();
    assert!(
        experiment.is_swept()
            && ranks[..2].iter().all(|rank| rank.label.ends_with("M,lru_gen=n/1.0")),
        "{ranks:?}"
    );
    let verdicts = Vec::from_iter(ranks.iter().map(|rank| rank.against_best));
    assert_eq!(
        verdicts,
        [
            None,
            Some(Conclusion::NoChange),
            Some(Conclusion::Regression),
            Some(Conclusion::Regression)
        ]
    );

    for (keys, place) in [
        ("cache = ['32M', 'big']", "line 7, column 17"),
        ("cache = []", "line 7, column 9"),
        ("cache = ['32M', '9']", "line 7"),
    ] {
        let error = one_target(&lab, keys).unwrap_err().to_string();
        assert!(error.contains(place), "{error}");
    }
}
