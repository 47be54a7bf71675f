//! The levels of one metric over a row of labels. docs/verdicts.md has the method.

use std::ops::Range;

use super::points::{
    Point, by_medians, has_repeats, level, matters, on_best_scale, scaled, segments,
};
use super::strays::{is_like_a_stray, place_among, stray_places};
use crate::stats::{
    Test, mean, median, noise_between_neighbours, partition_by_means, t_critical, t_p_value,
    variance,
};

/// A level that holds for this many labels has lasted.
pub(super) const LASTING: usize = 5;
const FEWEST_WITH_REPEATS: usize = 3;
/// The distances between a few neighbours may well be this much under the noise.
const UNDERESTIMATE: f64 = 1.5;
/// In a short history, steps between neighbours would pass for drift between runs. So the drift
/// is taken as at most this share.
const SHORT_HISTORY: usize = 20;
const MOST_DRIFT: f64 = 0.025;
/// The p-value at which two neighbours differ, about as in a comparison of just those two.
const NEIGHBOUR_LEVEL: f64 = 0.01;
/// Each search without the strays so far may bare a few more.
const MOST_SEARCHES: usize = 8;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Levels {
    /// The label that starts each level but the first.
    pub(super) starts: Vec<usize>,
    pub(super) outliers: Vec<usize>,
}

pub(super) struct Search {
    /// Whether the labels took turns in one run, so that only their repeats' noise lies between them.
    pub(super) is_interleaved: bool,
    /// The chance of a false alarm that its tests may have.
    pub(super) level: f64,
}

impl Search {
    /// `labels` has each one's repeats. `None` if they are too few to tell noise from a change.
    pub(super) fn run(&self, labels: &[Vec<f64>]) -> Option<Levels> {
        let all = on_best_scale(labels);
        if all.len() < if has_repeats(&all) { FEWEST_WITH_REPEATS } else { LASTING } {
            return None;
        }
        // A long history of separate runs is bound to have bad days, which repeats do not show.
        let one_is_enough = has_repeats(&all) && (self.is_interleaved || all.len() < SHORT_HISTORY);
        let (mut kept, mut strays) = (all.clone(), Vec::new());
        let mut starts = self.starts(&kept);
        for _ in 1..MOST_SEARCHES {
            let Some(found) =
                Some(stray_places(&kept, &starts, one_is_enough)).filter(|found| !found.is_empty())
            else {
                break;
            };
            kept.retain(|point| !found.contains(&point.place));
            strays.extend(found.into_iter().map(|place| all[place]));
            starts = self.starts(&kept);
        }
        if let Some(recent) = self.recent_start(&kept, &starts) {
            let with_it = self.beyond_errors(&kept, [&starts[..], &[recent]].concat());
            starts.extend(with_it.contains(&recent).then_some(recent));
        }
        // A history that surely moves can afford the closer look that `compare` would take.
        if self.is_interleaved && !starts.is_empty() {
            let differs = |at: usize| {
                Test::new(&labels[kept[at - 1].place], &labels[kept[at].place], false)
                    .is_some_and(|test| test.is_real(NEIGHBOUR_LEVEL))
                    && matters(kept[at - 1].plain, kept[at].plain)
            };
            starts = (1..kept.len()).filter(|&at| starts.contains(&at) || differs(at)).collect();
        }
        drop_small(&kept, &mut starts, |lengths| lengths.iter().any(|&length| length < LASTING));
        if let Some(&last) = starts.last().filter(|&&last| last + 1 == kept.len())
            && is_like_a_stray(&kept, &starts, &strays)
        {
            strays.push(kept[last]);
            starts.pop();
        }
        Some(place_among(&all, &kept, &starts, &strays))
    }

    fn starts(&self, points: &[Point]) -> Vec<usize> {
        let coarse = self.beyond_errors(points, by_medians(points));
        if !has_repeats(points) {
            return coarse;
        }
        let (errors, drift) = (squared_errors(points), self.drift(points));
        let errors: Vec<f64> = errors.into_iter().map(|error| error + drift).collect();
        let within = |segment: Range<usize>| {
            let own = &points[segment.clone()];
            let mut starts =
                partition_by_means(&scaled(own), &errors[segment.clone()], self.penalty(points));
            drop_small(own, &mut starts, |_| true);
            [0].into_iter().chain(starts).map(move |start| segment.start + start)
        };
        segments(&coarse, points.len()).into_iter().flat_map(within).skip(1).collect()
    }

