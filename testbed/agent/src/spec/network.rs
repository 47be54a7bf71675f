//! A distant network, and the traffic that is sent over it.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::str::FromStr;
use std::time::Duration;

use loadgen::{Failure, Load};
use serde::{Deserialize, Serialize};
use trial::units::{Bandwidth, Share, Span};
use trial::{Error, Result};

/// What lies between a server and its clients.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Network {
    pub rtt: Span,
    pub loss: Option<Share>,
    pub bandwidth: Option<Bandwidth>,
}

impl Default for Network {
    /// A round trip across a continent.
    fn default() -> Self {
        Self { rtt: Span::from_millis(80), loss: None, bandwidth: None }
    }
}

impl Network {
    pub fn check(&self) -> Result<()> {
        let rules = [
            // Below that, times are mostly the emulated CPU's.
            ((5..=2000).contains(&self.rtt.0.as_millis()), "rtt must be from 5ms to 2s"),
            (self.loss.is_none_or(|share| share.0 <= 0.1), "loss must be at most 10%"),
            (
                self.bandwidth.is_none_or(|bytes| bytes.0 >= 32_000),
                "bandwidth must be at least 256kbit/s",
            ),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(Error::input(rule)))
    }
}

/// As a flag gives it: `80ms`, `80ms,1%` or `80ms,1%,100Mbit/s`.
impl FromStr for Network {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = text.splitn(3, ',').map(str::trim);
        let mut network =
            Self { rtt: parts.next().unwrap_or_default().parse()?, ..Self::default() };
        for part in parts {
            match part {
                "0" | "0%" => {}
                _ if part.ends_with("/s") => network.bandwidth = Some(part.parse()?),
                _ => network.loss = Some(part.parse()?),
            }
        }
        network.check().map(|()| network)
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rtt.fmt(f)?;
        self.loss.iter().try_for_each(|loss| write!(f, ",{loss}"))?;
        self.bandwidth.iter().try_for_each(|bandwidth| write!(f, ",{bandwidth}"))
    }
}

/// One use of a link, which is set up for it alone.
#[derive(Debug, Serialize, Deserialize)]
pub struct Crossing {
    pub network: Network,
    pub mtu: u16,
    /// With `number`, it decides which segments are lost.
    pub seed: u64,
    /// Each crossing of a trial has its own, and so its own addresses, of which TCP remembers nothing.
    pub number: u8,
    pub traffic: Traffic,
}

impl Crossing {
    /// That of the end which sends the data.
    pub fn sender_mtu(&self) -> u16 {
        match self.traffic {
            Traffic::Bulk(Bulk { sender_mtu: Some(mtu), .. }) => mtu,
            _ => self.mtu,
        }
    }

    /// The address beyond the link at which clients reach the server. RFC 2544 keeps these for benchmarks.
    pub fn far_address(number: u8) -> Ipv4Addr {
        Ipv4Addr::new(198, 18, number, 2)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Traffic {
    /// The load is aimed at the far address, which stands for `server`.
    Requests {
        load: Box<Load>,
        server: SocketAddrV4,
    },
    Bulk(Bulk),
}

/// Bytes over one new connection, to a receiver that reads them as they come.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Bulk {
    pub bytes: u64,
    /// Whether the receiver accepts the connection, as a server does. A proxy opens it.
    pub is_upload: bool,
    /// The receiver's `SO_RCVBUF`, if it sets one.
    pub receive_buffer: Option<usize>,
    /// The sender's `SO_SNDBUF`, if it sets one.
    pub send_buffer: Option<usize>,
    /// The sender's MTU, if that is less than the link's.
    pub sender_mtu: Option<u16>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Crossed {
    /// The times to the first byte and to the last, of each transfer that succeeded.
    pub times: Vec<[Duration; 2]>,
    pub failures: Vec<Failure>,
    /// Segments with data that were sent again.
    pub retransmissions: u64,
    /// How long it all took, by the guest's clock.
    pub took: Duration,
}
