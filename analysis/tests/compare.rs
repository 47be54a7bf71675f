use coldserve_analysis::{Comparison, Conclusion, Label, NewRun, Store};
use trial::{Benchmark, Better, Facts, Finding, Metric, Trial};

fn facts(pairs: &[(&str, &str)]) -> Facts {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

/// `trials` gives those of one repeat, for A or for B.
fn compare_trials(trials: impl Fn(usize, u32) -> Vec<Trial>) -> Comparison {
    let file = tempfile::NamedTempFile::new().unwrap();
    let store = Store::open_or_create(file.path()).unwrap();
    let run = store.begin_run(&NewRun::default()).unwrap();
    let [a, b] = [(0, "a"), (1, "b")].map(|(side, name)| {
        for trial in (1..=3).flat_map(|repeat| trials(side, repeat)) {
            store.save(run, &Label::new(name, Facts::new(), None).unwrap(), &trial).unwrap();
        }
        store.results(run, name).unwrap().into_finished()
    });
    Comparison::new(&store, &a, &b, None).unwrap()
}

/// A is sound. B's probe loses all the small files that mmap sends from kept descriptors.
fn compare(server: &[(&str, &str)], goodput_of_b: f64) -> Comparison {
    compare_trials(|side, repeat| {
        let (goodput, left) = [(100.0, 1.0), (goodput_of_b, 0.0)][side];
        let mut web = Trial::new("", Benchmark::new("web", facts(server)), repeat);
        let goodput = goodput * (1.0 + 0.001 * f64::from(repeat));
        web.measurement.record("goodput", Metric::headline(goodput, "1/s", Better::Higher));
        let mut probe = Trial::new("", Benchmark::new("probe", Facts::new()), repeat);
        probe.measurement.record("left", Metric::headline(left, "share", Better::Higher));
        if left == 0.0 {
            let about = facts(&[("send", "mmap"), ("descriptor", "kept")]);
            probe.measurement.add_finding(Finding::new(
                "eviction",
                about,
                "files go",
                "reopen them",
            ));
        }
        vec![web, probe]
    })
}

#[test]
fn a_finding_is_a_likely_cause_only_of_a_regression_that_it_applies_to() {
    for (server, goodput, lead) in [
        (&[("send", "mmap"), ("open_files", "1000")][..], 50.0, "A likely cause, found"),
        (&[("send", "mmap")], 50.0, "A likely cause, found"),
        (&[("send", "mmap"), ("open_files", "1000")], 100.0, "Found"),
        (&[("send", "mmap"), ("open_files", "0")], 50.0, "Found"),
        (&[("send", "read-write"), ("open_files", "1000")], 50.0, "Found"),
        (&[], 50.0, "Found"),
    ] {
        let mut told = compare(server, goodput).sentences();
        told.retain(|sentence| sentence.contains("eviction"));
        let expected = format!("{lead} only in b: eviction; files go. Remedy: reopen them.");
        assert_eq!(told, [expected], "{server:?} at {goodput}");
    }
}

#[test]
fn a_lost_share_halves_its_part_of_the_index_and_other_zeros_leave_none() {
    assert!((compare(&[], 100.0).index.unwrap() - 0.5_f64.sqrt()).abs() < 1e-9);
    assert_eq!(compare(&[], 0.0).index, None);
}

#[test]
fn a_fault_that_the_workload_does_not_provoke_is_no_cause() {
    let applies = |code, server: &[(&str, &str)]| {
        let any = facts(&[("send", "any"), ("descriptor", "any")]);
        Finding::new(code, any, "", "").applies_to(&facts(&[&[("rate", "9")], server].concat()))
    };
    assert!(applies("hot-set-lost-to-scan", &[]) && applies("slow-to-adapt", &[("drift", "9s")]));
    assert!(applies("noreuse-protects-nothing", &[("advice", "noreuse")]));
    for code in ["memory-min-ignored", "slow-to-adapt", "noreuse-protects-nothing", "mine"] {
        assert!(!applies(code, &[("advice", "normal")]), "{code}");
    }
}

#[test]
fn an_emulated_cpus_times_decide_nothing_and_a_commands_counts_do() {
    for (kind, metric, unit, conclusion) in [
        (&[("kind", "probe-ops")][..], "fork_ns", "ns", Conclusion::CannotTell),
        (&[("kind", "command"), ("run", "x")], "copied", "MB/s", Conclusion::CannotTell),
        (&[("kind", "command"), ("run", "x")], "evicted", "pages", Conclusion::Regression),
    ] {
        let comparison = compare_trials(|side, repeat| {
            let mut trial = Trial::new("", Benchmark::new("work", facts(kind)), repeat);
            trial.measurement.environment = facts(&[(trial::environment::EMULATED, "yes")]);
            trial::emulation::doubt_times(&mut trial.measurement);
            let value = [100.0, 200.0][side] + f64::from(repeat);
            trial.measurement.record(metric, Metric::headline(value, unit, Better::Lower));
            vec![trial]
        });
        assert_eq!(comparison.conclusion, conclusion, "{metric}");
    }
}
