//! What is amiss with the valid trials of a benchmark, and which verdicts that rules out.

use std::collections::{BTreeMap, BTreeSet};

use trial::metrics::{Description, FAILED_SHARE, GOODPUT, Role, is_latency};
use trial::{Better, Measurement, Metric, Warning, codes, emulation};

use crate::results::Repeats;
use crate::stats::mean;

/// A warning on the valid trials of one benchmark, or a fault that their figures show.
#[derive(Clone, Debug)]
pub(crate) struct Doubt<'a> {
    pub(crate) code: &'a str,
    /// The first trial that has it.
    first: &'a Measurement,
    /// The valid trials that have it.
    pub(crate) trials: usize,
    repeats: &'a Repeats,
}

impl Repeats {
    pub(crate) fn doubts(&self) -> Vec<Doubt<'_>> {
        let mut doubts = BTreeMap::new();
        for measurement in self.valid().map(|trial| &trial.measurement) {
            let mut own = measurement.doubts();
            if served_nothing(measurement) {
                own.remove(codes::FAILED_REQUESTS);
                own.insert(codes::NO_GOODPUT);
            }
            for code in own {
                let doubt = Doubt { code, first: measurement, trials: 0, repeats: self };
                doubts.entry(code).or_insert(doubt).trials += 1;
            }
        }
        doubts.into_values().collect()
    }

    /// Whether it has valid trials, and none of them got any work done.
    pub(crate) fn served_nothing(&self) -> bool {
        self.valid().next().is_some()
            && self.valid().all(|trial| served_nothing(&trial.measurement))
    }

    /// The mean share of its requests that failed.
    pub(crate) fn failed_share(&self) -> Option<f64> {
        Some(mean(&self.values(FAILED_SHARE.name()))).filter(|share| share.is_finite())
    }

    /// Whether the metric is a percentile that tells the timeout, and not a latency.
    pub(crate) fn is_at_timeout(&self, metric: &str) -> bool {
        let known = Description::of(metric).filter(|known| known.name() == metric);
        known.zip(self.failed_share()).is_some_and(|(known, failed)| known.is_at_timeout(failed))
    }
}

pub(crate) fn served_nothing(measurement: &Measurement) -> bool {
    // A share may rightly be zero.
    let counts_work = |metric: &&Metric| {
        metric.headline && metric.better == Better::Higher && metric.unit != "share"
    };
    let mut work = measurement.metrics.values().filter(counts_work).peekable();
    work.peek().is_some() && work.all(|metric| metric.value == 0.0)
        || measurement.get(&GOODPUT) == Some(0.0)
        || measurement.get(&FAILED_SHARE).is_some_and(|share| share >= 1.0)
        || measurement.warnings.iter().any(|warning| warning.code == codes::NO_GOODPUT)
}

impl Doubt<'_> {
    /// The first trial's words for it, unless the figures told.
    pub(crate) fn warning(&self) -> Option<Warning> {
        self.first.all_warnings().into_iter().find(|warning| warning.code == self.code)
    }

    /// Whether it could make the metric agree where the systems, or the runs, do not.
    pub(crate) fn may_hide(&self, metric: &str) -> bool {
        match self.code {
            codes::NO_GOODPUT => self.is_usual(),
            codes::MOSTLY_REDIRECTS | codes::UNKNOWN_BOOT_ARGUMENT => true,
            codes::LAG_IN_LATENCY | codes::HELD_FOR_HANDSHAKES => {
                self.is_usual() && is_latency(metric)
            }
            codes::FAILED_REQUESTS => self.repeats.is_at_timeout(metric),
            _ => self.voids(metric),
        }
    }

    /// Whether it could make the metric vary between repeats.
    pub(crate) fn may_scatter(&self, metric: &str) -> bool {
        match self.code {
            codes::HOST_BUSY => !Role::Cost.is_of(metric),
            codes::OTHER_DISK_READS => Role::WholeMachine.is_of(metric),
            _ => self.voids(metric),
        }
    }

    /// Whether it could set the metric apart from that of a label with the `others`.
    fn may_shift(&self, metric: &str, others: &[Doubt]) -> bool {
        // What falls on both sides of interleaved trials is noise, which the test allows for.
        let is_lopsided = self.is_usual() && others.iter().all(|other| other.code != self.code);
        let changes_the_work =
            [codes::CACHE_TAKEN, codes::FILL_BEHIND, codes::NOT_KNOWN_COLD, codes::SHARED_CPU];
        self.voids(metric)
            || is_lopsided && (self.may_scatter(metric) || changes_the_work.contains(&self.code))
    }

    /// Whether the metric is the instrument's limit, and not the system's.
    pub(crate) fn voids(&self, metric: &str) -> bool {
        let holds = || {
            let sample =
                self.repeats.valid().find_map(|trial| trial.measurement.metrics.get(metric));
            emulation::holds(
                &self.repeats.benchmark,
                metric,
                sample.map_or("", |sample| &sample.unit),
            )
        };
        self.code == codes::EMULATED_CPU_BOUND && self.is_usual() && !holds()
    }

    fn is_usual(&self) -> bool {
        2 * self.trials >= self.repeats.valid().count()
    }
}

/// The codes of these doubts, each once.
pub(crate) fn codes_of<'a>(doubts: impl IntoIterator<Item = &'a Doubt<'a>>) -> Vec<String> {
    let codes: BTreeSet<_> = doubts.into_iter().map(|doubt| doubt.code).collect();
    codes.into_iter().map(str::to_owned).collect()
}

/// The doubts that could pass for a change of the metric between two labels.
pub(crate) fn that_may_shift(metric: &str, [a, b]: [&[Doubt]; 2]) -> Vec<String> {
    let of_a = a.iter().filter(|doubt| doubt.may_shift(metric, b));
    codes_of(of_a.chain(b.iter().filter(|doubt| doubt.may_shift(metric, a))))
}
