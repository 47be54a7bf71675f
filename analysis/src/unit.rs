//! Units of imported figures, and how they convert.

use trial::metrics::Description;

/// Seconds in each unit of time. `m` is missing, since it may be minutes or a thousandth.
const TIMES: [(&str, f64); 7] = [
    ("ps picosecond picoseconds", 1e-12),
    ("ns nsec nanos nanosecond nanoseconds", 1e-9),
    ("us µs μs usec micros microsecond microseconds", 1e-6),
    ("ms msec millis millisecond milliseconds", 1e-3),
    ("s sec secs second seconds", 1.0),
    ("min mins minute minutes", 60.0),
    ("h hr hour hours", 3600.0),
];
const PREFIXES: [(&str, f64); 10] = [
    ("", 1.0),
    ("k", 1e3),
    ("K", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("Ki", 1024.0),
    ("Mi", 1_048_576.0),
    ("Gi", 1_073_741_824.0),
    ("Ti", 1_099_511_627_776.0),
];

pub(crate) fn seconds_in(unit: &str) -> Option<f64> {
    let is_it = |names: &str| names.split(' ').any(|name| name.eq_ignore_ascii_case(unit));
    TIMES.iter().find(|(names, _)| is_it(names)).map(|&(_, seconds)| seconds)
}

/// What a unit without a `/` measures, and how much of that it is.
fn simple(unit: &str) -> (&str, f64) {
    let amount = PREFIXES.iter().find_map(|&(prefix, scale)| match unit.strip_prefix(prefix)? {
        "B" | "byte" | "bytes" | "Bytes" => Some(("byte", scale)),
        "bit" | "bits" => Some(("byte", scale / 8.0)),
        // An `M` on its own is a million to some tools and 2²⁰ to others.
        "" if prefix == "k" => Some(("", scale)),
        _ => None,
    });
    seconds_in(unit).map(|seconds| ("second", seconds)).or(amount).unwrap_or((unit, 1.0))
}

/// How many of `to` there are in one of `from`, if they measure the same.
pub(crate) fn ratio(from: &str, to: &str) -> Option<f64> {
    if from == to {
        return Some(1.0);
    }
    let [from, to] = [from, to].map(|unit| {
        let (above, below) = unit.split_once('/').unwrap_or((unit, ""));
        let ((above, times), (below, per)) = (simple(above.trim()), simple(below.trim()));
        ([above, below], times / per)
    });
    (from.0 == to.0).then_some(from.1 / to.1)
}

/// The unit of time that a name such as `latency_ms` or `build (s)` ends in.
pub(crate) fn stated_by(name: &str) -> Option<&str> {
    let (rest, last) = name.trim_end_matches([')', ']']).rsplit_once([' ', '_', '(', '[', '-'])?;
    // These may as well be a rate, or the least.
    let is_sure = !["s", "sec", "min", "h"].contains(&last) || name.ends_with([')', ']']);
    (is_sure && !rest.ends_with("per") && seconds_in(last).is_some()).then_some(last)
}

/// The same as [`ratio`], where a metric that has no unit may have one by its name.
pub(crate) fn ratio_for(metric: &str, from: &str, to: &str) -> Option<f64> {
    if from.bytes().eq(to.bytes()) {
        return Some(1.0);
    }
    let own = Description::of(metric).map(|known| known.with_value(0.0).unit);
    let implied = own.as_deref().or(stated_by(metric)).unwrap_or_default();
    let [from, to] = [from, to].map(|unit| if unit.is_empty() { implied } else { unit });
    ratio(from, to)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_convert_only_within_what_they_measure() {
        for (from, to, times) in [
            ("us", "ns", 1000.0),
            ("min", "Seconds", 60.0),
            ("GiB", "MiB", 1024.0),
            ("Mbit/s", "kB/s", 125.0),
            ("ops/ms", "ops/s", 1000.0),
            ("ms/op", "us/op", 1000.0),
            ("k", "", 1000.0),
        ] {
            assert!((ratio(from, to).unwrap() / times - 1.0).abs() < 1e-12, "{from} {to}");
        }
        for (from, to) in [("ms", ""), ("ms", "MB"), ("m", "s"), ("G", "M"), ("ops/s", "s/op")] {
            assert_eq!(ratio(from, to), None, "{from} {to}");
        }
        assert_eq!(ratio_for("wait_ms", "s", ""), Some(1000.0));
        assert_eq!(["req_s", "items_per_ms", "size_min"].map(stated_by), [None; 3]);
    }
}
