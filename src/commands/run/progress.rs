//! A bar on a terminal; a line for each trial anywhere.

use std::cell::Cell;
use std::time::{Duration, Instant};

use analysis::RunId;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use testbed::Progress;
use trial::{Benchmark, Measurement, Status};

use crate::output::tell;

pub(super) struct ProgressDisplay {
    bar: ProgressBar,
    begun: Cell<Option<(RunId, Instant, Duration)>>,
    /// When the run should end, where it can tell.
    end: Cell<Option<Instant>>,
}

impl ProgressDisplay {
    /// The bar is redrawn only between trials, so that it takes no CPU from one.
    pub(super) fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:24} {pos}/{len}, {prefix} left  {wide_msg}");
        let bar =
            ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        Self { bar, begun: Cell::new(None), end: Cell::new(None) }
    }

    pub(super) fn show(&self, event: Progress) {
        match event {
            Progress::Note(text) if self.begun.get().is_none() => tell(text),
            Progress::Note(text) => self.bar.suspend(|| tell(text)),
            Progress::Begun { run, left, typical } => {
                self.begun.set(Some((run, Instant::now(), typical)));
                self.end.set(None);
                self.bar.set_length(left as u64);
                self.bar.set_position(0);
            }
            Progress::Extended { by } => self.bar.inc_length(by as u64),
            Progress::TimeLeft(left) => self.end.set(Instant::now().checked_add(left)),
            Progress::Starting(trial) => {
                self.bar.set_prefix(self.time_left());
                self.bar.set_message(format!(
                    "{} {}",
                    trial.label,
                    Benchmark::shown(&trial.benchmark.name)
                ));
            }
            Progress::Saved(trial) => {
                self.bar.inc(1);
                let (name, outcome) =
                    (Benchmark::shown(&trial.benchmark.name), outcome(&trial.measurement));
                if self.bar.is_hidden() || outcome != Status::Ok.to_string() {
                    let count = format!(
                        "{}/{}, {} left",
                        self.bar.position(),
                        self.bar.length().unwrap_or(0),
                        self.time_left()
                    );
                    let line = format!(
                        "[{count}] {} {name} repeat {}: {outcome}",
                        trial.label, trial.repeat
                    );
                    self.bar.suspend(|| tell(line));
                }
            }
        }
    }

    fn time_left(&self) -> String {
        let Some((_, start, typical)) = self.begun.get() else { return String::new() };
        let done = self.bar.position();
        let each = start.elapsed().checked_div(done as u32).unwrap_or(typical);
        let by_count =
            each.saturating_mul(self.bar.length().unwrap_or(0).saturating_sub(done) as u32);
        let left =
            self.end.get().map_or(by_count, |end| end.saturating_duration_since(Instant::now()));
        format!("{:#}", HumanDuration(left))
    }

    /// Returns the run, if one was begun.
    pub(super) fn finish(self) -> Option<RunId> {
        self.bar.finish_and_clear();
        self.begun.get().map(|(run, ..)| run)
    }
}

/// The status, with its cause or the doubts about it.
fn outcome(measurement: &Measurement) -> String {
    let (Measurement { status, cause, .. }, codes) =
        (measurement, Vec::from_iter(measurement.doubts()));
    match cause {
        Some(cause) => format!("{status}: {cause}"),
        None if codes.is_empty() => status.to_string(),
        None => format!("{status}, but {}", codes.join(", ")),
    }
}
