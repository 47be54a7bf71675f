use std::io::BufWriter;

use serde_json::json;
use trial::Result;

use super::{Exit, StorePath};
use crate::output::{Format, Stdout};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  coldserve export > results.csv")]
pub(crate) struct Arguments {
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let store = arguments.store.open()?;
    if arguments.format.json {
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
