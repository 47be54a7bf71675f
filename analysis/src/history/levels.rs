//! The levels of one metric over a row of labels. docs/verdicts.md has the method.

use std::ops::Range;

use crate::stats::{
    mean, median, noise_between_neighbours, partition_by_means, partition_by_medians, t_critical,
    t_p_value, variance,
};

/// A level that holds for this many labels has lasted.
pub(super) const LASTING: usize = 5;
/// Any other must differ from its neighbour by this share.
const LEAST_CHANGE: f64 = 0.05;
/// Without repeats, fewer labels than this that leave a level and come back are strays.
const SHORTEST_EXCURSION: usize = 3;
const FEWEST_WITH_REPEATS: usize = 3;
/// Over a narrower range, logarithms would change nothing.
const WIDE_RANGE: f64 = 1.5;
/// The distances between a few neighbours may well be this much under the noise.
const UNDERESTIMATE: f64 = 1.5;
/// In a short history, steps between neighbours would pass for drift between runs. So the drift
/// is taken as at most this share.
const SHORT_HISTORY: usize = 20;
const MOST_DRIFT: f64 = 0.025;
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

/// A label's mean.
#[derive(Clone, Copy)]
struct Point {
    place: usize,
    plain: f64,
    /// On the scale where noise is the same at every level, as is the variance.
    scaled: f64,
    /// Between its repeats.
    variance: Option<f64>,
    repeats: usize,
}

impl Search {
    /// `labels` has each one's repeats. `None` if they are too few to tell noise from a change.
    pub(super) fn run(&self, labels: &[Vec<f64>]) -> Option<Levels> {
        let all = on_best_scale(labels);
        if all.len() < if has_repeats(&all) { FEWEST_WITH_REPEATS } else { LASTING } {
            return None;
        }
        let (mut kept, mut strays) = (all.clone(), Vec::new());
        let mut starts = self.starts(&kept);
        for _ in 1..MOST_SEARCHES {
            let Some(found) = Some(stray_places(&kept, &starts)).filter(|found| !found.is_empty())
            else {
                break;
            };
            kept.retain(|point| !found.contains(&point.place));
            strays.extend(found.into_iter().map(|place| all[place]));
            starts = self.starts(&kept);
        }
        starts.extend(self.recent_start(&kept, &starts));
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
        let coarse = by_medians(points);
        if !has_repeats(points) {
            return coarse;
        }
        let (errors, penalty) = self.errors_and_penalty(points);
        let within = |segment: Range<usize>| {
            let own = &points[segment.clone()];
            let mut starts = partition_by_means(&scaled(own), &errors[segment.clone()], penalty);
            drop_small(own, &mut starts, |_| true);
            [0].into_iter().chain(starts).map(move |start| segment.start + start)
        };
        segments(&coarse, points.len()).into_iter().flat_map(within).skip(1).collect()
    }

