//! `rates = "auto"`: finds where the first target saturates, and sets rates around that.

use trial::units::{Rate, Span, figure};
use trial::{Error, Measurement, Result, Status, codes, metrics};

use super::Workload;
use crate::bench::Subject;

const RUNGS: usize = 4;

/// The ladder runs from this share of the slowest server's capacity to this of the fastest's.
const BOTTOM: f64 = 0.5;
const TOP: f64 = 2.0;
/// These connections are enough to keep a throttled disk busy.
const CONNECTIONS: usize = 32;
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
        let mut last_cause = None;
        for server in &self.servers {
            let mut flat_out = self.load.flat_out(self.within_servers_caps(CONNECTIONS));
            flat_out.duration = flat_out.duration.min(Some(LONGEST_PROBE));
            let measurement = self.trial(subject, server, &flat_out, false)?;
            match measurement.get(&metrics::GOODPUT).filter(|&goodput| goodput > 0.0) {
                Some(capacity) => {
                    note(format!(
                        "{} saturates near {} requests a second",
                        self.server_name(server),
                        figure(capacity)
                    ));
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

        let (mut top, mut is_host_busy) = (TOP * most, false);
        for halvings in 0..=MOST_HALVINGS {
            let mut gives_out = || {
                let probe = self.trial(subject, slowest, &self.measured(round(top)), false)?;
                is_host_busy |=
                    probe.warnings.iter().any(|warning| warning.code == codes::HOST_BUSY);
                Ok::<_, Error>(generator_gave_out(&probe))
            };
            // Once may be a hiccup of the machine's.
            if !(gives_out()? && gives_out()?) {
                if halvings > 0 {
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
            false => {
                "cannot find rates, because the load generator keeps falling behind; stop other work"
            }
        }))
    }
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

/// Rounds a rate to two figures.
fn round(rate: f64) -> Rate {
    Rate(format!("{rate:.1e}").parse().unwrap_or(rate))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rungs_are_round_and_evenly_spaced() {
        assert_eq!(ladder(1234.0, 4936.0), [1200.0, 2500.0, 3700.0, 4900.0].map(Rate));
    }
}
