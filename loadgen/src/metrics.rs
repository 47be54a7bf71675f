//! The generator's part of a web trial.

use trial::metrics::Description;
use trial::{Breakdown, Measurement, metrics};

use crate::{Outcome, Part, Report};

impl Report {
    /// The attachment that holds the interval log.
    pub const INTERVAL_LOG: &str = "interval_log";

    pub fn record_in(&self, measurement: &mut Measurement) {
        let (scheduled, latency) = (self.requests.scheduled as f64, self.latency_us);
        for (metric, value) in [
            (metrics::GOODPUT, Some(self.goodput_rps)),
            (metrics::THROUGHPUT, Some(self.throughput_mbps)),
            (metrics::FAILED_SHARE, Some(self.requests.failed() as f64 / scheduled)),
            (metrics::TIMEOUT_SHARE, Some(self.requests[Outcome::Timeout] as f64 / scheduled)),
            (metrics::LATENCY_P50, latency.p50),
            (metrics::LATENCY_P90, latency.p90),
            (metrics::LATENCY_P99, latency.p99),
            (metrics::LATENCY_P999, latency.p999),
            (metrics::LATENCY_P9999, latency.p9999),
            (metrics::FIRST_BYTE_P99, self.first_byte_us.p99),
            (metrics::HANDSHAKE_P50, self.handshake_us.p50),
            (metrics::SEND_LAG_P99, self.send_lag_us.p99),
            (metrics::SCHEDULED, Some(scheduled / self.duration_s)),
            (metrics::PLANNED, self.planned_rps),
            (metrics::GENERATOR_CPU, Some(self.generator_cpu_s / self.duration_s)),
            (
                metrics::GENERATOR_CPU_WAIT,
                self.generator_cpu_wait_s.map(|wait| wait / self.duration_s),
            ),
        ] {
            measurement.set(&metric, value.unwrap_or(f64::NAN));
        }
        let mut record = |metric: &Description, part: &str, value: f64| {
            measurement.record(&format!("{}/{part}", metric.name()), metric.with_value(value));
        };
        let p99 = |part: &Part| part.latency_us.p99.unwrap_or(f64::NAN);
        for class in &self.by_size {
            record(&metrics::LATENCY_P99, &format!("size {}", class.name), p99(class));
        }
        for (number, step) in (1..).zip(&self.by_step) {
            // Steps may be alike.
            let name = format!("step {number} {}", step.name);
            record(&metrics::LATENCY_P99, &name, p99(step));
            record(&metrics::SCHEDULED, &name, step.scheduled_rps);
        }
        measurement
            .attachments
            .extend(self.interval_log.clone().map(|log| (Self::INTERVAL_LOG.into(), log)));
        measurement.series.extend(self.series.clone());
        measurement.histograms.extend(self.histograms.clone());
        let rows = self.by_size.iter().map(|class| {
            (class.name.clone(), class.requests.iter().map(|(_, count)| count).collect())
        });
        let columns = self.requests.iter().map(|(outcome, _)| outcome.to_string()).collect();
        let outcomes = Breakdown::new(columns, rows.collect());
        measurement.breakdowns.insert(metrics::OUTCOMES_BY_FILE_SIZE.into(), outcomes);
        self.warnings.iter().cloned().for_each(|warning| measurement.warn(warning));
    }
}
