use analysis::RunId;
use serde_json::json;
use trial::Result;

use super::{Exit, StorePath};
use crate::output::Format;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  coldserve forget 3")]
pub(crate) struct Arguments {
    /// The run's number, from `coldserve list`
    run: RunId,
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let run = arguments.store.open()?.forget(arguments.run)?;
    arguments.format.print(&json!({ "forgotten": run }), || {
        format!("Forgot run {} ({}) and its {} trials.", run.id, run.about.name, run.trials.total())
    })?;
    Ok(Exit::Fine)
}
