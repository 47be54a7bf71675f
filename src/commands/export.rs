use std::io::BufWriter;

use serde_json::json;
use trial::{Error, Result};

use super::{Exit, StorePath};
use crate::output::{Format, Stdout};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  coldserve export > results.csv
  coldserve export --folded 6.12 | grep instructions_per_request | flamegraph.pl > 6.12.svg")]
pub(crate) struct Arguments {
    /// Write this label's profiles instead, as folded stacks
    #[arg(long, value_name = "LABEL", conflicts_with = "json")]
    folded: Option<String>,
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let store = arguments.store.open()?;
    if let Some(label) = &arguments.folded {
        if store.export_folded(&store.select(label)?, BufWriter::new(Stdout))? == 0 {
            return Err(Error::input(format!(
                "{label} has no profile; run it with --count, on a Linux kernel that has perf_event and kallsyms"
            )));
        }
    } else if arguments.format.json {
        let mut samples = Vec::new();
        store.each_sample(|sample| {
            samples.push(json!(sample));
            Ok(())
        })?;
        arguments.format.print(&json!({ "samples": samples }), String::new)?;
    } else {
        analysis::export(&store, BufWriter::new(Stdout))?;
    }
    Ok(Exit::Fine)
}
