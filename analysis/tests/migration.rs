//! Stores of version 1, as releases 4fe4a5c (`v1`) and 62588dd wrote them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use coldserve_analysis::{Comparison, NewRun, Purpose, Scorecard, Store, export};
use rusqlite::Connection;
use serde_json::json;
use tempfile::TempDir;
use trial::units::Rate;
use trial::{ErrorKind, Measurement, Shortfall, State, codes, redact};

const SECRET: &str = "Hunter2secret";
const COMMAND: &str = "echo 42 --password=Hunter2secret";

fn fixture(release: &str, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures").join(release).join(name)
}

/// A copy of a release's store.
struct Old {
    folder: TempDir,
    path: PathBuf,
}

impl Old {
    fn new(release: &str, changes: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let old = Self { path: folder.path().join("s.db"), folder };
        fs::write(&old.path, fs::read(fixture(release, "coldserve.db")).unwrap()).unwrap();
        old.execute(changes);
        old
    }

    fn open(&self) -> Store {
        Store::open(&self.path).unwrap()
    }

    fn execute(&self, sql: &str) {
        Connection::open(&self.path).unwrap().execute_batch(sql).unwrap();
    }

    fn column<T: rusqlite::types::FromSql>(&self, query: &str) -> Vec<T> {
        let db = Connection::open(&self.path).unwrap();
        let mut select = db.prepare(query).unwrap();
        select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    fn version(&self) -> u32 {
        self.column("PRAGMA user_version")[0]
    }

    fn holds(&self, text: &str) -> bool {
        fs::read(&self.path).unwrap().windows(text.len()).any(|part| part == text.as_bytes())
    }
}

fn assert_has_every_sample(store: &Store, release: &str) {
    let mut now = Vec::new();
    export(store, &mut now).unwrap();
    let then = fs::read_to_string(fixture(release, "export.csv")).unwrap();
    assert_eq!(String::from_utf8(now).unwrap(), then.replace(COMMAND, &redact::command(COMMAND)));
}

fn measurement(store: &Store, run: u32, label: &str, benchmark: &str) -> Measurement {
    let all = store.benchmarks_of(run).unwrap();
    let benchmark = all.iter().find(|one| one.name == benchmark).unwrap();
    store.results(run, label).unwrap().measurement(benchmark, 1).unwrap().clone()
}

#[test]
fn a_migrated_store_has_all_that_it_had_and_the_tables_of_a_new_one() {
    let tables = "SELECT concat_ws(' ', s.name, c.name, c.type, c.\"notnull\", c.dflt_value, c.pk)
                  FROM sqlite_schema s LEFT JOIN pragma_table_info(s.name) c ORDER BY s.name, cid";
    let new = Old::new("v1", "");
    fs::remove_file(&new.path).unwrap();
    Store::open_or_create(&new.path).unwrap();
    for release in ["v1", "62588dd"] {
        let old = Old::new(release, "");
        let kept = [
            "SELECT concat_ws(' ', id, name, fingerprint, version) FROM labels",
            "SELECT concat_ws(' ', id, run, label, benchmark, repeat, status, cause) FROM trials",
            "SELECT concat_ws(' ', id, name, started, finished, command, notices) FROM runs",
            "SELECT json_remove(document, '$.attachments.output') FROM details",
            "SELECT facts FROM trials JOIN environments e ON e.id = environment ORDER BY trials.id",
        ];
        let before = kept.map(|query| old.column::<String>(query));
        let findings: Vec<String> = old.column(
            "SELECT value ->> 'message' FROM trials, json_each(warnings) WHERE value -> 'about' NOT NULL",
        );
        assert_has_every_sample(&old.open(), release);
        for (query, before) in kept.iter().zip(before) {
            let unredacted = |text: String| text.replace(&redact::value("4"), "4");
            assert!(old.column(query).into_iter().map(unredacted).eq(before), "{release}: {query}");
        }
        let now = "SELECT value ->> 'evidence' FROM trials, json_each(findings)";
        assert!(!findings.is_empty() && old.column::<String>(now) == findings, "{release}");
        assert_eq!(old.column::<String>(tables), new.column::<String>(tables));
        assert!(old.version() == 2 && old.column::<String>("PRAGMA foreign_key_check").is_empty());
    }
}

#[test]
fn assessments_come_out_of_warnings_and_metrics() {
    let open = r#"UPDATE trials SET warnings = json_insert(warnings, '$[#]', json('{
        "code": "partly-assessed", "message": "too weak", "invalidates": false,
        "remedy": "willneed-cut-short is not ruled out with descriptor=kept send=mmap"}')) WHERE id = 3"#;
    let old = Old::new("62588dd", open);
    let store = old.open();
    let scores = Scorecard::of(&[store.select("probed").unwrap()]).scores;
    let scores = scores.iter().map(|score| (score.assessment.state, score.assessment.cost));
    assert_eq!(
        Vec::from_iter(scores),
        [
            (State::NotAssessed, None),
            (State::Clear, Some(36.0 / 37.0)),
            (State::Found, Some(9.125))
        ]
    );
    let trial = measurement(&store, 1, "probed", "scenario/willneed-cut-short");
    let found = &trial.findings()[0];
    assert!(found.cost == Some(9.125) && found.hits.is_some() && found.look_at.is_some());
    let mmap = [("send".into(), "mmap".into())].into();
    assert_eq!(trial.why_open_under("willneed-cut-short", &mmap), Some("too weak"));
    assert!(trial.warnings.is_empty() && trial.doubts() == [codes::PARTLY_ASSESSED].into());
    let costs = "SELECT name FROM samples JOIN metrics ON id = metric WHERE name LIKE 'fault%'";
    assert!(old.column::<String>(costs).is_empty());
}

