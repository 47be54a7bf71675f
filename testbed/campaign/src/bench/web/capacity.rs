//! Load that is sent flat out: to measure capacity after a window, and to size a disk.

use std::num::NonZeroU32;

use agent::spec::Disk;
use agent::spec::counters::Readings;
use loadgen::{Load, Outcome, Report};
use trial::metrics::{self, Description};
use trial::units::{Bandwidth, Span};
use trial::{Error, Measurement, Result};

use super::{Workload, judge};
use crate::bench::Subject;

/// These connections are enough to keep a throttled disk busy.
pub(super) const CONNECTIONS: usize = 32;
/// Some thousands of requests, even under emulation.
const GAUGING: Span = Span::from_millis(2000);
/// A sized disk lets the fastest system use this share of its CPU's peak. Waiting for a disk costs
/// CPU too, and a setting that is tried later may be faster still.
const CPU_SHARE: f64 = 0.45;
/// With more errors for each request served, a server has no capacity to speak of.
const MOST_ERRORS: f64 = 0.01;

/// What a system asks of a disk that does not hold it back.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    reads_per_s: f64,
    bytes_per_s: f64,
}

impl Demand {
    /// `gauged` is a trial of [`Workload::gauge`].
    pub(crate) fn of(gauged: &Measurement) -> Result<Self> {
        let above_zero = |metric: &Description| gauged.get(metric).filter(|&value| value > 0.0);
        let figures = [metrics::DISK_READS, metrics::DISK_READ_KIB];
        match (figures.each_ref().map(above_zero), &gauged.cause) {
            ([Some(reads_per_s), Some(kib)], _) => {
                Ok(Self { reads_per_s, bytes_per_s: 1024.0 * kib })
            }
            (_, Some(cause)) => Err(Error::environment(cause)),
            _ => Err(Error::input(
                "nothing was read from disk; lower the memory, or enlarge the file set",
            )),
        }
    }

    /// A disk that holds back even the fastest of them, by requests and by bytes alike. If one
    /// limit had slack, the other alone would decide, and repeats would scatter more.
    pub(crate) fn disk_for(all: &[Self]) -> Disk {
        let least = |of: fn(&Self) -> f64| CPU_SHARE * all.iter().map(of).fold(f64::MAX, f64::min);
        let iops = two_figures(least(|one| one.reads_per_s));
        let bytes = two_figures(least(|one| one.bytes_per_s));
        Disk {
            iops: NonZeroU32::new(iops.max(1.0) as u32),
            bandwidth: Some(Bandwidth(bytes.max(1.0) as u64)),
            ..Disk::default()
        }
    }
}

pub(crate) fn two_figures(value: f64) -> f64 {
    format!("{value:.1e}").parse().unwrap_or(value)
}

impl Workload {
    /// A short trial flat out for each server, on a subject whose disk is not throttled.
    pub(crate) fn gauge(&self, subject: &Subject) -> Result<Vec<Measurement>> {
        let load = self.flat_out_for(GAUGING);
        self.servers.iter().map(|server| self.trial(subject, server, &load, false)).collect()
    }

    pub(super) fn flat_out_for(&self, duration: Span) -> Load {
        let mut load = self.load.flat_out(self.within_servers_caps(CONNECTIONS));
        load.duration = Some(duration);
        load
    }
}

/// Adds the figures and the doubts of the load that followed the window.
pub(super) fn record(report: &Report, readings: &Readings, measurement: &mut Measurement) {
    let mut own = Measurement::default();
    own.environment.clone_from(&measurement.environment);
    readings.record_in(&mut own, 0);
    let per_request = |metric| own.get(metric).map_or(f64::NAN, |rate| rate / report.goodput_rps);
    let cpu = own.get(&metrics::CPU_USER).zip(own.get(&metrics::CPU_SYSTEM));
    measurement.set(&metrics::CAPACITY, report.goodput_rps);
    measurement.set(&metrics::CAPACITY_READS, per_request(&metrics::DISK_READS));
    measurement.set(&metrics::CAPACITY_READ_KIB, per_request(&metrics::DISK_READ_KIB));
    measurement.set(&metrics::CAPACITY_CPU_TIME, 1e6 * per_request(&metrics::SERVER_CPU));
    measurement.set(&metrics::CAPACITY_CPU, cpu.map_or(f64::NAN, |(user, system)| user + system));
    let doubts = report.warnings.iter().filter(|warning| warning.invalidates).cloned();
    for doubt in doubts.chain(judge::emulated_cpu_bound(&own)) {
        measurement.warn(doubt);
    }
    // Errors come quickly, so they would hardly show in a rate that the disk limits.
    let errors =
        report.failures.iter().filter(|failure| failure.outcome != Outcome::Timeout.to_string());
    let (errors, served) =
        (errors.map(|failure| failure.count).sum::<u64>(), report.requests[Outcome::Ok]);
    if report.valid && (served == 0 || errors as f64 > MOST_ERRORS * served as f64) {
        measurement.fail(format!(
            "flat out, {served} requests were served, and {}",
            judge::told(&report.failures)
        ));
    }
    judge::wrong_bytes(report, measurement);
}
