//! `[[command]]` benchmarks: any program, with its time or figures from its output as metrics.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use trial::units::Span;
use trial::{Benchmark, Better, Error, Facts, Measurement, Metric, Result};

use crate::agent::{Call, Request};
use crate::counters::Readings;
use crate::target::{Host, Outline};
use crate::tool;

const TIMEOUT: Span = Span::from_millis(600_000);
const WALL_TIME: &str = "wall_s";

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CommandBenchmark {
    pub(crate) name: String,
    /// For /bin/sh.
    pub(crate) run: String,
    /// Each with Debian's package.
    #[serde(default)]
    pub(crate) programs: BTreeMap<String, String>,
    /// For a guest to have, by their absolute paths.
    #[serde(default)]
    pub(crate) files: Vec<PathBuf>,
    timeout: Option<Span>,
    #[serde(default)]
    metrics: BTreeMap<String, Figure>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Figure {
    /// Its first group, at its last match, is the value.
    pattern: String,
    #[serde(default)]
    unit: String,
    better: Better,
}

/// What became of a command.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Ran {
    /// Completes "the command …".
    pub(crate) failure: Option<String>,
    pub(crate) output: String,
    pub(crate) wall: Duration,
    pub(crate) readings: Readings,
}

impl Figure {
    fn expression(&self) -> Result<Regex> {
        let expression = Regex::new(&format!("(?m){}", self.pattern));
        let expression = expression.map_err(|error| {
            Error::input(format!("the pattern {:?} is wrong: {error}", self.pattern))
        })?;
        if expression.captures_len() < 2 {
            return Err(Error::input(format!(
                "the pattern {:?} needs (parentheses) around the figure",
                self.pattern
            )));
        }
        Ok(expression)
    }

    fn read(&self, output: &str) -> Option<f64> {
        let found = self.expression().ok()?.captures_iter(output).last()?.get(1)?;
        found.as_str().trim().parse().ok().filter(|value: &f64| value.is_finite())
    }
}

impl CommandBenchmark {
    pub(crate) fn check(&self) -> Result<()> {
        if [&self.name, &self.run].iter().any(|text| text.trim().is_empty())
            || self.name.contains(char::is_control)
        {
            return Err(Error::input("a command needs a name of one line, and something to run"));
        }
        self.metrics.values().try_for_each(|figure| figure.expression().map(drop))
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(TIMEOUT).0
    }

    /// Those that it lists, or else the first word's if that is one.
    pub(crate) fn locate_programs(&self) -> Result<Vec<PathBuf>> {
        if self.programs.is_empty() {
            return Ok(self
                .run
                .split_whitespace()
                .next()
                .and_then(tool::locate)
                .into_iter()
                .collect());
        }
        self.programs
            .iter()
            .map(|(name, package)| tool::locate(name).ok_or_else(|| tool::missing(name, package)))
            .collect()
    }

    pub(crate) fn benchmark(&self) -> Benchmark {
        let patterns = self
            .metrics
            .iter()
            .map(|(name, figure)| (format!("pattern of {name}"), figure.pattern.clone()));
        let mut parameters =
            Facts::from([("kind".into(), "command".into()), ("run".into(), self.run.clone())]);
        parameters.extend(patterns);
        Benchmark::new(format!("command/{}", self.name), parameters)
    }

    pub(crate) fn measure(
        &self,
        host: &mut dyn Host,
        outline: &Outline,
        measurement: &mut Measurement,
    ) -> Result<()> {
        let agent = host.server_agent();
        agent.call::<()>(Request::PrepareCommand {
            command: self.clone(),
            place: host.place().clone(),
        })?;
        host.throttle(true)?;
        let ran = outline.hooks.around(&*agent, measurement, || {
            agent.call_watching(Request::RunCommand, self.timeout(), None)
        })?;
        host.throttle(false)?;
        self.record(ran, measurement)
    }

    fn record(&self, ran: Ran, measurement: &mut Measurement) -> Result<()> {
        let last_line =
            format!("{:.300}", ran.output.trim().lines().next_back().unwrap_or("nothing"));
        let output = &*measurement.attachments.entry("output".into()).or_insert(ran.output);
        if let Some(how) = ran.failure {
            return Err(Error::subject(format!("the command {how}; it last printed {last_line}")));
        }
        let read = |(name, figure): (&String, &Figure)| match figure.read(output) {
            Some(value) => Ok((name.clone(), Metric::headline(value, &figure.unit, figure.better))),
            None => Err(Error::subject(format!(
                "the output has no {name} like {:?}; it ends with {last_line}",
                figure.pattern
            ))),
        };
        let figures = self.metrics.iter().map(read).collect::<Result<Vec<_>>>()?;
        ran.readings.record_in(measurement, ran.wall.as_secs() as usize);
        let wall = Metric::new(ran.wall.as_secs_f64(), "s", Better::Lower, figures.is_empty());
        measurement.record(WALL_TIME, wall);
        if let Some((name, _)) =
            figures.iter().find(|(name, _)| measurement.metrics.contains_key(name))
        {
            return Err(Error::input(format!(
                "coldserve has a metric {name} of its own; give the command's another name"
            )));
        }
        measurement.metrics.extend(figures);
        Ok(())
    }
}
