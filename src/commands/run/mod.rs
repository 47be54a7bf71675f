mod progress;
mod text;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use analysis::{Rank, Results, RunId, Store, Summary};
use campaign::{Experiment, Plan, Session};
use loadgen::Requirement;
use serde::Serialize;
use trial::{Error, ErrorKind, Result};

use super::{Count, Exit, StorePath, WORK_DIR, command_line};
use crate::output::{Format, tell_understood};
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
    #[command(flatten)]
    count: Count,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    format: Format,
}

/// The options of a command that makes one run.
#[derive(clap::Args)]
pub(super) struct Running {
    /// Name the system under test; with several targets, prefix their names
    #[arg(long, value_name = "L")]
    label: Option<String>,
    #[command(flatten)]
    workplace: Workplace,
}

/// The options of every command that runs trials.
#[derive(clap::Args)]
pub(super) struct Workplace {
    /// Where file sets, kernels and guests' disks are kept between runs; it must be on a disk
    #[arg(long, value_name = "DIR", default_value = WORK_DIR)]
    work_dir: PathBuf,
    #[command(flatten)]
    pub(super) store: StorePath,
    /// How many counting trials, such as scenarios, run at once in guests [default: what the cores and memory allow]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

impl Workplace {
    /// Does `work` with its progress on show. `how_to_go_on` is for when it is cut short.
    pub(super) fn show<T>(
        &self,
        how_to_go_on: Option<&str>,
        work: impl FnOnce(Session) -> Result<T>,
    ) -> Result<T> {
        let display = ProgressDisplay::new();
        let outcome = work(Session {
            store: self.store.path.clone(),
            work_dir: self.work_dir.clone(),
            label: None,
            command: command_line(),
            jobs: self.jobs,
            progress: &|event| display.show(event),
            stop: crate::stop_flag()?,
        });
        match (outcome, display.finish().zip(how_to_go_on)) {
            (Err(error), Some((run, how_to_go_on))) if error.kind() != ErrorKind::Input => {
                Err(Error::new(
                    error.kind(),
                    format!(
                        "{error}\nrun {run} keeps its finished trials; {how_to_go_on} goes on with it"
                    ),
                ))
            }
            (outcome, _) => outcome,
        }
    }
}

impl Running {
    pub(super) fn store(&self) -> &StorePath {
        &self.workplace.store
    }

    /// `resume` is `None` for a command that has no such flag.
    pub(super) fn run(
        &self,
        experiment: &Experiment,
        resume: Option<bool>,
    ) -> Result<(Store, RunId)> {
        let run = self.workplace.show(resume.map(|_| "`run --resume`"), |session| {
            campaign::run(
                experiment,
                resume == Some(true),
                &Session { label: self.label.clone(), ..session },
            )
        })?;
        Ok((self.workplace.store.open()?, run))
    }
}

#[derive(Serialize)]
struct Finished<'a> {
    run: RunId,
    name: &'a str,
    notices: &'a [String],
    #[serde(flatten)]
    summary: Summary,
    /// Empty, unless the experiment sweeps a target's settings.
    ranking: Vec<Rank>,
    #[serde(skip)]
    failed_requests: Option<String>,
    page: String,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let experiment = arguments
        .experiment
        .as_deref()
        .map_or_else(Experiment::built_in, Experiment::read)?
        .counting_if(arguments.count.count)?;
    if arguments.dry_run {
        let plan = Plan::new(&experiment, &arguments.running.workplace.work_dir)?;
        arguments.format.print(&plan, || text::plan(&plan))?;
        return Ok(Exit::Fine);
    }

    tell_understood(experiment.understood());
    let (store, run) = arguments.running.run(&experiment, Some(arguments.resume))?;
    let (about, page) = (
        store.run(run)?.about,
        path_for_run(&arguments.running.workplace.store.path, run, ".html"),
    );
    let mut results = store.results_of_run(run)?;
    let summary = Summary::of(&results);
    let mut ranking = Vec::new();
    if experiment.is_swept() {
        ranking = Rank::all_of(&store, &results, None)?;
        // A sweep has no baseline of its own, so the page sets the others against the best.
        results.sort_by_key(|one| ranking.iter().position(|rank| rank.label == one.label));
    }
    let killed = match experiment.overloads_on_purpose() {
        true => results.iter().map(Results::killed_for_memory).sum(),
        false => 0,
    };
    let served_nothing = results.iter().any(Results::served_nothing);
    let finished = Finished {
        run,
        name: &about.name,
        notices: &about.notices,
        summary,
        ranking,
        failed_requests: analysis::failed_requests(&results),
        page: page.display().to_string(),
    };
    arguments.format.print(&finished, || text::finished(&finished))?;
    fs_err::write(&page, analysis::report(&store, results, None)?)?;
    let Summary { trials, notes, .. } = &finished.summary;
    let meets_requirements = notes.iter().all(|note| note.code != Requirement::MISSED);
    Ok(Exit::fine_if(
        trials.valid + killed == trials.total() && meets_requirements && !served_nothing,
    ))
}

/// A name beside the store, for what a run writes.
pub(super) fn path_for_run(store: &Path, run: RunId, ending: &str) -> PathBuf {
    let mut name = store.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-run-{run}{ending}"));
    store.with_file_name(name)
}
