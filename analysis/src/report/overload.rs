//! The top of the page for one system whose servers were driven past saturation: the curves, and what they show.

use maud::{Markup, html};
use trial::metrics::{DISK_BYTES_PER_BYTE_SERVED, Topic};
use trial::units::figure;

use super::plots_of;
use super::sweeps::Panels;
use crate::results::Repeats;
use crate::stats::mean;
use crate::{Results, Sweep};

/// `None` unless there is one label, whose benchmarks are all in sweeps of several servers, of which one saturated.
pub(super) fn opening(all: &[Results], sweeps: &[Sweep], panels: &Panels) -> Option<Markup> {
    let [only] = all else { return None };
    let has_served = sweeps.iter().all(|sweep| sweep.peak_goodput_rps.mean > 0.0);
    let is_overloaded =
        sweeps.len() > 1 && sweeps.iter().any(|sweep| sweep.saturation_rate.is_some());
    let curves = [Topic::Throughput, Topic::Disk]
        .into_iter()
        .filter_map(|topic| plots_of(all, topic).into_iter().next());
    let each = only.sweeps().zip(sweeps).map(|(points, sweep)| story(points, sweep));
    (has_served && is_overloaded && only.sweeps().count() == sweeps.len()).then(|| html! {
        .brief {
            p.conclusion { "What each server does under overload" }
            p {
                "The load rises past what the servers can take, so requests time out at the higher rates. "
                "A good server's goodput then stays level. Where the disk is the limit, a server that reads more for each byte serves less."
            }
            (panels.against_rate(&Vec::from_iter(curves)))
            ul { @for sentence in each { li { (sentence) } } }
        }
    })
}

fn story(points: &[Repeats], sweep: &Sweep) -> String {
    let cost = Some(mean(&points[0].values(DISK_BYTES_PER_BYTE_SERVED.name())))
        .filter(|cost| cost.is_finite());
    let failing = points.iter().find(|point| point.counts().failed > 0);
    let failure = failing.and_then(|point| {
        let cause = point.trials.iter().find_map(|trial| trial.measurement.cause.as_deref())?;
        let failed = point.counts().failed;
        Some(format!(
            " At {} a second, {failed} of {} trials ended early: {}.",
            figure(point.benchmark.rate()?),
            point.trials.len(),
            cause.split([';', '\n']).next()?
        ))
    });
    format!(
        "{} peaks at {} requests a second, and {}.{}{}",
        sweep.benchmark,
        figure(sweep.peak_goodput_rps.mean),
        match (sweep.saturation_rate, sweep.collapse) {
            (None, _) => "keeps up at every rate".into(),
            (_, None) => "does not fall off under more load".into(),
            (_, Some(lost)) => format!("loses {:.0}% of that at the top rate", 100.0 * lost),
        },
        cost.map_or(String::new(), |cost| format!(
            " At the lowest rate, it reads {} bytes from disk for each that it serves.",
            figure(cost)
        )),
        failure.unwrap_or_default()
    )
}
