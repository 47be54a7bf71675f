use analysis::{Label, Run, Table, row};
use serde_json::json;
use trial::Result;

use super::{Exit, StorePath};
use crate::output::{Format, table};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  coldserve list --store kernels.db")]
pub(crate) struct Arguments {
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let store = arguments.store.open()?;
    let (runs, labels) = (store.runs()?, store.labels()?);
    arguments.format.print(&json!({ "runs": runs, "labels": labels }), || {
        let runs = table(&Table::new(
            row!["run", "experiment", "started", "state", "trials"],
            5,
            runs.iter().map(run_row),
        ));
        let labels = table(&Table::new(
            row!["label", "runs", "memory", "disk"],
            4,
            labels.iter().map(label_row),
        ));
        format!("{runs}\n{labels}")
    })?;
    Ok(Exit::Fine)
}

fn run_row(run: &Run) -> Vec<String> {
    row![
        run.id,
        run.about.name,
        run.started,
        if run.finished.is_some() { "finished" } else { "unfinished" },
        run.trials
    ]
}

fn label_row(label: &Label) -> Vec<String> {
    let runs: Vec<_> = label.runs.iter().map(ToString::to_string).collect();
    let fact = |key| label.fingerprint.get(key).map_or("", String::as_str);
    row![label.name, runs.join(", "), fact("memory"), fact("disk")]
}
