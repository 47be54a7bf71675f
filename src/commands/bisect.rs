use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use campaign::{Experiment, Guests, Probe, ProbeOptions, Question, Suspects, Symptom};
use clap::ArgGroup;
use clap::builder::{NonEmptyStringValueParser, PossibleValue, TypedValueParser};
use probes::{FINDINGS, Scenario};
use server_variants::SendMethod;
use trial::{Error, Finding, Result};

use super::run::Workplace;
use super::{Count, Exit, Strict, one_of};
use crate::output::{Format, table};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("symptom"), group = ArgGroup::new("suspects").required(true))]
#[command(
    after_help = "Exits 4 unless it can name one culprit. After an interruption, the same command goes on.

Examples:
  coldserve bisect e.toml --metric goodput_rps --good v6.1 --bad v6.2
  coldserve bisect --count --git linux --good v6.18 --bad v7.2
  coldserve bisect --finding small-file-eviction --kernels 'kernels/*.deb'
  coldserve bisect --finding mine.scenario --git linux --good v6.18 --bad v7.2
  coldserve bisect e.toml --metric wall_s --good-config old.config --bad-config new.config"
)]
pub(crate) struct Arguments {
    /// Its first `vm` target gets each kernel in turn [default: the cache probe, or with --count, cached requests]
    #[arg(required_unless_present_any = ["finding", "count"])]
    experiment: Option<PathBuf>,
    /// The metric that changed [default: with --count, the count that differs most]
    #[arg(long, value_name = "M", group = "symptom", required_unless_present_any = ["finding", "count"])]
    metric: Option<String>,
    #[command(flatten)]
    count: Count,
    /// Where the metric's scatter changed, not its mean
    #[arg(long, requires = "metric")]
    spread: bool,
    /// Which of the experiment's benchmarks, if it has several
    #[arg(long, value_name = "B")]
    benchmark: Option<String>,
    /// The finding that appeared: a scenario's name, or its file
    #[arg(long, value_name = "CODE", group = "symptom", value_parser = FindingParser)]
    finding: Option<String>,
    /// Only findings of this case of the scenario
    #[arg(long, value_name = "NAME", requires = "finding")]
    case: Option<String>,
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
    workplace: Workplace,
    #[command(flatten)]
    strict: Strict,
    #[command(flatten)]
    format: Format,
}

/// Takes any name or path, and offers the built-in scenarios' names for help and completion.
#[derive(Clone)]
struct FindingParser;

impl TypedValueParser for FindingParser {
    type Value = String;

    fn parse_ref(
        &self,
        command: &clap::Command,
        argument: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<String, clap::Error> {
        NonEmptyStringValueParser::new().parse_ref(command, argument, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Scenario::catalogue().iter().map(|scenario| scenario.code().into())))
    }
}

impl Arguments {
    /// The code of the finding sought. An experiment may give a bare name its meaning.
    fn code(&self, finding: &str) -> Result<String> {
        let is_bare = !Path::new(finding).is_file() && Scenario::built_in(finding).is_none();
        if is_bare && self.experiment.is_some() {
            return Ok(finding.into());
        }
        let scenario = Scenario::named(Path::new(finding))?;
        let namesake = Scenario::built_in(scenario.code()).filter(|_| self.experiment.is_some());
        if namesake.is_some_and(|built_in| built_in.essence() != scenario.essence()) {
            return Err(Error::input(format!(
                "{finding} differs from the built-in scenario of its name; rename it, and list it in the experiment's `scenarios`"
            )));
        }
        let faults: Vec<_> = scenario.faults().collect();
        match self.case.as_deref().map(|case| Finding::fault_name(scenario.code(), Some(case))) {
            Some(fault) if !faults.contains(&fault) => Err(Error::input(format!(
                "there is no case {fault}; the scenario has {}",
                faults.join(", ")
            ))),
            _ => Ok(scenario.code().into()),
        }
    }

    /// Without a file, the paper's faults are sought with servers, and any other with its scenario.
    fn experiment(&self) -> Result<Experiment> {
        if let Some(path) = &self.experiment {
            return Experiment::read(path);
        }
        // Each suspect takes the place of the kernel.
        let guests = Guests {
            kernel: vec![String::new()],
            append: self.append.clone(),
            ..Guests::default()
        };
        if self.finding.is_none() {
            return Experiment::of_cached_requests(&guests);
        }
        let scenario = self.finding.as_deref().filter(|finding| !FINDINGS.contains(finding));
        let scenarios = Vec::from_iter(scenario.map(PathBuf::from));
        Experiment::of_probe(
            Probe::Cache,
            ProbeOptions { guests, repeats: 1, scenarios, cache: None },
        )
    }

    /// `code` is that of the finding, if one is sought.
    fn question(&self, code: Option<String>) -> Question {
        let about = [
            ("send", self.send.map(|send| send.to_string())),
            ("descriptor", self.descriptor.clone()),
            ("case", self.case.clone()),
        ];
        let symptom = match (code, self.metric.clone()) {
            (Some(code), _) => Symptom::Finding(
                code,
                about.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect(),
            ),
            (None, Some(metric)) if self.spread => Symptom::Spread(metric),
            (None, Some(metric)) => Symptom::Metric(metric),
            (None, None) => Symptom::Instructions,
        };
        let suspects = match (
            self.good.clone().zip(self.bad.clone()),
            self.good_config.clone().zip(self.bad_config.clone()),
        ) {
            (Some((good, bad)), _) => Suspects::Commits { good, bad },
            (_, Some((good, bad))) => Suspects::Options { good, bad },
            _ => Suspects::Kernels(self.kernels.clone()),
        };
        let [git, config] = [&self.git, &self.config].map(|name| name.as_deref().map(from_here));
        Question { symptom, suspects, benchmark: self.benchmark.clone(), git, config }
    }
}

/// Otherwise it would be looked for beside the experiment file first.
fn from_here(name: &str) -> String {
    std::fs::canonicalize(name).map_or(name.into(), |path| path.display().to_string())
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let code = arguments.finding.as_deref().map(|finding| arguments.code(finding)).transpose()?;
    let experiment = arguments.experiment()?.counting_if(arguments.count.count)?;
    let blame = arguments.workplace.show(Some("the same command"), |session| {
        campaign::bisect(&experiment, &arguments.question(code), &session)
    })?;
    arguments.format.print(&blame, || {
        let skipped = blame.skipped.iter().map(|(name, cause)| {
            format!("Skipped {name}: {}\n", cause.lines().next().unwrap_or_default())
        });
        let profile = blame.profile.iter().map(|profile| {
            let body = table(&profile.table(["before", "after"]));
            format!("\n\n{}\n\n{}\n{body}", profile.sentence(), profile.title())
        });
        format!(
            "{}\n{}It took {} trials, which are run {}.{}",
            blame.summary,
            skipped.collect::<String>(),
            blame.trials,
            blame.run,
            profile.collect::<String>()
        )
    })?;
    Ok(arguments.strict.exit(blame.first_bad.map_or(Exit::CannotTell, |_| Exit::Fine)))
}
