//! What a sweep of rates says about a server: its peak, where it saturates, and what follows.

use serde::Serialize;
use trial::metrics::{PLANNED, Role, SCHEDULED};
use trial::units::{Span, figure};

use crate::results::Repeats;
use crate::stats::mean;
use crate::table::or_dash;
use crate::{Estimate, Results, Table, row};

/// Requests that are open when the window closes are no part of goodput, so a server that keeps up
/// still falls a little short: by a share of the requests, or in a short window by a handful.
const KEEPS_UP: f64 = 0.9;
const FEWEST_LOST: f64 = 5.0;
/// The parameter that holds the window's length.
const DURATION: &str = "duration";
/// A smaller fall beyond the peak is a plateau.
const COLLAPSE: f64 = 0.1;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sweep {
    pub label: String,
    pub benchmark: String,
    pub peak_goodput_rps: Estimate,
    pub peak_rate: f64,
    /// The lowest rate at which goodput is under 90% of what was scheduled.
    pub saturation_rate: Option<f64>,
    /// The share of the peak that is lost at the top rate, if over 10%.
    pub collapse: Option<f64>,
}

impl Sweep {
    pub(crate) fn all_of(results: &Results) -> Vec<Self> {
        results.sweeps().filter_map(|points| Self::new(&results.label, points)).collect()
    }

    fn new(label: &str, points: &[Repeats]) -> Option<Self> {
        let measured = |point: &Repeats| {
            // A server that dies at a rate has no goodput there.
            let died = || Estimate::of(&[0.0]).filter(|_| point.counts().failed > 0);
            let work = point.metrics().into_keys().find(|name| Role::Work.is_of(name));
            point
                .benchmark
                .rate()
                .zip(work.and_then(|work| Estimate::of(&point.values(work))).or_else(died))
        };
        let curve: Vec<(f64, Estimate)> = points.iter().filter_map(measured).collect();
        let [_, .., (_, at_top)] = curve[..] else { return None };
        let &(peak_rate, peak) = curve.iter().max_by(|a, b| a.1.mean.total_cmp(&b.1.mean))?;
        Some(Self {
            label: label.to_owned(),
            benchmark: points[0].benchmark.sweep().name,
            peak_goodput_rps: peak,
            peak_rate,
            saturation_rate: points.iter().find_map(|point| {
                let (rate, goodput) = measured(point)?;
                falls_behind(point, rate, goodput.mean).then_some(rate)
            }),
            collapse: Some(1.0 - at_top.mean / peak.mean).filter(|&lost| lost > COLLAPSE),
        })
    }

    pub fn table(sweeps: &[Self]) -> Table {
        let cells = |sweep: &Self| {
            row![
                sweep.label,
                sweep.benchmark,
                sweep.peak_goodput_rps,
                figure(sweep.peak_rate),
                sweep.saturation_rate.map_or("not reached".into(), figure),
                or_dash(sweep.collapse.map(|lost| format!("{:.0}%", 100.0 * lost))),
            ]
        };
        Table::new(
            row!["label", "sweep", "peak goodput", "at rate", "saturated at", "collapse"],
            2,
            sweeps.iter().map(cells),
        )
    }
}

/// A seed may schedule far fewer requests than the rate asks for. The planned ones come first,
/// since a slow server stretches its sessions and so lowers the scheduled ones.
fn falls_behind(point: &Repeats, rate: f64, goodput: f64) -> bool {
    let recorded = [PLANNED, SCHEDULED].map(|metric| mean(&point.values(metric.name())));
    let due = recorded.into_iter().find(|due| due.is_finite()).unwrap_or(rate);
    let window =
        point.benchmark.parameters.get(DURATION).and_then(|span| span.parse::<Span>().ok());
    let is_a_handful =
        window.is_some_and(|Span(window)| (due - goodput) * window.as_secs_f64() < FEWEST_LOST);
    goodput < KEEPS_UP * due && (goodput == 0.0 || !is_a_handful)
}
