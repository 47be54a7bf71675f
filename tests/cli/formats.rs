//! What format 1 stored opens, whole, in every later release. The fixtures never change.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::Sandbox;

pub(crate) fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1").join(name)
}

fn sandbox_with(names: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    names.iter().for_each(|name| sandbox.write(name, fs::read(fixture(name)).unwrap()));
    sandbox
}

#[test]
fn the_store_has_every_sample_and_gives_verdicts() {
    let sandbox = sandbox_with(&["coldserve.db"]);
    let (now, then) =
        (sandbox.run("export", &[0]).out, fs::read_to_string(fixture("export.csv")).unwrap());
    assert_eq!(now.lines().count(), then.lines().count());
    // Columns may be added.
    assert!(now.lines().zip(then.lines()).all(|(now, then)| now.starts_with(then)));

    let comparison = sandbox.run("compare healthy faulty --json", &[1]).json();
    assert!(
        comparison["new_findings"].to_string().contains("accesses-not-recorded"),
        "{comparison}"
    );
    sandbox.run("report", &[0]);
    let page = fs::read_to_string(sandbox.path("coldserve-report.html")).unwrap();
    for part in ["Timelines", "planted=4", "format-1"] {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn the_experiment_means_what_it_meant() {
    let sandbox = sandbox_with(&["experiment.toml"]);
    sandbox.write("vmlinuz", "");
    let plan = sandbox.run("run experiment.toml --dry-run --json", &[0]).json();
    assert_eq!(plan["trials"], 12, "{plan}");
}

/// A manifest holds only a recipe, so the files that follow from it are part of the format.
#[test]
fn each_manifest_gives_the_same_files() {
    for line in fs::read_to_string(fixture("filesets/digests")).unwrap().lines() {
        let (name, digest) = line.split_once(' ').unwrap();
        let (old, new) = (tempfile::tempdir().unwrap(), Sandbox::new());
        fs::copy(fixture(&format!("filesets/{name}.json")), old.path().join(fileset::MANIFEST))
            .unwrap();
        let recipe = fileset::FileSet::open(old.path()).unwrap().catalog().recipe().clone();
        let (set, _) = fileset::FileSet::create(&new.path("set"), &recipe, &false.into()).unwrap();
        let mut hasher = blake3::Hasher::new();
        for file in set.catalog().files() {
            hasher.update(format!("{} {:.6e}\n", file.path, file.weight).as_bytes());
            hasher.update(&fs::read(new.path("set").join(&*file.path)).unwrap());
        }
        assert_eq!(&hasher.finalize().to_hex()[..16], digest, "{name}");
    }
}

/// Format 1 knew no hosts, and skipped the line that has two spaces.
#[test]
fn a_set_made_from_a_log_replays_as_it_did() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("set")).unwrap();
    fs::copy(fixture("logged/manifest.json"), sandbox.path("set").join(fileset::MANIFEST)).unwrap();
    fs::copy(fixture("logged/access.log"), sandbox.path("log")).unwrap();
    sandbox.run("load http://localhost/ --fileset set --replay log --write-wsesslog sent", &[0]);
    let [now, then] =
        [sandbox.path("sent"), fixture("logged/requests.wsesslog")].map(fs::read_to_string);
    assert_eq!(now.unwrap(), then.unwrap());
}
