//! Cuts a pattern down for as long as its gap stays.

use std::collections::HashSet;
use std::time::Duration;

use probes::search::{Class, Cut, Sketch};
use trial::Result;

use super::gap::{Gap, Sign};
use super::round::Round;

/// A plainer pattern must keep the first ratio to this power, and a smaller one this share of the last.
const PLAINER_KEEPS: f64 = 0.6;
const SMALLER_KEEPS: f64 = 0.8;
/// Shrinking stays this far above the least ratio, so that one request more does not undo a lead.
const MARGIN: f64 = 1.1;

/// How long one pattern may be shrunk for.
fn time_limit(class: Class) -> Duration {
    Duration::from_secs(if class == Class::Eviction { 45 } else { 6 })
}

struct Shrinking {
    sketch: Sketch,
    gap: Gap,
    run_time: Duration,
    deadline: Duration,
    tried: HashSet<String>,
}

impl Round<'_, '_> {
    /// The smallest pattern that was found to keep the gap, with its own gap and the time that it
    /// takes. `None` if the gap does not come again.
    pub(super) fn shrink(
        &mut self,
        sketch: &Sketch,
        gap: Gap,
    ) -> Result<Option<(Sketch, Gap, Duration)>> {
        let (large, deadline) =
            (self.expedition.yardstick.large, self.expedition.spent() + time_limit(sketch.class()));
        let Some((ratio, run_time)) = self.holds(sketch, gap.sign, large)? else { return Ok(None) };
        let (sketch, gap) = (sketch.clone(), Gap { ratio: ratio.min(gap.ratio), ..gap });
        let least = gap.ratio.min(MARGIN * large);
        let mut shrinking = Shrinking { sketch, gap, run_time, deadline, tried: HashSet::new() };
        self.cut(&mut shrinking, Cut::Kind, gap.ratio.powf(PLAINER_KEEPS).max(least))?;
        let least = least.max(SMALLER_KEEPS * shrinking.gap.ratio);
        while self.cut(&mut shrinking, Cut::Size, least)?
            && self.cut(&mut shrinking, Cut::Kind, least)?
        {}
        Ok(Some((shrinking.sketch, shrinking.gap, shrinking.run_time)))
    }

    /// Makes cuts of one kind until none keeps the ratio at `least`. Returns whether it made any.
    fn cut(&mut self, shrinking: &mut Shrinking, cut: Cut, least: f64) -> Result<bool> {
        let (mut has_cut, mut place, mut since_a_cut) = (false, 0, 0);
        let mut simpler = shrinking.sketch.simpler(cut);
        // After a cut, the moves that have not had their turn come before those that have failed.
        while since_a_cut < simpler.len() && self.may_go_on(shrinking) {
            place %= simpler.len();
            let is_untried = shrinking.tried.insert(simpler[place].bare_text());
            match is_untried
                .then(|| self.holds(&simpler[place], shrinking.gap.sign, least))
                .transpose()?
                .flatten()
            {
                Some((ratio, run_time)) => {
                    (shrinking.sketch, shrinking.gap.ratio, shrinking.run_time) =
                        (simpler.swap_remove(place), ratio, run_time);
                    (simpler, has_cut, since_a_cut) = (shrinking.sketch.simpler(cut), true, 0);
                }
                None => (place, since_a_cut) = (place + 1, since_a_cut + 1),
            }
        }
        Ok(has_cut)
    }

    fn may_go_on(&self, shrinking: &Shrinking) -> bool {
        self.expedition.spent() < shrinking.deadline
            && self.has_time(shrinking.sketch.class(), Duration::ZERO)
    }

    /// The lesser ratio of two runs if both reach `least`, and the time of one.
    fn holds(
        &mut self,
        sketch: &Sketch,
        sign: Sign,
        least: f64,
    ) -> Result<Option<(f64, Duration)>> {
        let (start, mut lesser) = (self.expedition.spent(), f64::INFINITY);
        for _ in 0..2 {
            let Some(&[worse, better]) = self.tally(sketch, &sign.pair())?.as_deref() else {
                return Ok(None);
            };
            match self.expedition.yardstick.ratio(sign.count, [worse, better]) {
                Some(ratio) if ratio >= least => lesser = lesser.min(ratio),
                _ => return Ok(None),
            }
        }
        Ok(Some((lesser, (self.expedition.spent() - start) / 2)))
    }
}
