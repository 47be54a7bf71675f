//! One thread's HTTP/2 connections, and which of them the next burst goes on.

use std::collections::VecDeque;

use super::verdict::Awaited;
use crate::Nanos;
use crate::fault::Fault;
use crate::http2::Connection;
use crate::workload::Workload;

/// Half of the numbers that there are for streams.
const MOST_REQUESTS_PER_CONNECTION: u32 = 1 << 29;

#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub(super) awaited: Awaited,
    /// The engine's slot of its session.
    pub(super) slot: usize,
    /// How often it was sent in vain, through no doing of a server that makes progress.
    pub(super) setbacks: u8,
}

pub(super) struct Link<'a> {
    pub(super) connection: Connection<'a, Request>,
    /// Requests that wait for a stream.
    pub(super) queue: VecDeque<Request>,
    /// The slot of the one session that it is for. Plain load shares its links.
    owner: Option<usize>,
    requests_left: u32,
    /// It gets no more requests, and is closed once it has none.
    is_retired: bool,
    is_roomy: bool,
    /// Whether it has carried a whole reply.
    pub(super) proven: bool,
    pub(super) last_heard: Option<Nanos>,
    /// What a write met. Replies may still be there to read.
    pub(super) write_fault: Option<Fault>,
}

impl Link<'_> {
    pub(super) fn load(&self) -> usize {
        self.connection.open_streams() + self.queue.len()
    }

    pub(super) fn is_retired(&self) -> bool {
        self.is_retired
    }
}

/// Links are named by their slots on the wire.
pub(super) struct Pool<'a> {
    links: Vec<Option<Link<'a>>>,
    vacant: Vec<usize>,
    /// Shared links with room for a burst. The last is filled first, so that few are needed.
    roomy: Vec<usize>,
    /// How many are not retired, and how many may be. One that only finishes its streams must not
    /// hold up the next.
    live: usize,
    cap: usize,
    most_streams: usize,
    /// The cap that a server last named, which a new link is taken to have.
    servers_cap: usize,
    requests_per_connection: u32,
    /// Of a burst of plain load.
    depth: usize,
}

impl<'a> Pool<'a> {
    pub(super) fn new(Workload { load, .. }: &Workload, cap: usize) -> Self {
        Self {
            links: Vec::new(),
            vacant: Vec::new(),
            roomy: Vec::new(),
            live: 0,
            cap,
            most_streams: load.stream_cap(),
            servers_cap: usize::MAX,
            requests_per_connection: (load.requests_per_connection.unwrap_or(u32::MAX))
                .min(MOST_REQUESTS_PER_CONNECTION),
            depth: load.pipeline as usize,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.links.len()
    }

    #[inline]
    pub(super) fn get(&mut self, index: usize) -> Option<&mut Link<'a>> {
        self.links[index].as_mut()
    }

    #[inline]
    pub(super) fn has_room(&self) -> bool {
        !self.roomy.is_empty() || self.live < self.cap
    }

    /// Whether the link still takes requests, from this session or from plain load.
    #[inline]
    pub(super) fn serves(&self, index: usize, owner: Option<usize>) -> bool {
        self.links[index].as_ref().is_some_and(|link| !link.is_retired && link.owner == owner)
    }

    /// The link for plain load's next burst, unless a new one is to be opened.
    #[inline]
    pub(super) fn shared(&self) -> Option<usize> {
        let least_loaded = || {
            let live = (0..self.len()).filter(|&index| self.serves(index, None));
            live.min_by_key(|&index| self.links[index].as_ref().map(Link::load))
        };
        self.roomy.last().copied().or_else(|| (self.live >= self.cap).then(least_loaded)?)
    }

    /// Where the next link will be.
    pub(super) fn vacancy(&self) -> usize {
        self.vacant.last().copied().unwrap_or(self.len())
    }

    pub(super) fn add(&mut self, owner: Option<usize>) {
        let link = Some(Link {
            connection: Connection::new(),
            queue: VecDeque::new(),
            owner,
            requests_left: self.requests_per_connection,
            is_retired: false,
            is_roomy: false,
            proven: false,
            last_heard: None,
            write_fault: None,
        });
        match self.vacant.pop() {
            Some(index) => self.links[index] = link,
            None => self.links.push(link),
        }
        self.live += 1;
    }

    #[inline]
    pub(super) fn assign(&mut self, index: usize, request: Request) {
        let Some(link) = self.get(index) else { return };
        link.queue.push_back(request);
        link.requests_left -= 1;
        if link.requests_left == 0 { self.retire(index) } else { self.review(index) }
    }

    /// The next request that waits on the link, if there is a stream for it. Only one goes out
    /// before the server has named its cap.
    #[inline]
    pub(super) fn next_to_start(&mut self, index: usize) -> Option<Request> {
        let (own_cap, link) = (self.most_streams, self.get(index)?);
        let cap = own_cap.min(link.connection.most_streams().unwrap_or(1));
        let may_start =
            link.connection.open_streams() < cap && link.connection.farewell().is_none();
        may_start.then(|| link.queue.pop_front())?
    }

    /// A request of plain load that was put on the link before its server named a lower cap, if
    /// there is a better place for it.
    #[inline]
    pub(super) fn surplus(&mut self, index: usize) -> Option<Request> {
        let (has_room, depth, link) = (self.has_room(), self.depth, self.get(index)?);
        let is_over = link.load() > link.connection.most_streams()?.max(depth);
        (is_over && has_room && link.owner.is_none()).then(|| link.queue.pop_back())?
    }

    pub(super) fn retire(&mut self, index: usize) {
        if self.get(index).is_some_and(|link| !std::mem::replace(&mut link.is_retired, true)) {
            self.live -= 1;
            self.review(index);
        }
    }

    /// To be called whenever the link's load or its server's cap has changed.
    #[inline]
    pub(super) fn review(&mut self, index: usize) {
        let Some(link) = &mut self.links[index] else { return };
        self.servers_cap = link.connection.most_streams().unwrap_or(self.servers_cap);
        let cap = self.most_streams.min(self.servers_cap);
        let is_roomy = link.owner.is_none()
            && !link.is_retired
            && link.load() + self.depth <= cap.max(self.depth);
        match (std::mem::replace(&mut link.is_roomy, is_roomy), is_roomy) {
            (false, true) => self.roomy.push(index),
            (true, false) => {
                self.roomy.iter().rposition(|&one| one == index).map(|at| self.roomy.remove(at));
            }
            _ => {}
        }
    }

    pub(super) fn remove(&mut self, index: usize) -> Option<Link<'a>> {
        self.retire(index);
        self.links[index].take().inspect(|_| self.vacant.push(index))
    }
}
