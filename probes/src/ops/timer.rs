use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use trial::{Better, Context, Error, Measurement, Metric, Result};

use crate::sys::CycleCounter;

/// A sample is long enough that reading the clock is lost in it, and short enough that many
/// escape every interrupt.
const SAMPLE: Duration = Duration::from_micros(500);
const BUDGET: Duration = Duration::from_millis(150);
const FEWEST_SAMPLES: usize = 7;

pub(super) struct Timer<'a> {
    pub(super) measurement: Measurement,
    cycles: Option<CycleCounter>,
    stop: &'a AtomicBool,
}

impl<'a> Timer<'a> {
    pub(super) fn new(stop: &'a AtomicBool) -> Self {
        Self { measurement: Measurement::default(), cycles: CycleCounter::open(), stop }
    }

    /// Times an operation that can be repeated as it is, and returns its nanoseconds.
    pub(super) fn time<T>(
        &mut self,
        name: &str,
        mut operation: impl FnMut() -> io::Result<T>,
    ) -> Result<f64> {
        self.time_prepared(
            name,
            usize::MAX,
            || Ok(()),
            |()| operation().map(std::hint::black_box).map(drop),
        )
    }

    /// Each operation consumes what `prepare` made, and at most `most` are prepared at once. What
    /// it returns is dropped outside the timing.
    pub(super) fn time_prepared<I, O>(
        &mut self,
        name: &str,
        most: usize,
        mut prepare: impl FnMut() -> io::Result<I>,
        mut operation: impl FnMut(I) -> io::Result<O>,
    ) -> Result<f64> {
        if self.stop.load(Ordering::Relaxed) {
            return Err(Error::interrupted());
        }
        let (mut batch, start) = (1, Instant::now());
        let (mut nanoseconds, mut cycles) = (Vec::new(), Vec::new());
        while nanoseconds.len() < FEWEST_SAMPLES || start.elapsed() < BUDGET {
            let inputs = (0..batch)
                .map(|_| prepare())
                .collect::<io::Result<Vec<I>>>()
                .context(format_args!("cannot prepare {name}"))?;
            let mut outputs = Vec::with_capacity(batch);
            let (cycles_before, began) =
                (self.cycles.as_mut().and_then(CycleCounter::read), Instant::now());
            let done = inputs
                .into_iter()
                .try_for_each(|input| operation(input).map(|output| outputs.push(output)));
            let (took, cycles_after) =
                (began.elapsed(), self.cycles.as_mut().and_then(CycleCounter::read));
            done.context(format_args!("cannot time {name}"))?;
            nanoseconds.push(took.as_nanos() as f64 / batch as f64);
            cycles.extend(
                cycles_before
                    .zip(cycles_after)
                    .map(|(before, after)| (after - before) as f64 / batch as f64),
            );
            if took < SAMPLE && batch < most {
                batch = most.min(2 * batch);
                nanoseconds.clear();
                cycles.clear();
            }
        }
        let nanoseconds = median(nanoseconds);
        self.measurement
            .record(&format!("{name}_ns"), Metric::headline(nanoseconds, "ns", Better::Lower));
        self.measurement.record(
            &format!("{name}_cycles"),
            Metric::explaining(median(cycles), "cycles", Better::Lower),
        );
        Ok(nanoseconds)
    }
}

/// Not a number, and so no metric, without a sample.
fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied().unwrap_or(f64::NAN)
}
