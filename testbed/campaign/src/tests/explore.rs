use std::path::Path;
use std::time::Duration;

use probes::Scenario;
use trial::{ErrorKind, Result};

use super::Lab;
use super::track::TRACKING;
use crate::experiment::Experiment;
use crate::policy::explore::explore_in;
use crate::policy::track::track_in;
use crate::{Difference, Exploration, Explored, Tracking};

/// Each of `quirks` is an effect, and then the words of the patterns that it shows in.
fn kernel(quirks: &[&[&str]]) -> String {
    let table =
        |quirk: &&[&str]| format!("[[quirks]]\ndoes = {:?}\non = {:?}\n", quirk[0], &quirk[1..]);
    quirks.iter().map(table).collect()
}

fn lasting(minutes: u64) -> Exploration {
    Exploration { time: Duration::from_secs(60 * minutes), ..Exploration::default() }
}

fn explore(lab: &Lab, exploration: &Exploration) -> Result<Explored> {
    let file = lab.write("targets.toml", "[[target]]\nkind = 'vm'\nkernel = '1.*'");
    lab.with(&Experiment::to_explore(&file, false)?, |context| explore_in(context, exploration))
}

fn outline(explored: &Explored) -> Vec<String> {
    let line = |found: &Difference| {
        format!("{} {} {:?} {}", found.worse, found.metric, found.calls, found.steps)
    };
    let mut lines: Vec<_> = explored.differences.iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn each_cause_is_one_shrunk_difference_with_its_files_and_its_trials() {
    let old = kernel(&[&["reads-thrice", "sendfile"]]);
    let lab = Lab::of(&[&old, &kernel(&[&["reads-thrice", "madvise data sequential", "touch"]])]);
    let explored = explore(&lab, &lasting(3)).unwrap();
    assert_eq!(
        outline(&explored),
        [r#"1.0 pages-read {"sendfile"} 1"#, r#"1.1 pages-read {"madvise", "mmap"} 2"#]
    );
    assert!(!explored.passes() && (150.0..=180.0).contains(&explored.seconds), "{explored:?}");
    assert!(explored.notices.iter().any(|notice| notice.starts_with("No pattern under eviction")));

    let stored = lab.store().results_of_run(explored.run).unwrap();
    for found in &explored.differences {
        assert_eq!(found.ratio, Some(3.0));
        assert_eq!(Scenario::parse(Path::new("s"), &found.scenario).unwrap().code(), found.code);
        assert!(found.mail.contains("3 times as costly") && found.mail.ends_with(&found.program));
        for results in &stored {
            let has_it = results.found().iter().any(|finding| finding.code == found.code);
            assert_eq!(has_it, results.label == found.worse);
        }
    }
}

#[test]
fn a_difference_tells_its_file_system_and_the_ways_of_reading_that_show_it() {
    let on_xfs = ["reads-thrice", "xfs", "order=backward"];
    let quirks = ["pread ", "sendfile "].map(|call| [&on_xfs[..], &[call]].concat());
    let lab = Lab::of(&["", &kernel(&[&quirks[0], &quirks[1]])]);
    let explored = explore(&lab, &lasting(3)).unwrap();
    let found = explored.differences.iter().find(|found| found.calls == ["read"].into()).unwrap();
    assert_eq!(found.file_system, Some(probes::search::OtherFileSystem::Xfs));
    assert_eq!(found.also_with, ["sendfile"]);
    assert!(found.description.starts_with("On xfs, ") && found.mail.contains("file_system = xfs"));
}

#[test]
fn what_does_not_come_back_in_a_fresh_boot_and_in_every_run_is_no_difference() {
    for effect in ["reads-thrice-at-first", "reads-thrice-at-times"] {
        let lab = Lab::of(&["", &kernel(&[&[effect, "touch"]])]);
        let explored = explore(&lab, &lasting(2)).unwrap();
        assert!(explored.passes() && explored.patterns > 100, "{explored:?}");
        assert!(lab.fakes.state().boots >= 4, "{effect} gave no lead");
    }
}

#[test]
fn a_fault_under_eviction_takes_time_and_two_more_boots() {
    let lab = Lab::of(&["", &kernel(&[&["reads-thrice", "touch hot"]])]);
    assert!(explore(&lab, &lasting(2)).unwrap().passes());
    let boots = lab.fakes.state().boots;
    let explored = explore(&lab, &lasting(5)).unwrap();
    assert!(lab.fakes.state().boots >= boots + 6 && explored.seconds <= 300.0, "{explored:?}");
    assert!(explored.differences[0].scenario.contains("*cache\n"), "{explored:?}");
    assert!(explored.differences.iter().all(|found| found.calls.contains("mmap")));
}

#[test]
fn a_built_in_scenario_covers_a_difference_only_if_the_worse_side_alone_has_its_fault() {
    let quirk = kernel(&[&["reads-thrice", "touch"]]);
    for (old_cost, uses_catalogue, cover) in
        [(1, true, Some("mapped-readaround-waste")), (5, true, None), (1, false, None)]
    {
        let lab = Lab::of(&[
            &format!("scenario_cost = {old_cost}"),
            &format!("scenario_cost = 5\n{quirk}"),
        ]);
        let explored = explore(&lab, &Exploration { uses_catalogue, ..lasting(1) }).unwrap();
        assert_eq!(explored.differences[0].covered_by.as_deref(), cover);
    }
}

#[test]
fn one_kernels_ways_of_reading_are_each_others_controls() {
    let lab = Lab::of(&[&kernel(&[&["reads-thrice", "sendfile-nonblocking"]])]);
    let explored = explore(&lab, &lasting(1)).unwrap();
    assert_eq!(outline(&explored), [r#"1.0 by sendfile-nonblocking pages-read {"sendfile"} 1"#]);
    assert!(explored.differences[0].scenario.contains("control: count pread"));

    let explored = explore(&Lab::of(&[&kernel(&[&["reads-thrice"]])]), &lasting(1)).unwrap();
    assert_eq!(explored.differences[0].better.as_deref(), Some("the cache model"));
}

#[test]
fn spare_cores_go_to_more_crews_which_find_the_same() {
    let mut lab = Lab::of(&["", &kernel(&[&["reads-thrice", "sendfile"]])]);
    lab.fakes.capacity.cores = 7;
    let explored = explore(&lab, &lasting(3)).unwrap();
    assert_eq!(outline(&explored), [r#"1.1 pages-read {"sendfile"} 1"#]);
    assert_eq!(lab.fakes.state().most_up, 6);
    let runs = lab.store().results_of_run(explored.run).unwrap();
    let third_crew = runs[0].measurement(
        &trial::Benchmark::new("explore", [("kind".into(), "explore".into())].into()),
        3,
    );
    assert!(third_crew.unwrap().value("pattern_runs").unwrap() > 100.0);
}

#[test]
fn among_several_kernels_a_difference_is_put_where_it_began() {
    let faulty = kernel(&[&["reads-thrice", "sendfile"]]);
    let explored = explore(&Lab::of(&["", "", &faulty, &faulty]), &lasting(2)).unwrap();
    let [found] = &explored.differences[..] else { panic!("{explored:?}") };
    assert_eq!(
        (&*found.worse, found.better.as_deref(), found.counts.len()),
        ("1.2", Some("1.1"), 4)
    );
}

#[test]
fn a_panic_is_a_finding_with_its_pattern_and_the_search_goes_on() {
    let lab = Lab::of(&["", &kernel(&[&["panics", "fsync"], &["reads-thrice", "sendfile"]])]);
    let explored = explore(&lab, &lasting(3)).unwrap();
    let crash = &explored.differences[0];
    assert_eq!([&*crash.worse, &*crash.metric], ["1.1", "crash"]);
    assert!(crash.scenario.contains("fsync") && crash.program.contains("fsync(fd("));
    assert!(crash.description.contains("and again in another boot: Kernel panic"), "{crash:?}");
    assert!(explored.differences.iter().any(|found| found.metric == "pages-read"), "{explored:?}");
}

#[test]
fn an_interrupted_run_goes_on_with_its_leads_and_its_time() {
    let quirks =
        kernel(&[&["reads-thrice", "sendfile"], &["is-interrupted-at-first", "hole", "fsync"]]);
    let lab = Lab::of(&["", &quirks]);
    assert_eq!(explore(&lab, &lasting(3)).unwrap_err().kind(), ErrorKind::Interrupted);
    let explored = explore(&lab, &lasting(3)).unwrap();
    assert_eq!((explored.run, outline(&explored).len()), (1, 1));
    assert_eq!(lab.fakes.state().clock.as_secs_f64(), explored.seconds);
    assert!(explored.seconds <= 180.0);
    assert_eq!(explore(&lab, &lasting(1)).unwrap().run, 2);
}

#[test]
fn a_lead_that_cannot_be_counted_again_is_a_doubt() {
    let lab = Lab::of(&["", &kernel(&[&["reads-thrice", "sendfile"], &["cannot-count-later"]])]);
    let explored = explore(&lab, &lasting(1)).unwrap();
    assert!(explored.differences.is_empty() && !explored.passes(), "{explored:?}");
    assert!(explored.doubts[0].contains("could not be checked: 1.1 takes 3 times"), "{explored:?}");
}

#[test]
fn a_search_that_counted_nothing_does_not_pass() {
    for (system, cause) in [
        (&*kernel(&[&["cannot-count"]]), "on 1.1, its disk is busy"),
        ("boots = false", "1.1 cannot be explored"),
    ] {
        let lab = Lab::of(&["", system]);
        let error = explore(&lab, &lasting(1)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        lab.write("1.1", "");
        assert!(explore(&lab, &lasting(1)).unwrap().passes());
    }
}

#[test]
fn track_fails_only_where_a_new_kernel_is_the_worse_and_keeps_its_latest_results() {
    let lab = Lab::of(&[&kernel(&[&["reads-thrice", "sendfile"]]), ""]);
    let tracking = Tracking { explore: Some(lasting(1)), ..TRACKING };
    let track =
        || lab.campaign("load.rates = [500]", |context| track_in(context, &tracking)).unwrap();
    let mended = track();
    assert!(
        mended.unaccepted.is_empty() && mended.explored[0].differences.len() == 1,
        "{mended:?}"
    );

    lab.write("1.2", &kernel(&[&["reads-thrice", "touch"]]));
    let broken = track();
    assert!(
        broken.conclusion() == analysis::Conclusion::Regression
            && broken.explored[0].sides == ["1.1", "1.2"],
        "{broken:?}"
    );
    assert_eq!(lab.store().select("1.2").unwrap().run, broken.runs[0]);
}

impl Explored {
    fn passes(&self) -> bool {
        self.differences.is_empty() && self.doubts.is_empty()
    }
}

#[test]
fn a_pattern_that_costs_only_instructions_is_shrunk_and_told_with_perf() {
    let lab = Lab::of(&["", &kernel(&[&["takes-thrice-the-instructions", "sendfile"]])]);
    let file = lab
        .write("counted.toml", "[[target]]\nkind = 'vm'\nkernel = '1.*'\nclock = 'instructions'");
    let experiment = Experiment::to_explore(&file, false).unwrap();
    let explored = lab.with(&experiment, |context| explore_in(context, &lasting(2))).unwrap();
    assert_eq!(outline(&explored), [r#"1.1 instructions {"sendfile"} 1"#]);
    let Difference { scenario, program, mail, .. } = &explored.differences[0];
    assert!(scenario.contains("judge instructions"), "{scenario}");
    assert!(
        [program, mail].iter().all(|text| text.contains("perf stat -e instructions")),
        "{mail}"
    );
}
