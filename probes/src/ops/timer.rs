use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use trial::metrics::INSTRUCTIONS;
use trial::{Better, Context, Error, Measurement, Metric, Result};

use crate::Profiler;
use crate::sys::CycleCounter;

/// A sample is long enough that reading the clock is lost in it, and short enough that many
/// escape every interrupt.
const SAMPLE: Duration = Duration::from_micros(500);
const BUDGET: Duration = Duration::from_millis(150);
const FEWEST_SAMPLES: usize = 7;
/// Counts hardly vary, and each millisecond is a million instructions to emulate.
const COUNTING_BUDGET: Duration = Duration::from_millis(10);
/// A profile takes about this many stacks, in at least this time.
const STACKS: u32 = 1000;
const PROFILING_BUDGET: Duration = Duration::from_millis(40);

pub(super) struct Timer<'a> {
    pub(super) measurement: Measurement,
    /// Whether the clock counts instructions.
    pub(super) counts: bool,
    cycles: Option<CycleCounter>,
    profiler: Profiler,
    stop: &'a AtomicBool,
}

impl<'a> Timer<'a> {
    pub(super) fn new(counts: bool, stop: &'a AtomicBool) -> Self {
        let (measurement, profiler) = Default::default();
        Self { measurement, counts, cycles: CycleCounter::open(), profiler, stop }
    }

    pub(super) fn finish(self) -> Measurement {
        Measurement { profiles: self.profiler.finish(), ..self.measurement }
    }

    /// Records an operation's cost in the clock's own unit, and returns the metric's name.
    pub(super) fn record(&mut self, operation: &str, cost: f64, headline: bool) -> String {
        let unit = if self.counts { INSTRUCTIONS.unit() } else { "ns" };
        let name = format!("{operation}_{unit}");
        self.measurement.record(&name, Metric::new(cost, unit, Better::Lower, headline));
        name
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
        let mut run_batch = |timer: &mut Self, batch: usize| -> Result<(Duration, Option<u64>)> {
            let inputs = (0..batch)
                .map(|_| prepare())
                .collect::<io::Result<Vec<I>>>()
                .context(format_args!("cannot prepare {name}"))?;
            let mut outputs = Vec::with_capacity(batch);
            timer.profiler.resume()?;
            let (cycles_before, began) =
                (timer.cycles.as_mut().and_then(CycleCounter::read), Instant::now());
            let done = inputs
                .into_iter()
                .try_for_each(|input| operation(input).map(|output| outputs.push(output)));
            let (took, cycles_after) =
                (began.elapsed(), timer.cycles.as_mut().and_then(CycleCounter::read));
            timer.profiler.pause()?;
            done.context(format_args!("cannot time {name}"))?;
            Ok((took, cycles_before.zip(cycles_after).map(|(before, after)| after - before)))
        };
        let budget = if self.counts { COUNTING_BUDGET } else { BUDGET };
        let (mut batch, start) = (1, Instant::now());
        let (mut nanoseconds, mut cycles) = (Vec::new(), Vec::new());
        while nanoseconds.len() < FEWEST_SAMPLES || start.elapsed() < budget {
            let (took, its_cycles) = run_batch(self, batch)?;
            nanoseconds.push(took.as_nanos() as f64 / batch as f64);
            cycles.extend(its_cycles.map(|cycles| cycles as f64 / batch as f64));
            if took < SAMPLE && batch < most {
                batch = most.min(2 * batch);
                nanoseconds.clear();
                cycles.clear();
            }
        }
        let nanoseconds = median(nanoseconds);
        let metric = self.record(name, nanoseconds, true);
        if self.counts && self.profiler.begin(nanoseconds as u64 * batch as u64, STACKS).is_ok() {
            let start = Instant::now();
            while start.elapsed() < PROFILING_BUDGET {
                run_batch(self, batch)?;
            }
            self.profiler.end(&metric, nanoseconds, |_| true);
        }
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
