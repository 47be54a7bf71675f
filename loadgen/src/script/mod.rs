//! What each session does: a pure function of the seed and the session's number.

mod pages;
mod replay;
mod video;

use fileset::{Catalog, Fetch, Random, Sampler};

use crate::drift::Moves;
use crate::playlist::{List, Step};
use crate::{Arrivals, Load, Nanos, Order, Playlist, Sessions, nanos};
use video::Audience;

/// Branches 5 and 6 of a seed are the testbed's.
const DRIFT_BRANCH: u64 = 7;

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
    /// Its place among the load's prebuilt requests.
    pub(crate) request: usize,
    /// An offset and a length above zero.
    pub(crate) range: Option<(u64, u64)>,
    /// Whether its body is compared byte for byte.
    pub(crate) verify: bool,
}

impl Ask {
    pub(crate) fn fetch(self, file: usize, size: u64) -> Fetch {
        let (offset, length) = self.range.unwrap_or((0, size));
        Fetch { file: file as u32, offset, length }
    }
}

/// How a session is made of bursts and pauses.
#[derive(Debug)]
enum Shape {
    /// One burst, on whichever connection is free.
    Plain {
        depth: u32,
    },
    Pages(Sessions),
    Video(Audience),
    /// As the playlist has them.
    Recorded,
}

#[derive(Debug)]
pub(crate) struct Script {
    shape: Shape,
    playlist: Option<Playlist>,
    /// Picks requests, unless they come in an order.
    sampler: Option<Sampler>,
    moves: Option<Moves>,
    catalog: Option<Catalog>,
    only_file: Option<usize>,
    arrivals: Arrivals,
    skips_pauses: bool,
    /// Out of 2^16.
    verified: u64,
    picks: Random,
    lengths: Random,
    bursts: Random,
    gaps: Random,
}

impl Script {
    pub(crate) fn new(load: &Load, catalog: Option<&Catalog>) -> Self {
        // Branch 0 of a seed makes file contents.
        let [picks, lengths, bursts, gaps] = [1, 2, 3, 4].map(|n| Random::new(load.seed).branch(n));
        let list = load.playlist.as_ref().map(|playlist| &*playlist.0);
        let shape = match (list, load.sessions, catalog) {
            (Some(List::Sessions { .. }), ..) => Shape::Recorded,
            (_, Some(sessions), _) => Shape::Pages(sessions),
            (.., Some(catalog)) if load.is_video() => Shape::Video(Audience::new(
                load.viewers.unwrap_or_default(),
                catalog,
                nanos(load.video_pause),
            )),
            _ => Shape::Plain { depth: load.pipeline },
        };
        let sampler = match list {
            Some(List::Weighted { weights, .. }) => Some(Sampler::new(weights)),
            None if load.order == Order::ByPopularity => catalog.map(Catalog::sampler),
            _ => None,
        };
        let sizes = catalog.map_or(&[0][..], Catalog::sizes);
        let is_one = sizes.len() == 1 || load.order == Order::Smallest;
        let has_contents = catalog.is_none_or(|catalog| catalog.recipe().has_contents());
        let mut script = Self {
            shape,
            playlist: load.playlist.clone(),
            sampler,
            moves: None,
            catalog: catalog.cloned(),
            only_file: (0..sizes.len()).filter(|_| is_one).min_by_key(|&file| sizes[file]),
            arrivals: load.arrivals,
            skips_pauses: load.skips_pauses,
            verified: if has_contents { (load.verify.0 * 65_536.0).ceil() as u64 } else { 0 },
            picks,
            lengths,
            bursts,
            gaps,
        };
        script.moves = load.drift.zip(catalog).map(|(drift, catalog)| {
            // A session's files must follow from its number, so that stands in for the clock.
            let sessions = [drift.start, drift.end].map(|time| {
                let steady = || load.rate.map_or(0.0, |rate| rate.0) * time.0.as_secs_f64();
                let requests =
                    load.steps().map_or_else(steady, |steps| steps.requests_by(nanos(time)));
                requests / script.mean_requests()
            });
            Moves::new(catalog, sessions, Random::new(load.seed).branch(DRIFT_BRANCH))
        });
        script
    }

    #[inline]
    fn pick(&self, sampler: &Sampler, bits: u64, session: i64) -> usize {
        let file = sampler.pick(bits);
        self.moves.as_ref().map_or(file, |moves| moves.file_for(file, session))
    }

    fn sizes(&self) -> &[u64] {
        self.catalog.as_ref().map_or(&[], Catalog::sizes)
    }

    fn list(&self) -> Option<&List> {
        self.playlist.as_ref().map(|playlist| &*playlist.0)
    }

    fn recorded_sessions(&self) -> &[Vec<Step>] {
        match self.list() {
            Some(List::Sessions { sessions, .. }) => sessions,
            _ => &[],
        }
    }

    fn recorded(&self, id: i64) -> &[Step] {
        let sessions = self.recorded_sessions();
        &sessions[id.rem_euclid(sessions.len() as i64) as usize]
    }

    pub(crate) fn largest_recorded_burst(&self, bytes: impl Fn(Ask) -> usize) -> usize {
        let bursts = self
            .recorded_sessions()
            .iter()
            .flat_map(|steps| steps.chunk_by(|_, next| next.pause.is_none()));
        let size = |step: &Step| bytes(Ask { request: step.call as usize, ..Ask::default() });
        bursts.map(|burst| burst.iter().map(size).sum()).max().unwrap_or(0)
    }

