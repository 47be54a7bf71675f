use std::path::PathBuf;

use analysis::{Import, ImportOptions, Store};
use input::sheet::Decimal;
use trial::{Better, Result};

use super::{Exit, StorePath, command_line, one_of};
use crate::output::{Format, tell};

#[derive(clap::Args)]
#[command(
    after_help = "Columns: label, benchmark, metric, value; optionally run, repeat, status, unit, better, headline.
Or a column of labels, such as commit, and a column for each metric.
Where a file leaves a doubt, import names the flag that settles it.

Examples:
  coldserve import results.csv
  coldserve import history.csv --better score=higher --series gpu
  coldserve import hyperfine.json --label v1.4"
)]
pub(crate) struct Arguments {
    /// A CSV file, hyperfine's JSON, or the Phoronix Test Suite's composite.xml
    file: PathBuf,
    /// The decimal mark, where the file leaves it in doubt
    #[arg(long, value_name = "MARK", value_parser = one_of::<Decimal>())]
    decimal: Option<Decimal>,
    /// Which way a metric improves, like latency=lower; higher, lower or none. A way alone is for all in doubt; may be repeated
    #[arg(long, value_name = "METRIC=WAY", value_parser = direction)]
    better: Vec<(String, Better)>,
    /// The column of labels, or hyperfine's parameter [default: label, commit, version or the like]
    #[arg(long, value_name = "NAME")]
    label_column: Option<String>,
    /// The label of a whole file from hyperfine, whose commands are then benchmarks
    #[arg(long, conflicts_with = "label_column")]
    label: Option<String>,
    /// A column that tells series apart, which are never pooled; may be repeated
    #[arg(long, value_name = "COLUMN")]
    series: Vec<String>,
    /// A column to leave out; may be repeated
    #[arg(long, value_name = "COLUMN")]
    ignore_column: Vec<String>,
    /// What orders the labels: a column, rows (the first is the oldest) or rows-reversed
    #[arg(long, value_name = "COLUMN")]
    order_by: Option<String>,
    /// How dates are written, like %d/%m/%Y
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<String>,
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    format: Format,
}

fn direction(text: &str) -> Result<(String, Better), &'static str> {
    let (name, way) = text.rsplit_once('=').unwrap_or(("", text));
    let parsed = way.parse().ok().map(|way| (name.into(), way));
    parsed.ok_or("write it like latency=lower, rps=higher or faults=none")
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let options = ImportOptions {
        decimal: arguments.decimal,
        better: arguments.better.clone(),
        label_column: arguments.label_column.clone(),
        label: arguments.label.clone(),
        series: arguments.series.clone(),
        ignored_columns: arguments.ignore_column.clone(),
        order_by: arguments.order_by.clone(),
        date_format: arguments.date_format.clone(),
    };
    let import = Import::read(&arguments.file, &options)?;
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
