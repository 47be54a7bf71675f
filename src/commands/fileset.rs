use std::path::PathBuf;

use fileset::{FileSet, Preset, Recipe};
use serde_json::{Value, json};
use trial::Result;
use trial::units::{Size, rounded_size};

use super::{Exit, one_of};
use crate::output::Format;

const MOST_DAMAGE_SHOWN: usize = 20;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a file set, or reuse or repair the one that is there
    #[command(after_help = "Example:\n  coldserve fileset create files --size 1GiB")]
    Create {
        #[command(flatten)]
        set: Set,
        #[arg(long, default_value_t, value_parser = one_of::<Preset>())]
        preset: Preset,
        /// The total; specweb99 rounds it to whole directories of 5.1 MB
        #[arg(long, value_name = "BYTES", default_value = "1GiB")]
        size: Size,
        /// Decides the files' contents
        #[arg(long, value_name = "N", default_value_t = 1)]
        seed: u64,
    },
    /// Describe a file set
    Show(Set),
    /// Check every byte of a file set; exit 1 if any is wrong
    Verify(Set),
}

#[derive(clap::Args)]
pub(crate) struct Set {
    /// The file set's folder
    dir: PathBuf,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(command: Command) -> Result<Exit> {
    let stop = crate::stop_flag()?;
    match command {
        Command::Create { set: Set { dir, format }, preset, size, seed } => {
            let (set, creation) = FileSet::create(&dir, &Recipe::new(preset, size, seed), &stop)?;
            format.print(&document(&set, [("action", json!(creation))]), || {
                format!("{creation} {}", sentence(&set))
            })?;
            Ok(Exit::Fine)
        }
        Command::Show(Set { dir, format }) => {
            let set = FileSet::open(&dir)?;
            format.print(&document(&set, []), || sentence(&set))?;
            Ok(Exit::Fine)
        }
        Command::Verify(Set { dir, format }) => {
            let set = FileSet::open(&dir)?;
            let damage = set.verify(&stop)?;
            format.print(&document(&set, [("valid", json!(damage.is_empty())), ("damaged", json!(damage))]), || {
                if damage.is_empty() {
                    return format!("verified {}", sentence(&set));
                }
                let shown = damage.iter().take(MOST_DAMAGE_SHOWN).map(|file| format!("{}: {}\n", file.path, file.problem));
                let Recipe { preset, size, seed, .. } = set.catalog().recipe();
                format!(
                    "{}{} files are damaged; `fileset create` with --preset {preset} --size {size} --seed {seed} repairs them",
                    shown.collect::<String>(),
                    damage.len()
                )
            })?;
            Ok(Exit::fine_if(damage.is_empty()))
        }
    }
}

fn document<const N: usize>(set: &FileSet, extras: [(&str, Value); N]) -> Value {
    let (catalog, recipe) = (set.catalog(), set.catalog().recipe());
    let mut document = json!({
        "files": catalog.files().len(),
        "bytes": catalog.bytes(),
        "mean_reply_bytes": catalog.mean_reply_bytes(),
        "preset": recipe.preset,
        "seed": recipe.seed,
    });
    extras.into_iter().for_each(|(key, value)| document[key] = value);
    document
}

fn sentence(set: &FileSet) -> String {
    let (catalog, recipe) = (set.catalog(), set.catalog().recipe());
    format!(
        "{}: {} files, {} ({}, seed {}); the mean reply is {}",
        set.folder().display(),
        catalog.files().len(),
        rounded_size(catalog.bytes()),
        recipe.preset,
        recipe.seed,
        rounded_size(catalog.mean_reply_bytes() as u64)
    )
}
