//! Reading scenario files.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::scenario;
use crate::Scenario;
use crate::scenario::outcome::System;

const SOUND: &str = "scenario mine
files a 4 of 1MiB
test: fadvise a random
count read a
judge pages-read found=3x clear=1.5x
";

fn complaint(text: &str) -> String {
    Scenario::parse(Path::new("s"), text).unwrap_err().to_string()
}

#[test]
fn every_built_in_scenario_is_named_as_its_file_and_explains_itself() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios")).unwrap() {
        let path = entry.unwrap().path();
        let scenario = Scenario::named(&path).unwrap();
        assert_eq!(path.file_stem().unwrap(), scenario.code());
        assert_eq!(Scenario::built_in(scenario.code()).unwrap().text(), scenario.text());
        scenario.check_limits(u64::MAX).unwrap();
        for notes in scenario.cases.iter().map(|case| &case.notes) {
            let all = [&notes.means, &notes.hits, &notes.control, &notes.workaround];
            assert!(all.iter().all(|note| !note.is_empty()), "{path:?}");
        }
    }
    assert!(crate::FINDINGS.iter().all(|code| Scenario::built_in(code).is_some()));
}

#[test]
fn what_is_told_on_freebsd_names_nothing_of_linuxs() {
    let on = |system: &str| trial::Facts::from([("kernel.name".into(), system.into())]);
    let told = |scenario: &Scenario, system| {
        let notes = scenario.cases.iter().map(|case| scenario.as_told_on(system, case).notes);
        String::from_iter(notes.flat_map(|all| [all.means, all.hits, all.workaround, all.look_at]))
    };
    for scenario in Scenario::catalogue().iter().filter(|one| one.is_for(&on("FreeBSD"))) {
        let text = told(scenario, System::FreeBSD);
        for word in ["Linux", "generational", "folio", "read_ahead_kb", "mm/", "readahead(2)"] {
            assert!(!text.contains(word), "{}: {word}", scenario.code());
        }
    }
    let adapting = told(Scenario::built_in("slow-to-adapt").unwrap(), System::Linux);
    assert!(adapting.contains("news event; on Linux, with multi-generational LRU on"));
    let advice = ["willneed-cut-short", "willneed-ignored"].map(|code| {
        ["Linux", "FreeBSD"].map(|system| Scenario::built_in(code).unwrap().is_for(&on(system)))
    });
    assert_eq!(advice, [[true, false], [false, true]]);
}

#[test]
fn a_users_step_that_can_have_no_effect_is_refused() {
    let read = |steps: &str| {
        let text = format!(
            "scenario s\nfiles a 2 of 1MiB\n{}\njudge pages-read found=3x clear=2x",
            steps.replace("; ", "\n")
        );
        Scenario::parse_users(Path::new("s"), &text).map(drop).map_err(|error| error.to_string())
    };
    for (steps, complaint) in [
        ("test: madvise a random; count touch a", "ends when the file is closed"),
        ("keep a; test: fadvise a random; reopen a; count read a", "ends when the file is closed"),
        ("each a; count read a; test: fadvise a noreuse; end", "ends when the file is closed"),
        ("keep a; count read a; test: fadvise a random", "no later step uses"),
        ("test: pread a from=1MiB; count read a", "past the end"),
        ("test: stat a; count parallel; read a; write a; end", "two threads use `a`"),
        ("test: stat a; count parallel; read a; end", "give 2 to 8"),
        ("test: stat a; parallel; count read a; allocate 1M; end", "counted together"),
        ("test: stat a; count parallel; read a; release; end", "move it out"),
        ("test: stat a; count each a; parallel; read a; allocate 1M; end; end", "cannot share"),
        ("test: repeat 5; allocate 1G; end; count read a", "it allocates 5 GiB"),
        ("test: stat a take=2k; count read a", "or their total size"),
        ("test: stat a; count read a; judge refaults found=3x clear=2x", "one `judge`"),
    ] {
        assert!(read(steps).unwrap_err().contains(complaint), "{steps}");
    }
    for steps in [
        "keep a; test: fadvise a random; count read a",
        "test: repeat 5; allocate 1G; release; end; count read a",
        "each a; test: fadvise a random; count read a; end",
        "keep a; repeat 2; count read a; test: fadvise a random; end",
        "keep a; fadvise a random; control: reopen a; count read a",
        "test: fadvise a willneed; count read a from=1020KiB",
    ] {
        assert_eq!(read(steps), Ok(()), "{steps}");
    }
}

#[test]
fn a_judge_may_say_which_way_is_worse() {
    let counts = crate::scenario::outcome::Counts { test: 80.0, control: 10.0 };
    let cost = |way| {
        scenario(&SOUND.replace("scenario mine\n", "").replace("found=", &format!("{way} found=")))
            .cases[0]
            .rule
            .cost(counts)
    };
    assert_eq!(["", "worse=more", "worse=fewer"].map(cost), [8.0, 8.0, 0.125]);
}

