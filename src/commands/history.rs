use analysis::History;
use trial::Result;

use super::{Exit, StorePath};
use crate::output::{Format, table};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  coldserve history --baseline 6.1.0-50-cloud-amd64")]
pub(crate) struct Arguments {
    /// The label that each index is relative to [default: the first]
    #[arg(long, value_name = "LABEL")]
    baseline: Option<String>,
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let store = arguments.store.open()?;
    let baseline = arguments.baseline.as_deref().map(|label| store.select(label)).transpose()?;
    let history = History::new(&History::latest_results(&store)?, baseline.as_ref());
    arguments.format.print(&history, || {
        format!(
            "{}\n{}\n{}",
            history.summary,
            table(&history.changes_table()),
            table(&history.index_table())
        )
    })?;
    Ok(Exit::Fine)
}
