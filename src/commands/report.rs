use std::io::Write;
use std::path::PathBuf;

use analysis::History;
use serde_json::json;
use trial::{Error, Result};

use super::{Exit, Headlines, StorePath, Threshold, create_output};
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
    headlines: Headlines,
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let store = arguments.store.open()?;
    let mut all = match &arguments.labels[..] {
        [] => History::latest_results(&store)?,
        labels => labels.iter().map(|label| store.select(label)).collect::<Result<_>>()?,
    };
    if all.is_empty() {
        return Err(Error::input(
            "the store has no trials; add some with `coldserve run` or `coldserve import`",
        ));
    }
    arguments.headlines.apply(&mut all)?;
    let page = analysis::report(&store, all, arguments.threshold.share)?;
    create_output(&arguments.output, [&arguments.store.path])?.write_all(page.as_bytes())?;
    let page = arguments.output.display().to_string();
    arguments.format.print(&json!({ "page": page }), || format!("Wrote {page}"))?;
    Ok(Exit::Fine)
}
