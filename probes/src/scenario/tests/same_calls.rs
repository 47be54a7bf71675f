//! The interpreter and the printed C make the same calls, as a library preloaded into each sees them.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use strum::VariantNames;

use super::{NoGauges, compile, folder_on_disk};
use crate::scenario::c;
use crate::scenario::outcome::System;
use crate::scenario::pattern::{Advice, Call, Order};
use crate::{Scenario, Stage};

const SCENARIOS: usize = 24;
const GROUPS: &[&str] = &["a", "b", "c", "far", "twin"];
const THIS_TEST: &str =
    "scenario::tests::same_calls::the_interpreter_and_the_program_make_the_same_calls";

fn option(key: &'static str, values: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop::option::of(select(values))
        .prop_map(move |value| value.map_or(String::new(), |value| format!(" {key}={value}")))
}

fn selection() -> impl Strategy<Value = String> {
    vec![option("take", &["1", "4", "100KiB", "0.01*cache"]), option("pick", Order::VARIANTS)]
        .prop_map(|all| all.concat())
}

fn part() -> impl Strategy<Value = String> {
    let options = vec![
        option("from", &["0", "5000", "0.01*cache", "1MiB"]),
        option("advance", &["12KiB"]),
        option("span", &["9KiB", "0.02*cache"]),
    ];
    options.prop_map(|all| all.concat())
}

fn simple_step() -> impl Strategy<Value = String> {
    let sweep = vec![
        option("block", &["1000", "4KiB", "100KiB"]),
        option("stride", &["3000", "64KiB"]),
        option("calls", &["1", "7"]),
        option("order", Order::VARIANTS),
    ];
    let rest = prop_oneof![
        6 => (select(Call::VARIANTS), sweep, part()).prop_map(|(call, options, part)| (call, options.concat() + &part)),
        3 => (select(&["fadvise", "madvise"][..]), select(Advice::VARIANTS), prop_oneof![Just(String::new()), part()])
            .prop_map(|(verb, advice, part)| (verb, format!(" {advice}{part}"))),
        3 => select(&["evict", "fsync", "stat", "mincore", "keep", "reopen"][..]).prop_map(|verb| (verb, String::new())),
    ];
    let chosen = prop_oneof![Just(String::new()), selection()];
    (rest, select(GROUPS), chosen)
        .prop_map(|((verb, rest), group, chosen)| format!("{verb} {group}{rest}{chosen}"))
}

fn line() -> impl Strategy<Value = String> {
    let lead = select(
        &["", "", "", "count ", "test: ", "control: count ", "test,workaround: ", "workaround: "][..],
    );
    let step = prop_oneof![
        16 => simple_step(),
        1 => select(&["allocate 77KiB", "release"][..]).prop_map(String::from),
        3 => prop::collection::vec(simple_step(), 2..4).prop_map(|steps| format!("parallel\n{}\nend", steps.join("\n"))),
        2 => (1..4).prop_map(|rounds| format!("repeat {rounds}")),
        2 => (select(GROUPS), selection()).prop_map(|(group, chosen)| format!("each {group}{chosen}")),
    ];
    prop_oneof![8 => (lead, step).prop_map(|(lead, step)| format!("{lead}{step}")), 1 => Just("end".into())]
}

/// Takes each line that the language allows where it falls. A stat of `mark` brackets each run's log.
fn scenario_of(seed: u32, lines: &[String]) -> Scenario {
    let parse = |steps: &str, open_blocks: usize| {
        let text = format!(
            "scenario trial\nseed {seed}\nfiles mark 1 of 1\nfiles a 1 of 0.03*cache\nfiles b 3 of 50000\nfiles twin same-as b\nfiles c 20KiB of 4KiB\n\
             files far 1 of 70000 hole=4GiB\n\
             stat mark\ncount stat a\ntest: stat b\n{steps}{}stat mark\njudge major-faults found=1000x clear=999x",
            "end\n".repeat(open_blocks)
        );
        Scenario::parse(Path::new("s"), &text).ok()
    };
    let whole = |steps: &str| (0..3).find_map(|open_blocks| parse(steps, open_blocks));
    let steps = lines.iter().fold(String::new(), |steps, line| {
        Some(format!("{steps}{line}\n")).filter(|longer| whole(longer).is_some()).unwrap_or(steps)
    });
    whole(&steps).unwrap()
}

fn spy_in(folder: &Path) -> PathBuf {
    compile(include_str!("spy.c"), folder, "spy", &["-shared", "-fPIC", "-ldl"])
}

fn interpreter_of(scenario: &str) -> Command {
    let mut interpreter = Command::new(std::env::current_exe().unwrap());
    interpreter.args(["--exact", THIS_TEST]).env("SPY_SCENARIO", scenario);
    interpreter
}

fn log_of(mut command: Command, spy: &Path, log: &Path) -> String {
    let output = command.env("LD_PRELOAD", spy).env("SPY_LOG", log).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = std::fs::read_to_string(log).unwrap();
    std::fs::remove_file(log).unwrap();
    text
}

#[test]
fn the_interpreter_and_the_program_make_the_same_calls() {
    // The interpreter's side is this very test, started again under the spy.
    if let Ok(text) = std::env::var("SPY_SCENARIO") {
        let (folder, stop) = (folder_on_disk(), AtomicBool::new(false));
        let scenario = Scenario::parse(Path::new("s"), &text).unwrap();
        scenario.run(&Stage::new(folder.path(), &NoGauges, &stop)).unwrap();
        return;
    }
    let folder = folder_on_disk();
    let spy = spy_in(folder.path());
    let (mut runner, mut kinds) = (TestRunner::deterministic(), BTreeSet::new());
    let strategy = (1..u32::MAX, prop::collection::vec(line(), 20..40));
    // Containers often forbid it.
    let has_uring = crate::sys::Ring::new().is_ok();
    for _ in 0..SCENARIOS {
        let (seed, mut lines) = strategy.new_tree(&mut runner).unwrap().current();
        lines.retain(|line| has_uring || !line.contains("uring-read"));
        let scenario = scenario_of(seed, &lines);
        let source = c::program("trial", &scenario.cases[0], 0, System::Linux);
        let mut program = Command::new(compile(&source, folder.path(), "program", &[]));
        program.arg(folder.path());

        let [printed, interpreted] = [program, interpreter_of(scenario.text())]
            .map(|side| log_of(side, &spy, &folder.path().join("log")));
        let difference =
            printed.lines().zip(interpreted.lines()).enumerate().find(|(_, (a, b))| a != b);
        assert!(printed == interpreted, "{difference:?}\n{}", scenario.text());
        kinds.extend(printed.lines().filter_map(|line| line.split(' ').next()).map(String::from));
    }
    assert_eq!(kinds.remove("uring"), has_uring);
    let all = "allocate close count direct end fadvise fsync madvise mincore mmap munmap open pread preadv2 \
               pwrite pwritev2 read release sendfile stat thread touch";
    assert_eq!(Vec::from_iter(kinds).join(" "), all);
}

/// The files in `frozen` are never edited: users' scenarios must keep their meaning, random orders included.
#[test]
fn a_frozen_scenario_makes_the_calls_that_it_always_made() {
    let folder = folder_on_disk();
    let interpreter = interpreter_of(include_str!("frozen/steps.scenario"));
    let calls = log_of(interpreter, &spy_in(folder.path()), &folder.path().join("log"));
    assert_eq!(calls, include_str!("frozen/steps.calls"));
}
