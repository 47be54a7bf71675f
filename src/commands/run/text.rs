use std::time::Duration;

use analysis::{Rank, Sweep, Table, row};
use campaign::{Plan, PlannedTarget};
use indicatif::HumanDuration;
use trial::units::{figure, rounded_size};

use super::Finished;
use crate::output::{table, warnings};

pub(super) fn plan(plan: &Plan) -> String {
    let rates: Option<Vec<_>> =
        plan.rates.as_ref().map(|rates| rates.iter().map(|rate| rate.shown()).collect());
    let mut text = plan.understood.to_string();
    text += &format!(
        "{}: {}{} trials in {} shuffled rounds, about {}\n\
         disk space  {} for {} files\n\
         benchmarks  {}\n",
        plan.name,
        if plan.may_stop_early { "up to " } else { "" },
        plan.trials,
        plan.repeats,
        HumanDuration(Duration::try_from_secs_f64(plan.duration_s).unwrap_or(Duration::MAX)),
        rounded_size(plan.disk_bytes),
        plan.files,
        [
            plan.servers.clone(),
            plan.commands.clone(),
            plan.scenarios.clone(),
            plan.probes.iter().map(|probe| format!("probe/{probe}")).collect()
        ]
        .concat()
        .join(", "),
    );
    let is_counted = rates.as_ref().is_some_and(Vec::is_empty)
        || plan.targets.iter().any(|target| target.count_requests.is_some());
    if plan.servers.is_empty() || is_counted {
        for PlannedTarget { description, count_requests, .. } in &plan.targets {
            text += &format!("\n{description}");
            text.extend(count_requests.map(|counts| {
                let [fewest, most] = counts.map(|count| figure(count as f64));
                let from = if fewest == most { String::new() } else { format!("{fewest} to ") };
                format!(": {from}{most} requests a trial")
            }));
        }
        return format!("{text}\n{}", warnings(&plan.warnings));
    }
    let offered = rates.as_ref().map_or("found by measuring".into(), |rates| rates.join(", "));
    text += &format!("rates       {offered}\n");
    let schedule = |target: &PlannedTarget| {
        let touched = |name: String, bytes: u64| {
            row![name, rounded_size(bytes), figure(bytes as f64 / target.memory_bytes as f64)]
        };
        let warmup = touched(
            format!("warm-up of {} requests", target.warmup_requests),
            target.warmup_touched_bytes,
        );
        let windows = rates
            .iter()
            .flatten()
            .zip(&target.touched_bytes)
            .map(|(rate, &bytes)| touched(format!("and then {rate} a second"), bytes));
        let rows = [warmup].into_iter().chain(windows);
        table(&Table::new(row!["schedule", "touches", "times the memory"], 1, rows))
    };
    for alike in plan.targets.chunk_by(|a, b| schedule(a) == schedule(b)) {
        text.extend(alike.iter().map(|target| format!("\n{}", target.description)));
        text += &format!("\n{}", schedule(&alike[0]));
    }
    format!("{text}\n{}", warnings(&plan.warnings))
}

pub(super) fn finished(finished: &Finished) -> String {
    let Finished { run, name, notices, summary, ranking, failed_requests, page } = finished;
    let mut text: String = notices.iter().map(|notice| format!("{notice}\n")).collect();
    text += &format!(
        "Run {run} of {name}: {}. {}Means over repeats ± 95% interval, and coefficient of variation.\n",
        summary.trials,
        failed_requests.as_ref().map_or(String::new(), |sentence| format!("{sentence} "))
    );
    for rows in summary.results.chunk_by(|a, b| a.label == b.label) {
        text +=
            &format!("\n{}", summary.tables(Some(&rows[0].label)).each_ref().map(table).concat());
    }
    text += &format!("\n{}", table(&Sweep::table(&summary.sweeps)));
    if !ranking.is_empty() {
        text += &format!("\n{}", table(&Rank::table(ranking)));
    }
    let notes: String = summary.notes.iter().map(|note| format!("{note}\n")).collect();
    format!("{text}\n{notes}Report: {page}")
}
