//! All that an exploration knows.

use std::collections::BTreeMap;
use std::time::Duration;

use probes::search::{Class, OtherFileSystem, Sketch, System, Tally, Traits};
use serde::{Deserialize, Serialize};
use trial::{Facts, Measurement, Status, codes};

use super::gap::Sign;
use super::leads::Lead;

/// More warnings, doubts or reasons for a missing count than this are not told apart.
const MOST_REASONS: usize = 8;
/// A class is given up if it has counted none of this many patterns.
const MOST_FAILURES: u64 = 8;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    pub(super) spent: Duration,
    pub(super) round: u32,
    /// A digest of the targets' fingerprints. Their labels tell as much only once a round is stored.
    pub(super) targets: Option<String>,
    /// How long it last took to start all targets.
    pub(super) start_time: Duration,
    /// Each target's system and settings.
    pub(super) systems: Vec<(System, Facts)>,
    /// Those that every target has beside its own.
    #[serde(default)]
    pub(super) file_systems: Vec<OtherFileSystem>,
    /// The cache that each target was last measured to have, by its place.
    pub(super) caches: BTreeMap<usize, u64>,
    pub(super) efforts: Vec<Effort>,
    pub(super) elites: Vec<Elite>,
    /// The large gaps that have been shrunk, by their traits before that and after.
    pub(super) known: Vec<Known>,
    pub(super) leads: Vec<Lead>,
    pub(super) crashes: Vec<Crash>,
    /// For each target, whether it has each built-in fault that was tried; `None` if not assessed.
    pub(super) built_ins: BTreeMap<String, Vec<Option<bool>>>,
    /// How many patterns could not be counted, for each reason.
    pub(super) skipped: BTreeMap<String, u64>,
    pub(super) warnings: Vec<String>,
    /// What keeps the search from passing, even without a difference.
    pub(super) doubts: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Activity {
    /// Patterns that owe nothing to what has been seen.
    Fresh(Class),
    /// Variations on patterns that showed something.
    Varied(Class),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Effort {
    pub(super) activity: Activity,
    /// This takes in the shrinking of what it found.
    pub(super) time: Duration,
    pub(super) drawn: u64,
    /// The patterns that every side counted, and the time that those runs took.
    pub(super) counted: u64,
    pub(super) counting_time: Duration,
}

/// The pattern with the widest gap, large or not, among those of its kind.
#[derive(Serialize, Deserialize)]
pub(super) struct Elite {
    pub(super) sign: Sign,
    pub(super) traits: Traits,
    pub(super) sketch: Sketch,
    pub(super) ratio: f64,
    pub(super) offspring: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Known {
    pub(super) sign: Sign,
    pub(super) traits: Traits,
    pub(super) ratio: f64,
}

/// A pattern under which a target was lost.
#[derive(Serialize, Deserialize)]
pub(super) struct Crash {
    pub(super) sketch: Sketch,
    pub(super) side: usize,
    pub(super) host: usize,
    pub(super) round: u32,
    pub(super) cause: Option<String>,
    /// A side that came through, and its counts.
    pub(super) survivor: Option<(usize, Tally)>,
    /// Whether it was lost again in another boot, once that has been tried.
    pub(super) came_back: Option<bool>,
}

impl Activity {
    pub(super) fn class(self) -> Class {
        let (Self::Fresh(class) | Self::Varied(class)) = self;
        class
    }
}

impl State {
    pub(super) fn patterns(&self) -> u64 {
        self.efforts.iter().map(|effort| effort.counted).sum()
    }

    pub(super) fn efforts_in(&self, class: Class) -> impl Iterator<Item = &Effort> {
        self.efforts.iter().filter(move |effort| effort.activity.class() == class)
    }

    pub(super) fn is_futile(&self, class: Class) -> bool {
        self.efforts_in(class).all(|effort| effort.counted == 0)
            && self.efforts_in(class).map(|effort| effort.drawn).sum::<u64>() >= MOST_FAILURES
    }

    pub(super) fn skip(&mut self, reason: String) {
        let is_told = self.skipped.len() < MOST_REASONS || self.skipped.contains_key(&reason);
        *self.skipped.entry(if is_told { reason } else { "other reasons".into() }).or_default() +=
            1;
    }

    pub(super) fn warn(&mut self, warning: String) {
        if self.warnings.len() < MOST_REASONS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub(super) fn doubt(&mut self, doubt: String) {
        if self.doubts.len() < MOST_REASONS && !self.doubts.contains(&doubt) {
            self.doubts.push(doubt);
        }
    }

    /// Takes in what a host's console said, which is known only once the host has ended.
    pub(super) fn learn_from(&mut self, host: usize, label: &str, trial: &Measurement) {
        for warning in trial.warnings.iter().filter(|warning| warning.code != codes::SHARED_CPU) {
            // Each boot says it at another time.
            if !self.warnings.iter().any(|told| told.starts_with(&format!("On {label}, "))) {
                self.warn(format!("On {label}, {}", warning.message));
            }
        }
        let round = self.round;
        match self.crashes.iter_mut().find(|crash| (crash.host, crash.round) == (host, round)) {
            Some(crash) => crash.cause = crash.cause.take().or(trial.cause.clone()),
            None if trial.status == Status::Failed => {
                let cause = trial.cause.as_deref().and_then(|cause| cause.lines().next());
                self.doubt(format!(
                    "{label} was lost outside a pattern: {}",
                    cause.unwrap_or_default()
                ));
            }
            None => {}
        }
    }
}
