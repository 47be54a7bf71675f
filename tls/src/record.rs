//! Records under an AEAD: RFC 8446, section 5, and for TLS 1.2, RFCs 5288 and 7905.

use ring::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use rustls::ConnectionTrafficSecrets;

use crate::{Failure, Version};

pub(crate) const ALERT: u8 = 21;
pub(crate) const HANDSHAKE: u8 = 22;
pub(crate) const DATA: u8 = 23;
const KINDS: std::ops::RangeInclusive<u8> = 20..=DATA;

pub(crate) const MOST_PLAINTEXT: usize = 16 << 10;
const MOST_CIPHERTEXT: usize = MOST_PLAINTEXT + 2048;
const HEADER: usize = 5;
const TAG: usize = 16;
/// With AES-GCM in TLS 1.2, a record carries the rest of its nonce.
pub(crate) const SALT: usize = 4;

/// The length of the record that `input` begins with, once it is whole.
#[inline]
pub(crate) fn length(input: &[u8]) -> Result<Option<usize>, Failure> {
    match *input {
        [b'H' | b'<', ..] => Err(Failure::new("the server answered in plain HTTP; use http://")),
        [kind, ..] if !KINDS.contains(&kind) => Err(Failure::new("what came is not TLS")),
        [_, _, _, high, low, ..] => match usize::from(u16::from_be_bytes([high, low])) {
            length @ ..=MOST_CIPHERTEXT => Ok(Some(HEADER + length).filter(|&n| n <= input.len())),
            _ => Err(Failure::new("a record is too long")),
        },
        _ => Ok(None),
    }
}

/// One direction's key, and its count of records.
pub(crate) struct Key {
    pub(crate) version: Version,
    pub(crate) sequence: u64,
    pub(crate) iv: [u8; aead::NONCE_LEN],
    /// AES-GCM's key, which a kernel can take over. Empty for another cipher.
    pub(crate) gcm_key: Vec<u8>,
    cipher: LessSafeKey,
}

impl Key {
    pub(crate) fn new(
        version: Version,
        (sequence, secrets): (u64, ConnectionTrafficSecrets),
    ) -> Result<Self, Failure> {
        let unknown = || Failure::new("the cipher is unknown");
        let (algorithm, key, iv) = match secrets {
            ConnectionTrafficSecrets::Aes128Gcm { key, iv } => (&aead::AES_128_GCM, key, iv),
            ConnectionTrafficSecrets::Aes256Gcm { key, iv } => (&aead::AES_256_GCM, key, iv),
            ConnectionTrafficSecrets::Chacha20Poly1305 { key, iv } => {
                (&aead::CHACHA20_POLY1305, key, iv)
            }
            _ => return Err(unknown()),
        };
        let is_gcm = *algorithm != aead::CHACHA20_POLY1305;
        let cipher = UnboundKey::new(algorithm, key.as_ref()).map_err(|_| unknown())?;
        Ok(Self {
            version,
            sequence,
            iv: iv.as_ref().try_into().map_err(|_| unknown())?,
            gcm_key: if is_gcm { key.as_ref().into() } else { Vec::new() },
            cipher: LessSafeKey::new(cipher),
        })
    }

    fn nonce(&self) -> [u8; aead::NONCE_LEN] {
        let mut nonce = self.iv;
        nonce[SALT..].iter_mut().zip(self.sequence.to_be_bytes()).for_each(|(a, b)| *a ^= b);
        nonce
    }

    /// How much of the nonce a record carries.
    fn explicit_bytes(&self) -> usize {
        let has_some = self.version == Version::Tls12 && !self.gcm_key.is_empty();
        if has_some { aead::NONCE_LEN - SALT } else { 0 }
    }

    /// What is authenticated along with a record: its header, or in TLS 1.2 its number and the
    /// header that it would have in the clear.
    fn additional<'a>(
        &self,
        header: &[u8],
        plaintext_bytes: usize,
        room: &'a mut [u8; 13],
    ) -> Aad<&'a [u8]> {
        room[8..].copy_from_slice(&header[..HEADER]);
        if self.version == Version::Tls13 {
            return Aad::from(&room[8..]);
        }
        room[..8].copy_from_slice(&self.sequence.to_be_bytes());
        room[11..].copy_from_slice(&(plaintext_bytes as u16).to_be_bytes());
        Aad::from(room)
    }

    /// Adds a record of up to [`MOST_PLAINTEXT`] bytes to `output`.
    pub(crate) fn seal(&mut self, kind: u8, plaintext: &[u8], output: &mut Vec<u8>) {
        let (nonce, explicit) = (self.nonce(), self.explicit_bytes());
        let hidden_kind = (self.version == Version::Tls13).then_some(kind);
        let length = explicit + plaintext.len() + usize::from(hidden_kind.is_some()) + TAG;
        let [high, low] = (length as u16).to_be_bytes();
        let header = [hidden_kind.map_or(kind, |_| DATA), 3, 3, high, low];
        output.reserve(HEADER + length);
        output.extend_from_slice(&header);
        output.extend_from_slice(&nonce[nonce.len() - explicit..]);
        let start = output.len();
        output.extend_from_slice(plaintext);
        output.extend(hidden_kind);
        let room = &mut [0; 13];
        let tag = self.cipher.seal_in_place_separate_tag(
            Nonce::assume_unique_for_key(nonce),
            self.additional(&header, plaintext.len(), room),
            &mut output[start..],
        );
        output.extend_from_slice(tag.expect("only gigabytes are too long to seal").as_ref());
        self.sequence += 1;
    }

    /// Opens the whole record that `buffer` has from `start` on, and leaves the plaintext at the
    /// front of `buffer`, in the same pass. Returns its kind and length.
    pub(crate) fn open(&mut self, buffer: &mut [u8], start: usize) -> Result<(u8, usize), Failure> {
        let damaged = || Failure::new("a record does not decrypt");
        let (mut nonce, explicit, room) = (self.nonce(), self.explicit_bytes(), &mut [0; 13]);
        let (kind, payload) = (buffer[start], start + HEADER + explicit);
        let length = buffer.len().checked_sub(payload + TAG).ok_or_else(damaged)?;
        nonce[aead::NONCE_LEN - explicit..].copy_from_slice(&buffer[start + HEADER..payload]);
        let additional = self.additional(&buffer[start..], length, room);
        let nonce = Nonce::assume_unique_for_key(nonce);
        let plaintext =
            self.cipher.open_within(nonce, additional, buffer, payload..).map_err(|_| damaged())?;
        self.sequence += 1;
        if self.version == Version::Tls12 {
            return Ok((kind, length));
        }
        // The kind comes last, before any padding.
        let end = plaintext.iter().rposition(|&byte| byte != 0).ok_or_else(damaged)?;
        Ok((plaintext[end], end))
    }
}
