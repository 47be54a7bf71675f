//! Cuts a pattern down for as long as its gap stays.

use std::collections::HashSet;
use std::time::Duration;

use probes::search::{Class, Cut, Sketch};
use trial::Result;

use super::gap::{Gap, Sign, solidity};
use super::round::Round;

/// A plainer pattern must keep the first ratio to this power, and a smaller one this share of the last.
const PLAINER_KEEPS: f64 = 0.6;
const SMALLER_KEEPS: f64 = 0.8;
/// Shrinking stays this far above the least ratio and the least excess, so that one request more
/// does not undo a lead.
const RATIO_MARGIN: f64 = 1.1;
const LEAST_SOLIDITY: f64 = 1.5;

/// How long one pattern may be shrunk for.
pub(super) fn time_limit(class: Class) -> Duration {
    Duration::from_secs(if class == Class::Eviction { 45 } else { 6 })
}

/// A pattern with the lesser figures of two runs.
pub(super) struct Shown {
    pub(super) sketch: Sketch,
    pub(super) gap: Gap,
    pub(super) run_time: Duration,
    solidity: f64,
}

struct Shrinking {
    best: Shown,
    least_solidity: f64,
    deadline: Duration,
    tried: HashSet<String>,
}

impl Round<'_> {
    /// The smallest pattern that was found to keep the gap, or `None` if the gap does not come again.
    pub(super) fn shrink(&mut self, sketch: &Sketch, sign: Sign) -> Result<Option<Shown>> {
        let large = self.expedition.yardstick.large;
        let deadline = self.expedition.spent() + time_limit(sketch.class());
        let Some(best) = self.shows(sketch, sign, large, 1.0)? else { return Ok(None) };
        let (ratio, least_solidity) = (best.gap.ratio, best.solidity.min(LEAST_SOLIDITY));
        let least = ratio.min(RATIO_MARGIN * large);
        let mut shrinking = Shrinking { best, least_solidity, deadline, tried: HashSet::new() };
        self.cut(&mut shrinking, Cut::Kind, ratio.powf(PLAINER_KEEPS).max(least))?;
        let least = least.max(SMALLER_KEEPS * shrinking.best.gap.ratio);
        while self.cut(&mut shrinking, Cut::Size, least)?
            && self.cut(&mut shrinking, Cut::Kind, least)?
        {}
        Ok(Some(shrinking.best))
    }

    /// Makes cuts of one kind until none keeps the ratio at `least`. Returns whether it made any.
    fn cut(&mut self, shrinking: &mut Shrinking, cut: Cut, least: f64) -> Result<bool> {
        let (mut has_cut, mut place, mut since_a_cut) = (false, 0, 0);
        let (mut simpler, sign) = (shrinking.best.sketch.simpler(cut), shrinking.best.gap.sign);
        // After a cut, the moves that have not had their turn come before those that have failed.
        while since_a_cut < simpler.len() && self.may_go_on(shrinking) {
            place %= simpler.len();
            if shrinking.tried.insert(simpler[place].bare_text())
                && let Some(shown) =
                    self.shows(&simpler[place], sign, least, shrinking.least_solidity)?
            {
                (simpler, has_cut, since_a_cut) = (shown.sketch.simpler(cut), true, 0);
                shrinking.best = shown;
            } else {
                (place, since_a_cut) = (place + 1, since_a_cut + 1);
            }
        }
        Ok(has_cut)
    }

    fn may_go_on(&self, shrinking: &Shrinking) -> bool {
        self.expedition.spent() < shrinking.deadline
            && self.has_time(shrinking.best.sketch.class(), Duration::ZERO)
    }

    /// `None` unless two runs of two reach both figures.
    pub(super) fn shows(
        &mut self,
        sketch: &Sketch,
        sign: Sign,
        least_ratio: f64,
        least_solidity: f64,
    ) -> Result<Option<Shown>> {
        let (start, mut ratio, mut solid) = (self.expedition.spent(), f64::INFINITY, f64::INFINITY);
        for _ in 0..2 {
            let Some(&[worse, better]) = self.tally(sketch, &sign.pair())?.as_deref() else {
                return Ok(None);
            };
            ratio = ratio
                .min(self.expedition.yardstick.ratio(sign.count, [worse, better]).unwrap_or(0.0));
            solid = solid.min(solidity(sign.count, [worse, better]));
            if ratio < least_ratio || solid < least_solidity {
                return Ok(None);
            }
        }
        let run_time = (self.expedition.spent() - start) / 2;
        Ok(Some(Shown {
            sketch: sketch.clone(),
            gap: Gap { sign, ratio },
            run_time,
            solidity: solid,
        }))
    }
}
