//! One connection's TLS, from its hello to its last record.

use std::io;
use std::net::TcpStream;

use rustls::AlertDescription;

use crate::handshake::{Handshake, Party, Schedule};
use crate::record::{self, ALERT, DATA, HANDSHAKE, Key, MOST_PLAINTEXT};
use crate::{Failure, Terms, Version, sys};

const HELLO_REQUEST: u8 = 0;
const NEW_SESSION_TICKET: u8 = 4;
const KEY_UPDATE: u8 = 24;
const LONGEST_MESSAGE: usize = 128 << 10;
/// AES-GCM wears out after so many. Only TLS 1.3 can change its key.
const RECORDS_PER_KEY: u64 = 1 << 24;
const CLOSE_NOTIFY: [u8; 2] = [1, 0];

pub struct Channel(State);

enum State {
    ShakingHands(Box<Handshake>),
    Open(Box<Records>),
    Failed(Failure),
}

/// What came of some input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Opened {
    /// So many bytes at its front are now plaintext.
    pub plaintext: usize,
    /// The bytes after these must be offered again as they now are, with more behind them.
    pub used: usize,
    /// The peer has closed, or has failed after that plaintext, which the next call tells.
    pub is_last: bool,
}

impl Channel {
    pub(crate) fn new(party: Party) -> Self {
        Self(State::ShakingHands(Box::new(Handshake::new(party))))
    }

    /// `None` until the handshake is done.
    #[inline]
    pub fn terms(&self) -> Option<Terms> {
        if let State::Open(records) = &self.0 { Some(records.terms) } else { None }
    }

    /// Takes the whole records of `input`, in place. What the peer is owed is added to `output`.
    pub fn open(&mut self, input: &mut [u8], output: &mut Vec<u8>) -> Result<Opened, Failure> {
        let mut opened = Opened::default();
        let Err(failure) = self.take(input, output, &mut opened) else { return Ok(opened) };
        self.0 = State::Failed(failure.clone());
        if opened.plaintext == 0 { Err(failure) } else { Ok(Opened { is_last: true, ..opened }) }
    }

    fn take(
        &mut self,
        input: &mut [u8],
        output: &mut Vec<u8>,
        opened: &mut Opened,
    ) -> Result<(), Failure> {
        match &mut self.0 {
            State::Failed(failure) => Err(failure.clone()),
            State::Open(records) => records.take(input, opened),
            State::ShakingHands(handshake) => {
                let is_done;
                (opened.used, is_done) = handshake.advance(input, output)?;
                let meanwhile = || State::Failed(Failure(String::new()));
                if is_done
                    && let State::ShakingHands(done) = std::mem::replace(&mut self.0, meanwhile())
                {
                    self.0 = State::Open(Records::after(*done)?.into());
                    return self.take(input, output, opened);
                }
                Ok(())
            }
        }
    }

    fn records(&mut self) -> Result<&mut Records, Failure> {
        match &mut self.0 {
            State::Open(records) => Ok(records),
            State::Failed(failure) => Err(failure.clone()),
            State::ShakingHands(_) => Err(Failure::new("the handshake is not done")),
        }
    }

    /// Adds records of `plaintext` to `output`.
    pub fn seal(&mut self, plaintext: &[u8], output: &mut Vec<u8>) -> Result<(), Failure> {
        let records = self.records()?;
        let is_worn = records.sealer()?.sequence >= RECORDS_PER_KEY;
        if records.owes_update || is_worn && records.terms.version == Version::Tls13 {
            records.update_key(false, output)?;
        }
        let sealer = records.sealer()?;
        plaintext.chunks(MOST_PLAINTEXT).for_each(|piece| sealer.seal(DATA, piece, output));
        Ok(())
    }

    /// From now on, the kernel seals whatever is sent on `socket`. All output must have been sent.
    pub fn hand_to_kernel(&mut self, socket: &TcpStream) -> io::Result<()> {
        let records = self.records().map_err(io::Error::other)?;
        if records.owes_update {
            return Err(io::Error::other("the kernel's key cannot be changed"));
        }
        records.sealer.take().map_or(Ok(()), |key| sys::seal_in_kernel(socket, &key))
    }

    /// Adds the alert that tells the peer that nothing was cut off, unless the kernel has the key.
    pub fn seal_goodbye(&mut self, output: &mut Vec<u8>) {
        if let Ok(sealer) = self.records().and_then(Records::sealer) {
            sealer.seal(ALERT, &CLOSE_NOTIFY, output);
        }
    }

