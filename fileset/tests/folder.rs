use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::path::Path;
use std::sync::atomic::AtomicBool;

use coldserve_fileset::{Creation, FileSet, Preset, Recipe};
use trial::units::Size;
use trial::{ErrorKind, Result};

static GO_ON: AtomicBool = AtomicBool::new(false);

fn recipe(mebibytes: u64) -> Recipe {
    Recipe::new(Preset::Specweb99, Size(mebibytes << 20), 1)
}

fn create(folder: &Path, mebibytes: u64) -> Result<Creation> {
    Ok(FileSet::create(folder, &recipe(mebibytes), &GO_ON)?.1)
}

fn damaged_paths(folder: &Path) -> Vec<String> {
    let damage = FileSet::open(folder).unwrap().verify(&GO_ON).unwrap();
    damage.into_iter().map(|damage| damage.path).collect()
}

#[test]
fn an_unchanged_set_is_reused_and_a_changed_one_repaired() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    assert_eq!(create(folder.path(), 5), Ok(Creation::Created));
    assert_eq!(create(folder.path(), 5), Ok(Creation::Reused));
    let largest = fs::metadata(path("dir00000/class3_8")).unwrap();
    assert!(largest.blocks() * 512 >= largest.len(), "the file is sparse");

    let open = |name| fs::File::options().write(true).open(path(name)).unwrap();
    fs::remove_file(path("dir00000/class0_0")).unwrap();
    open("dir00000/class1_0").set_len(5).unwrap();
    open("dir00000/class3_8").write_all_at(b"same length", 900_000).unwrap();
    assert_eq!(
        damaged_paths(folder.path()),
        ["dir00000/class0_0", "dir00000/class1_0", "dir00000/class3_8"]
    );
    assert_eq!(create(folder.path(), 5), Ok(Creation::Repaired));
    assert!(damaged_paths(folder.path()).is_empty());
}

#[test]
fn an_interrupted_set_is_not_taken_for_whole() {
    let folder = tempfile::tempdir().unwrap();
    create(folder.path(), 5).unwrap();
    let error = FileSet::create(folder.path(), &recipe(10), &AtomicBool::new(true)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Interrupted);
    assert!(FileSet::open(folder.path()).unwrap_err().to_string().contains("incomplete"));
    assert_eq!(create(folder.path(), 10), Ok(Creation::Created));
    assert!(damaged_paths(folder.path()).is_empty());
}

#[test]
fn files_that_it_did_not_make_are_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (set, mine) = (folder.path().join("set"), folder.path().join("mine"));
    fs::create_dir(&mine).unwrap();
    fs::write(mine.join("class0_0"), "mine").unwrap();
    assert_eq!(create(&mine, 5).unwrap_err().kind(), ErrorKind::Input);

    create(&set, 15).unwrap();
    fs::write(set.join("dir00001/notes"), "mine").unwrap();
    create(&set, 5).unwrap();
    assert!(set.join("dir00001/notes").exists());
    assert!(!set.join("dir00002").exists());

    fs::remove_dir_all(set.join("dir00000")).unwrap();
    symlink(&mine, set.join("dir00000")).unwrap();
    assert_eq!(create(&set, 5).unwrap_err().kind(), ErrorKind::Input);
    assert_eq!(fs::read_to_string(mine.join("class0_0")).unwrap(), "mine");
}

#[test]
fn a_set_in_use_is_not_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let _held = FileSet::create(folder.path(), &recipe(5), &GO_ON).unwrap();
    assert!(create(folder.path(), 10).unwrap_err().to_string().contains("another coldserve"));
}

#[test]
fn a_newer_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("coldserve-fileset.json"), r#"{"format": 2}"#).unwrap();
    assert!(create(folder.path(), 5).unwrap_err().to_string().contains("upgrade coldserve"));
}

#[test]
#[cfg(target_os = "linux")]
fn eviction_is_checked_not_assumed() {
    let in_memory = tempfile::tempdir_in("/dev/shm").unwrap();
    let (set, _) = FileSet::create(in_memory.path(), &recipe(5), &GO_ON).unwrap();
    assert!(set.evict().unwrap_err().to_string().contains("tmpfs"));
}
