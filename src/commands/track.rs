use std::io::Write;
use std::path::PathBuf;

use analysis::{Case, CiReport, Conclusion, History};
use campaign::{Experiment, Exploration, Tracked, Tracking, Unaccepted, Verdict};
use trial::units::Span;
use trial::{Context, Result};

use super::ci::{self, Outputs};
use super::explore::Written;
use super::run::Workplace;
use super::{Exit, Strict, Threshold, create_output};
use crate::output::bullets;

#[derive(clap::Args)]
#[command(
    after_help = "Exits 1 on a confirmed regression, and 4 if it cannot tell, on every call until that kernel is accepted.
It is safe to call from cron or a timer.

Example:
  coldserve track experiments/debian-kernels.toml"
)]
pub(crate) struct Arguments {
    /// An experiment file whose `kernel` is a glob of files, apt packages or git tags
    experiment: PathBuf,
    /// The label that every new kernel is compared with [default: the first]
    #[arg(long, value_name = "LABEL")]
    baseline: Option<String>,
    /// Also explore each new kernel against its predecessor, for this long
    #[arg(long, value_name = "T")]
    explore: Option<Span>,
    /// Let this kernel's verdict no longer decide the exit code; may be repeated
    #[arg(long, value_name = "LABEL")]
    accept: Vec<String>,
    /// The report to refresh
    #[arg(short, long, value_name = "FILE", default_value = "coldserve-report.html")]
    output: PathBuf,
    #[command(flatten)]
    threshold: Threshold,
    #[command(flatten)]
    strict: Strict,
    #[command(flatten)]
    workplace: Workplace,
    #[command(flatten)]
    outputs: Outputs,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let (experiment, threshold) =
        (Experiment::read(&arguments.experiment)?, arguments.threshold.share);
    let tracking = Tracking {
        baseline: arguments.baseline.clone(),
        threshold,
        explore: arguments.explore.map(|Span(time)| Exploration { time, ..Exploration::default() }),
        accept: arguments.accept.clone(),
    };
    arguments.outputs.prepare(&arguments.workplace.store, [&arguments.experiment])?;
    let tracked = arguments.workplace.show(Some("the same command"), |session| {
        campaign::track(&experiment, &tracking, &session)
    })?;
    let written =
        tracked.explored.iter().map(|explored| Written::new(explored, None, &arguments.workplace));
    let written = written.collect::<Result<Vec<_>>>()?;
    let mut document = serde_json::to_value(&tracked).context("cannot encode JSON")?;
    document["explored"] = written.iter().map(Written::document).collect::<Result<_>>()?;
    let (conclusion, report) = (tracked.conclusion(), ci_report(&tracked));
    arguments.outputs.give(
        ci::Verdict { command: "track", conclusion, document: &document, report },
        || {
            [text(&tracked)]
                .into_iter()
                .chain(written.iter().map(Written::text))
                .chain(tracked.unaccepted.iter().map(reminder))
                .collect::<Vec<_>>()
                .join("\n")
        },
    )?;
    if !tracked.new.is_empty() || !arguments.output.exists() {
        let store = arguments.workplace.store.open()?;
        let page = analysis::report(&store, History::latest_results(&store)?, threshold)?;
        create_output(&arguments.output, [&arguments.workplace.store.path, &arguments.experiment])?
            .write_all(page.as_bytes())?;
    }
    Ok(arguments.strict.exit(tracked.conclusion()))
}

/// A case for each kernel that is new, or has not passed.
fn ci_report(tracked: &Tracked) -> CiReport {
    let failing = tracked.unaccepted.iter().map(|one| Case {
        name: one.label.clone(),
        conclusion: one.conclusion,
        message: reminder(one),
    });
    let passing = tracked
        .new
        .iter()
        .filter(|&label| tracked.unaccepted.iter().all(|one| one.label != *label));
    let passing = passing.map(|label| Case {
        name: label.clone(),
        conclusion: Conclusion::NoChange,
        message: "It passed.".into(),
    });
    let text = text(tracked);
    let mut lines = text
        .lines()
        .filter(|line| !line.is_empty())
        .map(|line| line.trim_start_matches("- ").to_owned());
    CiReport {
        sentence: lines.next().unwrap_or_default(),
        cases: failing.chain(passing).collect(),
        ..CiReport::default()
    }
    .with_points(lines.chain(tracked.unaccepted.iter().map(reminder)))
}

fn reminder(Unaccepted { label, conclusion, run }: &Unaccepted) -> String {
    format!(
        "{label} has the verdict {conclusion} from run {run}, which stands until you pass --accept with its label."
    )
}

fn text(tracked: &Tracked) -> String {
    if tracked.new.is_empty() {
        return "No new kernel.".into();
    }
    let paragraph = |Verdict {
                         label,
                         against,
                         regressions,
                         improvements,
                         unconfirmed,
                         comparison,
                         ..
                     }: &Verdict| {
        let lists = [
            ("Confirmed worse", regressions),
            ("Confirmed better", improvements),
            ("Not seen again", unconfirmed),
        ];
        let told = lists.iter().filter(|(_, changes)| !changes.is_empty());
        let points: Vec<_> = told
            .map(|(title, changes)| {
                format!("{title}: {}.", Vec::from_iter(changes.iter().cloned()).join("; "))
            })
            .collect();
        match points.is_empty() {
            true => format!("\n{}\n", comparison.summary),
            false => format!(
                "\n{label} against {against}: {}\n{}{}",
                comparison.summary,
                bullets(&points),
                bullets(&comparison.sentences())
            ),
        }
    };
    let unmeasured = tracked
        .unmeasured
        .iter()
        .map(|label| format!("{label} gave no valid trial, or served nothing.\n"));
    format!(
        "New: {}.\n{}",
        tracked.new.join(", "),
        unmeasured.chain(tracked.verdicts.iter().map(paragraph)).collect::<String>()
    )
}
