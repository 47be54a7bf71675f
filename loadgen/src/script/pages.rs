//! Visitors who alternate a page and a burst of the objects on it.

use fileset::Random;

use crate::{Nanos, Sessions, nanos};

const MOST_OBJECTS_ON_A_PAGE: u64 = 4;

/// Binomial, which has the exact mean asked for.
pub(super) fn length(sessions: &Sessions, random: Random) -> u32 {
    let tries = sessions.max_requests - 1;
    let chance = (sessions.mean_requests - 1.0) / f64::from(tries);
    1 + (0..u64::from(tries)).filter(|&n| random.fraction(n) < chance).count() as u32
}

/// The pause before the burst with this number, and its requests.
pub(super) fn burst(sessions: &Sessions, number: u32, random: Random) -> (Nanos, u32) {
    if number.is_multiple_of(2) {
        return (nanos(sessions.long_pause), 1);
    }
    (nanos(sessions.short_pause), 1 + (random.bits(number.into()) % MOST_OBJECTS_ON_A_PAGE) as u32)
}

pub(super) fn longest(sessions: &Sessions) -> Nanos {
    let pages = u64::from(sessions.max_requests / 2);
    (nanos(sessions.short_pause) + nanos(sessions.long_pause)).saturating_mul(pages)
}