    /// Sends that alert. All output must have been sent. Only `WouldBlock` is worth another try:
    /// the kernel may then still hold the end of a record, which a shutdown would lose.
    pub fn say_goodbye(&mut self, socket: &TcpStream) -> io::Result<()> {
        if self.records().is_ok_and(|records| records.sealer.is_none()) {
            return sys::send_at_once(socket, &CLOSE_NOTIFY, Some(ALERT));
        }
        let mut record = Vec::new();
        self.seal_goodbye(&mut record);
        // A client that misses this still has each reply's length.
        let _ = sys::send_at_once(socket, &record, None);
        Ok(())
    }

    #[cfg(test)]
    pub(crate) fn ask_for_new_keys(&mut self, output: &mut Vec<u8>) -> Result<(), Failure> {
        self.records()?.update_key(true, output)
    }
}

struct Records {
    terms: Terms,
    opener: Key,
    /// `None` once the kernel has it.
    sealer: Option<Key>,
    schedule: Schedule,
    /// A handshake message whose end has not arrived.
    message: Vec<u8>,
    owes_update: bool,
    is_closed: bool,
}

impl Records {
    fn after(handshake: Handshake) -> Result<Self, Failure> {
        let (terms, secrets, schedule) = handshake.finish()?;
        Ok(Self {
            terms,
            opener: Key::new(terms.version, secrets.rx)?,
            sealer: Some(Key::new(terms.version, secrets.tx)?),
            schedule,
            message: Vec::new(),
            owes_update: false,
            is_closed: false,
        })
    }

    fn sealer(&mut self) -> Result<&mut Key, Failure> {
        self.sealer.as_mut().ok_or_else(|| Failure::new("the kernel has the key"))
    }

    fn take(&mut self, input: &mut [u8], opened: &mut Opened) -> Result<(), Failure> {
        while !self.is_closed
            && let Some(length) = record::length(&input[opened.used..])?
        {
            let rest = &mut input[opened.plaintext..opened.used + length];
            let (kind, bytes) = self.opener.open(rest, opened.used - opened.plaintext)?;
            opened.used += length;
            match (kind, &rest[..bytes]) {
                (DATA, _) => opened.plaintext += bytes,
                (HANDSHAKE, piece) => self.take_messages(piece)?,
                (ALERT, [_, 0]) => self.is_closed = true,
                (ALERT, &[_, alert]) => match AlertDescription::from(alert) {
                    // It only announces the close.
                    AlertDescription::UserCanceled => {}
                    alert => return Err(rustls::Error::AlertReceived(alert).into()),
                },
                _ => return Err(Failure::new("a record is of an unknown kind")),
            }
        }
        opened.is_last = self.is_closed;
        Ok(())
    }

    fn take_messages(&mut self, piece: &[u8]) -> Result<(), Failure> {
        self.message.extend_from_slice(piece);
        while let [kind, a, b, c, rest @ ..] = &self.message[..]
            && let Some(body) = rest.get(..u32::from_be_bytes([0, *a, *b, *c]) as usize)
        {
            match (self.terms.version, *kind, body) {
                (Version::Tls13, NEW_SESSION_TICKET, _) => self.schedule.keep_ticket(body)?,
                (Version::Tls13, KEY_UPDATE, &[wants_ours]) => {
                    self.opener = Key::new(Version::Tls13, self.schedule.next_for_opening()?)?;
                    self.owes_update |= wants_ours == 1;
                }
                // A client may ignore a wish to renegotiate.
                (Version::Tls12, HELLO_REQUEST, []) => {}
                _ => return Err(Failure::new("a handshake message came after the handshake")),
            }
            self.message.drain(..4 + body.len());
        }
        let is_bounded = self.message.len() <= LONGEST_MESSAGE;
        is_bounded.then_some(()).ok_or_else(|| Failure::new("a message is too long"))
    }

    fn update_key(&mut self, wants_theirs: bool, output: &mut Vec<u8>) -> Result<(), Failure> {
        self.sealer()?.seal(HANDSHAKE, &[KEY_UPDATE, 0, 0, 1, wants_theirs.into()], output);
        self.sealer = Some(Key::new(Version::Tls13, self.schedule.next_for_sealing()?)?);
        self.owes_update = false;
        Ok(())
    }
}

/// It shows no keys.
impl std::fmt::Debug for Channel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Channel").field(&self.terms()).finish()
    }
}
