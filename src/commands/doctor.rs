use std::path::PathBuf;

use serde_json::json;
use testbed::Checkup;
use trial::Result;

use super::{Exit, WORK_DIR};
use crate::output::Format;

#[derive(clap::Args)]
#[command(
    after_help = "It changes no setting, and exits 1 only if a self-test fails.\n\nExamples:\n  coldserve doctor --self-test\n  coldserve doctor --kernel /vmlinuz"
)]
pub(crate) struct Arguments {
    /// Boot this kernel, to see whether KVM really works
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
        let checkups = testbed::self_test(&arguments.work_dir, &*crate::stop_flag()?)?;
        arguments.format.print(&json!({ "self_test": checkups }), || lines(&checkups, "FAILED"))?;
        return Ok(Exit::fine_if(checkups.iter().all(|checkup| checkup.fine)));
    }
    let diagnosis =
        testbed::diagnose(&arguments.work_dir, arguments.kernel.as_deref(), &*crate::stop_flag()?)?;
    arguments.format.print(&diagnosis, || {
        format!(
            "What this machine can do\n{}\nWhat would add noise\n{}",
            lines(&diagnosis.abilities, "NO"),
            lines(&diagnosis.noise, "NOISY")
        )
    })?;
    Ok(Exit::Fine)
}

fn lines(checkups: &[Checkup], alarm: &str) -> String {
    let line = |Checkup { name, fine, found, remedy, .. }: &Checkup| {
        let remedy = remedy.as_ref().map_or(String::new(), |remedy| format!("{:39}{remedy}\n", ""));
        format!("  {:<6} {name:<29} {found}\n{remedy}", if *fine { "ok" } else { alarm })
    };
    checkups.iter().map(line).collect()
}
