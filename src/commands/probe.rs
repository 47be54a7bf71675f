use analysis::{Summary, SummaryRow, Table, row};
use serde::Serialize;
use testbed::{Probe, ProbeGuest};
use trial::units::figure;
use trial::{Error, Result, Warning};

use super::run::Running;
use super::{Exit, one_of};
use crate::output::{Format, table};

#[derive(clap::Args)]
#[command(after_help = "Exits 1 on a finding. The trials go to the store like any others.

Examples:
  coldserve probe ops
  coldserve probe cache --kernel 'kernels/linux-image-6.1.*.deb' --set /sys/kernel/mm/lru_gen/enabled=y")]
pub(crate) struct Arguments {
    /// How the page cache treats a server's files, or what core operations cost
    #[arg(value_parser = one_of::<Probe>())]
    probe: Probe,
    /// Probe this kernel in a guest: a bzImage, a build tree, .deb files or apt:PACKAGE
    #[arg(long, value_name = "K")]
    kernel: Option<String>,
    /// The guest's boot arguments
    #[arg(long, value_name = "ARGS", requires = "kernel", allow_hyphen_values = true)]
    append: Option<String>,
    /// A sysctl or sysfs value in the guest; may be repeated
    #[arg(long, value_name = "PATH=VALUE", requires = "kernel")]
    set: Vec<String>,
    /// `compare` needs 2 or more
    #[arg(long, value_name = "N", default_value_t = 1)]
    repeats: u32,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Finding {
    label: String,
    code: String,
    #[serde(flatten)]
    about: trial::Facts,
    evidence: String,
    workaround: String,
    reproduce: String,
}

#[derive(Serialize)]
struct Probed {
    run: analysis::RunId,
    notices: Vec<String>,
    findings: Vec<Finding>,
    #[serde(flatten)]
    summary: Summary,
}

impl Arguments {
    fn guest(&self) -> Option<ProbeGuest> {
        let mut guest = ProbeGuest::default();
        (guest.kernel, guest.append, guest.set) =
            (self.kernel.clone()?, self.append.clone(), self.set.clone());
        Some(guest)
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let experiment = arguments.probe.experiment(arguments.guest().as_ref(), arguments.repeats)?;
    let (store, run) = arguments.running.run(&experiment, None)?;
    let all = store.results_of_run(run)?;
    let finding = |label: &str, found: &Warning| Finding {
        label: label.to_owned(),
        code: found.code.clone(),
        about: found.about.clone(),
        evidence: found.message.clone(),
        workaround: found.remedy.clone(),
        reproduce: found.reproduce.clone().unwrap_or_default(),
    };
    let findings = all
        .iter()
        .flat_map(|results| {
            results.findings().into_iter().map(|found| finding(&results.label, found))
        })
        .collect();
    let probed = Probed {
        run,
        notices: store.run(run)?.about.notices,
        findings,
        summary: Summary::of(&all),
    };
    arguments.format.print(&probed, || text(&probed, arguments.probe))?;
    let trials = probed.summary.trials;
    if trials.failed == trials.total() {
        return Err(Error::environment("no trial of the probe succeeded"));
    }
    Ok(Exit::fine_if(probed.findings.is_empty() && trials.valid == trials.total()))
}

fn text(probed: &Probed, probe: Probe) -> String {
    let mut text: String = probed.notices.iter().map(|notice| format!("{notice}\n")).collect();
    for result in probed.summary.results.iter().filter(|result| result.trials.valid > 0) {
        text += &format!("\n{}, run {}\n{}", result.label, probed.run, tables(result));
        let findings: Vec<_> =
            probed.findings.iter().filter(|finding| finding.label == result.label).collect();
        for Finding { code, evidence, workaround, .. } in &findings {
            text += &format!("\nFinding {code}: {evidence}.\n  Workaround: {workaround}.\n");
        }
        match findings.first() {
            Some(finding) => text += &format!("\nTo reproduce: {}\n", finding.reproduce),
            None if probe == Probe::Cache => text += "\nNo finding.\n",
            None => {}
        }
    }
    let others = probed
        .summary
        .notes
        .iter()
        .filter(|note| probed.findings.iter().all(|finding| finding.code != note.code));
    others.fold(text, |text, note| format!("{text}\n{note}"))
}

/// Metrics named `measure/way` make a grid of ways and measures, and the others a list.
fn tables(result: &SummaryRow) -> String {
    let (mut ways, mut measures): (Vec<_>, Vec<_>) = result
        .metrics
        .keys()
        .filter_map(|name| name.split_once('/'))
        .map(|(measure, way)| (way, measure))
        .unzip();
    for names in [&mut ways, &mut measures] {
        names.sort_unstable();
        names.dedup();
    }
    let cell = |way, measure| {
        result
            .metrics
            .get(&format!("{measure}/{way}"))
            .map_or("–".into(), |estimate| figure(estimate.mean))
    };
    let grid = ways.iter().map(|way| {
        [row![way], measures.iter().map(|measure| cell(way, measure)).collect()].concat()
    });
    let header = ["send/descriptor"].iter().chain(&measures).map(ToString::to_string).collect();
    let list = result
        .metrics
        .iter()
        .filter(|(name, _)| !name.contains('/'))
        .map(|(name, estimate)| row![name, estimate]);
    table(&Table::new(header, 1, grid)) + &table(&Table::new(row!["metric", "value"], 1, list))
}
