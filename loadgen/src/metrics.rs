//! The generator's part of a web trial.

use trial::{Better, Breakdown, Measurement, Metric};

use crate::Report;

impl Report {
    /// The attachment that holds the interval log.
    pub const INTERVAL_LOG: &str = "interval_log";

    pub fn record_in(&self, measurement: &mut Measurement) {
        let scheduled = self.requests.scheduled as f64;
        let microseconds = |time: Option<f64>| time.unwrap_or(f64::NAN);
        let tail = |time| Metric::explaining(microseconds(time), "µs", Better::Lower);
        let neutral = |value, unit| Metric::explaining(value, unit, Better::None);
        for (name, metric) in [
            ("goodput_rps", Metric::headline(self.goodput_rps, "1/s", Better::Higher)),
            ("throughput_mbps", Metric::headline(self.throughput_mbps, "Mbit/s", Better::Higher)),
            (
                "failed_share",
                Metric::explaining(self.requests.failed() as f64 / scheduled, "", Better::Lower),
            ),
            ("latency_p50_us", tail(self.latency_us.p50)),
            ("latency_p90_us", tail(self.latency_us.p90)),
            ("latency_p99_us", tail(self.latency_us.p99)),
            ("latency_p999_us", tail(self.latency_us.p999)),
            ("send_lag_p99_us", neutral(microseconds(self.send_lag_us.p99), "µs")),
            ("scheduled_rps", neutral(scheduled / self.duration_s, "1/s")),
            ("generator_cpu_share", neutral(self.generator_cpu_s / self.duration_s, "")),
        ] {
            measurement.record(name, metric);
        }
        for (prefix, parts) in [("size", &self.by_size), ("step", &self.by_step)] {
            for (number, part) in (1..).zip(parts) {
                // Steps may be alike.
                let name = if prefix == "step" {
                    format!("{number} {}", part.name)
                } else {
                    part.name.clone()
                };
                measurement
                    .record(&format!("latency_p99_us/{prefix} {name}"), tail(part.latency_us.p99));
            }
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
        measurement.breakdowns.insert("outcomes_by_file_size".into(), outcomes);
        self.warnings.iter().cloned().for_each(|warning| measurement.warn(warning));
    }
}
