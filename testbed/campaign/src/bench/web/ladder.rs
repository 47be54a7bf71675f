//! `rates = "auto"`: finds where the first target saturates, and sets rates around that.

use trial::units::{Rate, Span, figure};
use trial::{Error, Measurement, Result, Status, codes, metrics};

use super::{Workload, judge, two_figures};
use crate::bench::Subject;

const RUNGS: usize = 4;

/// The ladder runs from this share of the slowest server's capacity to this of the fastest's.
const BOTTOM: f64 = 0.5;
const TOP: f64 = 2.0;
/// Where an emulated CPU is the limit, the ladder ends at this share of the slowest server's peak.
const UNDER_CPU_LIMIT: f64 = 0.5;
const LONGEST_PROBE: Span = Span::from_millis(3000);
const MOST_HALVINGS: usize = 6;

impl Workload {
    /// The listed rates, or else as many made-up ones as a run will have. They serve to count
    /// trials and to learn their needs.
    pub(crate) fn planned_rates(&self) -> Vec<Rate> {
        match self.listed_rates() {
            Some(rates) => rates.to_vec(),
            None => vec![Rate(1.0); if self.needs_ladder() { RUNGS } else { 0 }],
        }
    }

    /// `note` tells of progress. If the ladder had to be lowered, that is added to `notices`.
    pub(crate) fn find_rates(
        &self,
        subject: &Subject,
        note: &dyn Fn(String),
        notices: &mut Vec<String>,
    ) -> Result<Vec<Rate>> {
        let mut capacities = Vec::new();
        let (mut last_cause, mut cpu_limit) = (None, f64::INFINITY);
        for server in &self.servers {
            let length = self.load.duration.map_or(LONGEST_PROBE, |own| own.min(LONGEST_PROBE));
            let measurement = self.trial(subject, server, &self.flat_out_for(length), false)?;
            match measurement.get(&metrics::GOODPUT).filter(|&goodput| goodput > 0.0) {
                Some(capacity) => {
                    note(format!(
                        "{} saturates near {} requests a second",
                        self.server_name(server),
                        figure(capacity)
                    ));
                    if is_cpu_bound(&measurement) {
                        cpu_limit = cpu_limit.min(UNDER_CPU_LIMIT * capacity);
                    }
                    capacities.push((capacity, server));
                }
                None => last_cause = measurement.cause,
            }
        }
        capacities.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (Some(&(least, slowest)), Some(&(most, _))) = (capacities.first(), capacities.last())
        else {
            return Err(Error::environment(format!(
                "cannot find rates, because no server answered on the first target ({}); mend that, or list the rates",
                last_cause.unwrap_or("no request succeeded".into())
            )));
        };

        let (mut top, mut is_host_busy) = (cpu_limit.min(TOP * most), false);
        let mut is_cpu_limited = top < TOP * most;
        for halvings in 0..=MOST_HALVINGS {
            let mut gives_out = || {
                let probe = self.trial(subject, slowest, &self.measured(round(top)), false)?;
                is_host_busy |=
                    probe.warnings.iter().any(|warning| warning.code == codes::HOST_BUSY);
                is_cpu_limited |= is_cpu_bound(&probe);
                Ok::<_, Error>(generator_gave_out(&probe) || is_cpu_bound(&probe))
            };
            // Once may be a hiccup of the machine's.
            if !(gives_out()? && gives_out()?) {
                if is_cpu_limited {
                    notices.push(format!(
                        "The rates stop at {}, where the emulated CPU still keeps up, so the servers may not saturate; `disk = \"auto\"` makes the disk their limit.",
                        round(top)
                    ));
                } else if halvings > 0 {
                    // Just under its limit, the generator would still give out now and then.
                    top /= 2.0;
                    notices.push(format!(
                        "The rates stop at {}, where the load generator still keeps time{}; the servers may not saturate.",
                        round(top),
                        if is_host_busy { " beside the other work on this host" } else { "" }
                    ));
                }
                return Ok(ladder((BOTTOM * least).min(top * BOTTOM / TOP), top));
            }
            top /= 2.0;
        }
        Err(Error::environment(match is_host_busy {
            true => {
                "cannot find rates, because other work on the host keeps the load generator from a CPU; stop it"
            }
            false if is_cpu_limited => {
                "cannot find rates, because the emulated CPU is always busy; list them, or use KVM"
            }
            false => {
                "cannot find rates, because the load generator keeps falling behind; stop other work"
            }
        }))
    }
}

fn is_cpu_bound(measurement: &Measurement) -> bool {
    judge::has(measurement, codes::EMULATED_CPU_BOUND)
}

fn generator_gave_out(measurement: &Measurement) -> bool {
    let is_generators = |code: &str| {
        [codes::GENERATOR_LAG, codes::GENERATOR_BUSY, codes::CLIENT_LIMIT].contains(&code)
    };
    measurement.status == Status::Invalid
        && measurement.warnings.iter().any(|warning| is_generators(&warning.code))
}

fn ladder(bottom: f64, top: f64) -> Vec<Rate> {
    let rung = |index| round(bottom + (top - bottom) * index as f64 / (RUNGS - 1) as f64);
    (0..RUNGS).map(rung).collect()
}

fn round(rate: f64) -> Rate {
    Rate(two_figures(rate))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rungs_are_round_and_evenly_spaced() {
        assert_eq!(ladder(1234.0, 4936.0), [1200.0, 2500.0, 3700.0, 4900.0].map(Rate));
    }
}
