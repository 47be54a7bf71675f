//! Verdicts on counts of instructions, with their profiles, through the store.

use coldserve_analysis::{Comparison, Conclusion, Label, NewRun, Results, Store, report};
use trial::environment::CLOCK;
use trial::metrics::REQUEST_INSTRUCTIONS;
use trial::units::Share;
use trial::{Benchmark, Facts, Profile, Trial};

const USUAL: [(&str, u64); 3] =
    [("tcp_sendmsg", 30_000), ("tcp_sendmsg;memcpy", 2000), (Profile::USER, 8000)];

struct Lab {
    store: Store,
    both: [Results; 2],
    _file: tempfile::NamedTempFile,
}

/// The new side has `more` besides the usual stacks. A sample stands for one instruction.
fn lab(more: &[(&str, u64)]) -> Lab {
    let file = tempfile::NamedTempFile::new().unwrap();
    let store = Store::open_or_create(file.path()).unwrap();
    let run = store.begin_run(&NewRun::default()).unwrap();
    let both = [("old", &[][..]), ("new", more)].map(|(name, more)| {
        let mut profile = Profile::default();
        for &(stack, samples) in USUAL.iter().chain(more) {
            *profile.stacks.entry(stack.into()).or_default() += samples;
        }
        for repeat in 1..=3 {
            profile.instructions = (profile.samples() + 5 * u64::from(repeat) - 10) as f64;
            let mut trial = Trial::new(name, Benchmark::new("web", Facts::new()), repeat);
            trial.measurement.environment.insert(CLOCK.into(), "instructions".into());
            trial.measurement.set(&REQUEST_INSTRUCTIONS, profile.instructions);
            trial.measurement.profiles.insert(REQUEST_INSTRUCTIONS.name().into(), profile.clone());
            store.save(run, &Label::new(name, Facts::new(), None).unwrap(), &trial).unwrap();
        }
        store.results(run, name).unwrap().into_finished()
    });
    Lab { store, both, _file: file }
}

impl Lab {
    fn compare(&self, threshold: Option<Share>) -> Comparison {
        Comparison::new(&self.store, &self.both[0], &self.both[1], threshold).unwrap()
    }
}

#[test]
fn a_percent_is_a_regression_unless_the_user_says_otherwise() {
    let lab = lab(&[("tcp_sendmsg;slow", 400)]);
    let found = lab.compare(None);
    assert_eq!((found.conclusion, found.threshold), (Conclusion::Regression, 0.005));
    let first = &found.functions[0];
    assert_eq!((&*first.name, first.old, first.new.round()), ("slow", 0.0, 400.0));
    assert_eq!(found.profiles[0].subsystems[0].name, "network");
    assert_eq!(lab.compare(Some(Share(0.05))).conclusion, Conclusion::NoChange);
}

#[test]
fn a_copy_routine_alone_is_no_regression_and_hides_none() {
    let copying = ("tcp_sendmsg;memcpy_erms", 6000);
    let alone = lab(&[copying]).compare(None);
    assert_eq!(alone.conclusion, Conclusion::CannotTell);
    assert!(alone.summary.contains("copy routines go from 2,000 to 8,000"), "{}", alone.summary);
    let with_more = lab(&[copying, ("tcp_sendmsg", 1000)]).compare(None);
    assert_eq!(with_more.conclusion, Conclusion::Regression);
    assert_eq!(lab(&[("kmalloc;memset", 1000)]).compare(None).conclusion, Conclusion::Regression);
}

#[test]
fn profiles_are_drawn_and_exported() {
    let Lab { store, both, _file } = lab(&[("tcp_sendmsg;<script>", 4000)]);
    let mut folded = Vec::new();
    assert_eq!(store.export_folded(&both[0], &mut folded).unwrap(), 1);
    let line = "web;instructions_per_request;tcp_sendmsg;memcpy 2000000";
    assert_eq!(String::from_utf8(folded).unwrap().lines().last(), Some(line));
    let page = report(&store, both.into(), None).unwrap();
    assert!(
        page.contains("<title>&lt;script&gt;: 0 to 4,000 instructions")
            && !page.contains("<script")
    );
}
