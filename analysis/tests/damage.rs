//! No damaged run passes without a word: sound runs are stored with seeded damage, and judged.

use coldserve_analysis::{Check, Comparison, Conclusion, Label, NewRun, Store};
use rand_pcg::Pcg64Mcg;
use rand_pcg::rand_core::{RngCore, SeedableRng};
use trial::{Benchmark, Facts, Trial, Warning, codes, metrics};

const REPEATS: u32 = 4;

#[derive(Clone, Copy, Debug)]
enum Damage {
    FailedRequests(f64),
    NothingServed,
    MissingTrials,
    MissingBenchmark,
    FailedTrials,
    Unfinished,
    Warned(&'static str),
    Invalid(&'static str),
}

impl Damage {
    /// With every code that there is, so that a new one cannot be forgotten.
    fn all() -> Vec<Self> {
        let codes = include_str!("../../trial/src/codes.rs").split('"').skip(1).step_by(2);
        // These are the verdict's own words, which no trial has.
        let codes =
            codes.filter(|&code| ![codes::INVALID_TRIALS, codes::FAILED_TRIALS].contains(&code));
        let warnings = codes.flat_map(|code| [Self::Warned(code), Self::Invalid(code)]);
        let failures = [0.002, 0.2, 0.7].map(Self::FailedRequests);
        let others = [
            Self::NothingServed,
            Self::MissingTrials,
            Self::MissingBenchmark,
            Self::FailedTrials,
            Self::Unfinished,
        ];
        [&failures[..], &others].concat().repeat(6).into_iter().chain(warnings).collect()
    }

    /// What the first sentence must say of it.
    fn words(self) -> &'static str {
        match self {
            Self::FailedRequests(share) if share > 0.5 => "most requests failed",
            Self::FailedRequests(_) | Self::Warned(codes::FAILED_REQUESTS) => "requests failed",
            Self::NothingServed | Self::Warned(codes::NO_GOODPUT) => "nothing was served",
            Self::Warned(codes::MISSING_VALUES) => "no value",
            Self::MissingTrials => "missing from",
            Self::MissingBenchmark => "lacks the benchmark",
            Self::FailedTrials => "trials failed",
            Self::Unfinished => "is unfinished",
            Self::Warned(code) | Self::Invalid(code) => code,
        }
    }

    /// `is_hit` tells whether damage that spares some trials falls on this one.
    fn done_to(self, mut trial: Trial, is_hit: bool) -> Option<Trial> {
        let measurement = &mut trial.measurement;
        match self {
            Self::MissingBenchmark => return None,
            _ if !is_hit => {}
            Self::MissingTrials => return None,
            Self::FailedRequests(share) => measurement.set(&metrics::FAILED_SHARE, share),
            Self::NothingServed => measurement.set(&metrics::GOODPUT, 0.0),
            Self::FailedTrials => measurement.fail("the server died"),
            Self::Warned(code) => measurement.warn(Warning::new(code, "it was amiss", "mend it")),
            Self::Invalid(code) => {
                measurement.warn(Warning::invalidating(code, "it was amiss", "mend it"))
            }
            Self::Unfinished => {}
        }
        Some(trial)
    }
}

/// Stores labels `a` and `b`, which agree. Each damage falls on one label and rate, from some repeat on.
fn store_run(store: &Store, damages: &[(Damage, &str, u32, u32)], random: &mut Pcg64Mcg) {
    let run = store.begin_run(&NewRun::default()).unwrap();
    for (label, rate) in [("a", 100), ("a", 200), ("b", 100), ("b", 200)] {
        for repeat in 1..=REPEATS {
            let parameters = Facts::from([(Benchmark::RATE.into(), rate.to_string())]);
            let mut trial =
                Trial::new(label, Benchmark::new(format!("web/{rate}"), parameters), repeat);
            let noise = f64::from(random.next_u32() % 100) / 20_000.0;
            trial.measurement.set(&metrics::GOODPUT, f64::from(rate) * (1.0 - noise));
            let mut own = damages.iter().filter(|&&(_, of, at, _)| (of, at) == (label, rate));
            if let Some(trial) = own
                .try_fold(trial, |trial, &(damage, .., from)| damage.done_to(trial, repeat >= from))
            {
                store.save(run, &Label::new(label, Facts::new(), None).unwrap(), &trial).unwrap();
            }
        }
    }
    if !damages.iter().any(|(damage, ..)| matches!(damage, Damage::Unfinished)) {
        store.finish_run(run).unwrap();
    }
}

/// The conclusion and the first sentence of the comparison, and then of each label's check.
fn verdicts(store: &Store) -> [(Conclusion, String); 3] {
    let [a, b] = ["a", "b"].map(|label| store.select(label).unwrap());
    let comparison = Comparison::new(store, &a, &b, None).unwrap();
    let [of_a, of_b] = [a, b].map(|results| Check::new(store, &results, None).unwrap());
    [
        (comparison.conclusion, comparison.summary),
        (of_a.conclusion, of_a.summary),
        (of_b.conclusion, of_b.summary),
    ]
    .map(|(conclusion, summary)| (conclusion, summary.split(". ").next().unwrap().to_owned()))
}

#[test]
fn damage_is_always_in_the_first_sentence() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (store, mut random) =
        (Store::open_or_create(file.path()).unwrap(), Pcg64Mcg::seed_from_u64(5));
    store_run(&store, &[], &mut random);
    let stable =
        |label| (Conclusion::Stable, format!("Identical runs of {label} vary by under 5%"));
    assert_eq!(
        verdicts(&store),
        [(Conclusion::NoChange, "b is within 5% of a".into()), stable("a"), stable("b")]
    );

    let all = Damage::all();
    for &damage in &all {
        let mut draw = |count: usize| random.next_u32() as usize % count;
        let (side, from) = (draw(2), 1 + draw(REPEATS as usize) as u32);
        // Losing every trial is losing the benchmark.
        let from = if matches!(damage, Damage::MissingTrials) { from.max(2) } else { from };
        let mut damages = vec![(damage, ["a", "b"][side], 100, from)];
        let other = all[draw(all.len())];
        if draw(2) == 0 && !matches!(other, Damage::MissingBenchmark) {
            damages.push((other, ["a", "b"][draw(2)], 200, 2 + draw(3) as u32));
        }
        store_run(&store, &damages, &mut random);
        let verdicts = verdicts(&store);
        for &(damage, label, ..) in &damages {
            for (conclusion, sentence) in
                [&verdicts[0], &verdicts[if label == "a" { 1 } else { 2 }]]
            {
                assert!(
                    sentence.contains(damage.words()),
                    "{damages:?} gave {conclusion}: {sentence}"
                );
            }
        }
        if matches!(
            (damage, from),
            (Damage::Unfinished | Damage::MissingBenchmark, _) | (Damage::NothingServed, 1)
        ) {
            assert_ne!(verdicts[0].0, Conclusion::NoChange, "{damages:?}");
        }
    }
}
