use std::path::PathBuf;

use clap::ArgGroup;
use server_variants::SendMethod;
use testbed::{Experiment, FINDINGS, Probe, ProbeGuest, Question, Suspects, Symptom};
use trial::Result;

use super::run::Places;
use super::{Exit, one_of};
use crate::output::Format;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("symptom").required(true), group = ArgGroup::new("suspects").required(true))]
#[command(
    after_help = "Exits 1 if the ends do not differ. After an interruption, the same command goes on.

Examples:
  coldserve bisect e.toml --metric goodput_rps --good v6.1 --bad v6.2
  coldserve bisect --finding small-file-eviction --kernels 'kernels/*.deb'
  coldserve bisect e.toml --metric wall_s --good-config old.config --bad-config new.config"
)]
pub(crate) struct Arguments {
    /// Its first `vm` target gets each kernel in turn [default: the cache probe]
    #[arg(required_unless_present = "finding")]
    experiment: Option<PathBuf>,
    /// The metric that changed
    #[arg(long, value_name = "M", group = "symptom")]
    metric: Option<String>,
    /// Where the metric's scatter changed, not its mean
    #[arg(long, requires = "metric")]
    spread: bool,
    /// Which of the experiment's benchmarks, if it has several
    #[arg(long, value_name = "B")]
    benchmark: Option<String>,
    /// The cache probe's finding that appeared
    #[arg(long, value_name = "CODE", group = "symptom", value_parser = FINDINGS)]
    finding: Option<String>,
    /// Only findings about this send method
    #[arg(long, requires = "finding", value_parser = one_of::<SendMethod>())]
    send: Option<SendMethod>,
    /// Only findings about such descriptors
    #[arg(long, requires = "finding", value_parser = ["kept", "reopened"])]
    descriptor: Option<String>,
    #[arg(long, value_name = "COMMIT", group = "suspects", requires = "bad")]
    good: Option<String>,
    #[arg(long, value_name = "COMMIT", requires = "good")]
    bad: Option<String>,
    /// Files, globs or apt:PACKAGE, from good to bad
    #[arg(long, value_name = "K", group = "suspects", num_args = 1..)]
    kernels: Vec<String>,
    #[arg(long, value_name = "FILE", group = "suspects", requires = "bad_config")]
    good_config: Option<PathBuf>,
    #[arg(long, value_name = "FILE", requires = "good_config")]
    bad_config: Option<PathBuf>,
    /// The kernel's repository [default: the experiment's]
    #[arg(long, value_name = "REPOSITORY", conflicts_with = "kernels")]
    git: Option<String>,
    /// For commits: a configuration file or a target of make's [default: the experiment's, or defconfig]
    #[arg(long, value_name = "FILE", requires = "good")]
    config: Option<String>,
    /// Without an experiment: the guest's boot arguments
    #[arg(long, value_name = "ARGS", conflicts_with = "experiment", allow_hyphen_values = true)]
    append: Option<String>,
    #[command(flatten)]
    places: Places,
    #[command(flatten)]
    format: Format,
}

impl Arguments {
    fn question(&self) -> Question {
        let about = [
            ("send", self.send.map(|send| send.to_string())),
            ("descriptor", self.descriptor.clone()),
        ];
        let symptom = match (self.finding.clone(), self.metric.clone().unwrap_or_default()) {
            (Some(code), _) => Symptom::Finding(
                code,
                about.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect(),
            ),
            (None, metric) if self.spread => Symptom::Spread(metric),
            (None, metric) => Symptom::Metric(metric),
        };
        let suspects = match (
            self.good.clone().zip(self.bad.clone()),
            self.good_config.clone().zip(self.bad_config.clone()),
        ) {
            (Some((good, bad)), _) => Suspects::Commits { good, bad },
            (_, Some((good, bad))) => Suspects::Options { good, bad },
            _ => Suspects::Kernels(self.kernels.clone()),
        };
        let mut question = Question::new(symptom, suspects);
        (question.benchmark, question.git, question.config) = (
            self.benchmark.clone(),
            self.git.as_deref().map(from_here),
            self.config.as_deref().map(from_here),
        );
        question
    }
}

/// Otherwise it would be looked for beside the experiment file first.
fn from_here(name: &str) -> String {
    std::fs::canonicalize(name).map_or(name.into(), |path| path.display().to_string())
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let mut guest = ProbeGuest::default();
    guest.append.clone_from(&arguments.append);
    let experiment = arguments
        .experiment
        .as_deref()
        .map_or_else(|| Probe::Cache.experiment(Some(&guest), 1), Experiment::read)?;
    let blame = arguments.places.show(Some("the same command"), |options, progress, stop| {
        testbed::bisect(&experiment, &arguments.question(), &options, progress, stop)
    })?;
    arguments.format.print(&blame, || {
        let skipped = blame.skipped.iter().map(|(name, cause)| {
            format!("Skipped {name}: {}\n", cause.lines().next().unwrap_or_default())
        });
        format!(
            "{}\n{}It took {} trials, which are run {}.",
            blame.summary,
            skipped.collect::<String>(),
            blame.trials,
            blame.run
        )
    })?;
    Ok(Exit::fine_if(!blame.range.is_empty()))
}