    /// The squared error of each mean, and what a change must gain in those units.
    fn errors_and_penalty(&self, points: &[Point]) -> (Vec<f64>, f64) {
        let variances: Vec<f64> = points.iter().filter_map(|point| point.variance).collect();
        // A few repeats may agree by chance, so no label counts as steadier than the usual one.
        let pooled = mean(&variances);
        let own =
            |point: &Point| point.variance.unwrap_or(pooled).max(pooled) / point.repeats as f64;
        let errors: Vec<f64> = points.iter().map(own).collect();
        let apart = UNDERESTIMATE * noise_between_neighbours(&scaled(points));
        let mut drift = (apart.powi(2) - median(&errors)).max(0.0);
        if self.is_interleaved {
            drift = 0.0;
        } else if points.len() < SHORT_HISTORY {
            let is_logarithmic = points.iter().any(|point| point.scaled != point.plain);
            let unit = if is_logarithmic { 1.0 } else { level(points, |point| point.plain) };
            drift = drift.min((MOST_DRIFT * unit).powi(2));
        }
        let freedom = points.iter().map(|point| point.repeats - 1).sum::<usize>() as f64;
        let critical = t_critical(1.0 - self.level / 2.0 / points.len() as f64, freedom);
        (errors.into_iter().map(|error| error + drift).collect(), critical.powi(2))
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

/// Takes logarithms where noise grows with the level, which is where they fit better.
fn on_best_scale(labels: &[Vec<f64>]) -> Vec<Point> {
    let on_scale = |scale: fn(f64) -> f64| {
        let point = |(place, values): (usize, &Vec<f64>)| {
            let scaled: Vec<f64> = values.iter().copied().map(scale).collect();
            let variance = Some(variance(&scaled)).filter(|variance| variance.is_finite());
            Point {
                place,
                plain: mean(values),
                scaled: mean(&scaled),
                variance,
                repeats: values.len(),
            }
        };
        labels.iter().enumerate().map(point).collect::<Vec<_>>()
    };
    let linear = on_scale(|value| value);
    let means = || linear.iter().map(|point| point.plain);
    let is_wide = means().fold(0.0, f64::max) > WIDE_RANGE * means().fold(f64::INFINITY, f64::min);
    if !is_wide || labels.iter().flatten().any(|&value| value <= 0.0) {
        return linear;
    }
    // The negative logarithm of the likelihood under Laplace noise, with a charge for each level.
    let misfit = |points: &[Point]| {
        let segments = segments(&by_medians(points), points.len());
        let distances = segments.iter().flat_map(|segment| {
            let middle = level(&points[segment.clone()], |point| point.scaled);
            points[segment.clone()].iter().map(move |point| (point.scaled - middle).abs())
        });
        let count = points.len() as f64;
        count * distances.sum::<f64>().ln() + 2.0 * count.ln() * segments.len() as f64
    };
    let logarithmic = on_scale(f64::ln);
    let stretch: f64 = logarithmic.iter().map(|point| point.scaled).sum();
    if misfit(&logarithmic) + stretch < misfit(&linear) { logarithmic } else { linear }
}

fn by_medians(points: &[Point]) -> Vec<usize> {
    let errors =
        points.iter().filter_map(|point| Some((point.variance? / point.repeats as f64).sqrt()));
    let values = scaled(points);
    partition_by_medians(
        &values,
        noise_between_neighbours(&values).max(median(&errors.collect::<Vec<_>>())),
    )
}

/// The labels of the levels that are too short to be one.
fn stray_places(points: &[Point], starts: &[usize]) -> Vec<usize> {
    let segments = segments(starts, points.len());
    let levels: Vec<f64> = segments
        .iter()
        .map(|segment| level(&points[segment.clone()], |point| point.plain))
        .collect();
    let is_stray = |&at: &usize| {
        let (length, own, next) = (segments[at].len(), levels[at], levels[at + 1]);
        let Some(&before) = at.checked_sub(1).map(|before| &levels[before]) else {
            return length == 1 && !has_repeats(points);
        };
        let is_brief = match has_repeats(points) {
            true => length == 1 && !matters(before, next),
            false => length < SHORTEST_EXCURSION,
        };
        (own - before) * (own - next) > 0.0
            && (is_brief || length < LASTING && !matters(before, own))
    };
    let strays = (0..segments.len() - 1).filter(is_stray);
    // Between two strays lies the level that they left, which must stay.
    let mut strays: Vec<usize> = strays.collect();
    let usual = level(points, |point| point.plain);
    let all = strays.clone();
    strays.retain(|&at| {
        let is_further = |other: &usize| {
            other.abs_diff(at) == 1 && (levels[*other] - usual).abs() > (levels[at] - usual).abs()
        };
        !all.iter().any(is_further)
    });
    strays
        .into_iter()
        .flat_map(|at| points[segments[at].clone()].iter().map(|point| point.place))
        .collect()
}

/// Whether an earlier label strayed about as far as the last one has, and came back.
fn is_like_a_stray(points: &[Point], starts: &[usize], strays: &[Point]) -> bool {
    let levels = |segment: &Range<usize>| level(&points[segment.clone()], |point| point.scaled);
    let [.., before, last] = &segments(starts, points.len())[..] else { return false };
    let distance = |stray: &Point| {
        let after = points.partition_point(|point| point.place < stray.place);
        let around = &points[after.saturating_sub(1)..(after + 1).min(points.len())];
        around.iter().map(|point| (point.scaled - stray.scaled).abs()).fold(f64::INFINITY, f64::min)
    };
    strays.iter().any(|stray| 2.0 * distance(stray) > (levels(last) - levels(before)).abs())
}

/// Drops the changes under [`LEAST_CHANGE`] between levels of the lengths that `applies` to.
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

/// Puts the strays back. Those just before a change belong to it if they are nearer the new level.
fn place_among(all: &[Point], kept: &[Point], starts: &[usize], strays: &[Point]) -> Levels {
    let segments = segments(starts, kept.len());
    let start = |pair: &[Range<usize>]| {
        let [old, new] =
            [&pair[0], &pair[1]].map(|segment| level(&kept[segment.clone()], |point| point.scaled));
        let (after, first) = (kept[pair[1].start - 1].place, kept[pair[1].start].place);
        let is_new = |point: &&Point| (point.scaled - new).abs() < (point.scaled - old).abs();
        first - all[after + 1..first].iter().rev().take_while(is_new).count()
    };
    let mut outliers: Vec<usize> = strays.iter().map(|stray| stray.place).collect();
    outliers.sort_unstable();
    Levels { starts: segments.windows(2).map(start).collect(), outliers }
}

fn segments(starts: &[usize], count: usize) -> Vec<Range<usize>> {
    [&[0], starts, &[count]].concat().windows(2).map(|pair| pair[0]..pair[1]).collect()
}

fn has_repeats(points: &[Point]) -> bool {
    2 * points.iter().filter(|point| point.variance.is_some()).count() > points.len()
}

fn matters(before: f64, after: f64) -> bool {
    (after - before).abs() >= LEAST_CHANGE * before.abs() && after != before
}

fn scaled(points: &[Point]) -> Vec<f64> {
    points.iter().map(|point| point.scaled).collect()
}

fn level(points: &[Point], value: fn(&Point) -> f64) -> f64 {
    median(&points.iter().map(value).collect::<Vec<_>>())
}
