//! TCP over IPv4, as a TUN device with offloads has it: a `virtio_net_hdr`, and a batch of segments
//! under one pair of headers.

use std::net::Ipv4Addr;
use std::ops::Range;

const VIRTIO_HEADER: usize = 10;
const NEEDS_CHECKSUM: u8 = 1;
const GSO_TCP_V4: u8 = 1;
const TCP: u8 = 6;
const TCP_CHECKSUM_OFFSET: u16 = 16;
const FIN: u8 = 0x01;
const SYN: u8 = 0x02;
const PSH: u8 = 0x08;

pub(super) struct Packet<'a> {
    ip: &'a [u8],
    tcp: &'a [u8],
    pub(super) payload: &'a [u8],
    /// The payload of each segment but the last.
    pub(super) segment_bytes: usize,
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

impl<'a> Packet<'a> {
    /// `None` for anything else, such as IPv6's search for a router.
    pub(super) fn parse(frame: &'a [u8]) -> Option<Self> {
        let (virtio, rest) = frame.split_at_checked(VIRTIO_HEADER)?;
        let (ip, rest) = rest.split_at_checked(4 * usize::from(rest.first()? & 0xf))?;
        let (tcp, payload) = rest.split_at_checked(4 * usize::from(rest.get(12)? >> 4))?;
        let segment_bytes = match u16::from_ne_bytes([virtio[4], virtio[5]]) {
            0 => payload.len().max(1),
            bytes => bytes.into(),
        };
        (ip.len() >= 20 && tcp.len() >= 20 && ip[0] >> 4 == 4 && ip[9] == TCP).then_some(Self {
            ip,
            tcp,
            payload,
            segment_bytes,
        })
    }

    pub(super) fn destination(&self) -> Ipv4Addr {
        word(self.ip, 16).into()
    }

    /// The source's and the destination's.
    pub(super) fn ports(&self) -> [u16; 2] {
        [word(self.tcp, 0) >> 16, word(self.tcp, 0)].map(|port| port as u16)
    }

    pub(super) fn sequence(&self) -> u32 {
        word(self.tcp, 4)
    }

    pub(super) fn is_syn(&self) -> bool {
        self.tcp[13] & SYN != 0
    }

    pub(super) fn header_bytes(&self) -> usize {
        self.ip.len() + self.tcp.len()
    }

    /// A frame with that part of the payload, from the first address to the second.
    pub(super) fn frame(&self, part: Range<usize>, [from, to]: [Ipv4Addr; 2]) -> Vec<u8> {
        let is_batch = part.len() > self.segment_bytes;
        let sizes =
            [self.header_bytes(), if is_batch { self.segment_bytes } else { 0 }, self.ip.len()];
        // The kernel never checks a checksum that is yet to be made.
        let mut frame = vec![NEEDS_CHECKSUM, if is_batch { GSO_TCP_V4 } else { 0 }];
        frame.reserve(VIRTIO_HEADER + self.header_bytes() + part.len());
        let fields = sizes.map(|size| size as u16).into_iter().chain([TCP_CHECKSUM_OFFSET]);
        frame.extend(fields.flat_map(u16::to_ne_bytes));
        for bytes in [self.ip, self.tcp, &self.payload[part.clone()]] {
            frame.extend_from_slice(bytes);
        }
        let (ip, tcp) = frame[VIRTIO_HEADER..].split_at_mut(self.ip.len());
        ip[2..4].copy_from_slice(&((self.header_bytes() + part.len()) as u16).to_be_bytes());
        ip[10..20].copy_from_slice(&[&[0, 0][..], &from.octets(), &to.octets()].concat());
        let checksum = checksum(ip);
        ip[10..12].copy_from_slice(&checksum.to_be_bytes());
        tcp[4..8].copy_from_slice(&self.sequence().wrapping_add(part.start as u32).to_be_bytes());
        if part.end < self.payload.len() {
            tcp[13] &= !(FIN | PSH);
        }
        frame
    }
}

/// RFC 1071's.
fn checksum(header: &[u8]) -> u16 {
    let sum: u32 =
        header.as_chunks().0.iter().map(|&pair| u32::from(u16::from_be_bytes(pair))).sum();
    let folded = (sum & 0xffff) + (sum >> 16);
    !((folded + (folded >> 16)) as u16)
}
