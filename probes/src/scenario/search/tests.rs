use std::collections::BTreeSet;

use fileset::Random;
use strum::{VariantArray, VariantNames};

use super::*;
use crate::scenario::pattern::{Advice, Call, Order};
use crate::scenario::tests::{compile, folder_on_disk};

/// Fresh sketches of both classes, each followed by a few generations of its offspring.
fn sketches(families: u64) -> impl Iterator<Item = Sketch> {
    (0..families).flat_map(|seed| {
        let class = if seed % 8 == 0 { Class::Eviction } else { Class::EvictionFree };
        let (random, mut generation) = (Random::new(seed), 0..3);
        let child = move |parent: &Sketch| Some(parent.mutate(random.branch(generation.next()?)));
        std::iter::successors(Some(Sketch::generate(class, random)), child)
    })
}

#[test]
fn every_sketch_is_a_scenario_within_the_limits_and_together_they_use_the_whole_vocabulary() {
    let mut words = BTreeSet::new();
    for sketch in sketches(500) {
        let text = sketch.bare_text();
        sketch.bare_scenario().expect(&text).check_limits(u64::MAX).expect(&text);
        assert!((1..=6).contains(&sketch.step_count()), "{text}");
        words.extend(text.split([' ', '=', '\n']).map(String::from));
    }
    let others = "fadvise madvise fsync reopen repeat hole same-as stride advance take pick each parallel allocate";
    let vocabulary = [Call::VARIANTS, Advice::VARIANTS, &Order::VARIANTS[1..]].concat();
    for word in vocabulary.into_iter().chain(others.split(' ')) {
        assert!(words.contains(word), "{word}");
    }
}

#[test]
fn a_seed_gives_the_same_sketches_every_time() {
    assert!(sketches(20).eq(sketches(20)));
    let texts: BTreeSet<_> = sketches(100).map(|sketch| sketch.bare_text()).collect();
    assert!(texts.len() > 360, "{}", texts.len());
}

#[test]
fn simplifying_always_gives_scenarios_and_comes_to_an_end() {
    for (seed, mut sketch) in (0..).zip(sketches(60)) {
        let mut seen = Vec::new();
        loop {
            let mut simpler = [sketch.simpler(Cut::Kind), sketch.simpler(Cut::Size)].concat();
            if simpler.is_empty() {
                break;
            }
            let choice = Random::new(seed).bits(seen.len() as u64) as usize % simpler.len();
            seen.push(std::mem::replace(&mut sketch, simpler.swap_remove(choice)));
            sketch.bare_scenario().unwrap();
            assert!(!seen.contains(&sketch), "{}", sketch.bare_text());
        }
        assert_eq!(sketch.step_count(), 1, "{}", sketch.bare_text());
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it compiles Linux's programs")]
fn a_differences_scenario_tells_its_two_sides_apart_and_its_program_compiles() {
    let (folder, controls) =
        (folder_on_disk(), Way::VARIANTS.iter().copied().map(Some).chain([None; 3]));
    for (turn, (sketch, control)) in sketches(100).zip(controls.cycle()).enumerate() {
        let is_relative = sketch.class() == Class::Eviction;
        let count =
            if is_relative || turn % 2 == 0 { Count::PagesRead } else { Count::DiskRequests };
        let better = Tally {
            pages: 130,
            requests: 7,
            cache: u64::from(is_relative) * 32_768_000,
            ..Tally::default()
        };
        let (means, control_is) = (sketch.words() + "\nend */", "another".into());
        let contrast = Contrast { count, ratio: 1.5, better, control, means, control_is };
        if control.is_some_and(|way| sketch.by(way) == sketch) {
            continue;
        }
        let scenario = sketch.scenario("mine", &contrast).unwrap();
        let (case, better_count) = (&scenario.cases[0], count.of(better) as f64);
        let against =
            case.rule.against.map(|against| case.rule.count_of(against, better.cache, 4096));
        let cost = |test| case.rule.cost(Counts { test, control: against.unwrap_or(better_count) });
        assert!(cost(better_count) <= case.rule.clear_up_to, "{}", scenario.text());
        assert!(cost(1.5 * better_count) >= case.rule.found_from, "{}", scenario.text());
        if turn % 40 < 2 {
            compile(
                &c::program("mine", case, better.cache, System::Linux),
                folder.path(),
                "program",
                &[],
            );
        }
    }
}

#[test]
fn the_model_reads_what_is_missing_and_evicts_the_oldest() {
    let tally = |steps: &str, cache| {
        let text = format!("files a 1 of 1MiB\nfiles b same-as a\nfiles c 1 of 1MiB\n{steps}");
        let Tally { pages, requests, .. } =
            model_tally(&parse_bare(&text).unwrap(), cache).unwrap();
        (pages, requests)
    };
    assert_eq!(tally("count pread a block=1MiB\ncount touch b", 0), (256, 8));
    assert_eq!(tally("count touch a stride=64KiB", 0), (16, 16));
    assert_eq!(tally("count write a block=6KiB span=6KiB", 0), (1, 1));
    assert_eq!(tally("read a\nfadvise a dontneed from=8KiB span=12KiB\ncount read a", 0), (3, 1));
    for (cache, pages) in [(2 << 20, 0), (3 << 19, 256)] {
        assert_eq!(tally("read a\nread c\ncount read a", cache).0, pages);
    }
}

#[test]
fn a_pattern_is_likened_only_to_built_in_scenarios_that_ask_the_same() {
    let likenesses = |steps: &str, count| {
        let text = format!("files a 1 of 1MiB\n{steps}");
        Traits::of(&parse_bare(&text).unwrap()).built_in_likenesses(count)
    };
    assert_eq!(likenesses("count touch a", Count::DiskRequests), ["mapped-readahead-stuck"]);
    assert_eq!(likenesses("count touch a", Count::PagesRead), ["mapped-readaround-waste"]);
    assert!(likenesses("madvise a sequential\ncount touch a", Count::PagesRead).is_empty());
    let scan = "files b 2*cache of 1MiB\nread b\ncount read a";
    assert_eq!(likenesses(scan, Count::PagesRead), ["hot-set-lost-to-scan/large-files"]);
}
