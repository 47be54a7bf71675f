//! What `hyperfine --export-json` writes, in its first form and its second.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::Value;
use trial::{Better, Error, Facts, Layout, Result, Status, Understood};

use super::columns::LABELS;
use super::row::UNNAMED_BENCHMARK;
use super::samples::{Description, Place, Samples};
use super::{FORMATS, ImportOptions};

/// Keys that give other tools' JSON away.
const OTHERS: [(&str, &str); 6] = [
    ("machine_info", "pytest-benchmark's "),
    ("context", "Google Benchmark's "),
    ("primaryMetric", "JMH's "),
    ("fio version", "fio's "),
    ("root_group", "k6's "),
    ("format", "coldserve's own "),
];

#[derive(Deserialize)]
struct Timed {
    command: String,
    name: Option<String>,
    #[serde(default)]
    parameters: BTreeMap<String, Value>,
    #[serde(default)]
    times: Vec<Option<f64>>,
    #[serde(default)]
    exit_codes: Vec<Option<i64>>,
    #[serde(default)]
    measurements: Vec<Run>,
}

#[derive(Deserialize)]
struct Run {
    time_wall_clock: Quantity,
    exit_code: Option<i64>,
}

#[derive(Deserialize)]
struct Quantity {
    value: Option<f64>,
    unit: Option<String>,
}

impl Timed {
    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.command)
    }

    fn parameter(&self, name: &str) -> Option<String> {
        let value = self.parameters.get(name).map(|value| value.get("value").unwrap_or(value))?;
        Some(value.as_str().map_or_else(|| value.to_string(), String::from))
    }

    /// Each run's time, its unit, and whether the command succeeded.
    fn runs(&self) -> impl Iterator<Item = (Option<f64>, &str, bool)> {
        let is_fine = |run| self.exit_codes.get(run).is_none_or(|&code| code == Some(0));
        let first =
            self.times.iter().enumerate().map(move |(run, &time)| (time, "s", is_fine(run)));
        first.chain(self.measurements.iter().map(|Run { time_wall_clock: time, exit_code }| {
            let unit = time.unit.as_deref().filter(|&unit| unit != "second");
            (time.value, unit.unwrap_or("s"), *exit_code == Some(0))
        }))
    }

    /// With the parameters that the name does not show, as when only `--prepare` uses them.
    fn full_name(&self, name: String, but: Option<&str>) -> String {
        let others = self.parameters.keys().filter(|key| Some(key.as_str()) != but);
        let values = others.filter_map(|key| Some((key, self.parameter(key)?)));
        values.fold(name, |name, (key, value)| match self.name().contains(&value) {
            true => name,
            false => format!("{name} ({key}={value})"),
        })
    }
}

pub(super) fn read(
    text: &str,
    options: &ImportOptions,
    samples: &mut Samples,
) -> Result<Understood> {
    let all = parse(text)?;
    let told = options.label_column.as_deref().map(|name| name.trim_start_matches("parameter_"));
    let by_name = || LABELS.split(' ').find(|name| all[0].parameters.contains_key(*name));
    let parameter =
        told.or_else(by_name).filter(|&name| name != "command" && options.label.is_none());
    // The n-th command of each label is one benchmark, called after the first label's.
    let (mut turns, mut benchmarks) = (HashMap::<String, usize>::new(), Vec::new());
    for timed in &all {
        let name = timed.full_name(timed.name().into(), None);
        let (label, benchmark) = match (&options.label, parameter) {
            (Some(label), _) => (label.clone(), name),
            (None, None) => (name, UNNAMED_BENCHMARK.into()),
            (None, Some(key)) => {
                let label = timed.parameter(key).ok_or_else(|| {
                    Error::input(format!("{name:.60?} has no parameter {key:?} to be its label"))
                })?;
                let turn = turns.entry(label.clone()).or_default();
                if *turn == benchmarks.len() {
                    let general = timed.name().replace(&label, &format!("{{{key}}}"));
                    benchmarks.push(timed.full_name(general, Some(key)));
                }
                *turn += 1;
                (label, benchmarks[*turn - 1].clone())
            }
        };
        add(timed, &label, &benchmark, samples)?;
    }
    let label = parameter.unwrap_or(if options.label.is_some() { "--label" } else { "command" });
    let columns = Facts::from([("label".into(), label.into()), ("time".into(), "time".into())]);
    let layout = Layout::new("hyperfine's JSON", text.lines().count() as u64, columns, Vec::new());
    Ok(Understood::new(vec![layout], Vec::new()))
}

fn add(timed: &Timed, label: &str, benchmark: &str, samples: &mut Samples) -> Result<()> {
    let refuse = |why: &str| Error::input(format!("{:.60?} {why}", timed.name()));
    if timed.runs().next().is_none() {
        return Err(refuse("has no times of single runs; export it again"));
    }
    let rename = "; name each command with hyperfine's --command-name";
    for (repeat, (time, unit, is_fine)) in (1..).zip(timed.runs()) {
        let status = if is_fine { Status::Ok } else { Status::Failed };
        let place = Place::new(label, benchmark, status)
            .map_err(|error| Error::input(format!("{error}{rename}")))?;
        let known = samples.counts().0;
        let trial = samples.trial(&Place { repeat: Some(repeat), ..place }, "time").ok();
        let trial = trial.filter(|&trial| trial as usize == known);
        let trial = trial.ok_or_else(|| refuse(&format!("is there twice{rename}")))?;
        let description =
            Description { unit: Some(unit), better: Some(Better::Lower), headline: None };
        samples.add(0, trial, "time", description, time)?;
    }
    Ok(())
}

/// There is at least one.
fn parse(text: &str) -> Result<Vec<Timed>> {
    let refuse = |what: String| Error::input(format!("it is {what}; {FORMATS}"));
    let mut documents = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let mut first = documents
        .next()
        .transpose()
        .map_err(|error| refuse(format!("broken JSON ({error})")))?
        .unwrap_or_default();
    if documents.next().is_some() {
        return Err(refuse("several JSON documents in a row".into()));
    }
    if first.pointer("/results/0/command").is_none() {
        let has =
            |key: &str| first.get(key).or(first.get(0).and_then(|item| item.get(key))).is_some();
        let whose = OTHERS.iter().find(|(key, _)| has(key)).map_or("", |(_, whose)| whose);
        return Err(refuse(format!("{whose}JSON, without results of hyperfine's")));
    }
    serde_json::from_value(first["results"].take())
        .map_err(|error| refuse(format!("JSON that only resembles hyperfine's ({error})")))
}
