//! An access log's order and timing. After its last request it starts again.

use fileset::Visits;

pub(super) fn ask(visits: &Visits, place: usize) -> (usize, Option<(u64, u64)>) {
    // A log tells how many bytes a range had, and not where it began.
    (visits.files[place] as usize, visits.partial.get(&place).map(|&bytes| (0, bytes)))
}

/// In units of the mean gap. A log has whole seconds, so each one's requests are spread over it.
pub(super) fn gap(visits: &Visits, id: i64) -> f64 {
    let (count, seconds) = (visits.files.len(), &visits.seconds);
    let place = id.rem_euclid(count as i64) as usize;
    let index = seconds.partition_point(|&(_, first)| first <= place);
    let span = seconds[seconds.len() - 1].0 + 1;
    let ((second, first), (next_second, next_first)) =
        (seconds[index - 1], seconds.get(index).copied().unwrap_or((span, count)));
    let idle = if place + 1 == next_first { next_second - second - 1 } else { 0 };
    (1.0 / (next_first - first) as f64 + idle as f64) * count as f64 / span as f64
}
