//! A test that may be looked at after every round, and is wrong no more often for that.
//!
//! Each look spends a part of the chance of error, and the parts of endless looks add up to the whole.

use serde::Serialize;
use trial::Better;

use crate::stats::{Welch, mean};

/// The first look is after so many rounds. Two that happen to agree would pass for no noise at all.
pub const FEWEST_ROUNDS: usize = 3;
/// The chances, over all looks, of a false alarm about one figure and of a false pass.
const FALSE_ALARM: f64 = 0.01;
const FALSE_PASS: f64 = 0.05;

/// How much worse a figure may be, as factors above 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tolerance {
    /// A loss from here on matters.
    pub(crate) matters: f64,
    /// A pass must rule this loss out. If it were the same, one just under it could never be settled.
    pub(super) ruled_out: f64,
    /// Lower values count as this one.
    pub(crate) floor: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outlook {
    Worse,
    NoWorse,
    Open,
}

/// The share of a chance that the look after so many rounds spends: 1/3, 1/6, 1/10 and so on.
fn share_at(rounds: usize) -> f64 {
    2.0 / (rounds * (rounds - 1)) as f64
}

pub(super) fn outlook(old: &[f64], new: &[f64], better: Better, tolerance: Tolerance) -> Outlook {
    let [old, new] =
        &[old, new].map(|side| Vec::from_iter(side.iter().map(|value| value.max(tolerance.floor))));
    let rounds = old.len().min(new.len());
    let is_fit = rounds >= FEWEST_ROUNDS && old.iter().chain(new).all(|&value| value > 0.0);
    let [low, high] = if better == Better::Higher { [new, old] } else { [old, new] };
    let Some(test) = Welch::new(low, high).filter(|_| is_fit) else { return Outlook::Open };
    // Each bound is one end of an interval, so the interval leaves out twice its chance.
    let losses = |chance: f64| {
        test.interval_at(1.0 - 2.0 * chance * share_at(rounds)).map(|bound| 1.0 + bound)
    };
    let matters = mean(high) / mean(low) >= tolerance.matters;
    if matters && losses(FALSE_ALARM)[0] > 1.0 {
        Outlook::Worse
    } else if !matters && losses(FALSE_PASS)[1] < tolerance.ruled_out {
        Outlook::NoWorse
    } else {
        Outlook::Open
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::noise::Noise;

    const TOLERANCE: Tolerance =
        Tolerance { matters: 1.0 / 0.95, ruled_out: 1.0 / 0.9, floor: 0.0 };

    /// The shares of 2,000 runs of up to 20 rounds that end as worse and as no worse, and their mean length.
    fn outcomes(change: f64, scatter: f64) -> (f64, f64, f64) {
        let (mut noise, mut counts) = (Noise::new(1), [0.0; 3]);
        for _ in 0..2000 {
            let (mut old, mut new) = (Vec::new(), Vec::new());
            let ends = (0..20).map(|_| {
                old.push((scatter * noise.normal()).exp());
                new.push((1.0 + change) * (scatter * noise.normal()).exp());
                outlook(&old, &new, Better::Higher, TOLERANCE)
            });
            let end = ends.into_iter().find(|&outlook| outlook != Outlook::Open);
            counts[0] += f64::from(end == Some(Outlook::Worse));
            counts[1] += f64::from(end == Some(Outlook::NoWorse));
            counts[2] += old.len() as f64;
        }
        counts.map(|count| count / 2000.0).into()
    }

    #[test]
    fn looking_after_every_round_keeps_both_chances_of_error() {
        for scatter in [0.02, 0.05, 0.15] {
            assert!(outcomes(0.0, scatter).0 <= FALSE_ALARM, "{scatter}");
            assert!(outcomes(-0.1, scatter).1 <= FALSE_PASS, "{scatter}");
        }
    }

    #[test]
    fn a_clear_case_ends_within_a_few_rounds() {
        let ((_, passes, rounds), (alarms, _, more_rounds)) =
            (outcomes(0.0, 0.02), outcomes(-0.3, 0.02));
        assert!(
            passes > 0.99 && alarms > 0.99 && rounds.max(more_rounds) < 3.5,
            "{rounds} {more_rounds}"
        );
    }
}
