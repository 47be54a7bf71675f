use analysis::Check;
use trial::Result;

use super::{Exit, StorePath, Threshold};
use crate::output::{Format, bullets, table};

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if anything is unstable or has too few valid trials.

Example:
  coldserve run experiments/repeatability.toml --label mine && coldserve check mine")]
pub(crate) struct Arguments {
    /// LABEL for its latest run, or LABEL@RUN
    label: String,
    #[command(flatten)]
    threshold: Threshold,
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let store = arguments.store.open()?;
    let check = Check::new(&store, &store.select(&arguments.label)?, arguments.threshold.share)?;
    arguments.format.print(&check, || {
        format!("{}\n{}\n{}", check.summary, bullets(&check.sentences()), table(&check.table()))
    })?;
    Ok(Exit::fine_if(check.passes()))
}
