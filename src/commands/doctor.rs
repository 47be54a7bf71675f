use std::path::PathBuf;

use agent::spec::Checkup;
use campaign::Diagnosis;
use serde_json::json;
use trial::Result;

use super::{Exit, WORK_DIR};
use crate::output::Format;

#[derive(clap::Args)]
#[command(
    after_help = "It changes no setting, and exits 1 only if a self-test fails.\n\nExamples:\n  coldserve doctor --self-test\n  coldserve doctor --kernel /vmlinuz"
)]
pub(crate) struct Arguments {
    /// Boot this kernel, and not the running one, to see whether KVM really works
    #[arg(long, value_name = "K")]
    kernel: Option<String>,
    /// Try every server, counter and timer for real, in under a minute
    #[arg(long, conflicts_with = "kernel")]
    self_test: bool,
    /// Where file sets would be kept
    #[arg(long, value_name = "DIR", default_value = WORK_DIR)]
    work_dir: PathBuf,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    if arguments.self_test {
        let checkups = campaign::self_test(&arguments.work_dir, crate::stop_flag()?)?;
        arguments.format.print(&json!({ "self_test": checkups }), || lines(&checkups))?;
        return Ok(Exit::fine_if(checkups.iter().all(|checkup| checkup.fine)));
    }
    let diagnosis =
        campaign::diagnose(&arguments.work_dir, arguments.kernel.as_deref(), crate::stop_flag()?)?;
    arguments.format.print(&diagnosis, || summary(&diagnosis))?;
    Ok(Exit::Fine)
}

/// One screen: what works shares a line, and only what does not is explained.
fn summary(diagnosis: &Diagnosis) -> String {
    let section = |heading: String, checkups: Vec<Checkup>, alarm| {
        let (fine, amiss): (Vec<_>, Vec<_>) =
            checkups.into_iter().partition(|checkup| checkup.fine);
        let names = Vec::from_iter(fine.iter().map(|checkup| checkup.name.as_str())).join(", ");
        let fine = if fine.is_empty() { names } else { format!("  ok     {names}\n") };
        let explained = amiss.iter().map(|Checkup { name, found, remedy, .. }| {
            let remedy =
                remedy.as_ref().map_or(String::new(), |remedy| format!("{:9}{remedy}\n", ""));
            format!("  {alarm:<6} {name}: {found}\n{remedy}")
        });
        format!("{heading}\n{fine}{}", String::from_iter(explained))
    };
    let uses = diagnosis.uses.iter().map(|one| {
        let own =
            diagnosis.abilities.iter().filter(|checkup| one.abilities.contains(&checkup.name));
        let own = Vec::from_iter(own.cloned());
        let answer = match (one.ready, own.iter().all(|checkup| checkup.fine)) {
            (false, _) => "NO",
            (true, false) => "yes, with limits",
            (true, true) => "yes",
        };
        section(format!("Ready for {}: {answer}", one.name), own, "NO")
    });
    let noise = section("What would add noise".into(), diagnosis.noise.clone(), "NOISY");
    Vec::from_iter(uses.chain([noise])).join("\n")
}

fn lines(checkups: &[Checkup]) -> String {
    let line = |Checkup { name, fine, found, remedy, .. }: &Checkup| {
        let remedy = remedy.as_ref().map_or(String::new(), |remedy| format!("{:39}{remedy}\n", ""));
        format!("  {:<6} {name:<29} {found}\n{remedy}", if *fine { "ok" } else { "FAILED" })
    };
    checkups.iter().map(line).collect()
}
