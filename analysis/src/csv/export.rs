use std::io::Write;

use csv::{QuoteStyle, WriterBuilder};
use serde::Serialize;
use trial::{Better, Error, Result, Status};

use super::guard;
use crate::{RunId, Store};

pub(crate) const HEADER: [&str; 11] = [
    "label",
    "benchmark",
    "metric",
    "value",
    "run",
    "repeat",
    "status",
    "unit",
    "better",
    "headline",
    "parameters",
];

/// One row. A trial without metrics, such as a failed one, has one row without a metric.
#[derive(Clone, Debug, Serialize)]
pub struct Sample<'a> {
    pub label: &'a str,
    pub benchmark: &'a str,
    pub metric: &'a str,
    pub value: Option<f64>,
    pub run: RunId,
    pub repeat: u32,
    pub status: Status,
    pub unit: &'a str,
    pub better: Option<Better>,
    pub headline: Option<bool>,
    pub parameters: &'a trial::Facts,
}

impl Store {
    /// Visits every sample, label by label in their order.
    pub fn each_sample(&self, mut visit: impl FnMut(Sample) -> Result<()>) -> Result<()> {
        for label in self.labels()? {
            for &run in &label.runs {
                for repeats in self.results(run, &label.name)?.benchmarks {
                    for trial in &repeats.trials {
                        let bare = Sample {
                            label: &label.name,
                            benchmark: &repeats.benchmark.name,
                            metric: "",
                            value: None,
                            run,
                            repeat: trial.number,
                            status: trial.measurement.status,
                            unit: "",
                            better: None,
                            headline: None,
                            parameters: &repeats.benchmark.parameters,
                        };
                        for (name, metric) in &trial.measurement.metrics {
                            let (value, better, headline) =
                                (Some(metric.value), Some(metric.better), Some(metric.headline));
                            visit(Sample {
                                metric: name,
                                value,
                                unit: &metric.unit,
                                better,
                                headline,
                                ..bare.clone()
                            })?;
                        }
                        if trial.measurement.metrics.is_empty() {
                            visit(bare)?;
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// Writes every sample in the store as CSV.
pub fn export(store: &Store, mut out: impl Write) -> Result<()> {
    let mut write = |row: &[&str]| {
        // Many spreadsheets split at tabs and semicolons too. A cell with a comment's mark is quoted.
        let has_tab = row.iter().any(|cell| cell.contains('\t'));
        let style = if has_tab { QuoteStyle::NonNumeric } else { QuoteStyle::Necessary };
        let mut line = WriterBuilder::new()
            .quote_style(style)
            .comment(Some(b';'))
            .buffer_capacity(256)
            .from_writer(Vec::new());
        line.write_record(row).map_err(Error::environment)?;
        Ok(out.write_all(&line.into_inner().map_err(Error::environment)?)?)
    };
    write(&HEADER)?;
    store.each_sample(|sample| {
        let parameters = match sample.parameters.is_empty() {
            true => String::new(),
            false => serde_json::to_string(sample.parameters).map_err(Error::environment)?,
        };
        write(&[
            &guard(sample.label),
            &guard(sample.benchmark),
            &guard(sample.metric),
            &sample.value.map_or(String::new(), |value| format!("{value:?}")),
            &sample.run.to_string(),
            &sample.repeat.to_string(),
            &sample.status.to_string(),
            &guard(sample.unit),
            &sample.better.map_or(String::new(), |better| better.to_string()),
            sample.headline.map_or("", |headline| if headline { "yes" } else { "no" }),
            &parameters,
        ])
    })?;
    Ok(out.flush()?)
}
