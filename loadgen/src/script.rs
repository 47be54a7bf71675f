//! What each session does: a pure function of the seed and the session's number.

use fileset::{Catalog, Random, Sampler};

use crate::{Load, Nanos, Order, Sessions, nanos};

const MOST_OBJECTS_ON_A_PAGE: u64 = 4;

/// Checking a body costs about three times as much as discarding it, so this adds about 3%.
const VERIFY_ONE_IN: u64 = 64;

/// A session and how far it has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Session {
    /// Those that began before the window opened count down from -1.
    pub(crate) id: i64,
    /// When the current burst is due.
    pub(crate) due: Nanos,
    /// The current burst's requests that have no reply yet are `next..burst_end`.
    pub(crate) next: u32,
    pub(crate) burst_end: u32,
    pub(crate) length: u32,
    burst: u32,
}

/// One request of a session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ask {
    pub(crate) file: usize,
    /// Whether its body is compared byte for byte.
    pub(crate) verify: bool,
}

#[derive(Debug)]
pub(crate) struct Script {
    files: Option<(Sampler, usize)>,
    order: Order,
    sessions: Option<Sessions>,
    picks: Random,
    lengths: Random,
    bursts: Random,
    gaps: Random,
}

impl Script {
    pub(crate) fn new(load: &Load, catalog: Option<&Catalog>) -> Self {
        // Branch 0 of a seed makes file contents.
        let [picks, lengths, bursts, gaps] = [1, 2, 3, 4].map(|n| Random::new(load.seed).branch(n));
        let files = catalog.map(|catalog| (catalog.sampler(), catalog.files().len()));
        Self { files, order: load.order, sessions: load.sessions, picks, lengths, bursts, gaps }
    }

    /// The exponential gap between session `id` and the next, in units of the mean gap.
    pub(crate) fn gap(&self, id: i64) -> f64 {
        // The system's logarithm may differ in the last bit from one machine to another.
        -libm::log(1.0 - self.gaps.fraction(id as u64))
    }

    /// Session `id` at its first burst. Its length is binomial, which has the exact mean asked for.
    pub(crate) fn session(&self, id: i64, due: Nanos) -> Session {
        let further = self.sessions.map_or(0, |sessions| {
            let tries = sessions.max_requests - 1;
            let chance = (sessions.mean_requests - 1.0) / f64::from(tries);
            let random = self.lengths.branch(id as u64);
            (0..u64::from(tries)).filter(|&n| random.fraction(n) < chance).count() as u32
        });
        Session { id, due, next: 0, burst_end: 1, length: 1 + further, burst: 0 }
    }

    /// The session at its next burst, if the current one ended at `replied`.
    #[inline]
    pub(crate) fn next_burst(&self, session: Session, replied: Nanos) -> Option<Session> {
        let sessions = self.sessions.filter(|_| session.burst_end < session.length)?;
        let burst = session.burst + 1;
        let (pause, requests) = if burst.is_multiple_of(2) {
            (sessions.long_pause, 1)
        } else {
            let bits = self.bursts.branch(session.id as u64).bits(burst.into());
            (sessions.short_pause, 1 + (bits % MOST_OBJECTS_ON_A_PAGE) as u32)
        };
        Some(Session {
            due: replied.saturating_add(nanos(pause)),
            next: session.burst_end,
            burst_end: (session.burst_end + requests).min(session.length),
            burst,
            ..session
        })
    }

    /// The session's current burst and all later ones, as if every reply were instant.
    pub(crate) fn bursts(&self, session: Session) -> impl Iterator<Item = Session> {
        std::iter::successors(Some(session), |&burst| self.next_burst(burst, burst.due))
    }

    #[inline]
    pub(crate) fn ask(&self, session: i64, request: u32) -> Ask {
        let Some((sampler, count)) = &self.files else { return Ask::default() };
        let bits = self.picks.branch(session as u64).bits(request.into());
        let file = match self.order {
            Order::ByPopularity => sampler.pick(bits),
            Order::InTurn => (session as usize).wrapping_add(request as usize) % count,
        };
        // The sampler's choice rests on the high bits, so the low ones are independent of it.
        Ask { file, verify: bits.is_multiple_of(VERIFY_ONE_IN) }
    }
}
