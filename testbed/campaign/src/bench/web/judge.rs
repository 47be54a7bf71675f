//! The doubts and findings of a web trial, from what it recorded.

use agent::spec::counters::{Counter, Readings};
use loadgen::{Failure, Outcome, Report};
use trial::units::{figure, rounded_size};
use trial::{Error, Finding, Measurement, Result, Warning, codes, emulation, metrics};

use super::window::Window;

/// The machine's own background reads are tolerated up to this share of the server's.
const FOREIGN_READS_TOLERATED: f64 = 0.1;
const NEGLIGIBLE_KIB_PER_S: f64 = 1024.0;
/// On an idle host, the wait for a CPU is a percent or two.
const BUSY_HOST_SHARE: f64 = 0.1;
/// Writes may take this share of the cache, which is less than a kernel's own moods do.
const CACHE_SHARE_TOLERATED: f64 = 0.05;
/// Healthy kernels come within a tenth of LRU, and one that records no accesses reads a third more.
const MUCH_WORSE: f64 = 1.2;
/// Fewer bytes than this are a handful of large files, which chance decides.
const LEAST_MISSED_MIB: f64 = 8.0;

pub(super) fn window(
    Window { report, readings, .. }: &Window,
    expects_pressure: bool,
    is_meant_to_write: bool,
    measurement: &mut Measurement,
) {
    if let Some(doubt) = other_disk_reads(readings, report.duration_s) {
        measurement.warn(doubt);
    }
    if expects_pressure {
        measurement.warnings.extend(cache_taken(readings).filter(|_| !is_meant_to_write));
    }
    measurement.warnings.extend(host_busy(measurement));
    wrong_bytes(report, measurement);
    measurement.warnings.extend(emulated_cpu_bound(measurement));
}

pub(super) fn wrong_bytes(report: &Report, measurement: &mut Measurement) {
    let is_wrong = |outcome: &str| {
        [Outcome::Corrupt, Outcome::Malformed].iter().any(|wrong| wrong.to_string() == outcome)
    };
    let wrong: Vec<_> =
        report.failures.iter().filter(|failure| is_wrong(&failure.outcome)).collect();
    if !wrong.is_empty() {
        let count: u64 = wrong.iter().map(|failure| failure.count).sum();
        measurement
            .fail(format!("the server sent {count} replies with the wrong bytes: {}", told(wrong)));
    }
}

/// A count needs this, since an error is cheap.
pub(super) fn require_success(report: &Report) -> Result<()> {
    match report.requests[Outcome::Ok] < report.requests.scheduled {
        true => {
            Err(Error::subject(format!("not every request succeeded: {}", told(&report.failures))))
        }
        false => Ok(()),
    }
}

/// `3 got status 301 in place of the file, 1 timed out`.
pub(super) fn told<'a>(failures: impl IntoIterator<Item = &'a Failure>) -> String {
    let each = failures.into_iter().map(|Failure { count, cause, .. }| format!("{count} {cause}"));
    each.collect::<Vec<_>>().join(", ")
}

pub(super) fn has(measurement: &Measurement, code: &str) -> bool {
    measurement.warnings.iter().any(|warning| warning.code == code)
}

/// The generator tells of a busy host only where that made it late.
fn host_busy(measurement: &Measurement) -> Option<Warning> {
    let share = |metric| measurement.get(metric).unwrap_or(0.0);
    // Its threads may wait for each other, or for a server on their CPU.
    let is_its_own = has(measurement, codes::SHARED_CPU)
        || share(&metrics::GENERATOR_CPU_WAIT) < share(&metrics::GENERATOR_CPU);
    let generator = if is_its_own { 0.0 } else { share(&metrics::GENERATOR_CPU_WAIT) };
    let (who, waited) = [("QEMU", share(&metrics::QEMU_CPU_WAIT)), ("the generator", generator)]
        .into_iter()
        .find(|&(_, waited)| waited > BUSY_HOST_SHARE && !has(measurement, codes::HOST_BUSY))?;
    let message = format!(
        "other work on the host kept {who} waiting for a CPU for {:.0}% of the time",
        100.0 * waited
    );
    Some(Warning::new(
        codes::HOST_BUSY,
        message,
        "stop that work, or keep it off coldserve's cores",
    ))
}

fn cache_taken(readings: &Readings) -> Option<Warning> {
    let (written, cache) =
        readings.rise(Counter::WrittenMib).zip(readings.peak(Counter::CacheMib))?;
    (written > CACHE_SHARE_TOLERATED * cache).then(|| {
        let [written, cache] = [written, cache].map(figure);
        Warning::new(
            codes::CACHE_TAKEN,
            format!("something wrote {written} MiB during the window, which took room from a cache of {cache} MiB"),
            "have `during_trial` and the server write less, or print it; a guest's files are in its memory",
        )
    })
}

pub(super) fn other_disk_reads(readings: &Readings, seconds: f64) -> Option<Warning> {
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

pub(super) fn emulated_cpu_bound(measurement: &Measurement) -> Option<Warning> {
    emulation::of_server(measurement).filter(|_| emulation::is_emulated(&measurement.environment))
}

/// Sets the server's disk reads against those of the cache model.
pub(super) fn against_lru(measurement: &mut Measurement, seconds: f64, is_meant_to_write: bool) {
    let reads =
        measurement.get(&metrics::SERVER_BLOCKS_IN).zip(measurement.get(&metrics::MODEL_LRU));
    let Some((read, lru)) = reads.filter(|_| metrics::cache_model_holds(measurement)) else {
        return;
    };
    measurement.set(&metrics::DISK_READS_OVER_LRU, read / lru);
    // The model has the whole of a steady cache for the file set.
    let is_fair = !is_meant_to_write && !has(measurement, codes::CACHE_TAKEN);
    if is_fair && lru * seconds / 1024.0 > LEAST_MISSED_MIB && read > MUCH_WORSE * lru {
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
