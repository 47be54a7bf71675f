//! The options by which a verdict reaches a pull request or a CI system.

use std::io::Write;
use std::path::PathBuf;

use analysis::{CiReport, Conclusion};
use serde::Serialize;
use trial::Result;

use super::{StorePath, create_output};
use crate::output::Format;

#[derive(clap::Args)]
pub(super) struct Outputs {
    /// Print Markdown, for a mail or a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Also write the verdicts to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    pub(super) format: Format,
}

/// What a command has to say, in each form.
pub(super) struct Verdict<'a, D> {
    pub(super) command: &'a str,
    pub(super) conclusion: Conclusion,
    pub(super) document: &'a D,
    pub(super) report: CiReport,
}

impl Outputs {
    /// Finds out before a long run that the file cannot be written, and leaves no earlier verdict in it.
    pub(super) fn prepare<'a>(
        &self,
        store: &'a StorePath,
        inputs: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Result<()> {
        let inputs = [&store.path].into_iter().chain(inputs);
        self.junit.as_ref().map_or(Ok(()), |path| create_output(path, inputs).map(drop))
    }

    /// Only after [`Self::prepare`].
    pub(super) fn give(
        &self,
        verdict: Verdict<impl Serialize>,
        text: impl FnOnce() -> String,
    ) -> Result<()> {
        let Verdict { command, conclusion, document, report } = verdict;
        self.format.print(document, || if self.markdown { report.markdown() } else { text() })?;
        if let Some(path) = &self.junit {
            create_output(path, [])?.write_all(report.junit(command, conclusion).as_bytes())?;
        }
        Ok(())
    }
}
