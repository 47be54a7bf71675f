//! What an experiment would do, worked out without doing any of it.

use std::time::Duration;

use serde::Serialize;
use trial::units::{Rate, rounded_size};
use trial::{Result, Warning};

use crate::experiment::Rates;
use crate::run::ladder;
use crate::target::{self, Outline};
use crate::workload::Workload;
use crate::{Experiment, Probe};

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Plan {
    pub name: String,
    pub servers: Vec<String>,
    pub probes: Vec<Probe>,
    pub commands: Vec<String>,
    /// `None` where they are found at the start of the run.
    pub rates: Option<Vec<Rate>>,
    /// These three are the most, where repeats may stop early.
    pub repeats: u32,
    pub trials: usize,
    /// An estimate.
    pub duration_s: f64,
    pub may_stop_early: bool,
    pub files: usize,
    pub disk_bytes: u64,
    pub targets: Vec<PlannedTarget>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PlannedTarget {
    pub description: String,
    /// The most that the page cache can hold there.
    pub memory_bytes: u64,
    pub warmup_requests: u64,
    /// Distinct bytes, in whole pages, that the warm-up asks for.
    pub warmup_touched_bytes: u64,
    /// The same for the warm-up and the window together, at each rate.
    pub touched_bytes: Vec<u64>,
}

impl Plan {
    pub fn new(experiment: &Experiment) -> Result<Self> {
        let settings = &experiment.settings;
        let workload = Workload::new(experiment);
        let outlines = target::outlines(experiment)?;
        outlines.iter().try_for_each(|outline| workload.check_fits(outline))?;
        let rates = match &settings.load.rates {
            Rates::Auto | Rates::Search => None,
            Rates::Fixed(rates) => Some(rates.clone()),
        };
        let targets = outlines
            .iter()
            .map(|outline| plan_target(&workload, outline, rates.as_deref()))
            .collect::<Result<Vec<_>>>()?;
        let warnings = outlines
            .iter()
            .zip(&targets)
            .filter(|(outline, _)| outline.expects_pressure && !settings.servers.is_empty());

        let searches = settings.load.rates == Rates::Search;
        let rungs =
            rates.clone().unwrap_or(vec![Rate(1.0); if searches { 0 } else { ladder::RUNGS }]);
        let per_target = workload.jobs(&rungs).len() * settings.repeats.max as usize;
        let times: Vec<_> = outlines
            .iter()
            .zip(&targets)
            .map(|(outline, target)| trial_time(&workload, outline, target.warmup_requests))
            .collect();
        let finding_rates = if settings.load.rates == Rates::Auto && !settings.servers.is_empty() {
            settings.servers.len() + 1
        } else {
            0
        };
        let duration_s = times.iter().sum::<Duration>().as_secs_f64() * per_target as f64
            + times[0].as_secs_f64() * finding_rates as f64;
        Ok(Self {
            name: experiment.name.clone(),
            servers: settings.servers.iter().map(|server| workload.server_name(server)).collect(),
            probes: settings.probes.clone(),
            commands: settings.commands.iter().map(|command| command.benchmark().name).collect(),
            repeats: settings.repeats.max,
            trials: per_target * targets.len(),
            duration_s,
            may_stop_early: settings.repeats.min < settings.repeats.max,
            files: workload.catalog.files().len(),
            disk_bytes: workload.catalog.footprint_bytes()
                * (1 + outlines.iter().map(|outline| outline.extra_disk_copies).max().unwrap_or(0)),
            warnings: warnings
                .filter_map(|(_, target)| no_pressure(target, rates.as_deref()))
                .collect(),
            rates,
            targets,
        })
    }
}

const TRIES_IN_A_SEARCH: u32 = 12;

/// A guess, for planning and for the progress bar until real trials replace it.
pub(crate) fn trial_time(workload: &Workload, outline: &Outline, warmup_requests: u64) -> Duration {
    let (load, searches) = (workload.load, workload.settings.load.rates == Rates::Search);
    let warmup = Duration::from_secs_f64(warmup_requests as f64 / outline.typical_peak_rps);
    let once = outline.typical_start
        + warmup
        + load.duration.map_or(Duration::ZERO, |span| span.0)
        + load.timeout.0 / 2;
    once * if searches { TRIES_IN_A_SEARCH } else { 1 }
}

fn plan_target(
    workload: &Workload,
    outline: &Outline,
    rates: Option<&[Rate]>,
) -> Result<PlannedTarget> {
    let idle = PlannedTarget {
        description: outline.description.clone(),
        memory_bytes: outline.cache_bytes,
        warmup_requests: 0,
        warmup_touched_bytes: 0,
        touched_bytes: Vec::new(),
    };
    if workload.settings.servers.is_empty() {
        return Ok(idle);
    }
    let warmup = workload.warmup(outline.cache_bytes)?;
    let everything = workload.catalog.footprint_bytes();
    let mut warmed = workload.nothing_touched();
    workload.touch(&warmup, &mut warmed, everything)?;
    let touched_at = |&rate: &Rate| {
        let mut touched = warmed.clone();
        workload.touch(&workload.measured(rate), &mut touched, everything).map(|_| touched.bytes)
    };
    Ok(PlannedTarget {
        warmup_requests: warmup.count.unwrap_or(0),
        warmup_touched_bytes: warmed.bytes,
        touched_bytes: rates.unwrap_or_default().iter().map(touched_at).collect::<Result<_>>()?,
        ..idle
    })
}

fn no_pressure(target: &PlannedTarget, rates: Option<&[Rate]>) -> Option<Warning> {
    let fits = |&bytes: &u64| bytes <= target.memory_bytes;
    let (touched, which) = match rates {
        None => (Some(target.warmup_touched_bytes).filter(fits)?, "the warm-up touches".to_owned()),
        Some(rates) => {
            let fitting = target.touched_bytes.iter().zip(rates).filter(|(bytes, _)| fits(bytes));
            let (&touched, rate) = fitting.max_by(|a, b| a.1.0.total_cmp(&b.1.0))?;
            (touched, format!("at {rate} requests a second, the schedule touches"))
        }
    };
    let message = format!(
        "{which} only {} on {}, so there would be no memory pressure",
        rounded_size(touched),
        target.description
    );
    let remedy = "lower the memory, enlarge the file set or the warm-up, or set `pressure = false`";
    Some(Warning::new("no-memory-pressure", message, remedy))
}
