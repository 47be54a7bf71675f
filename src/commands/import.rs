use std::path::PathBuf;

use analysis::{Import, ImportOptions, Store};
use trial::sheet::Decimal;
use trial::{Better, Result};

use super::{Exit, StorePath, command_line, one_of};
use crate::output::{Format, tell};

#[derive(clap::Args)]
#[command(
    after_help = "Columns: label, benchmark, metric, value; optionally run, repeat, status, unit, better, headline.
Or a column of labels, such as commit, and a column for each metric.

Examples:
  coldserve import results.csv
  coldserve import history.csv --better rss=lower"
)]
pub(crate) struct Arguments {
    /// A CSV file with a row for each sample, or a column for each metric
    file: PathBuf,
    /// The decimal mark, where the file leaves it in doubt
    #[arg(long, value_name = "MARK", value_parser = one_of::<Decimal>())]
    decimal: Option<Decimal>,
    /// Which way a metric improves, like latency=lower; higher, lower or none; may be repeated
    #[arg(long, value_name = "METRIC=WAY", value_parser = direction)]
    better: Vec<(String, Better)>,
    /// With a column for each metric: the column of labels [default: label, commit, version or the like]
    #[arg(long, value_name = "NAME")]
    label_column: Option<String>,
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    format: Format,
}

fn direction(text: &str) -> Result<(String, Better), &'static str> {
    let parsed =
        text.rsplit_once('=').and_then(|(name, way)| Some((name.into(), way.parse().ok()?)));
    parsed.ok_or("write it like latency=lower, rps=higher or threads=none")
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let mut options = ImportOptions::default();
    options.decimal = arguments.decimal;
    options.better.clone_from(&arguments.better);
    options.label_column.clone_from(&arguments.label_column);
    let import = Import::read_with(&arguments.file, &options)?;
    let imported = import.save(&Store::open_or_create(&arguments.store.path)?, &command_line())?;
    imported.warnings.iter().for_each(|warning| tell(format_args!("warning: {warning}")));
    arguments.format.print(&imported, || {
        let runs: Vec<_> = imported.runs.iter().map(|run| format!("run {run}")).collect();
        format!(
            "Imported {} samples of {} trials as {}.\n{}",
            imported.samples,
            imported.trials,
            runs.join(", "),
            imported.understood
        )
    })?;
    Ok(Exit::Fine)
}
