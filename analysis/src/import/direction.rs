//! Which way a metric improves, by a file's word for it or by a name or unit that settles it.

use trial::{Better, metrics};

use crate::unit::{seconds_in, stated_by};

const FAILURES: &str = "error errors failed failures timeouts retries";
const COSTS: &str = "time latency lat duration elapsed delay runtime walltime responsetime rtt \
    ttfb jitter rss maxrss allocs allocations misses miss faults cycles instructions";
const GAINS: &str = "throughput goodput bandwidth speed speedup rps qps tps iops fps mbps gbps \
    flops mflops gflops";
/// More of these in a second is a gain.
const WORK: &str = "req reqs request requests op ops operations query queries transactions tx \
    items iterations rows frames tokens messages b bytes kb mb gb kib mib gib kbit mbit gbit";
/// These make a name mean the opposite, a setting, or something about its figures.
const UNSETTLING: &str = "uptime lifetime life idle free available remaining between mtbf saved \
    saving savings reduction improvement gain loss drop not no without target limit budget \
    timeout interval offered requested warmup start end stddev stdev std sd variance cv delta diff \
    change ratio score";

pub(super) fn parse(text: &str) -> Option<Better> {
    let text = text.to_lowercase().replace(['_', '-'], " ");
    match text.trim_end_matches("better").trim_end().trim_end_matches(" is") {
        "higher" | "bigger" | "larger" | "more" | "max" | "hib" => Some(Better::Higher),
        "lower" | "smaller" | "less" | "min" | "lib" => Some(Better::Lower),
        "none" => Some(Better::None),
        _ => None,
    }
}

/// `None` unless the name and the unit speak for one direction, and nothing against it.
pub(super) fn settled_by(metric: &str, unit: &str) -> Option<Better> {
    let own = metrics::Description::of(metric).map(|known| known.with_value(0.0).better);
    if let Some(own @ (Better::Higher | Better::Lower)) = own {
        return Some(own);
    }
    let ([name, per_name], [unit, per_unit]) = (fraction(metric), fraction(unit));
    let has = |known: &str| has_any(&name, known) || has_any(&unit, known);
    let is_time = |words: &[String]| words.first().is_some_and(|word| seconds_in(word).is_some());
    let is_rate = is_time(&per_name) || is_time(&per_unit);
    let is_cost = has(COSTS) || has(FAILURES) || is_time(&unit) || stated_by(metric).is_some();
    let is_gain = has(GAINS) || is_rate && has(WORK) && !has(FAILURES);
    match (is_cost, is_gain) {
        _ if has(UNSETTLING) => None,
        (true, false) => Some(Better::Lower),
        (false, true) => Some(Better::Higher),
        _ => None,
    }
}

pub(super) fn counts_failures(metric: &str) -> bool {
    has_any(&words(metric), FAILURES)
}

pub(super) fn has_any(words: &[String], known: &str) -> bool {
    known.split(' ').any(|known| words.iter().any(|word| word == known))
}

/// In lower case.
pub(super) fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in text.chars() {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) && !spaced.ends_with('i') {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    let words = spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

/// The words before and after the first `/` or `per`: `ns/op` is a time, and `ops/ms` is not.
fn fraction(text: &str) -> [Vec<String>; 2] {
    let mut above = words(&text.replace('/', " per "));
    let below = above.iter().position(|word| word == "per").map(|per| above.split_off(per));
    [above, below.map_or(Vec::new(), |below| below[1..].to_vec())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_direction_is_settled_only_by_a_name_or_unit_that_leaves_no_doubt() {
        let lower = "latency_p99_us: x:ms x:ns/op responseTime: build(s): rss_mb: cache_misses: \
            errors_per_s: failed_requests/s:";
        let higher = "rps: x:ops/ms items_per_ms: p99_throughput: read:MiB/s";
        let open = "value: score: cpu_percent: memory: req_s: uptime_ms: rps_stddev: target_rps: \
            time_saved:s throughput:ms switches:1/s idle_time:";
        for (cases, right) in
            [(lower, Some(Better::Lower)), (higher, Some(Better::Higher)), (open, None)]
        {
            for (metric, unit) in cases.split(' ').map(|case| case.split_once(':').unwrap()) {
                assert_eq!(settled_by(metric, unit), right, "{metric} {unit}");
            }
        }
        assert_eq!(["Lower is better", "smaller_is_better"].map(parse), [Some(Better::Lower); 2]);
    }
}
