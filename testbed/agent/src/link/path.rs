//! What a link does to packets: delay, a bottleneck with its queue, and loss. It owns no device and no clock.
//!
//! Loss belongs to places in a connection's stream, and not to packets. So two kernels lose the same
//! bytes, however they cut and batch them.

use std::collections::{HashMap, VecDeque};
use std::net::Ipv4Addr;
use std::ops::Range;
use std::time::Duration;

use fileset::Random;

use super::packet::Packet;
use crate::spec::{Crossing, Network};

/// IPv4, and TCP with timestamps.
const HEADER_BYTES: u32 = 52;
/// Segments that come within this time arrive as one batch, as a network card's offload gives them.
const LONGEST_BATCH: Duration = Duration::from_millis(1);
/// The bottleneck queues a round trip's worth, or a first window of the largest segments if that is more.
const LEAST_QUEUE_BYTES: usize = 96 << 10;
const CLIENT_ADDRESSES: u32 = 250;

/// The device's own address, from which all connections are made.
pub(super) fn near_address(far: Ipv4Addr) -> Ipv4Addr {
    (far.to_bits() - 1).into()
}

/// One direction of a connection.
struct Stream {
    /// The sequence number of its first byte.
    first: u32,
    /// The offset beyond the last byte that has been sent.
    sent: u32,
    random: Random,
    /// How often each place has been lost so far.
    losses: HashMap<u32, u64>,
}

impl Stream {
    /// A place is the first byte of each full segment's worth. A segment is lost with any that it has.
    fn loses(&mut self, bytes: Range<u32>, spacing: u32, chance: f64) -> bool {
        (bytes.start.div_ceil(spacing)..bytes.end.div_ceil(spacing)).any(|place| {
            let earlier = self.losses.get(&place).copied().unwrap_or(0);
            let is_lost = self.random.branch(place.into()).fraction(earlier) < chance;
            self.losses.extend(is_lost.then_some((place, earlier + 1)));
            is_lost
        })
    }
}

struct Connection {
    number: u32,
    /// From the client, and from the server.
    streams: [Option<Stream>; 2],
}

/// One direction of the link.
#[derive(Default)]
struct Lane {
    /// When the bottleneck will have sent all that it has queued.
    free_at: Duration,
    under_way: VecDeque<(Duration, Vec<u8>)>,
}

pub(super) struct Path {
    network: Network,
    full_segment: u32,
    random: Random,
    far: Ipv4Addr,
    server: Ipv4Addr,
    /// By the client's port.
    connections: HashMap<u16, Connection>,
    opened: u32,
    lanes: [Lane; 2],
    pub(super) retransmissions: u64,
}

impl Path {
    pub(super) fn new(crossing: &Crossing, server: Ipv4Addr) -> Self {
        Self {
            network: crossing.network,
            full_segment: u32::from(crossing.sender_mtu()) - HEADER_BYTES,
            random: Random::new(crossing.seed).branch(crossing.number.into()),
            far: Crossing::far_address(crossing.number),
            server,
            connections: HashMap::new(),
            opened: 0,
            lanes: Default::default(),
            retransmissions: 0,
        }
    }

    pub(super) fn next_arrival(&self) -> Option<Duration> {
        self.lanes.iter().filter_map(|lane| Some(lane.under_way.front()?.0)).min()
    }

    pub(super) fn take_arrived(&mut self, now: Duration) -> Option<Vec<u8>> {
        let first = self.next_arrival().filter(|&arrival| arrival <= now)?;
        let has_it = |lane: &&mut Lane| lane.under_way.front().is_some_and(|next| next.0 == first);
        Some(self.lanes.iter_mut().find(has_it)?.under_way.pop_front()?.1)
    }

    /// Takes a frame from either end.
    pub(super) fn send(&mut self, frame: &[u8], now: Duration) {
        let Some(packet) = Packet::parse(frame) else { return };
        let way = usize::from(packet.destination() != self.far);
        if packet.is_syn() {
            self.open(&packet, way);
        }
        let Some(Connection { number, streams }) = self.connections.get_mut(&packet.ports()[way])
        else {
            return;
        };
        // Each connection seems to come from a client of its own.
        let client = Ipv4Addr::from(self.far.to_bits() + 1 + *number % CLIENT_ADDRESSES);
        let addresses = [[client, self.server], [self.far, near_address(self.far)]][way];
        let (Network { rtt, loss, bandwidth }, lane) = (self.network, &mut self.lanes[way]);
        let time_for = |bytes: usize| {
            Duration::from_secs_f64(bandwidth.map_or(0.0, |rate| bytes as f64 / rate.0 as f64))
        };
        let longest_queue = rtt.0.max(time_for(LEAST_QUEUE_BYTES));

        // Each batch is a run of segments that all arrive, with the times of its first and its last.
        let mut batches: Vec<(Range<usize>, [Duration; 2])> = Vec::new();
        for start in (0..packet.payload.len().max(1)).step_by(packet.segment_bytes) {
            let part = start..packet.payload.len().min(start + packet.segment_bytes);
            let mut is_lost = lane.free_at > now + longest_queue;
            if let Some(stream) = streams[way].as_mut().filter(|_| !part.is_empty()) {
                let offset = packet.sequence().wrapping_sub(stream.first);
                let [from, to] = [part.start, part.end].map(|at| offset.wrapping_add(at as u32));
                self.retransmissions += u64::from(from < stream.sent);
                stream.sent = stream.sent.max(to);
                is_lost |=
                    stream.loses(from..to, self.full_segment, loss.map_or(0.0, |share| share.0));
            }
            if is_lost {
                continue;
            }
            lane.free_at = lane.free_at.max(now) + time_for(packet.header_bytes() + part.len());
            match batches.last_mut() {
                Some((run, [first, last]))
                    if run.end == part.start && lane.free_at <= *first + LONGEST_BATCH =>
                {
                    (run.end, *last) = (part.end, lane.free_at);
                }
                _ => batches.push((part, [lane.free_at; 2])),
            }
        }
        let arrival =
            |(run, [_, last]): (_, [Duration; 2])| (last + rtt.0 / 2, packet.frame(run, addresses));
        lane.under_way.extend(batches.into_iter().map(arrival));
    }

