//! `[[command]]` benchmarks: any program, with its time or figures from its output as metrics.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use agent::Call;
use agent::process::tool;
use agent::requests::{PrepareCommand, Prepared, RunCommand};
use agent::spec::{Equipment, Program, Ran, SHELL, ShellCommand};
use machines::{Machine, Outline};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use trial::units::Span;
use trial::{Benchmark, Better, Error, Facts, Measurement, Metric, Result, emulation, metrics};

use super::{Bench, Needs, Subject};

const TIMEOUT: Span = Span::from_millis(600_000);
/// Nothing tells how long a command takes until it has run.
const TYPICAL_TIME: Duration = Duration::from_secs(10);
/// For a profile.
const SAMPLES: u32 = 10_000;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CommandBench {
    pub(crate) name: String,
    /// A line for /bin/sh.
    run: String,
    /// The programs that it runs, each with Debian's package.
    #[serde(default)]
    programs: BTreeMap<String, String>,
    /// Files that a guest must have, by their absolute paths.
    #[serde(default)]
    files: Vec<PathBuf>,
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

impl CommandBench {
    pub(crate) fn check(&self) -> Result<()> {
        if [&self.name, &self.run].iter().any(|text| text.trim().is_empty())
            || self.name.contains(char::is_control)
        {
            return Err(Error::input("a command needs a name of one line, and something to run"));
        }
        self.metrics.values().try_for_each(|figure| figure.expression().map(drop))
    }

    /// The programs that it lists, or else its first word if that is one; and the shell.
    fn programs(&self) -> Vec<Program> {
        let listed = self
            .programs
            .iter()
            .map(|(name, package)| Program { name: name.clone(), package: Some(package.clone()) });
        let first_word = self
            .run
            .split_whitespace()
            .next()
            .filter(|word| self.programs.is_empty() && tool::locate(word).is_some());
        listed.chain(first_word.into_iter().chain([SHELL]).map(Program::named)).collect()
    }

    /// Returns its shell's process, where that is known, and what runs it.
    fn prepare<'a>(
        &self,
        machine: &'a Machine,
    ) -> Result<(Option<u32>, impl FnOnce() -> Result<Ran> + use<'a>)> {
        let timeout = self.timeout.unwrap_or(TIMEOUT).0;
        let command =
            ShellCommand { run: self.run.clone(), programs: self.programs.clone(), timeout };
        let Prepared { command, pid } =
            machine.server.call(PrepareCommand { command, place: machine.place.clone() })?;
        Ok((pid, move || machine.server.call_watching(RunCommand { command }, timeout, None)))
    }

    /// Keeps its output, and reads the figures from that, unless it failed.
    fn figures(&self, ran: &Ran, measurement: &mut Measurement) -> Result<Vec<(String, Metric)>> {
        let last_line =
            format!("{:.300}", ran.output.trim().lines().next_back().unwrap_or("nothing"));
        measurement.attachments.insert("output".into(), ran.output.clone());
        if let Some(how) = &ran.failure {
            return Err(Error::subject(format!("the command {how}; it last printed {last_line}")));
        }
        let read = |(name, figure): (&String, &Figure)| match figure.read(&ran.output) {
            Some(value) => Ok((name.clone(), Metric::headline(value, &figure.unit, figure.better))),
            None => Err(Error::subject(format!(
                "the output has no {name} like {:?}; it ends with {last_line}",
                figure.pattern
            ))),
        };
        self.metrics.iter().map(read).collect()
    }

    /// The profile takes a second boot, because a second run would find the cache as the first left it.
    fn count(&self, subject: &Subject) -> Result<Measurement> {
        let mut measurement = subject.trial(|machine, measurement| {
            let (ran, instructions) = machine.count(self.prepare(machine)?.1)?;
            let mut figures = self.figures(&ran, measurement)?;
            // The command's own clock counted instructions too, so its times are none.
            figures
                .retain(|(name, figure)| emulation::holds(&self.benchmark(), name, &figure.unit));
            measurement.set(&metrics::INSTRUCTIONS, instructions);
            add_figures(figures, measurement)
        })?;
        if let Some(instructions) = measurement.get(&metrics::INSTRUCTIONS) {
            let profiled = subject.trial(|machine, profiled| {
                let (run, value) =
                    (self.prepare(machine)?.1, (metrics::INSTRUCTIONS.name(), instructions));
                machine.profile(value, instructions, SAMPLES, || {
                    self.figures(&run()?, profiled).map(drop)
                })?;
                machine.collect_profiles(profiled)
            })?;
            measurement.profiles = profiled.profiles;
        }
        Ok(measurement)
    }
}

impl Bench for CommandBench {
    fn benchmark(&self) -> Benchmark {
        let patterns = self
            .metrics
            .iter()
            .map(|(name, figure)| (format!("pattern of {name}"), figure.pattern.clone()));
        let mut parameters =
            Facts::from([("kind".into(), "command".into()), ("run".into(), self.run.clone())]);
        parameters.extend(patterns);
        Benchmark::new(format!("command/{}", self.name), parameters)
    }

    fn needs(&self, _cache_bytes: u64) -> Needs {
        let equipment = Equipment {
            programs: self.programs(),
            files: self.files.clone(),
            writable_disk: true,
            ..Equipment::default()
        };
        Needs { equipment, ..Needs::default() }
    }

    fn typical_time(&self, outline: &Outline) -> Result<Duration> {
        Ok(outline.typical_start + TYPICAL_TIME)
    }

    fn measure(&self, subject: &Subject) -> Result<Measurement> {
        if subject.outline().counts_instructions {
            return self.count(subject);
        }
        subject.trial(|machine, measurement| {
            let (pid, run) = self.prepare(machine)?;
            machine.throttle(true)?;
            let ran = subject.outline().hooks.around(&*machine.server, pid, measurement, run)?;
            machine.throttle(false)?;
            let figures = self.figures(&ran, measurement)?;
            ran.readings.record_in(measurement, ran.wall.as_secs() as usize);
            let mut wall = metrics::WALL_TIME.with_value(ran.wall.as_secs_f64());
            wall.headline = figures.is_empty();
            measurement.record(metrics::WALL_TIME.name(), wall);
            add_figures(figures, measurement)?;
            if emulation::is_emulated(&measurement.environment) {
                emulation::doubt_times(measurement);
            }
            Ok(())
        })
    }
}

fn add_figures(figures: Vec<(String, Metric)>, measurement: &mut Measurement) -> Result<()> {
    if let Some((name, _)) = figures.iter().find(|(name, _)| measurement.metrics.contains_key(name))
    {
        return Err(Error::input(format!(
            "coldserve has a metric {name} of its own; give the command's another name"
        )));
    }
    measurement.metrics.extend(figures);
    Ok(())
}