    /// Leaves out the changes that labels which repeat worse than the rest could show by chance.
    fn beyond_errors(&self, points: &[Point], starts: Vec<usize>) -> Vec<usize> {
        if !has_repeats(points) {
            return starts;
        }
        let (errors, penalty) = (squared_errors(points), self.penalty(points));
        let is_sure = |pair: &&[Range<usize>]| {
            let [before, after] = [&pair[0], &pair[1]].map(|part| {
                (
                    mean(&scaled(&points[part.clone()])),
                    mean(&errors[part.clone()]) / part.len() as f64,
                )
            });
            (after.0 - before.0).powi(2) > penalty * (before.1 + after.1)
        };
        segments(&starts, points.len())
            .windows(2)
            .filter(is_sure)
            .map(|pair| pair[1].start)
            .collect()
    }

    /// The variance that lies between labels and that their repeats do not show.
    fn drift(&self, points: &[Point]) -> f64 {
        let apart = UNDERESTIMATE * noise_between_neighbours(&scaled(points));
        let drift = (apart.powi(2) - median(&squared_errors(points))).max(0.0);
        let is_logarithmic = points.iter().any(|point| point.scaled != point.plain);
        let unit = if is_logarithmic { 1.0 } else { level(points, |point| point.plain) };
        match points.len() {
            _ if self.is_interleaved => 0.0,
            ..SHORT_HISTORY => drift.min((MOST_DRIFT * unit).powi(2)),
            _ => drift,
        }
    }

    /// What a change must gain, in squared errors.
    fn penalty(&self, points: &[Point]) -> f64 {
        // Satterthwaite's degrees of freedom: a few noisy labels may be most of the pooled variance.
        let each = || {
            points.iter().filter_map(|point| Some((point.variance?, point.repeats as f64 - 1.0)))
        };
        let sum: f64 = each().map(|(variance, _)| variance).sum();
        let freedom =
            sum.powi(2) / each().map(|(variance, freedom)| variance.powi(2) / freedom).sum::<f64>();
        t_critical(1.0 - self.level / 2.0 / points.len() as f64, freedom.max(2.0)).powi(2)
    }

    /// A few labels cannot outweigh a penalty that is made for a whole history. So the last few
    /// are also tested against the level before them.
    fn recent_start(&self, points: &[Point], starts: &[usize]) -> Option<usize> {
        let mut earlier = segments(starts, points.len());
        let last = earlier.pop()?;
        let squares = |part: Range<usize>| match part.len() {
            ..2 => 0.0,
            count => variance(&scaled(&points[part])) * (count - 1) as f64,
        };
        let settled: f64 = earlier.iter().cloned().map(squares).sum();
        let freedom = points.len() as f64 - earlier.len() as f64 - 2.0;
        let t = |start: usize| {
            let (before, after) = (last.start..start, start..last.end);
            let noise = (settled + squares(before.clone()) + squares(after.clone())) / freedom;
            let weight = 1.0 / before.len() as f64 + 1.0 / after.len() as f64;
            (mean(&scaled(&points[after])) - mean(&scaled(&points[before])))
                / (noise * weight).sqrt()
        };
        let candidates =
            (last.start + LASTING - 1).max(last.end.saturating_sub(LASTING - 1))..last.end;
        let start = candidates.max_by(|&a, &b| t(a).abs().total_cmp(&t(b).abs()))?;
        let t = t(start);
        // Noise with long tails fools a t-test, but seldom also beats every earlier label.
        let is_beyond = |new: &Point| {
            points[last.start..start].iter().all(|old| (new.scaled - old.scaled) * t > 0.0)
        };
        let is_sure = t_p_value(t, freedom) < self.level / 2.0 / (LASTING - 1) as f64;
        (is_sure && points[start..].iter().all(is_beyond)).then_some(start)
    }
}

/// Of each mean. A few repeats may agree by chance, so no label counts as steadier than the mean one.
fn squared_errors(points: &[Point]) -> Vec<f64> {
    let pooled = mean(&points.iter().filter_map(|point| point.variance).collect::<Vec<_>>());
    points
        .iter()
        .map(|point| point.variance.unwrap_or(pooled).max(pooled) / point.repeats as f64)
        .collect()
}

/// Drops the changes that are too small to matter between levels of the lengths that `applies` to.
fn drop_small(points: &[Point], starts: &mut Vec<usize>, applies: fn([usize; 2]) -> bool) {
    loop {
        let segments = segments(starts, points.len());
        let step = |at: usize| {
            let pair = [&segments[at], &segments[at + 1]];
            let [before, after] =
                pair.map(|segment| level(&points[segment.clone()], |point| point.plain));
            (applies(pair.map(ExactSizeIterator::len)) && !matters(before, after))
                .then_some((at, (after - before).abs()))
        };
        match (0..starts.len()).filter_map(step).min_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((smallest, _)) => starts.remove(smallest),
            None => return,
        };
    }
}
