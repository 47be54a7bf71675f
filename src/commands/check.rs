use analysis::Check;
use trial::Result;

use super::{Exit, Headlines, StorePath, Strict, Threshold};
use crate::output::{Format, bullets, table, warnings};

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if anything is unstable, and 4 if it cannot tell.

Example:
  coldserve run experiments/repeatability.toml --label mine && coldserve check mine")]
pub(crate) struct Arguments {
    /// LABEL for its latest run, or LABEL@RUN
    label: String,
    #[command(flatten)]
    threshold: Threshold,
    #[command(flatten)]
    headlines: Headlines,
    #[command(flatten)]
    strict: Strict,
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let store = arguments.store.open()?;
    let mut results = [store.select(&arguments.label)?];
    arguments.headlines.apply(&mut results)?;
    let check = Check::new(&store, &results[0], arguments.threshold.share)?;
    arguments.format.print(&check, || {
        let points = bullets(&check.sentences()) + &warnings(&check.warnings);
        format!("{}\n{points}\n{}", check.summary, table(&check.table()))
    })?;
    Ok(arguments.strict.exit(check.conclusion))
}
