use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use analysis::History;
use serde_json::json;
use trial::{Error, Result};

use super::{Exit, StorePath, Threshold};
use crate::output::Format;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  coldserve report\n  coldserve report old new -o upgrade.html")]
pub(crate) struct Arguments {
    /// Each as LABEL or LABEL@RUN; the first is the baseline [default: all]
    labels: Vec<String>,
    /// The page to write
    #[arg(short, long, value_name = "FILE", default_value = "coldserve-report.html")]
    output: PathBuf,
    #[command(flatten)]
    threshold: Threshold,
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let store = arguments.store.open()?;
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    if identity(&arguments.output) == identity(&arguments.store.path) {
        return Err(Error::input("the page would overwrite the store; name another file with -o"));
    }
    let all = match &arguments.labels[..] {
        [] => History::latest_results(&store)?,
        labels => labels.iter().map(|label| store.select(label)).collect::<Result<_>>()?,
    };
    if all.is_empty() {
        return Err(Error::input(
            "the store has no trials; add some with `coldserve run` or `coldserve import`",
        ));
    }
    fs_err::write(&arguments.output, analysis::report(&store, all, arguments.threshold.share)?)?;
    let page = arguments.output.display().to_string();
    arguments.format.print(&json!({ "page": page }), || format!("Wrote {page}"))?;
    Ok(Exit::Fine)
}