#[test]
fn the_first_probe_is_clear_only_of_what_it_could_see() {
    let states = |old: &Old, label| {
        let trial = measurement(&old.open(), 1, label, "probe/cache");
        codes::CACHE_PROBE_FINDINGS.map(|fault| trial.state_of(fault).unwrap())
    };
    let old = Old::new("v1", "");
    assert_eq!(states(&old, "healthy"), [State::Found, State::Clear, State::Clear]);
    assert_eq!(states(&old, "faulty"), [State::Found, State::Clear, State::Found]);
    let store = old.open();
    let [a, b] = ["healthy", "faulty"].map(|label| store.select(label).unwrap());
    let comparison = json!(Comparison::new(&store, &a, &b, None).unwrap());
    let found = comparison["new_findings"][0].as_object().unwrap();
    assert_eq!(found["code"], "accesses-not-recorded");
    let keys = ["about", "code", "invalidates", "message", "remedy", "reproduce"];
    assert!(found.len() == keys.len() && keys.iter().all(|&key| found.contains_key(key)));

    let all_evicted = "UPDATE trials SET warnings = json_array(warnings -> 0) WHERE id = 1";
    assert_eq!(states(&Old::new("v1", all_evicted), "faulty")[0], State::NotAssessed);
    let busy_disk =
        "DELETE FROM samples WHERE metric IN (SELECT id FROM metrics WHERE name LIKE 'cold_read%')";
    assert_eq!(states(&Old::new("v1", busy_disk), "healthy")[1], State::NotAssessed);
}

