//! What an experiment would do, worked out without doing any of it.

use std::path::Path;
use std::time::Duration;

use agent::sys;
use machines::Outline;
use serde::Serialize;
use trial::units::{Rate, rounded_size};
use trial::{Result, Understood, Warning, codes};

use crate::bench::{self, Bench, Probe, Workload};
use crate::experiment::Experiment;

#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    pub name: String,
    pub servers: Vec<String>,
    pub probes: Vec<Probe>,
    pub scenarios: Vec<String>,
    pub commands: Vec<String>,
    /// The rates; `None` where they are found at the start of the run.
    pub rates: Option<Vec<Rate>>,
    /// These three are the most, where repeats may stop early.
    pub repeats: u32,
    pub trials: usize,
    /// An estimate of the run's length.
    pub duration_s: f64,
    pub may_stop_early: bool,
    pub files: usize,
    pub disk_bytes: u64,
    pub targets: Vec<PlannedTarget>,
    pub warnings: Vec<Warning>,
    /// What was made of the experiment's log, table and list.
    pub understood: Understood,
}

#[derive(Clone, Debug, Serialize)]
pub struct PlannedTarget {
    pub description: String,
    /// The most that the page cache can hold there.
    pub memory_bytes: u64,
    pub warmup_requests: u64,
    /// Distinct bytes, in whole pages, that the warm-up asks for.
    pub warmup_touched_bytes: u64,
    /// The same for the warm-up and the window together, at each rate.
    pub touched_bytes: Vec<u64>,
    /// The fewest and the most requests of a trial that counts disk reads, or crosses a network.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count_requests: Option<[u64; 2]>,
}

impl Plan {
    pub fn new(experiment: &Experiment, work_dir: &Path) -> Result<Self> {
        let Experiment { settings, workload, .. } = experiment;
        let benches = experiment.planned_benches();
        let mut outlines = Vec::new();
        for table in &settings.targets {
            outlines.extend(machines::outlines(table, &experiment.bases)?);
        }
        let mut round = Duration::ZERO;
        for outline in &outlines {
            for bench in &benches {
                bench::check_needs(&**bench, &workload.catalog, outline)?;
                round += bench.typical_time(outline)?;
            }
        }
        let rates = workload.listed_rates().map(<[Rate]>::to_vec);
        let targets = outlines
            .iter()
            .map(|outline| plan_target(workload, outline, rates.as_deref()))
            .collect::<Result<Vec<_>>>()?;
        let warnings = outlines
            .iter()
            .zip(&targets)
            .filter(|(outline, _)| outline.expects_pressure && !workload.servers.is_empty());

        let lowest = rates.iter().flatten().min_by(|a, b| a.0.total_cmp(&b.0));
        let ladder = match workload.needs_ladder() {
            true => workload.typical_time(&outlines[0])? * (workload.servers.len() as u32 + 1),
            false => Duration::ZERO,
        };
        let duration_s =
            round.as_secs_f64() * f64::from(settings.repeats.max) + ladder.as_secs_f64();
        let copies = outlines.iter().map(|outline| outline.extra_disk_copies).max().unwrap_or(0);
        let disk_bytes = workload.catalog.disk_bytes() * (1 + copies);
        let is_made = work_dir.join(machines::file_set_folder(&workload.catalog)).exists();
        let is_here = outlines.iter().any(|outline| outline.is_here);
        let no_room =
            fileset::require_space(work_dir, disk_bytes).err().filter(|_| is_here && !is_made);
        let no_room = no_room.map(|error| {
            Warning::new(codes::DOES_NOT_FIT, error.to_string(), "give a --work-dir with more room")
        });
        Ok(Self {
            name: experiment.name.clone(),
            servers: workload.servers.iter().map(|server| workload.server_name(server)).collect(),
            probes: settings.probes.clone(),
            scenarios: experiment
                .scenarios
                .iter()
                .map(|scenario| scenario.benchmark().name)
                .collect(),
            commands: settings.commands.iter().map(|command| command.benchmark().name).collect(),
            repeats: settings.repeats.max,
            trials: benches.len() * settings.repeats.max as usize * targets.len(),
            duration_s,
            may_stop_early: settings.repeats.min < settings.repeats.max,
            files: workload.catalog.sizes().len(),
            disk_bytes,
            warnings: warnings
                .filter_map(|(_, target)| no_pressure(target, rates.as_deref()))
                .chain(lowest.and_then(|&rate| workload.doubt_about_replay(rate)))
                .chain(outlines.iter().flat_map(|outline| workload.doubts_about_sizes(outline)))
                .chain(too_little_memory(&outlines, sys::memory_bytes()?))
                .chain(no_room)
                .collect(),
            understood: workload.understood.clone(),
            rates,
            targets,
        })
    }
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
        count_requests: None,
    };
    if workload.servers.is_empty() || workload.measures_memory() {
        return Ok(idle);
    } else if let Some(requests) = workload.requests_over_network() {
        return Ok(PlannedTarget { count_requests: Some([requests; 2]), ..idle });
    } else if workload.counts_disk_reads() && outline.counts_instructions {
        return Ok(idle);
    } else if workload.counts_disk_reads() {
        let counts = workload.requests_in_a_count(outline.cache_bytes)?;
        return Ok(PlannedTarget { count_requests: Some(counts), ..idle });
    }
    let warmup = workload.warmup(outline.cache_bytes)?;
    let everything = workload.catalog.footprint_bytes();
    let mut warmed = workload.nothing_touched();
    workload.touch(&warmup, &mut warmed, everything)?;
    Ok(PlannedTarget {
        warmup_requests: warmup.count.unwrap_or(0),
        warmup_touched_bytes: warmed.bytes,
        touched_bytes: workload.touched_at(rates.unwrap_or_default(), &warmed)?,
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
            (touched, format!("at {} requests a second, the schedule touches", rate.shown()))
        }
    };
    let message = format!(
        "{which} only {} on {}, so there would be no memory pressure",
        rounded_size(touched),
        target.description
    );
    let remedy = "lower the memory, enlarge the file set or the warm-up, or set `pressure = false`";
    Some(Warning::new(codes::NO_MEMORY_PRESSURE, message, remedy))
}

fn too_little_memory(outlines: &[Outline], memory: u64) -> Option<Warning> {
    let largest = outlines.iter().max_by_key(|outline| outline.host_memory_bytes)?;
    (largest.host_memory_bytes > memory).then(|| {
        let message = format!(
            "{} needs {} of memory, and this machine has {}",
            largest.description,
            rounded_size(largest.host_memory_bytes),
            rounded_size(memory)
        );
        Warning::new(
            codes::DOES_NOT_FIT,
            message,
            "lower its `memory` or `cache`, and the file set with it; or give a guest `null_disk = true`",
        )
    })
}
