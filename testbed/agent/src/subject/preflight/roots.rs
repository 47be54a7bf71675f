//! From the paths at which a server looked for files, to the fewest mounts that put them there.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use trial::{Error, Result};

/// An emulated guest makes so many in a few seconds.
const MOST_MOUNTS: usize = 5000;

/// `stand_ins` gives the file of the set for each path. The result gives the part of the set for each
/// mount point: the highest folders that are laid out as the set is, and hide nothing that is `occupied`.
pub(super) fn mount_points(
    stand_ins: &BTreeMap<PathBuf, PathBuf>,
    occupied: impl Iterator<Item = PathBuf>,
) -> Result<BTreeMap<PathBuf, PathBuf>> {
    let occupied = Vec::from_iter(occupied.chain(["/".into()]));
    // `None` marks a folder that no one part of the set can be.
    let mut parts: HashMap<&Path, Option<&Path>> =
        occupied.iter().flat_map(|path| path.ancestors()).map(|folder| (folder, None)).collect();
    for (path, file) in stand_ins {
        let mut part = Some(file.as_path());
        for place in path.ancestors() {
            parts
                .entry(place)
                .and_modify(|known| *known = known.filter(|_| *known == part))
                .or_insert(part);
            part = part.filter(|part| part.file_name() == place.file_name()).and_then(Path::parent);
        }
    }
    let highest = |path: &PathBuf| {
        path.ancestors().filter_map(|place| Some((place.into(), parts[place]?.into()))).last()
    };
    let mounts: BTreeMap<PathBuf, PathBuf> = stand_ins.keys().filter_map(highest).collect();
    if mounts.len() > MOST_MOUNTS {
        return Err(Error::input(format!(
            "the configuration looks for the files in over {MOST_MOUNTS} places that follow no one layout; use a `sample` of the log"
        )));
    }
    Ok(mounts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_mounts(stand_ins: &[(&str, &str)], occupied: &[&str], expected: &[(&str, &str)]) {
        let paths =
            |pairs: &[(&str, &str)]| pairs.iter().map(|&(a, b)| (a.into(), b.into())).collect();
        let mounts = mount_points(&paths(stand_ins), occupied.iter().map(PathBuf::from)).unwrap();
        assert_eq!(mounts, paths(expected));
    }

    #[test]
    fn a_root_and_an_alias_are_one_mount_each() {
        let stand_ins = [("/www/a", "a"), ("/www/b/c", "b/c"), ("/srv/films/x/y", "vod/x/y")];
        assert_mounts(&stand_ins, &[], &[("/www", ""), ("/srv/films", "vod")]);
        assert_mounts(&[("/vod/x", "vod/x")], &[], &[("/vod", "vod")]);
    }

    #[test]
    fn a_mount_hides_neither_the_servers_own_files_nor_another_mount() {
        let stand_ins = [("/www/a", "a"), ("/www/b/c", "b/c")];
        assert_mounts(&stand_ins, &["/www/.htaccess"], &[("/www/a", "a"), ("/www/b", "b")]);
        let stand_ins = [("/www/b/c", "b/c"), ("/www/media/x", "vod/x")];
        assert_mounts(&stand_ins, &[], &[("/www/b", "b"), ("/www/media", "vod")]);
    }

    #[test]
    fn folders_that_a_rewrite_merges_are_mounted_file_by_file() {
        let stand_ins = [("/static/a.js", "v1/a.js"), ("/static/b.js", "v2/b.js")];
        assert_mounts(&stand_ins, &[], &stand_ins);
    }
}