#[test]
fn a_plan_becomes_columns() {
    let about = Old::new("v1", "").open().run(1).unwrap().about;
    assert_eq!((about.purpose, about.rates), (Purpose::Run, vec![Rate(200.0)]));
    assert!(
        about.labels == ["healthy", "faulty"] && about.shortfalls == [Shortfall::Emulated].into()
    );
    assert_eq!(Old::new("62588dd", "").open().run(2).unwrap().about.purpose, Purpose::Import);
    for (text, purpose) in [
        ("confirmation", Purpose::Confirmation),
        ("bisect ab12", Purpose::Bisection("ab12".into())),
        ("explore ab12", Purpose::Exploration("ab12".into())),
        ("vet", Purpose::Vet),
        ("tune", Purpose::Tuning),
        ("confirm a tuning", Purpose::TuningConfirmation),
    ] {
        let plan = json!({"purpose": text, "disk": {"iops": 9}, "checkpoint": [1], "shortfalls":
            ["NO DISK THROTTLE: x", "NO MEMORY LIMIT: x", "The load generator runs inside the guest"]});
        let run =
            Old::new("v1", &format!("UPDATE runs SET plan = '{plan}'")).open().run(1).unwrap();
        assert_eq!((run.about.purpose, run.about.shortfalls.len()), (purpose, 3));
        assert_eq!([run.about.disk, run.checkpoint], [json!({"iops": 9}), json!([1])].map(Some));
    }
}

#[test]
fn no_secret_is_left_in_the_file_and_merged_benchmarks_lose_no_trial() {
    let plant = format!(
        r#"INSERT INTO benchmarks SELECT 6, name, json_set(parameters, '$.run', '{}') FROM benchmarks WHERE id = 5;
        UPDATE trials SET benchmark = 6, repeat = 1 WHERE id = 7;
        UPDATE labels SET name = 'append=x={SECRET}/6.1', fingerprint = '{{"boot arguments":"x={SECRET}"}}' WHERE id = 3;
        UPDATE runs SET plan = json_set(plan, '$.labels[0]', 'append=x={SECRET}/6.1'),
                        command = 'coldserve probe --append x={SECRET}' WHERE id = 3;
        UPDATE environments SET facts = json_set(facts, '$."kernel.command_line"', 'x={SECRET}') WHERE id = 3;
        UPDATE trials SET cause = 'it printed {SECRET}',
                          warnings = '[{{"code":"a","message":"{SECRET}","remedy":"","invalidates":false}}]' WHERE id = 7;
        CREATE TABLE forgotten AS SELECT printf('%.99999c', 'x') || '{SECRET}'; DROP TABLE forgotten;"#,
        redact::command(COMMAND)
    );
    let old = Old::new("62588dd", &plant);
    let store = old.open();
    assert!(!old.holds(SECRET));
    let label = format!("append=x={}/6.1", redact::value(SECRET));
    assert_eq!(store.run(3).unwrap().about.labels, [&*label]);
    let (results, benchmarks) = (store.select(&label).unwrap(), store.benchmarks_of(3).unwrap());
    assert!(
        benchmarks.len() == 1 && results.has(&benchmarks[0], 1) && results.has(&benchmarks[0], 2)
    );
}

#[test]
fn an_emulated_commands_times_get_their_warning_once() {
    let warnings = |changes| {
        let trial =
            measurement(&Old::new("62588dd", changes).open(), 3, "commands", "command/count");
        Vec::from_iter(trial.warnings.into_iter().map(|warning| warning.code))
    };
    assert_eq!(warnings(""), [codes::EMULATED_CPU_BOUND]);
    assert!(
        warnings("UPDATE environments SET facts = json_set(facts, '$.emulated', 'no')").is_empty()
    );
}

#[test]
fn an_image_guests_label_gains_its_cpus_and_an_environment_its_labels_kernel() {
    let targets = "target = [{image = \"a\", label = \"faulty\", cpus = 3}, {image = \"a\"}]";
    for (online, cpus) in
        [("'0-1'", Some("2")), ("'4'", Some("4")), ("'0'", None), ("NULL", Some("3"))]
    {
        let old = Old::new(
            "v1",
            &format!(
                r#"UPDATE labels SET fingerprint = '{{"host":"a","image":"a","kernel":"6.1 ab12"}}' WHERE name = 'faulty';
                UPDATE environments SET facts = json_patch(facts, json_object('cpu.online', {online}));
                UPDATE runs SET experiment = '{targets}'"#
            ),
        );
        let labels = old.open().labels().unwrap();
        let label = labels.iter().find(|label| label.name == "faulty").unwrap();
        assert_eq!(label.fingerprint.get("cpus").map(String::as_str), cpus, "{online}");
        let kernels = r#"SELECT DISTINCT facts ->> '$."guest.kernel"'
                         FROM trials JOIN environments e ON e.id = environment ORDER BY label"#;
        assert_eq!(old.column::<String>(kernels), ["6.1 ab12", "6.1.176-planted da8df4e308df549e"]);
    }
}

