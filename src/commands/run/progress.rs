//! A bar on a terminal; a line for each trial anywhere.

use analysis::RunId;
use campaign::Progress;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use trial::{Benchmark, Measurement, Status, Trial};

use crate::output::tell;

pub(super) struct ProgressDisplay(Mutex<Shown>);

#[derive(Default)]
struct Shown {
    run: Option<RunId>,
    /// There is none until a trial is expected. It is redrawn only as trials start and end, so that it takes no CPU from one.
    bar: Option<ProgressBar>,
    running: Vec<String>,
}

impl ProgressDisplay {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(super) fn show(&self, event: Progress) {
        let Shown { run, bar, running } = &mut *self.0.lock();
        let name =
            |trial: &Trial| format!("{} {}", trial.label, Benchmark::shown(&trial.benchmark.name));
        match (event, &bar) {
            (Progress::Note(text), None) => tell(text),
            (Progress::Note(text), Some(bar)) => bar.suspend(|| tell(text)),
            (Progress::Begun(begun), _) => *run = Some(begun),
            (Progress::Forecast { done, left, time }, _) => {
                let bar = bar.get_or_insert_with(new_bar);
                bar.set_length((done + left) as u64);
                bar.set_position(done as u64);
                bar.set_prefix(format!("{:#}", HumanDuration(time)));
            }
            (Progress::Starting(trial), _) => running.push(name(trial)),
            (Progress::Saved(trial), bar) => {
                let (name, outcome) = (name(trial), outcome(&trial.measurement));
                running.iter().position(|one| *one == name).map(|place| running.remove(place));
                if let Some(bar) =
                    bar.as_ref().filter(|bar| bar.is_hidden() || outcome != Status::Ok.to_string())
                {
                    let count = format!(
                        "{}/{}, {} left",
                        bar.position(),
                        bar.length().unwrap_or(0),
                        bar.prefix()
                    );
                    bar.suspend(|| {
                        tell(format_args!("[{count}] {name} repeat {}: {outcome}", trial.repeat))
                    });
                }
            }
        }
        bar.iter().for_each(|bar| bar.set_message(running.join(", ")));
    }

    /// Returns the run, if one was begun.
    pub(super) fn finish(self) -> Option<RunId> {
        let Shown { run, bar, .. } = self.0.into_inner();
        bar.iter().for_each(ProgressBar::finish_and_clear);
        run
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len}, {prefix} left  {wide_msg}");
    ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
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
