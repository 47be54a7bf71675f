use analysis::Check;
use trial::Result;

use super::ci::{Outputs, Verdict};
use super::{Exit, Headlines, StorePath, Strict, Threshold};
use crate::output::{bullets, table, warnings};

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
    outputs: Outputs,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let store = arguments.store.open()?;
    arguments.outputs.prepare(&arguments.store, [])?;
    let mut results = [store.select(&arguments.label)?];
    arguments.headlines.apply(&mut results)?;
    let check = Check::new(&store, &results[0], arguments.threshold.share)?;
    let (conclusion, report) = (check.conclusion, check.ci_report());
    arguments.outputs.give(
        Verdict { command: "check", conclusion, document: &check, report },
        || {
            let points = bullets(&check.sentences()) + &warnings(&check.warnings);
            format!("{}\n{points}\n{}", check.summary, table(&check.table()))
        },
    )?;
    Ok(arguments.strict.exit(check.conclusion))
}
