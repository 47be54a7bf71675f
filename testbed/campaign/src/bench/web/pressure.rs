//! Whether a trial that asked for memory pressure got it.

use agent::spec::counters::{Counter, Readings};
use trial::environment::Setting;
use trial::units::rounded_size;
use trial::{Facts, Measurement, Warning, codes};

/// A full cache evicts as much as is read. Far less than that is background reclaim, not pressure.
const LEAST_EVICTED_PER_READ: f64 = 0.1;
/// What a group loses while further below its limit than this, something else took.
const LEAST_LIMIT_USED: f64 = 0.75;
/// Reclaim works in batches, and reads of less than this can fall between two.
const LEAST_TELLING_KIB: f64 = 2048.0;
/// This share of a small cache.
const MOST_FREED_IN_A_WAVE: f64 = 0.25;

pub(super) fn read_kib(readings: &Readings) -> Option<f64> {
    readings.growth(Counter::ServerBlocksIn).or(readings.growth(Counter::BlocksIn))
}

pub(super) fn read_too_little_to_tell(readings: &Readings) -> bool {
    read_kib(readings).is_some_and(|kib| kib < LEAST_TELLING_KIB)
}

/// Whether a guest, whose counters start with its trial, had been evicting, and then read too little
/// to use up what the last wave of the watermark boost had freed.
fn may_be_between_waves(readings: &Readings, environment: &Facts) -> Option<bool> {
    let is_boosted = Setting::WATERMARK_BOOST.value_in(environment)? != "0";
    let (first, read) = (readings.0.first()?, 1024.0 * read_kib(readings)?);
    let evicted = first.get(&Counter::EvictedPages)? * readings.peak(Counter::PageBytes)?;
    let wave = MOST_FREED_IN_A_WAVE * readings.peak(Counter::CacheMib)? * f64::from(1 << 20);
    Some(
        is_boosted
            && environment.contains_key("guest.memory")
            && 0.0 < read
            && read <= wave.min(evicted),
    )
}

pub(super) fn judge(readings: &Readings, measurement: &mut Measurement) {
    if may_be_between_waves(readings, &measurement.environment) == Some(true) {
        return;
    }
    let mut invalidate = |message: String, remedy: &str| {
        measurement.warn(Warning::invalidating(codes::NO_MEMORY_PRESSURE, message, remedy));
    };
    let evicted = readings.growth(Counter::EvictedPages).zip(readings.peak(Counter::PageBytes));
    let Some((read_kib, (evicted_pages, page_bytes))) = read_kib(readings).zip(evicted) else {
        return invalidate(
            "the kernel does not count disk reads or evictions, so pressure cannot be shown".into(),
            "build it with VM_EVENT_COUNTERS, or set `pressure = false`",
        );
    };
    let (read, evicted) = (read_kib * 1024.0, evicted_pages * page_bytes);
    let evidence = match readings.peak(Counter::LimitUsedShare) {
        Some(used) if used < LEAST_LIMIT_USED => {
            format!("the server used at most {:.0}% of its limit", used * 100.0)
        }
        _ if read == 0.0 || evicted < LEAST_EVICTED_PER_READ * read => {
            let [read, evicted] = [read, evicted].map(|bytes| rounded_size(bytes as u64));
            format!("{read} read from disk, {evicted} evicted")
        }
        _ => return,
    };
    invalidate(
        format!("the trial asked for memory pressure and got none: {evidence}"),
        "lower the memory or enlarge the file set (see --dry-run), or set `pressure = false`",
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use agent::spec::counters::Reading;

    #[test]
    fn only_evictions_that_match_the_reads_at_the_limit_are_pressure() {
        for (read_kib, evicted_pages, limit_used, is_pressure) in [
            (Some(4000.0), Some(1000.0), Some(0.99), true),
            (Some(4000.0), Some(1000.0), None, true),
            // A host that reclaims idle pages on its own.
            (Some(4000.0), Some(1000.0), Some(0.05), false),
            (Some(4000.0), Some(1.0), Some(0.99), false),
            (Some(0.0), Some(0.0), Some(0.99), false),
            (Some(4000.0), None, None, false),
            (None, Some(1000.0), None, false),
        ] {
            let last: Reading = [
                (Counter::BlocksIn, read_kib),
                (Counter::EvictedPages, evicted_pages),
                (Counter::LimitUsedShare, limit_used),
                (Counter::PageBytes, Some(4096.0)),
            ]
            .into_iter()
            .filter_map(|(counter, value)| Some((counter, value?)))
            .collect();
            let first = last.keys().map(|&counter| (counter, 0.0)).collect();
            let mut measurement = Measurement::default();
            judge(&Readings(vec![first, last.clone()]), &mut measurement);
            assert_eq!(measurement.warnings.is_empty(), is_pressure, "{last:?}");
        }
    }

    #[test]
    fn a_short_window_may_fall_between_two_waves_of_a_boosted_guest() {
        for (boost, evicted_pages, read_kib, is_pressure) in [
            ("15000", 4000.0, 4000.0, true),
            ("0", 4000.0, 4000.0, false),
            ("15000", 0.0, 4000.0, false),
            ("15000", 4000.0, 12_000.0, false),
        ] {
            let reading = |kib| {
                let counters = [
                    Counter::BlocksIn,
                    Counter::EvictedPages,
                    Counter::PageBytes,
                    Counter::CacheMib,
                ];
                Reading::from_iter(counters.into_iter().zip([kib, evicted_pages, 4096.0, 32.0]))
            };
            let mut measurement = Measurement::default();
            let facts = [(Setting::WATERMARK_BOOST.key, boost), ("guest.memory", "192MiB")];
            measurement.environment.extend(facts.map(|(key, value)| (key.into(), value.into())));
            judge(&Readings(vec![reading(0.0), reading(read_kib)]), &mut measurement);
            assert_eq!(
                measurement.warnings.is_empty(),
                is_pressure,
                "{boost}, {evicted_pages}, {read_kib}"
            );
        }
    }

    #[test]
    fn evictions_count_in_the_targets_own_pages() {
        let is_pressure = |page_bytes| {
            let reading = |kib, pages| {
                Reading::from([
                    (Counter::BlocksIn, kib),
                    (Counter::EvictedPages, pages),
                    (Counter::PageBytes, page_bytes),
                ])
            };
            let mut measurement = Measurement::default();
            judge(&Readings(vec![reading(0.0, 0.0), reading(64_000.0, 1000.0)]), &mut measurement);
            measurement.warnings.is_empty()
        };
        assert!(is_pressure(65536.0) && !is_pressure(4096.0));
    }
}
