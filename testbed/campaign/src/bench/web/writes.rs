//! What a trial that writes records, and its doubts.

use agent::spec::Fill;
use agent::spec::counters::Counter;
use trial::units::figure;
use trial::{Measurement, Warning, codes, metrics};

/// In any other trial, these would only show a machine's own housekeeping.
pub(super) const COUNTERS: [Counter; 3] =
    [Counter::BlocksOut, Counter::DirtyMib, Counter::WritebackMib];
const LEAST_SHARE_WRITTEN: f64 = 0.9;

pub(super) fn record(fill: &Fill, bytes: u64, measurement: &mut Measurement) {
    let [asked, written] =
        [fill.bytes(), bytes].map(|bytes| bytes as f64 / 1024.0 / fill.window.as_secs_f64());
    measurement.set(&metrics::FILL, written);
    if written < LEAST_SHARE_WRITTEN * asked {
        measurement.warn(Warning::new(
            codes::FILL_BEHIND,
            format!(
                "the fill was held to {} of its {} KiB a second",
                figure(written),
                figure(asked)
            ),
            "compare fill_kib_per_s too, since writing less leaves more of the disk for reads",
        ));
    }
}

pub(super) fn unthrottled_writeback() -> Warning {
    Warning::new(
        codes::WRITEBACK_NOT_THROTTLED,
        "version 1 of control groups cannot throttle writeback, so a fill waits for each of its writes, \
         and the server's own are not throttled",
        "use a guest, or a system with version 2",
    )
}
