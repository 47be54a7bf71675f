use std::path::Path;

use coldserve_analysis::{Label, NewRun, Purpose, Store, Summary, export};
use serde_json::json;
use trial::units::Rate;
use trial::{Benchmark, Better, ErrorKind, Facts, Metric, Shortfall, Trial};

fn label(name: &str, memory: &str, version: Option<&str>) -> Label {
    Label::new(name, Facts::from([("memory".into(), memory.into())]), version.map(Into::into))
        .unwrap()
}

fn trial(repeat: u32, workers: &str, value: f64) -> Trial {
    let parameters = Facts::from([("workers".into(), workers.into())]);
    let mut trial = Trial::new("", Benchmark::new("web", parameters), repeat);
    trial.measurement.record("speed", Metric::headline(value, "1/s", Better::Higher));
    trial
}

fn store_with_a_run(path: &Path) -> (Store, u32) {
    let store = Store::open_or_create(path).unwrap();
    let run = store.begin_run(&NewRun::default()).unwrap();
    (store, run)
}

#[test]
fn only_valid_trials_with_equal_parameters_pool() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (store, run) = store_with_a_run(file.path());
    let mut failed = trial(3, "1", 1000.0);
    failed.measurement.fail("the server died");
    for trial in [trial(1, "1", 10.0), trial(2, "1", 20.0), failed, trial(1, "8", 99.0)] {
        store.save(run, &label("a", "1G", None), &trial).unwrap();
    }
    assert!(
        store.save(run, &label("a", "1G", None), &trial(1, "8", 0.0)).is_err(),
        "a trial was doubled"
    );

    let summary = Summary::of(&Store::open(file.path()).unwrap().results_of_run(run).unwrap());
    let means: Vec<_> = summary.results.iter().map(|row| row.metrics["speed"].mean).collect();
    assert_eq!(
        (means, [summary.trials.valid, summary.trials.invalid, summary.trials.failed]),
        (vec![15.0, 99.0], [3, 0, 1])
    );
    assert_eq!(summary.notes[0].text, "the server died");
}

#[test]
fn a_label_names_one_system_until_its_runs_are_forgotten() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (store, first) = store_with_a_run(file.path());
    store.save(first, &label("a", "1G", None), &trial(1, "1", 1.0)).unwrap();
    let second = store.begin_run(&NewRun::default()).unwrap();
    let save_another = || store.save(second, &label("a", "2G", None), &trial(1, "1", 1.0));
    assert!(save_another().unwrap_err().to_string().contains("memory was 1G, and is now 2G"));
    store.forget(first).unwrap();
    save_another().unwrap();
    store.forget(second).unwrap();
    assert_eq!(store.begin_run(&NewRun::default()), Ok(3));
}

#[test]
fn a_run_keeps_what_it_settled_and_has_one_claim_at_a_time() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let [store, other] = [(); 2].map(|()| Store::open_or_create(file.path()).unwrap());
    let about = NewRun {
        purpose: Purpose::Bisection("ab12".into()),
        labels: vec!["a".into()],
        shortfalls: [Shortfall::NoMemoryLimit].into(),
        rates: vec![Rate(0.1)],
        disk: Some(json!({"iops": 110})),
        ..NewRun::default()
    };
    let id = store.begin_run(&about).unwrap();
    store.checkpoint(id, &json!([7])).unwrap();
    store.save(id, &label("a", "1G", None), &trial(1, "8", 1.0)).unwrap();
    let run = other.run(id).unwrap();
    assert_eq!((run.about, run.checkpoint), (about, Some(json!([7]))));
    assert_eq!(other.benchmarks_of(id), Ok(vec![trial(1, "8", 1.0).benchmark]));

    let claim = store.claim(id).unwrap();
    assert_eq!(other.claim(id).unwrap_err().kind(), ErrorKind::Input);
    assert!(other.is_claimed(id).unwrap() && other.forget(id).is_err());
    drop(claim);
    assert!(!other.is_claimed(id).unwrap() && other.claim(id).is_ok());
}

#[test]
fn kernels_are_ordered_by_version_and_the_rest_as_seen() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (store, run) = store_with_a_run(file.path());
    for (name, version) in [
        ("z", None),
        ("new", Some("6.12")),
        ("tuned", Some("6.1")),
        ("6.1", Some("6.1")),
        ("a", None),
    ] {
        store.save(run, &label(name, "1G", version), &trial(1, "1", 1.0)).unwrap();
    }
    let names: Vec<_> = store.labels().unwrap().into_iter().map(|label| label.name).collect();
    assert_eq!(names, ["z", "6.1", "tuned", "new", "a"]);
}

#[test]
fn what_is_not_a_store_of_this_version_is_refused_untouched() {
    let database = |sql: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        rusqlite::Connection::open(file.path()).unwrap().execute_batch(sql).unwrap();
        file
    };
    let text = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(text.path(), "notes\n".repeat(100)).unwrap();
    for (file, cause) in [
        (text, "not a store"),
        (database("CREATE TABLE theirs (x)"), "another program"),
        (database("PRAGMA application_id = 0x636f6c64; PRAGMA user_version = 999"), "upgrade"),
    ] {
        let before = std::fs::read(file.path()).unwrap();
        let error = Store::open_or_create(file.path()).err().unwrap();
        assert!(error.kind() == ErrorKind::Input && error.to_string().contains(cause), "{error}");
        assert_eq!(std::fs::read(file.path()).unwrap(), before);
    }
}

#[test]
fn an_exported_label_is_never_a_formula() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (store, run) = store_with_a_run(file.path());
    store.save(run, &label("=1+1;\"x\"", "1G", None), &trial(1, "1", -0.1)).unwrap();
    let mut csv = Vec::new();
    export(&store, &mut csv).unwrap();
    assert_eq!(
        String::from_utf8(csv).unwrap().lines().nth(1).unwrap(),
        r#""'=1+1;""x""",web,speed,-0.1,1,1,ok,1/s,higher,yes,"{""workers"":""1""}""#
    );
}
