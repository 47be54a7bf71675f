//! rustls's part of a channel.

use std::fmt;

use rustls::client::{ClientConnectionData, UnbufferedClientConnection};
use rustls::kernel::KernelConnection;
use rustls::server::{ServerConnectionData, UnbufferedServerConnection};
use rustls::unbuffered::{ConnectionState, EncodeError, UnbufferedStatus};
use rustls::{
    CipherSuite, CommonState, ConnectionTrafficSecrets, ExtractedSecrets, HandshakeKind,
    ProtocolVersion,
};

use crate::{Failure, Version, record};

/// What may wait for the end of a message: twice the longest that rustls takes.
const MOST_PENDING_BYTES: usize = 128 << 10;

/// What a handshake agreed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub version: Version,
    suite: Option<CipherSuite>,
    pub is_resumed: bool,
    /// Whether ALPN chose a protocol.
    pub has_protocol: bool,
}

impl Terms {
    fn of(state: &CommonState) -> Self {
        let is_new = state.protocol_version() == Some(ProtocolVersion::TLSv1_3);
        Self {
            version: if is_new { Version::Tls13 } else { Version::Tls12 },
            suite: state.negotiated_cipher_suite().map(|suite| suite.suite()),
            is_resumed: state.handshake_kind() == Some(HandshakeKind::Resumed),
            has_protocol: state.alpn_protocol().is_some(),
        }
    }
}

impl fmt::Display for Terms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suite = self.suite.and_then(|suite| suite.as_str()).unwrap_or_default();
        let cipher = suite.trim_start_matches("TLS13_").trim_start_matches("TLS_");
        write!(f, "TLS {}, {cipher}", self.version)
    }
}

pub(crate) enum Party {
    Client(UnbufferedClientConnection),
    Server(UnbufferedServerConnection),
}

pub(crate) struct Handshake {
    party: Party,
    /// How many of the bytes that were not used up rustls has seen.
    offered: usize,
}

/// What rustls needs next.
enum Need {
    AnotherCall,
    AnotherRecord,
    Nothing,
}

impl Handshake {
    pub(crate) fn new(party: Party) -> Self {
        Self { party, offered: 0 }
    }

    /// Returns the bytes used up, and whether it is done. rustls gets one record at a time, so that
    /// it takes none that follows the handshake.
    pub(crate) fn advance(
        &mut self,
        input: &mut [u8],
        output: &mut Vec<u8>,
    ) -> Result<(usize, bool), Failure> {
        let mut used = 0;
        loop {
            let (discard, need) = self.call(&mut input[used..used + self.offered], output);
            (used, self.offered) = (used + discard, self.offered - discard);
            match need.inspect_err(|_| self.give_alert(output))? {
                Need::AnotherCall => {}
                Need::Nothing => return Ok((used, true)),
                Need::AnotherRecord => match record::length(&input[used + self.offered..])? {
                    None => return Ok((used, false)),
                    Some(length) if self.offered < MOST_PENDING_BYTES => self.offered += length,
                    Some(_) => return Err(Failure::new("a message is too long")),
                },
            }
        }
    }

    fn call(&mut self, input: &mut [u8], output: &mut Vec<u8>) -> (usize, Result<Need, Failure>) {
        match &mut self.party {
            Party::Client(client) => follow(client.process_tls_records(input), output),
            Party::Server(server) => follow(server.process_tls_records(input), output),
        }
    }

    /// What tells the peer of an error comes after all else that rustls had ready.
    fn give_alert(&mut self, output: &mut Vec<u8>) {
        while match &self.party {
            Party::Client(client) => client.wants_write(),
            Party::Server(server) => server.wants_write(),
        } {
            drop(self.call(&mut [], output));
        }
    }

    pub(crate) fn finish(self) -> Result<(Terms, ExtractedSecrets, Schedule), Failure> {
        Ok(match self.party {
            Party::Client(client) => {
                let terms = Terms::of(&client);
                let (secrets, rest) = client.dangerous_into_kernel_connection()?;
                (terms, secrets, Schedule::Client(rest))
            }
            Party::Server(server) => {
                let terms = Terms::of(&server);
                let (secrets, rest) = server.dangerous_into_kernel_connection()?;
                (terms, secrets, Schedule::Server(rest))
            }
        })
    }
}

fn follow<Data>(
    status: UnbufferedStatus<Data>,
    output: &mut Vec<u8>,
) -> (usize, Result<Need, Failure>) {
    let need = status.state.map_err(Failure::from).and_then(|state| match state {
        ConnectionState::EncodeTlsData(mut flight) => {
            let start = output.len();
            while let Err(EncodeError::InsufficientSize(size)) = flight.encode(&mut output[start..])
            {
                output.resize(start + size.required_size, 0);
            }
            Ok(Need::AnotherCall)
        }
        ConnectionState::TransmitTlsData(sent) => {
            sent.done();
            Ok(Need::AnotherCall)
        }
        ConnectionState::BlockedHandshake => Ok(Need::AnotherRecord),
        ConnectionState::WriteTraffic(_) => Ok(Need::Nothing),
        _ => Err(Failure::new("the server broke it off")),
    });
    (status.discard, need)
}

/// What rustls keeps after a handshake: the way to the next keys, and to the store of tickets.
pub(crate) enum Schedule {
    Client(KernelConnection<ClientConnectionData>),
    Server(KernelConnection<ServerConnectionData>),
}

type Secrets = (u64, ConnectionTrafficSecrets);

impl Schedule {
    pub(crate) fn next_for_sealing(&mut self) -> Result<Secrets, Failure> {
        Ok(match self {
            Self::Client(client) => client.update_tx_secret()?,
            Self::Server(server) => server.update_tx_secret()?,
        })
    }

    pub(crate) fn next_for_opening(&mut self) -> Result<Secrets, Failure> {
        Ok(match self {
            Self::Client(client) => client.update_rx_secret()?,
            Self::Server(server) => server.update_rx_secret()?,
        })
    }

    pub(crate) fn keep_ticket(&mut self, ticket: &[u8]) -> Result<(), Failure> {
        match self {
            Self::Client(client) => Ok(client.handle_new_session_ticket(ticket)?),
            Self::Server(_) => Err(Failure::new("a client sent a ticket")),
        }
    }
}
