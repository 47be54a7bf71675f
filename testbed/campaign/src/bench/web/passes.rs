//! The loads of a trial that counts instructions.

use fileset::{Fetch, Sequence};
use loadgen::{Load, Order, requested_files};
use machines::Outline;
use trial::Result;
use trial::units::Span;

use super::Workload;

/// So many requests keep a stray timer under a thousandth of a count. Large files need fewer.
const REQUESTS: u64 = 4000;
const ENOUGH_BYTES: u64 = 128 << 20;
pub(super) const FEWEST_REQUESTS: u64 = 200;
const CONNECTIONS: u64 = 800;
/// The guest's clock follows the host's while it waits for its disk, however busy the host is.
const TIMEOUT: Span = Span::from_millis(60_000);
pub(super) const LONGEST_PASS: Span = Span::from_millis(3_600_000);
/// A count's own requests are fewer by this factor. One timer of the file system's would then add 2%, so
/// they are sent so many times, and the median is taken.
const SEQUENCE_SHARE: u64 = 4;
const SEQUENCE_TRIES: usize = 3;
/// A connection's count would drown in that of a larger reply.
const SMALL_REPLY_BYTES: u64 = 1024;

pub(super) struct Passes {
    pub(super) warmup: Load,
    pub(super) requests: Load,
    /// The same few requests on one connection, and on a connection each.
    pub(super) connections: Option<[Load; 2]>,
    pub(super) is_under_pressure: bool,
    /// Where the warm-up is counted too, as many other requests, for its profile.
    pub(super) cold: Option<Load>,
    /// How often each load is counted.
    pub(super) tries: usize,
}

impl Passes {
    pub(super) fn new(workload: &Workload, outline: &Outline) -> Result<Self> {
        let mut requests = workload.load.flat_out(workload.load.connections.unwrap_or(1));
        (requests.duration, requests.timeout) = (Some(LONGEST_PASS), TIMEOUT);
        (requests.count, requests.fail_fast) = (Some(REQUESTS), true);
        if workload.settings.counts_disk_reads() {
            return Ok(Self::of_sequence(
                workload,
                &*workload.sequence(outline.cache_bytes, 1)?,
                &requests,
            ));
        }
        let mut warmup = workload.warmup(outline.cache_bytes)?;
        warmup.timeout = TIMEOUT;
        let (mut count, mut bytes) = (0, 0);
        requested_files(&requests, |asked| {
            (count, bytes) = (count + 1, bytes + asked.map_or(0, |fetch| fetch.length));
            count < FEWEST_REQUESTS || bytes < ENOUGH_BYTES
        })?;
        let fits = workload.catalog.footprint_bytes() <= outline.cache_bytes;
        // Reclaim comes in waves, so the count has to turn the cache over as the warm-up did.
        requests.count = Some(count.max(warmup.count.filter(|_| !fits).unwrap_or(0)));

        let mut kept = requests.flat_out(1);
        (kept.count, kept.pipeline, kept.order) = (Some(CONNECTIONS), 1, Order::Smallest);
        // A list may name URLs that are no files of the set.
        kept.playlist.take_if(|_| !workload.settings.has_list());
        kept.requests_per_connection = None;
        let mut fresh = kept.clone();
        fresh.requests_per_connection = Some(1);
        // Recorded sessions have their own connections, which are part of their requests' count.
        let connections = fresh.check().is_ok().then_some([kept, fresh]);
        let is_under_pressure = outline.expects_pressure && !fits;
        Ok(Self { warmup, requests, connections, is_under_pressure, cold: None, tries: 1 })
    }

    /// The start of a count's sequence: from a cold cache, and then again.
    fn of_sequence(workload: &Workload, sequence: &Sequence, like: &Load) -> Self {
        let of = |fetches: Vec<Fetch>| workload.load_of(&fetches, like);
        let (all, mut bytes) = (sequence.fetches(), 0);
        let is_wanted = |fetch: &&Fetch| {
            let has_room = bytes < ENOUGH_BYTES / SEQUENCE_SHARE;
            bytes += fetch.length;
            has_room
        };
        let count =
            all.iter().take((REQUESTS / SEQUENCE_SHARE) as usize).take_while(is_wanted).count();
        let [first, next] =
            [0, count].map(|start| all.iter().copied().cycle().skip(start).take(count));
        let smallest = first.clone().min_by_key(|fetch| fetch.length).unwrap_or(all[0]);
        let small = Fetch { length: smallest.length.min(SMALL_REPLY_BYTES), ..smallest };
        let kept = of(vec![small; CONNECTIONS as usize / 2]);
        let mut fresh = kept.clone();
        fresh.requests_per_connection = Some(1);
        let requests = of(first.collect());
        Self {
            warmup: requests.clone(),
            requests,
            connections: Some([kept, fresh]),
            is_under_pressure: false,
            cold: Some(of(next.collect())),
            tries: SEQUENCE_TRIES,
        }
    }
}
