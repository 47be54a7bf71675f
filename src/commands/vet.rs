use std::path::PathBuf;

use analysis::{Table, row};
use campaign::{Candidate, Proposal, Traffic, Tuning, Vetted};
use serde::Serialize;
use trial::Result;
use trial::units::{Span, figure};

use super::run::{Workplace, path_for_run};
use super::{Exit, Strict, Threshold};
use crate::output::{Format, paragraph, table};

const USUAL_TIME: Span = Span::from_millis(600_000);

#[derive(clap::Args)]
#[command(after_help = "Ends with safe, regression or cannot-tell, and exits 0, 1 or 4.

Examples:
  coldserve vet 'kernels/linux-image-6.1.*.deb' 'kernels/linux-image-6.12.*.deb'
  coldserve vet old/vmlinuz new/vmlinuz --log access.log --config /etc/nginx/nginx.conf --tune
  coldserve vet vmlinuz vmlinuz --new-set /sys/kernel/mm/lru_gen/enabled=y")]
pub(crate) struct Arguments {
    /// The kernel that runs now: running, an image, a build tree, a package or apt:PACKAGE; or a FreeBSD disk image
    old: String,
    /// The one to move to
    new: String,
    #[command(flatten)]
    traffic: Traffic,
    /// With --log: more logs, as a shell gives them for access.log*
    #[arg(value_name = "LOG", requires = "logs")]
    more_logs: Vec<PathBuf>,
    /// Stop by then, sure or not [default: 10m, or 20m with --tune]
    #[arg(long, value_name = "T")]
    time: Option<Span>,
    /// Also search for the settings that serve the new kernel best
    #[arg(long)]
    tune: bool,
    /// The old kernel's boot arguments
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    old_append: Option<String>,
    /// The new kernel's boot arguments
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    new_append: Option<String>,
    /// A sysctl, sysfs value or loader tunable for the old side; may be repeated
    #[arg(long, value_name = "PATH=VALUE")]
    old_set: Vec<String>,
    /// The same for the new side
    #[arg(long, value_name = "PATH=VALUE")]
    new_set: Vec<String>,
    #[command(flatten)]
    threshold: Threshold,
    #[command(flatten)]
    workplace: Workplace,
    #[command(flatten)]
    strict: Strict,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    vetted: &'a Vetted,
    experiment: PathBuf,
    page: PathBuf,
}

impl Arguments {
    fn proposal(&self) -> Proposal {
        let mut traffic = self.traffic.clone();
        traffic.logs.extend_from_slice(&self.more_logs);
        Proposal {
            old: Candidate {
                system: self.old.clone(),
                append: self.old_append.clone(),
                set: self.old_set.clone(),
            },
            new: Candidate {
                system: self.new.clone(),
                append: self.new_append.clone(),
                set: self.new_set.clone(),
            },
            traffic,
            time: self.time.map_or(USUAL_TIME.0 * if self.tune { 2 } else { 1 }, |time| time.0),
            tune: self.tune,
            threshold: self.threshold.share.unwrap_or(analysis::THRESHOLD),
        }
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let (workplace, proposal) = (&arguments.workplace, arguments.proposal());
    let vetted = workplace.show(None, |session| campaign::vet(&proposal, &session))?;
    let [experiment, page] =
        [".toml", ".html"].map(|ending| path_for_run(&workplace.store.path, vetted.run, ending));
    let (answer, advice) =
        (Answer { vetted: &vetted, experiment, page }, vetted.tuning.as_ref().map(advice));
    arguments.format.print(&answer, || {
        let tuning = vetted.tuning.iter().zip(&advice).map(|(tuning, advice)| {
            let lines: String = tuning.lines.iter().map(|line| format!("    {line}\n")).collect();
            let gap = if lines.is_empty() { "" } else { "\n" };
            format!("\n{}\n{}{gap}{lines}", table(&tried(tuning)), paragraph("", advice))
        });
        format!(
            "{}{}\nReport: {}\nExperiment: {}",
            paragraph("", &vetted.upgrade.summary),
            String::from_iter(tuning),
            answer.page.display(),
            answer.experiment.display()
        )
    })?;
    let store = workplace.store.open()?;
    fs_err::write(&answer.experiment, store.run(vetted.run)?.about.experiment)?;
    let lines = vetted.tuning.as_ref().map_or(&[][..], |tuning| &tuning.lines);
    let page =
        analysis::report_of_upgrade(&store, vetted.run, &vetted.upgrade, advice.as_ref(), lines)?;
    fs_err::write(&answer.page, page)?;
    Ok(arguments.strict.exit(vetted.upgrade.weighing.conclusion))
}

fn tried(tuning: &Tuning) -> Table {
    let rows = tuning.tried.iter().map(|tried| {
        let gain =
            tried.gain.map_or("did not work".into(), |gain| format!("{:+.0}%", 100.0 * gain));
        row![tried.settings.join(", "), gain, tried.trials]
    });
    Table::new(row!["the new kernel with", "capacity", "trials"], 1, rows)
}

fn advice(tuning: &Tuning) -> String {
    let found = match (&tuning.winner[..], &tuning.confirmation) {
        ([_, ..], Some(gain)) => format!(
            "Apply {}. In fresh trials, that took the new kernel from {} to {} requests a second ({}).",
            tuning.winner.join(", and "),
            figure(gain.old),
            figure(gain.new),
            gain.change_in_words()
        ),
        (_, Some(gain)) => format!(
            "No setting is advised: fresh trials did not confirm the best one ({}), or it lengthened the tail.",
            gain.change_in_words()
        ),
        _ if tuning.tried.is_empty() => "No setting is advised.".into(),
        _ if tuning.runs.len() > 1 => {
            "No setting is advised: there was no time to confirm the best one.".into()
        }
        _ => {
            "No setting that was tried raised the new kernel's capacity by enough to matter.".into()
        }
    };
    match &tuning.not_tried[..] {
        [] => found,
        all => format!("{found} Not tried: {}.", all.join("; ")),
    }
}
