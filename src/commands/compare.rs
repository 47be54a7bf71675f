use analysis::Comparison;
use trial::Result;

use super::ci::{Outputs, Verdict};
use super::{Exit, Headlines, StorePath, Strict, Threshold};
use crate::output::{bullets, table, warnings};

#[derive(clap::Args)]
#[command(
    after_help = "Exits 1 if a headline metric is worse or scatters more, and 4 if it cannot tell.

Examples:
  coldserve compare 6.1.0-50-cloud-amd64 6.12.117+deb13-cloud-amd64
  coldserve compare mine@3 mine --threshold 2% --markdown
  coldserve compare old new --headline p99 --strict"
)]
pub(crate) struct Arguments {
    /// The baseline: LABEL for its latest run, or LABEL@RUN
    a: String,
    /// What is judged against it
    b: String,
    #[command(flatten)]
    threshold: Threshold,
    #[command(flatten)]
    headlines: Headlines,
    #[command(flatten)]
    strict: Strict,
    /// Show every metric, and every kernel option that differs
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    outputs: Outputs,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let store = arguments.store.open()?;
    arguments.outputs.prepare(&arguments.store, [])?;
    let mut both = [store.select(&arguments.a)?, store.select(&arguments.b)?];
    arguments.headlines.apply(&mut both)?;
    let [a, b] = both;
    let comparison = Comparison::new(&store, &a, &b, arguments.threshold.share)?;
    let (conclusion, report) = (comparison.conclusion, comparison.ci_report(arguments.all));
    arguments.outputs.give(
        Verdict { command: "compare", conclusion, document: &comparison, report },
        || {
            let tables: String = comparison
                .tables(arguments.all)
                .iter()
                .map(|(title, body)| format!("\n{title}\n{}", table(body)))
                .collect();
            format!(
                "{}\n\n{}{}{tables}",
                comparison.summary,
                bullets(&comparison.sentences()),
                warnings(&comparison.warnings)
            )
        },
    )?;
    Ok(arguments.strict.exit(comparison.conclusion))
}
