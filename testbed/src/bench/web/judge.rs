//! The doubts and findings of a web trial, from what it recorded.

use loadgen::Outcome;
use trial::units::{figure, rounded_size};
use trial::{Finding, Measurement, Warning, codes, environment, metrics};

use super::pressure;
use super::window::Window;
use crate::spec::counters::{Counter, Readings};

/// The machine's own background reads are tolerated up to this share of the server's.
const FOREIGN_READS_TOLERATED: f64 = 0.1;
const NEGLIGIBLE_KIB_PER_S: f64 = 1024.0;
const CPU_BOUND_SHARE: f64 = 0.9;
/// Healthy kernels come within a tenth of LRU, and one that records no accesses reads a third more.
const MUCH_WORSE: f64 = 1.2;
/// Fewer bytes than this are a handful of large files, which chance decides.
const LEAST_MISSED_MIB: f64 = 8.0;

pub(super) fn window(
    Window { report, readings, .. }: &Window,
    expects_pressure: bool,
    measurement: &mut Measurement,
) {
    if let Some(doubt) = other_disk_reads(readings, report.duration_s) {
        measurement.warn(doubt);
    }
    if expects_pressure {
        pressure::judge(readings, measurement);
    }
    let wrong = report.requests[Outcome::Corrupt] + report.requests[Outcome::Malformed];
    if wrong > 0 {
        measurement.fail(format!("the server sent {wrong} replies with the wrong bytes"));
    }
    if is_bound_by_emulated_cpu(measurement) {
        measurement.warn(Warning::new(
            codes::EMULATED_CPU_BOUND,
            "the emulated CPU was the bottleneck, so this throughput would not hold on a real one",
            "throttle the disk more, or use KVM",
        ));
    }
}

fn other_disk_reads(readings: &Readings, seconds: f64) -> Option<Warning> {
    let server_kib = readings.growth(Counter::ServerBlocksIn)?;
    let other_kib = readings.growth(Counter::BlocksIn)? - server_kib;
    (other_kib > (FOREIGN_READS_TOLERATED * server_kib).max(NEGLIGIBLE_KIB_PER_S * seconds)).then(
        || {
            let message = format!(
                "something besides the server read {} from disk",
                rounded_size(other_kib as u64 * 1024)
            );
            Warning::new(
                codes::OTHER_DISK_READS,
                message,
                "stop other work, or go by server_blocks_in_per_s",
            )
        },
    )
}

fn is_bound_by_emulated_cpu(measurement: &Measurement) -> bool {
    let share = |metric| measurement.get(metric).unwrap_or(0.0);
    let machine = share(&metrics::CPU_USER) + share(&metrics::CPU_SYSTEM);
    measurement.environment.get(environment::EMULATED).is_some_and(|emulated| emulated == "yes")
        && machine.max(share(&metrics::SERVER_CPU)) > CPU_BOUND_SHARE
}

/// Sets the server's disk reads against those of the cache model.
pub(super) fn against_lru(measurement: &mut Measurement, seconds: f64) {
    let reads =
        measurement.get(&metrics::SERVER_BLOCKS_IN).zip(measurement.get(&metrics::MODEL_LRU));
    let Some((read, lru)) = reads.filter(|_| metrics::cache_model_holds(measurement)) else {
        return;
    };
    measurement.set(&metrics::DISK_READS_OVER_LRU, read / lru);
    if lru * seconds / 1024.0 > LEAST_MISSED_MIB && read > MUCH_WORSE * lru {
        let fifo = measurement.get(&metrics::MODEL_FIFO).unwrap_or(f64::NAN);
        let evidence = format!(
            "the kernel read {} times what LRU would have in the same cache, where ignoring all accesses (FIFO) gives {}",
            figure(read / lru),
            figure(fifo / lru)
        );
        measurement.add_finding(Finding::new(
            codes::WORSE_THAN_LRU,
            [("model".into(), "lru".into())].into(),
            evidence,
            "`coldserve probe cache` may name the cause",
        ));
    }
}
