use std::path::{Path, PathBuf};

/// The folders in which a relative path is looked for, in turn.
#[derive(Clone, Debug)]
pub struct Bases(Vec<PathBuf>);

impl Bases {
    /// For the paths that `file` names: its own folder, and then the current one.
    pub fn of_file(file: &Path) -> Self {
        let here = Path::new(".");
        let own = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(here);
        Self(vec![own.into(), here.into()])
    }

    pub fn folders(&self) -> Vec<&Path> {
        self.0.iter().map(PathBuf::as_path).collect()
    }

    pub fn find(&self, named: &Path) -> Option<PathBuf> {
        self.0.iter().map(|base| base.join(named)).find(|path| path.exists())
    }

    /// Replaces a path with the place where it is. One that is nowhere stays, for its reader to
    /// complain of.
    pub fn resolve(&self, path: &mut Option<PathBuf>) {
        *path = path.take().map(|named| self.find(&named).unwrap_or(named));
    }
}
