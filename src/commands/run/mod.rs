mod progress;
mod text;

use std::path::{Path, PathBuf};

use analysis::{RunId, Summary};
use serde::Serialize;
use testbed::{Experiment, Plan, RunOptions};
use trial::{Error, ErrorKind, Result};

use super::{Exit, StorePath, THRESHOLD, command_line};
use crate::output::Format;
use progress::ProgressDisplay;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  coldserve run
  coldserve run experiments/sendfile-under-pressure.toml --dry-run")]
pub(crate) struct Arguments {
    /// An experiment file
    experiment: Option<PathBuf>,
    /// Print the plan, and do nothing
    #[arg(long)]
    dry_run: bool,
    /// Go on with the latest run of the same experiment
    #[arg(long)]
    resume: bool,
    /// Name the system under test; with several targets, prefix their names
    #[arg(long, value_name = "L")]
    label: Option<String>,
    /// Where file sets are kept between runs; it must be on a disk
    #[arg(long, value_name = "DIR", default_value = "coldserve-work")]
    work_dir: PathBuf,
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Finished<'a> {
    run: RunId,
    name: &'a str,
    notices: &'a [String],
    #[serde(flatten)]
    summary: Summary,
    page: String,
}

pub(super) fn run(arguments: Arguments) -> Result<Exit> {
    let experiment =
        arguments.experiment.as_deref().map_or_else(Experiment::built_in, Experiment::read)?;
    if arguments.dry_run {
        let plan = Plan::new(&experiment)?;
        arguments.format.print(&plan, || text::plan(&plan))?;
        return Ok(Exit::Fine);
    }

    let mut options = RunOptions::default();
    options.store.clone_from(&arguments.store.path);
    options.work_dir = arguments.work_dir;
    options.resume = arguments.resume;
    options.label = arguments.label;
    options.command = command_line();
    let display = ProgressDisplay::new();
    let outcome =
        testbed::run(&experiment, &options, &|event| display.show(event), &*crate::stop_flag()?);
    let run = match (outcome, display.finish()) {
        (Err(error), Some(run)) if error.kind() != ErrorKind::Input => {
            let message =
                format!("{error}\nrun {run} keeps its finished trials; --resume goes on with it");
            return Err(Error::new(error.kind(), message));
        }
        (outcome, _) => outcome?,
    };

    let store = arguments.store.open()?;
    let (about, page) = (store.run(run)?.about, page_path(&arguments.store.path, run));
    let results = store.results_of_run(run)?;
    let summary = Summary::of(&results);
    let finished = Finished {
        run,
        name: &about.name,
        notices: &about.notices,
        summary,
        page: page.display().to_string(),
    };
    arguments.format.print(&finished, || text::finished(&finished))?;
    fs_err::write(&page, analysis::report(&store, results, THRESHOLD)?)?;
    Ok(Exit::fine_if(finished.summary.trials.valid == finished.summary.trials.total()))
}

fn page_path(store: &Path, run: RunId) -> PathBuf {
    let mut name = store.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-run-{run}.html"));
    store.with_file_name(name)
}