    /// Notes where a stream begins. A SYN that is sent again changes nothing.
    fn open(&mut self, syn: &Packet, way: usize) {
        let (port, first) = (syn.ports()[way], syn.sequence().wrapping_add(1));
        let known = self.connections.get(&port).and_then(|known| known.streams[way].as_ref());
        if known.is_some_and(|stream| stream.first == first) {
            return;
        } else if way == 0 {
            self.connections
                .insert(port, Connection { number: self.opened, streams: [None, None] });
            self.opened += 1;
        }
        if let Some(Connection { number, streams }) = self.connections.get_mut(&port) {
            let random = self.random.branch((*number).into()).branch(way as u64);
            streams[way] = Some(Stream { first, sent: 0, random, losses: HashMap::new() });
        }
    }
}

#[cfg(test)]
mod tests {
    use trial::units::{Bandwidth, Share};

    use super::*;
    use crate::spec::{Bulk, Traffic};

    const MSS: usize = 1448;
    /// The stream's sequence numbers wrap around.
    const FIRST: u32 = u32::MAX - 5000;

    fn path(loss: f64, bandwidth: Option<u64>) -> Path {
        let (loss, bandwidth) = (Some(Share(loss)), bandwidth.map(Bandwidth));
        let network = Network { loss, bandwidth, ..Network::default() };
        let traffic = Traffic::Bulk(Bulk::default());
        let crossing = Crossing { network, mtu: 1500, seed: 1, number: 0, traffic };
        let mut path = Path::new(&crossing, Ipv4Addr::LOCALHOST);
        let mut syn = frame(u32::MAX as usize, 0);
        syn[43] = 2;
        path.send(&syn, Duration::ZERO);
        path.take_arrived(Duration::MAX).unwrap();
        path
    }

    /// So many of the client's bytes, from that offset.
    fn frame(offset: usize, length: usize) -> Vec<u8> {
        let mut frame = vec![0; 10 + 52 + length];
        frame[4..6].copy_from_slice(&(MSS as u16).to_ne_bytes());
        (frame[10], frame[19], frame[42]) = (0x45, 6, 8 << 4);
        frame[26..30].copy_from_slice(&Crossing::far_address(0).octets());
        frame[34..38].copy_from_slice(&FIRST.wrapping_add(offset as u32).to_be_bytes());
        frame
    }

    /// The numbers of the segments that arrive by then.
    fn arrived(path: &mut Path, by: Duration) -> Vec<usize> {
        let segments = |frame: Vec<u8>| {
            let packet = Packet::parse(&frame).unwrap();
            assert_eq!(packet.destination(), Ipv4Addr::LOCALHOST);
            let first = packet.sequence().wrapping_sub(FIRST) as usize / MSS;
            first..first + packet.payload.len() / MSS
        };
        std::iter::from_fn(|| path.take_arrived(by)).flat_map(segments).collect()
    }

    #[test]
    fn the_same_segments_are_lost_however_they_are_batched_and_a_second_try_is_drawn_afresh() {
        let [single, batched] = [1, 40].map(|batch| {
            let mut path = path(0.05, None);
            let mut send_all = || {
                let offsets = (0..4000).step_by(batch).map(|segment| segment * MSS);
                offsets.for_each(|at| path.send(&frame(at, batch * MSS), Duration::ZERO));
                arrived(&mut path, Duration::MAX)
            };
            ([send_all(), send_all()], path.retransmissions)
        });
        assert_eq!(single, batched);
        let ([first, second], retransmissions) = single;
        assert!((3750..3850).contains(&first.len()) && second.len() > 3975);
        assert_eq!(retransmissions, 4000);
    }

    #[test]
    fn a_bottleneck_spaces_segments_and_drops_what_its_queue_cannot_hold() {
        // Each segment takes a millisecond, and the queue holds 80 ms of them.
        let (mut path, start) = (path(0.0, Some(1_500_000)), Duration::from_secs(1));
        (0..5).for_each(|batch| path.send(&frame(batch * 40 * MSS, 40 * MSS), start));
        assert_eq!(arrived(&mut path, start + Duration::from_millis(40)), [0; 0]);
        assert_eq!(arrived(&mut path, start + Duration::from_millis(50)), Vec::from_iter(0..10));
        assert_eq!(arrived(&mut path, Duration::MAX), Vec::from_iter(10..81));
    }
}
