//! How long a cache takes to follow popularity that has moved, and what it reads meanwhile.
//!
//! A drift keeps the shape of the load, so a cache that has recovered reads as much for a request as
//! it did before. The model's reads are judged by the same rule as the kernel's.

use loadgen::Drift;
use trial::metrics::{self, Description};
use trial::{Error, Measurement, Result, Warning, codes};

/// So many seconds make a level: before the drift, at least, and after it.
const STEADY_SECONDS: usize = 3;
/// Reads are back once they are within any of these of their level: a share of it, a share of how far
/// they rose, or its noise. The last few files of a hot set trickle in for a long time.
const TOLERATED_SHARE: f64 = 0.2;
const TOLERATED_SHARE_OF_RISE: f64 = 0.1;
const TOLERATED_DEVIATIONS: f64 = 2.0;

pub(super) fn check(drift: Drift) -> Result<()> {
    (drift.start.0.as_secs() >= STEADY_SECONDS as u64).then_some(()).ok_or_else(|| {
        Error::input(format!(
            "recovery is judged by the seconds before the drift; start it at {STEADY_SECONDS}s or later"
        ))
    })
}

#[derive(Clone, Copy)]
struct Second {
    read_kib: f64,
    requests: f64,
    failures: f64,
}

pub(super) fn record(drift: Drift, measurement: &mut Measurement) {
    let real = seconds(measurement, &metrics::SERVER_BLOCKS_IN)
        .or_else(|| seconds(measurement, &metrics::BLOCKS_IN));
    match real.map_or(Err("the disk's reads were not counted in every second"), |real| {
        recovery(drift, &real)
    }) {
        Ok([time, mib]) => {
            measurement.set(&metrics::RECOVERY, time);
            measurement.set(&metrics::RECOVERY_READS, mib);
        }
        Err(why) => measurement.warn(Warning::new(
            codes::NOT_RECOVERED,
            format!("there is no time of recovery: {why}"),
            "lengthen the duration, or lower the rate",
        )),
    }
    let model = seconds(measurement, &metrics::MODEL_LRU)
        .filter(|_| metrics::cache_model_holds(measurement));
    if let Some(Ok([time, mib])) = model.map(|model| recovery(drift, &model)) {
        measurement.set(&metrics::MODEL_RECOVERY, time);
        measurement.set(&metrics::MODEL_RECOVERY_READS, mib);
    }
}

fn seconds(measurement: &Measurement, reads: &Description) -> Option<Vec<Second>> {
    let values = |name| measurement.series.get(name).map(|series| &series.values);
    let all = values(reads.name())?
        .iter()
        .zip(values(metrics::SCHEDULED.name())?)
        .zip(values("failed_per_s")?);
    all.map(|((&kib, &due), &failed)| {
        Some(Second { read_kib: kib?, requests: due?, failures: failed? })
    })
    .collect()
}

/// The seconds from the drift's start until reads are back at their level, and the MiB read in them.
fn recovery(drift: Drift, seconds: &[Second]) -> Result<[f64; 2], &'static str> {
    let cost = |seconds: &[Second]| {
        let sum = |of: fn(&Second) -> f64| seconds.iter().map(of).sum::<f64>();
        // Requests that fail make the disk's work look lighter than it is.
        let all_served = sum(|second| second.failures) == 0.0;
        all_served.then(|| sum(|second| second.read_kib) / sum(|second| second.requests).max(1.0))
    };
    let (start, end) =
        (drift.start.0.as_secs() as usize, drift.end.0.as_secs_f64().ceil() as usize);
    let before = seconds.get(..start).ok_or("the window ended before the drift")?;
    let level = cost(before).ok_or("requests failed even before the drift")?;
    let squares = before.chunks(1).filter_map(cost).map(|cost| (cost - level).powi(2));
    let deviation = (squares.sum::<f64>() / (start - 1) as f64).sqrt();
    let peak = seconds[start..].chunks(1).filter_map(cost).fold(level, f64::max);
    let tolerance = (TOLERATED_SHARE * level).max(TOLERATED_SHARE_OF_RISE * (peak - level));
    let is_back = |seconds: &[Second]| {
        let noise = TOLERATED_DEVIATIONS * deviation / (seconds.len() as f64).sqrt();
        cost(seconds).is_some_and(|cost| cost <= level + noise.max(tolerance))
    };
    let mut stretches = seconds.windows(STEADY_SECONDS).enumerate().skip(end);
    let (recovered, _) = stretches
        .find(|(_, stretch)| is_back(&stretch[..1]) && is_back(stretch))
        .ok_or("disk reads were not back at their earlier level when the window closed")?;
    let kib: f64 = seconds[start..recovered].iter().map(|second| second.read_kib).sum();
    Ok([recovered as f64 - drift.start.0.as_secs_f64(), kib / 1024.0])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each second's MiB; less than none stands for a second with a failure.
    fn of(drift: &str, reads: &[i32]) -> Result<[f64; 2], &'static str> {
        let second = |&mib: &i32| Second {
            read_kib: 1024.0 * f64::from(mib.abs()),
            requests: 100.0,
            failures: (mib < 0).into(),
        };
        recovery(drift.parse().unwrap(), &Vec::from_iter(reads.iter().map(second)))
    }

    #[test]
    fn a_cache_has_recovered_once_its_reads_stay_down() {
        assert_eq!(of("3s", &[10, 10, 10, 40, 20, 14, 11, 10, 10]), Ok([3.0, 74.0]));
        assert_eq!(of("3s", &[10, 10, 10, 40, 10, 30, 10, 10, 10]), Ok([3.0, 80.0]));
        assert_eq!(of("3s", &[10, 10, 10, -10, -10, 10, 10, 10]), Ok([2.0, 20.0]));
        assert_eq!(of("3s..5s", &[10, 10, 10, 11, 11, 11, 11, 11]), Ok([2.0, 22.0]));
        assert_eq!(of("3s", &[0, 0, 0, 50, 6, 4, 0, 1]), Ok([2.0, 56.0]));
    }

    #[test]
    fn what_was_not_seen_is_no_recovery() {
        assert!(of("3s", &[10, 10, 10, 40, 20, 10, 10]).unwrap_err().contains("not back"));
        assert!(of("3s", &[10, -10, 10, 10, 10, 10, 10]).unwrap_err().contains("even before"));
        assert!(of("3s", &[10, 10]).is_err());
    }
}
