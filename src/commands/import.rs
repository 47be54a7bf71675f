use std::path::PathBuf;

use analysis::{Import, Store};
use trial::Result;
use trial::sheet::Decimal;

use super::{Exit, StorePath, command_line, one_of};
use crate::output::{Format, tell};

#[derive(clap::Args)]
#[command(
    after_help = "Columns: label, benchmark, metric, value; optionally run, repeat, status, unit, better, headline.

Example:
  coldserve import results.csv"
)]
pub(crate) struct Arguments {
    /// A CSV file with one row for each sample
    file: PathBuf,
    /// The decimal mark, where the file leaves it in doubt
    #[arg(long, value_name = "MARK", value_parser = one_of::<Decimal>())]
    decimal: Option<Decimal>,
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let import = Import::read(&arguments.file, arguments.decimal)?;
    let imported = import.save(&Store::open_or_create(&arguments.store.path)?, &command_line())?;
    imported.warnings.iter().for_each(|warning| tell(format_args!("warning: {warning}")));
    arguments.format.print(&imported, || {
        let runs: Vec<_> = imported.runs.iter().map(|run| format!("run {run}")).collect();
        format!(
            "Imported {} samples of {} trials as {}.",
            imported.samples,
            imported.trials,
            runs.join(", ")
        )
    })?;
    Ok(Exit::Fine)
}
