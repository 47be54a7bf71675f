//! The highest rate that meets a latency and failure target.

use trial::units::Rate;
use trial::{Error, Measurement, Result, Status};

use crate::Requirement;

/// The search ends when the lowest rate that missed is this close to the highest that met.
const PRECISION: f64 = 1.03;
/// From the first rate. That spans a factor of 4,096 either way.
const MOST_DOUBLINGS: i32 = 12;
const USUAL_FAILURE_TARGET: &str = "failed<=1%";

#[derive(Clone, Debug)]
pub struct Search {
    /// With what was measured there. `None` if no rate met the target.
    pub highest: Option<(Rate, Measurement)>,
    /// Whether it was the generator that gave out above it, so that the server may do more.
    pub is_lower_bound: bool,
}

impl Search {
    /// Where to start without a better guess.
    pub const FIRST: Rate = Rate(1000.0);

    /// The requirements, with one on failures if they have none.
    pub fn target(requirements: &[Requirement]) -> Result<Vec<Requirement>> {
        // Without one, a server that queues for less than the timeout would pass at any rate.
        if !requirements.iter().any(|requirement| requirement.caps("latency")) {
            return Err(Error::input("a search needs a latency target; require one like p99<10ms"));
        }
        if !requirements.iter().all(|requirement| requirement.caps("")) {
            return Err(Error::input(
                "a search needs bounds that any lower rate meets too; leave out those with >",
            ));
        }
        let caps_failures = requirements.iter().any(|requirement| requirement.caps("failed"));
        let usual = (!caps_failures).then(|| USUAL_FAILURE_TARGET.parse()).transpose()?;
        Ok(requirements.iter().cloned().chain(usual).collect())
    }

    /// Doubles or halves the rate until the answer is bracketed, and then bisects.
    pub fn run(
        first: Rate,
        target: &[Requirement],
        mut measure: impl FnMut(Rate) -> Result<Measurement>,
    ) -> Result<Self> {
        let meets = |measurement: &Measurement| {
            measurement.status == Status::Ok
                && target.iter().all(|requirement| requirement.check(measurement).is_none())
        };
        let reach = 2_f64.powi(MOST_DOUBLINGS);
        let (mut search, mut rate, mut missed) =
            (Self { highest: None, is_lower_bound: true }, first.0, None);
        while (first.0 / reach..=first.0 * reach).contains(&rate) {
            let mut measurement = measure(Rate(rate))?;
            // One hiccup of the machine's would otherwise cap the answer for good.
            if !meets(&measurement) {
                measurement = measure(Rate(rate))?;
            }
            if meets(&measurement) {
                search.highest = Some((Rate(rate), measurement));
            } else {
                (missed, search.is_lower_bound) =
                    (Some(rate), measurement.status == Status::Invalid);
            }
            rate = match (search.highest.as_ref().map(|(met, _)| met.0), missed) {
                (Some(met), Some(missed)) if missed / met <= PRECISION => break,
                (Some(met), Some(missed)) => to_three_figures((met * missed).sqrt()),
                (Some(met), None) => 2.0 * met,
                (None, _) => rate / 2.0,
            };
        }
        Ok(search)
    }
}

fn to_three_figures(rate: f64) -> f64 {
    format!("{rate:.2e}").parse().unwrap_or(rate)
}

#[cfg(test)]
mod tests {
    use trial::{Better, Metric, Warning};

    use super::*;

    /// Latency is that of a single queue, which passes 10 ms at 100 a second below its capacity.
    fn search(capacity: f64, generator_limit: f64) -> (Option<f64>, bool) {
        let target = Search::target(&["P99 < 10ms".parse().unwrap()]).unwrap();
        let measure = |Rate(rate)| {
            let mut measurement = Measurement::default();
            for (name, value) in
                [("latency_p99_us", 1e6 / (capacity - rate).max(0.1)), ("failed_share", 0.0)]
            {
                measurement.record(name, Metric::explaining(value, "", Better::Lower));
            }
            if rate > generator_limit {
                measurement.warn(Warning::invalidating("generator-lag", "", ""));
            }
            Ok(measurement)
        };
        let found = Search::run(Rate(1000.0), &target, measure).unwrap();
        (found.highest.map(|(rate, _)| rate.0), found.is_lower_bound)
    }

    #[test]
    fn it_ends_just_below_the_limit_and_says_whose_that_is() {
        for (capacity, generator, limit) in
            [(150.0, 1e9, 50.0), (43_210.0, 1e9, 43_110.0), (1e6, 5000.0, 5000.0)]
        {
            let (highest, is_lower_bound) = search(capacity, generator);
            assert!((limit / PRECISION..=limit).contains(&highest.unwrap()), "{highest:?}");
            assert_eq!(is_lower_bound, generator < capacity);
        }
        assert_eq!(search(50.0, 1e9), (None, false));
        assert!(Search::target(&["failed<1%".parse().unwrap()]).is_err());
    }
}
