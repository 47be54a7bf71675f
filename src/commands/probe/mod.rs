mod list;
mod report;
mod text;

use std::collections::BTreeMap;
use std::path::PathBuf;

use analysis::{Conclusion, Results, Score, Scorecard, Summary};
use campaign::{Experiment, Guests, Probe, ProbeOptions};
use serde::Serialize;
use trial::units::Size;
use trial::{Error, Result, State};

use super::ci::{Outputs, Verdict};
use super::run::Running;
use super::{Count, Exit, Strict, one_of};

#[derive(clap::Args)]
#[command(
    after_help = "Exits 1 on a finding, and otherwise 4 if any fault could not be assessed. The trials go to the store like any others.

Examples:
  coldserve probe ops
  coldserve probe ops --count --kernel old.deb --kernel new.deb --repeats 3
  coldserve probe cache --kernel 'kernels/linux-image-6.1.*.deb' --set /sys/kernel/mm/lru_gen/enabled=y
  coldserve probe cache --kernel old.deb --kernel new.deb --report findings
  coldserve probe cache --image FreeBSD-15.1-RELEASE-amd64-ufs.qcow2
  coldserve probe cache --scenario slow-to-adapt --scenario mine.scenario"
)]
pub(crate) struct Arguments {
    /// Which faults the page cache has, what a large mapping reads from disk, or what core operations cost
    #[arg(value_parser = one_of::<Probe>())]
    probe: Probe,
    /// Run only this scenario, built in or in a file; may be repeated
    #[arg(long, value_name = "NAME|FILE")]
    scenario: Vec<PathBuf>,
    /// List the built-in scenarios, or print those that --scenario names
    #[arg(long, conflicts_with = "report")]
    list: bool,
    /// Write a C program and a mail for each finding into this folder
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
    /// The size of the page cache [default: 48MiB, and 256MiB for mappings]
    #[arg(long, value_name = "SIZE")]
    cache: Option<Size>,
    #[command(flatten)]
    guests: Guests,
    #[command(flatten)]
    count: Count,
    /// `compare` needs 2 or more
    #[arg(long, value_name = "N", default_value_t = 1)]
    repeats: u32,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    strict: Strict,
    #[command(flatten)]
    outputs: Outputs,
}

#[derive(Serialize)]
struct Finding {
    label: String,
    code: String,
    #[serde(flatten)]
    about: trial::Facts,
    cost: Option<f64>,
    evidence: String,
    hits: Option<String>,
    workaround: String,
    look_at: Option<String>,
    reproduce: String,
    #[serde(skip)]
    fault: String,
}

#[derive(Serialize)]
struct NotAssessed {
    label: String,
    code: String,
    /// The code, or `CODE/CASE`.
    fault: String,
    reason: String,
}

#[derive(Serialize)]
struct Probed {
    run: analysis::RunId,
    notices: Vec<String>,
    findings: Vec<Finding>,
    /// The codes of which every case is clear, under every label.
    clear: Vec<String>,
    not_assessed: Vec<NotAssessed>,
    scorecard: Scorecard,
    /// The files that `--report` wrote.
    written: Vec<PathBuf>,
    #[serde(flatten)]
    summary: Summary,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let seeks_faults = arguments.probe == Probe::Cache;
    if !seeks_faults && (arguments.list || arguments.report.is_some()) {
        return Err(Error::input(
            "only `probe cache` has scenarios and findings; leave that option out",
        ));
    } else if arguments.list {
        return list::print(&arguments.scenario, arguments.outputs.format);
    }
    let (guests, scenarios) = (arguments.guests.clone(), arguments.scenario.clone());
    let options =
        ProbeOptions { guests, repeats: arguments.repeats, scenarios, cache: arguments.cache };
    let experiment =
        Experiment::of_probe(arguments.probe, options)?.counting_if(arguments.count.count)?;
    // A folder that cannot be made is found out now, and not after the run.
    arguments
        .report
        .iter()
        .try_for_each(|folder| fs_err::create_dir_all(folder).map_err(Error::input))?;
    arguments.outputs.prepare(arguments.running.store(), &arguments.scenario)?;
    let (store, run) = arguments.running.run(&experiment, None)?;
    let all = store.results_of_run(run)?;
    let scorecard = Scorecard::of(&all);
    let written =
        arguments.report.as_ref().map(|folder| report::write(folder, &store, &all, &scorecard));
    let probed = Probed {
        run,
        notices: store.run(run)?.about.notices,
        findings: all.iter().flat_map(findings).collect(),
        clear: clear_codes(&scorecard),
        not_assessed: scorecard.scores.iter().filter_map(not_assessed).collect(),
        scorecard,
        written: written.transpose()?.unwrap_or_default(),
        summary: Summary::of(&all),
    };
    let trials = probed.summary.trials;
    let conclusion = match probed.findings.is_empty() && trials.failed == 0 {
        true if !probed.not_assessed.is_empty() => Conclusion::CannotTell,
        true if trials.invalid == 0 => Conclusion::NoChange,
        _ => Conclusion::Regression,
    };
    let verdict = Verdict {
        command: "probe",
        conclusion,
        document: &probed,
        report: text::ci_report(&probed),
    };
    arguments.outputs.give(verdict, || text::text(&probed))?;
    if trials.failed == trials.total() {
        return Err(Error::environment("no trial of the probe succeeded"));
    }
    Ok(arguments.strict.exit(conclusion))
}

fn findings(results: &Results) -> impl Iterator<Item = Finding> {
    results.found().into_iter().cloned().map(|found| Finding {
        label: results.label.clone(),
        fault: found.fault(),
        code: found.code,
        about: found.about,
        cost: found.cost,
        evidence: found.evidence,
        hits: found.hits,
        workaround: found.workaround,
        look_at: found.look_at,
        reproduce: found.reproduce.unwrap_or_default(),
    })
}

fn clear_codes(scorecard: &Scorecard) -> Vec<String> {
    let mut is_clear = BTreeMap::new();
    for assessment in scorecard.scores.iter().map(|score| &score.assessment) {
        *is_clear.entry(assessment.code()).or_insert(true) &= assessment.state == State::Clear;
    }
    is_clear.into_iter().filter(|&(_, is_clear)| is_clear).map(|(code, _)| code.into()).collect()
}

fn not_assessed(Score { label, assessment, .. }: &Score) -> Option<NotAssessed> {
    (assessment.state == State::NotAssessed).then(|| NotAssessed {
        label: label.clone(),
        code: assessment.code().into(),
        fault: assessment.fault.clone(),
        reason: assessment.reason.clone(),
    })
}
