use analysis::History;
use trial::Result;

use super::{Exit, Headlines, StorePath};
use crate::output::{Format, table};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  coldserve history --baseline 6.1.0-50-cloud-amd64")]
pub(crate) struct Arguments {
    /// The label that each index is relative to [default: the first]
    #[arg(long, value_name = "LABEL")]
    baseline: Option<String>,
    #[command(flatten)]
    headlines: Headlines,
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let store = arguments.store.open()?;
    let mut all = History::latest_results(&store)?;
    let labels = all.len();
    all.extend(arguments.baseline.as_deref().map(|label| store.select(label)).transpose()?);
    arguments.headlines.apply(&mut all)?;
    let history = History::new(&all[..labels], all.get(labels));
    arguments.format.print(&history, || {
        let tables = [history.changes_table(), history.outliers_table(), history.index_table()];
        let tables = tables.iter().filter(|cells| !cells.rows.is_empty());
        tables.fold(format!("{}\n", history.summary), |text, cells| {
            format!("{text}\n{}", table(cells))
        })
    })?;
    Ok(Exit::Fine)
}
