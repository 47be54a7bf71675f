//! Which way a metric improves, where a file does not say.

use trial::{Better, metrics};

const TIME_UNITS: &str = "ns us µs μs ms nsec usec msec nanoseconds microseconds milliseconds \
    seconds secs minutes";
/// These are units of time only on their own: `req_s` is a rate, and `min` in a name the least.
const BARE_TIME_UNITS: &str = "s sec second min h";
const COSTS: &str = "time latency duration elapsed delay runtime rtt ttfb p50 p75 p90 p95 p99 p999 \
    error errors failed failures timeouts";
const GAINS: &str = "throughput goodput rps qps speedup";

pub(super) fn parse(text: &str) -> Option<Better> {
    let text = text.to_lowercase().replace(['_', '-'], " ");
    match text.trim_end_matches("better").trim_end().trim_end_matches(" is") {
        "higher" | "bigger" | "larger" | "more" | "max" | "hib" => Some(Better::Higher),
        "lower" | "smaller" | "less" | "min" | "lib" => Some(Better::Lower),
        "none" => Some(Better::None),
        _ => None,
    }
}

/// Lower for coldserve's own costs, for a time and for a count of failures; otherwise higher.
pub(super) fn guess(metric: &str, unit: &str) -> Better {
    let own = metrics::Description::of(metric).map(|known| known.with_value(0.0).better);
    let [name, unit] = [metric, unit].map(numerator);
    let has_any =
        |words: &[String], known: &str| known.split(' ').any(|k| words.iter().any(|w| w == k));
    let is_cost = has_any(&unit, BARE_TIME_UNITS)
        || metric.ends_with("(s)")
        || [TIME_UNITS, COSTS].iter().any(|known| has_any(&unit, known) || has_any(&name, known));
    match own {
        Some(own @ (Better::Higher | Better::Lower)) => own,
        _ if is_cost && !has_any(&name, GAINS) => Better::Lower,
        _ => Better::Higher,
    }
}

/// The words before any `/` or `per`: `ns/op` is a time, and `ops/ms` is not.
fn numerator(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in text.split('/').next().unwrap_or_default().chars() {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    let words = spaced.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase);
    words.take_while(|word| word != "per").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_better_when_lower_and_a_rate_is_not() {
        for (metric, unit) in [
            ("latency_p99_us", ""),
            ("x", "ms"),
            ("x", "ns/op"),
            ("responseTime", ""),
            ("build (s)", ""),
        ] {
            assert_eq!(guess(metric, unit), Better::Lower, "{metric} {unit}");
        }
        for (metric, unit) in [
            ("rps", ""),
            ("req_s", ""),
            ("x", "ops/ms"),
            ("items_per_ms", ""),
            ("p99_throughput", ""),
        ] {
            assert_eq!(guess(metric, unit), Better::Higher, "{metric} {unit}");
        }
        assert_eq!(["Lower is better", "smaller_is_better"].map(parse), [Some(Better::Lower); 2]);
    }
}
