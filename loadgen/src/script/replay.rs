//! An access log's order and timing. After its last request it starts again.

use fileset::Visits;

pub(super) fn ask(visits: &Visits, place: usize) -> (usize, Option<(u64, u64)>) {
    (visits.files[place] as usize, visits.partial.get(&place).copied())
}

/// In units of the mean gap. Most logs have whole seconds, so each tick's requests are spread over it.
pub(super) fn gap(visits: &Visits, id: i64) -> f64 {
    let (count, ticks) = (visits.files.len(), &visits.ticks);
    let place = id.rem_euclid(count as i64) as usize;
    let index = ticks.partition_point(|&(_, first)| first <= place);
    let span = ticks[ticks.len() - 1].0 + 1;
    let ((tick, first), (next_tick, next_first)) =
        (ticks[index - 1], ticks.get(index).copied().unwrap_or((span, count)));
    let idle = if place + 1 == next_first { next_tick - tick - 1 } else { 0 };
    (1.0 / (next_first - first) as f64 + idle as f64) * count as f64 / span as f64
}
