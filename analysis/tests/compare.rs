use coldserve_analysis::{Comparison, Label, NewRun, Store};
use trial::units::Share;
use trial::{Benchmark, Better, Facts, Metric, Trial, Warning};

fn facts(pairs: &[(&str, &str)]) -> Facts {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

/// A is sound. B's probe loses all the small files that mmap sends from kept descriptors.
fn compare(server: &[(&str, &str)], goodput_of_b: f64) -> Comparison {
    let file = tempfile::NamedTempFile::new().unwrap();
    let store = Store::open_or_create(file.path()).unwrap();
    let run = store.begin_run(&NewRun::default()).unwrap();
    let [a, b] = [("a", 100.0, 1.0), ("b", goodput_of_b, 0.0)].map(|(name, goodput, left)| {
        for repeat in 1..=3 {
            let mut web = Trial::new("", Benchmark::new("web", facts(server)), repeat);
            let goodput = goodput * (1.0 + 0.001 * f64::from(repeat));
            web.measurement.record("goodput", Metric::headline(goodput, "1/s", Better::Higher));
            let mut probe = Trial::new("", Benchmark::new("probe", Facts::new()), repeat);
            probe.measurement.record("left", Metric::headline(left, "share", Better::Higher));
            if left == 0.0 {
                let mut finding = Warning::new("eviction", "files go", "reopen them");
                finding.about = facts(&[("send", "mmap"), ("descriptor", "kept")]);
                probe.measurement.warn(finding);
            }
            for trial in [web, probe] {
                store.save(run, &Label::new(name, Facts::new(), None).unwrap(), &trial).unwrap();
            }
        }
        store.results(run, name).unwrap()
    });
    Comparison::new(&store, &a, &b, Share(0.05)).unwrap()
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