/// The test runs itself again, as the process that is killed.
#[test]
fn a_killed_migration_leaves_version_1_which_then_migrates_whole() {
    const STORE: &str = "STORE_TO_MIGRATE";
    if let Some(path) = std::env::var_os(STORE) {
        return drop(Store::open(path.as_ref()));
    }
    // At the last trial, this writes more than SQLite's cache holds, and then stalls.
    let stall = "CREATE TABLE ballast (x);
        CREATE TRIGGER stall AFTER UPDATE ON trials WHEN new.id = 7 BEGIN
            INSERT INTO ballast SELECT zeroblob(500000) FROM samples;
            SELECT count(*) FROM samples a, samples b, samples c, samples d, samples e, samples f;
        END";
    let old = Old::new("62588dd", stall);
    let mut command = Command::new(std::env::current_exe().unwrap());
    let mut child = command.arg("a_killed_migration").env(STORE, &old.path).spawn().unwrap();
    let has_written = || old.path.metadata().unwrap().len() > 10 << 20;
    let deadline = Instant::now() + Duration::from_secs(60);
    while !has_written() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(has_written());
    assert_eq!(old.version(), 1);
    old.execute("DROP TRIGGER stall");
    // Two at once, of which one must wait for the other.
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let store = old.open();
                assert_has_every_sample(&store, "62588dd");
                store.begin_run(&NewRun::default()).unwrap();
            });
        }
    });
    assert!(old.version() == 2 && !old.holds(SECRET));
}

#[test]
fn a_store_that_must_not_change_is_read_from_a_copy() {
    let [read_only, in_use] =
        [(); 2].map(|()| Old::new("62588dd", "UPDATE runs SET finished = NULL"));
    fs::set_permissions(&read_only.path, fs::Permissions::from_mode(0o444)).unwrap();
    // Root may write any file, but SQLite makes no journal through a link.
    symlink("nowhere", read_only.folder.path().join("s.db-journal")).unwrap();
    let older_claim = fs::File::create(in_use.folder.path().join("s.db-run-3.lock")).unwrap();
    older_claim.lock_shared().unwrap();
    for (old, cause) in [(read_only, "permissions"), (in_use, "older coldserve")] {
        let (before, store) = (fs::read(&old.path).unwrap(), old.open());
        assert_has_every_sample(&store, "62588dd");
        let error = store.begin_run(&NewRun::default()).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Environment && error.to_string().contains(cause),
            "{error}"
        );
        assert!(fs::read(&old.path).unwrap() == before);
    }
}

#[test]
fn damage_neither_spreads_nor_hides_the_rest() {
    let store = Old::new("62588dd", "UPDATE trials SET warnings = '[' WHERE id = 1");
    let store = store.open();
    assert!(store.select("probed").is_err() && store.select("commands").is_ok());

    let old = Old::new("v1", "");
    let page: usize = old.column("SELECT rootpage FROM sqlite_schema WHERE name = 'samples'")[0];
    let mut damaged = fs::read(&old.path).unwrap();
    damaged[(page - 1) * 4096..][..100].fill(0xff);
    fs::write(&old.path, &damaged).unwrap();
    let error = Store::open(&old.path).and_then(|store| store.begin_run(&NewRun::default()));
    assert!(error.unwrap_err().to_string().contains("is damaged"));
    assert!(fs::read(&old.path).unwrap() == damaged);
}
