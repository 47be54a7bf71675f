//! The one test of two samples, which `compare`, `vet`, `bisect` and `history` all use.

use serde::Serialize;
use trial::Better;

use super::{Welch, mean};

/// The first look of a run that stops early. Two rounds that happen to agree would pass for no noise.
pub const FEWEST_ROUNDS: usize = 3;
/// The chance that a change lies beyond one given end of its 95% interval.
const BEYOND_INTERVAL: f64 = 0.025;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Regression,
    Improvement,
    Inconclusive,
    /// The interval excludes every change that matters.
    NoChange,
}

/// Welch's test of sample B against sample A, made safe for odd noise and for repeated looks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Test {
    pub(crate) welch: Welch,
    /// To be set against the chance of a false alarm, in either direction, over all looks.
    pub(crate) p_value: f64,
    /// B's mean less A's, as a share of A's.
    pub(crate) change: f64,
    /// The share of each chance of error that this look may spend.
    pub(crate) share: f64,
}

impl Test {
    /// Needs two values on each side. `stops_early` says that the samples were tested after every
    /// round. Those looks spend 1/2, 1/6, 1/12 and so on, which adds up to one.
    pub(crate) fn new(a: &[f64], b: &[f64], stops_early: bool) -> Option<Self> {
        let (welch, change) = (Welch::new(a, b)?, (mean(b) - mean(a)) / mean(a).abs());
        let share = match (a.len().min(b.len()) + 1).saturating_sub(FEWEST_ROUNDS) {
            _ if !stops_early => 1.0,
            0 => 0.0,
            look => 1.0 / (look * (look + 1)) as f64,
        };
        // Noise with two peaks fools Welch's test about twice as often as it should, and nearly
        // always with samples that overlap. So those must be twice as convincing.
        let reaches = |low: &[f64], high: &[f64]| {
            low.iter().copied().reduce(f64::max) >= high.iter().copied().reduce(f64::min)
        };
        let caution = if reaches(a, b) && reaches(b, a) { 2.0 } else { 1.0 };
        let p_value = if share > 0.0 { caution * welch.p_value / share } else { 1.0 };
        Some(Self { welch, p_value, change, share })
    }

    /// `threshold` is the smallest change that matters, and `level` the chance of a false alarm.
    pub(crate) fn verdict(&self, better: Better, threshold: f64, level: f64) -> Verdict {
        let matters = self.is_real(level) && self.change.abs() >= threshold;
        match (better, self.welch.rose()) {
            _ if !self.may_lose(Better::None, threshold) => Verdict::NoChange,
            _ if !matters => Verdict::Inconclusive,
            (Better::Higher, false) | (Better::Lower, true) => Verdict::Regression,
            (Better::Higher, true) | (Better::Lower, false) => Verdict::Improvement,
            _ => Verdict::Inconclusive,
        }
    }

    /// Whether the samples surely differ, however little.
    pub(crate) fn is_real(&self, level: f64) -> bool {
        // With a wild outlier, the means and the logarithms can disagree even on the direction.
        self.p_value <= level && (self.change > 0.0) == self.welch.rose()
    }

    /// Whether the interval leaves room for such a loss. Without a direction, any change is one.
    pub(crate) fn may_lose(&self, better: Better, loss: f64) -> bool {
        !self.rules_out(better, loss, BEYOND_INTERVAL)
    }

    /// `false_pass` is the chance of ruling out a loss of this size that is there.
    pub(crate) fn rules_out(&self, better: Better, loss: f64, false_pass: f64) -> bool {
        self.share > 0.0 && {
            let [low, high] = self.welch.interval_at(1.0 - 2.0 * false_pass * self.share);
            (better == Better::Lower || low > -loss) && (better == Better::Higher || high < loss)
        }
    }
}