    /// If not, each session has a connection that ends with it.
    #[inline]
    pub(crate) fn shares_connections(&self) -> bool {
        matches!(self.shape, Shape::Plain { .. })
    }

    pub(crate) fn mean_requests(&self) -> f64 {
        match &self.shape {
            Shape::Plain { depth } => f64::from(*depth),
            Shape::Pages(sessions) => sessions.mean_requests,
            Shape::Video(viewers) => viewers.mean_requests,
            Shape::Recorded => {
                let sessions = self.recorded_sessions();
                sessions.iter().map(Vec::len).sum::<usize>() as f64 / sessions.len() as f64
            }
        }
    }

    /// An upper bound on the sum of one session's pauses.
    pub(crate) fn longest(&self) -> Nanos {
        let total = |steps: &Vec<Step>| {
            steps.iter().filter_map(|step| step.pause).fold(0, Nanos::saturating_add)
        };
        match &self.shape {
            Shape::Plain { .. } => 0,
            Shape::Pages(sessions) => pages::longest(sessions),
            Shape::Video(viewers) => viewers.longest(),
            Shape::Recorded => self.recorded_sessions().iter().map(total).max().unwrap_or(0),
        }
    }

    /// Between session `id` and the next, in units of the mean gap.
    #[inline]
    pub(crate) fn gap(&self, id: i64) -> f64 {
        match (self.list(), self.arrivals) {
            (Some(List::Log(visits) | List::Paths { visits, .. }), _) => replay::gap(visits, id),
            (_, Arrivals::Constant) => 1.0,
            // The system's logarithm may differ in the last bit from one machine to another.
            (_, Arrivals::Poisson) => -libm::log(1.0 - self.gaps.fraction(id as u64)),
        }
    }

    /// Session `id` at its first burst.
    #[inline]
    pub(crate) fn session(&self, id: i64, due: Nanos) -> Session {
        let random = || self.lengths.branch(id as u64);
        let (length, burst_end) = match &self.shape {
            Shape::Plain { depth } => (*depth, *depth),
            Shape::Pages(sessions) => (pages::length(sessions, random()), 1),
            Shape::Video(viewers) => (viewers.length(self.ask(id, 0).request, random()), 1),
            Shape::Recorded => (self.recorded(id).len() as u32, 1),
        };
        Session { id, due, next: 0, burst_end, length, burst: 0 }
    }

    /// The session at its next burst, if the current one ended at `replied`.
    #[inline]
    pub(crate) fn next_burst(&self, session: Session, replied: Nanos) -> Option<Session> {
        let (burst, next) = (session.burst + 1, session.burst_end);
        let (pause, requests) = match &self.shape {
            _ if next >= session.length => return None,
            Shape::Plain { .. } => return None,
            Shape::Pages(sessions) => {
                pages::burst(sessions, burst, self.bursts.branch(session.id as u64))
            }
            Shape::Video(viewers) => (viewers.pause_before(next), 1),
            Shape::Recorded => {
                let (first, later) = self.recorded(session.id)[next as usize..].split_first()?;
                (
                    first.pause?,
                    1 + later.iter().take_while(|step| step.pause.is_none()).count() as u32,
                )
            }
        };
        let due = replied.saturating_add(if self.skips_pauses { 0 } else { pause });
        Some(Session {
            due,
            next,
            burst_end: (next + requests).min(session.length),
            burst,
            ..session
        })
    }

    /// The session's current burst and all later ones, as if every reply were instant.
    pub(crate) fn bursts(&self, session: Session) -> impl Iterator<Item = Session> {
        std::iter::successors(Some(session), |&burst| self.next_burst(burst, burst.due))
    }

    /// The session's request at `position`.
    #[inline]
    pub(crate) fn ask(&self, session: i64, position: u32) -> Ask {
        let random = self.picks.branch(session as u64);
        let bits = random.bits(position.into());
        let turn = |count: usize| {
            let depth = if let Shape::Plain { depth } = self.shape { depth } else { 1 };
            (session * i64::from(depth) + i64::from(position)).rem_euclid(count as i64) as usize
        };
        let (request, range) = match (&self.shape, &self.sampler, self.list()) {
            (Shape::Video(viewers), Some(sampler), _) => {
                let file = self.pick(sampler, random.bits(0), session);
                (file, viewers.range(file, position, self.bursts.branch(session as u64)))
            }
            (_, Some(sampler), _) => (self.pick(sampler, bits, session), None),
            (Shape::Recorded, ..) => {
                (self.recorded(session)[position as usize].call as usize, None)
            }
            (.., Some(List::InTurn { order, .. })) => (order[turn(order.len())] as usize, None),
            (.., Some(List::Log(visits) | List::Paths { visits, .. })) => {
                replay::ask(visits, turn(visits.files.len()))
            }
            (.., Some(List::Fetches(fetches))) => {
                let Fetch { file, offset, length } = fetches[turn(fetches.len())];
                let is_part = length < self.sizes()[file as usize];
                (file as usize, is_part.then_some((offset, length)))
            }
            _ => (self.only_file.unwrap_or_else(|| turn(self.sizes().len())), None),
        };
        // The sampler's choice rests on the high bits, so the low ones are independent of it.
        Ask { request, range, verify: bits & 0xffff < self.verified }
    }
}