#[test]
fn a_mistake_is_shown_with_its_place_and_its_fix() {
    let deep = "repeat 2\n".repeat(7);
    let long = "stat a\n".repeat(100);
    for (right, wrong, place, fix) in [
        ("scenario mine\n", "", "1, column 1", "add a line such as `scenario"),
        ("mine", "../Mine", "1, column 10", "a name is a small letter"),
        ("4 of", "4", "2, column 11", "like `files hot 16 of 1MiB`"),
        ("4 of", "0 of", "2, column 9", "give 1 or more"),
        ("1MiB", "1 MiB", "2, column 16", "one word too many"),
        ("1MiB", "0.001*cache", "2, column 14", "like 0.4*cache"),
        ("1MiB", "0", "3, column 15", "suits only `stat`"),
        ("4 of 1MiB", "1MiB of 0", "2, column 17", "above zero"),
        ("1MiB", "2GiB", "1, column 1", "the limit is 4 GiB"),
        ("4 of 1MiB", "200000 of 1", "1, column 1", "the limit is 100,000"),
        ("test:", "test,contrl:", "3, column 6", "the nearest is `control`"),
        ("test: ", "", "5, column 1", "the test and its control are the same"),
        ("test: ", "control ", "3, column 1", "unknown word `control`"),
        ("fadvise a random", "madvise a noreuse", "3, column 17", "only `fadvise`"),
        ("a random", "a", "3, column 16", "the advice is missing"),
        ("count read", "read", "5, column 1", "put `count` before"),
        ("count", "test: count", "5, column 1", "no step of the control is counted"),
        ("count read a", "control: each a\ncount read a\nend", "7, column 1", "of the test"),
        ("count", "workaround: stat a\ntest,control: count", "6, column 1", "of the workaround"),
        ("read a", "raed a", "4, column 7", "the nearest is `read`"),
        ("read a", "read /etc/passwd", "4, column 12", "unknown group"),
        ("read a", "read a strid=4K", "4, column 14", "the nearest is `stride`"),
        ("read a", "read a stride=0", "4, column 21", "above zero"),
        ("read a", "read a block=1G", "4, column 20", "to 16MiB"),
        ("read a", "read a from=1 from=2", "4, column 21", "given twice"),
        ("read a", "read a advance=4K", "4, column 22", "inside a `repeat`"),
        ("read a", "read a calls=4000000000", "1, column 1", "the calls number"),
        ("read a", "repeat 3\nread a", "4, column 7", "never ends"),
        ("read a", "read a\nend", "5, column 1", "closes a `repeat`"),
        ("read a", "repeat 3\ncount read a\nend", "5, column 1", "counted already"),
        ("read a", "each a\nread a take=2\nend", "5, column 13", "move this there"),
        ("read a", "each a\nreopen a\nend\n", "5, column 8", "after its `end`"),
        ("read a", "repeat 1000000\nrepeat 1000000\nend\nend", "1, column 1", "the calls number"),
        ("read a", &deep, "10, column 1", "at most 6 deep"),
        ("read a", &long, "103, column 1", "at most 100 steps"),
        ("read a", "enter x", "4, column 13", "declare one above"),
        ("count", "cgroup a/b\ncount", "4, column 8", "its parent"),
        ("count", "cgroup ../up\ncount", "4, column 8", "a name is"),
        ("pages-read", "pages-cached", "5, column 1", "add `count mincore"),
        ("found=3x", "found=1.2x", "5, column 1", "the first the larger"),
        ("found=3x", "found=NaNx", "5, column 24", "like 2.5x"),
        ("1MiB", "1MiB hole=4KiB", "2, column 24", "a whole number of MiB"),
        ("test:", "files b same-as c\ntest:", "3, column 17", "unknown group"),
        ("a random", "a random block=4K", "3, column 24", "unknown option `block`"),
        ("found=3x", "sound=1M against=1M found=3x", "5, column 35", "remove `sound`"),
        (
            "judge pages-read",
            "control: stat a\njudge pages-read against=1M",
            "6, column 1",
            "no control is run",
        ),
        ("judge", "# judge", "1, column 1", "nothing is judged"),
    ] {
        let error = complaint(&SOUND.replacen(right, wrong, 1));
        assert!(
            error.starts_with(&format!("s, line {place}:")) && error.contains(fix),
            "{wrong}: {error}"
        );
    }
    assert!(complaint("").contains("begins with its name"));
}

#[test]
fn a_large_cache_can_take_a_scenario_beyond_its_limits() {
    let growing = scenario(
        "files a 10*cache of 1M\ncount read a\ntest: stat a\njudge refaults found=2x clear=1x",
    );
    assert_eq!(growing.check_limits(48 << 20), Ok(()));
    assert!(
        growing
            .check_limits(500 << 20)
            .unwrap_err()
            .to_string()
            .contains("with a cache of 500 MiB")
    );
}

#[test]
fn only_what_changes_a_count_is_in_the_essence() {
    let essence = |text: &str| Scenario::parse(Path::new("s"), text).unwrap().essence();
    let dressed = SOUND.replace("\ncount", " # why\nmeans Bad.\n\n\tcount  ");
    assert_eq!(essence(&dressed), essence(SOUND));
    assert_ne!(essence(&SOUND.replace("random", "normal")), essence(SOUND));
}

/// Trials pool by the essence, so a store's would be cut off from later ones if it changed.
#[test]
fn a_frozen_scenario_keeps_its_faults_and_its_essence() {
    let text = include_str!("frozen/declarations.scenario");
    let scenario = Scenario::parse(Path::new("s"), text).unwrap();
    let read = Vec::from_iter(scenario.faults().chain([scenario.essence()])).join("\n");
    assert_eq!(read, include_str!("frozen/declarations.read"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_edit_of_a_scenario_causes_a_panic(
        which: prop::sample::Index,
        place: prop::sample::Index,
        cut in 0..40_usize,
        insert in "[ \n#:,=*/é.0-9a-z]{0,6}",
    ) {
        let mut text = which.get(Scenario::catalogue()).text().to_owned();
        let start = place.index(text.len());
        text.replace_range(start..text.len().min(start + cut), &insert);
        match Scenario::parse(Path::new("s"), &text) {
            Ok(scenario) => prop_assert_eq!(scenario.check_limits(0), Ok(())),
            Err(error) => prop_assert!(error.to_string().starts_with("s, line ")),
        }
    }
}
