//! The labels that leave a level and come back.

use std::ops::Range;

use super::levels::{LASTING, Levels};
use super::points::{Point, level, matters, segments};

/// Fewer labels than this that leave a level and come back are strays.
const SHORTEST_EXCURSION: usize = 3;

/// The labels of the levels that are too short to be one. With `one_is_enough`, a single label
/// is a level unless its neighbours agree.
pub(super) fn stray_places(points: &[Point], starts: &[usize], one_is_enough: bool) -> Vec<usize> {
    let segments = segments(starts, points.len());
    let levels: Vec<f64> = segments
        .iter()
        .map(|segment| level(&points[segment.clone()], |point| point.plain))
        .collect();
    let is_stray = |&at: &usize| {
        let (length, own, next) = (segments[at].len(), levels[at], levels[at + 1]);
        let Some(&before) = at.checked_sub(1).map(|before| &levels[before]) else {
            return length == 1 && !one_is_enough;
        };
        let is_brief = match one_is_enough {
            true => length == 1 && !matters(before, next),
            false => length < SHORTEST_EXCURSION,
        };
        (own - before) * (own - next) > 0.0
            && (is_brief || length < LASTING && !matters(before, own))
    };
    let short: Vec<usize> = (0..segments.len() - 1).filter(is_stray).collect();
    // Between two strays lies the level that they left, which must stay.
    let usual = level(points, |point| point.plain);
    let is_further = |a: usize, b: usize| {
        a.abs_diff(b) == 1 && (levels[a] - usual).abs() > (levels[b] - usual).abs()
    };
    let strays = short.iter().filter(|&&at| !short.iter().any(|&other| is_further(other, at)));
    strays.flat_map(|&at| points[segments[at].clone()].iter().map(|point| point.place)).collect()
}

/// Whether an earlier label strayed about as far as the last one has, and came back.
pub(super) fn is_like_a_stray(points: &[Point], starts: &[usize], strays: &[Point]) -> bool {
    let levels = |segment: &Range<usize>| level(&points[segment.clone()], |point| point.scaled);
    let [.., before, last] = &segments(starts, points.len())[..] else { return false };
    let distance = |stray: &Point| {
        let after = points.partition_point(|point| point.place < stray.place);
        let around = &points[after.saturating_sub(1)..(after + 1).min(points.len())];
        around.iter().map(|point| (point.scaled - stray.scaled).abs()).fold(f64::INFINITY, f64::min)
    };
    let came_back = |stray: &&Point| stray.place < points[before.end - 1].place;
    strays
        .iter()
        .filter(came_back)
        .any(|stray| 2.0 * distance(stray) > (levels(last) - levels(before)).abs())
}

/// Puts the strays back. Those just before a change belong to it if they are nearer the new level.
pub(super) fn place_among(
    all: &[Point],
    kept: &[Point],
    starts: &[usize],
    strays: &[Point],
) -> Levels {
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
