//! What a killed `make` leaves in an output folder that would pass for up to date.
//!
//! Kbuild writes `.NAME.cmd` once it has made `NAME`, and makes a file again if that is missing.

use std::path::Path;
use std::time::{Duration, SystemTime};

use trial::Result;

/// A `.cmd` file, or an object that objtool rewrites after it, may be half written this near the end.
const LAST_MOMENTS: Duration = Duration::from_secs(2);

/// Removes the files that a make which began at `start` may not have finished. The rest of its work stays.
pub(super) fn remove_unfinished(output: &Path, start: SystemTime) -> Result<()> {
    let written = |path: &Path| {
        let file = path.metadata().ok()?;
        Some((file.modified().ok()?, file.len()))
    };
    let entries = walkdir::WalkDir::new(output).into_iter().flatten();
    let paths = Vec::from_iter(
        entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()),
    );
    let end = paths.iter().filter_map(|path| Some(written(path)?.0)).max().unwrap_or(start);
    for record in &paths {
        let name = record
            .file_name()
            .and_then(|name| name.to_str()?.strip_prefix('.')?.strip_suffix(".cmd"));
        let Some(target) = name.map(|name| record.with_file_name(name)) else { continue };
        let Some((recorded, made)) = written(record).zip(written(&target)) else { continue };
        // After a crash of the machine, a file whose data never reached the disk is empty.
        let is_doubtful = recorded.0 < start
            || recorded.1.min(made.1) == 0
            || recorded.0.max(made.0) + LAST_MOMENTS > end;
        if made.0 >= start && is_doubtful {
            fs_err::remove_file(record)?;
            fs_err::remove_file(target)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finished_objects_stay_and_doubtful_ones_go() {
        let folder = tempfile::tempdir().unwrap();
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let objects = [
            ("earlier.o", "x", 10, 10, true),
            ("finished.o", "x", 110, 111, true),
            ("half-rewritten.o", "x", 120, 10, false),
            ("never-synced.o", "", 130, 130, false),
            ("last.o", "x", 150, 150, false),
        ];
        for (name, contents, made, recorded, _) in objects {
            for (name, contents, time) in
                [(name.into(), contents, made), (format!(".{name}.cmd"), "x", recorded)]
            {
                let path = folder.path().join::<String>(name);
                std::fs::write(&path, contents).unwrap();
                std::fs::File::open(path).unwrap().set_modified(at(time)).unwrap();
            }
        }
        remove_unfinished(folder.path(), at(100)).unwrap();
        for (name, .., stays) in objects {
            assert_eq!(folder.path().join(name).exists(), stays, "{name}");
        }
    }
}
