//! The simulated server's ear: from a client's bytes to its requests, in any protocol.

use std::collections::BTreeMap;

use tls::Channel;

use super::{Conditions, Delivery, Seen};
use crate::http2::frames::{self, *};
use crate::sys::hpack::Decoder;

#[derive(Default)]
pub(super) struct Heard {
    pub(super) requests: Vec<Seen>,
    /// What the protocols themselves answer.
    pub(super) owed: Vec<Delivery>,
}

pub(super) struct Listener {
    channel: Option<Channel>,
    records: Vec<u8>,
    plaintext: Vec<u8>,
    streams: Option<Streams>,
}

struct Streams {
    /// Sent once the preface has come.
    settings: Option<Vec<u8>>,
    reader: Reader,
    decoder: Decoder,
    /// Each request that is not whole, and whether its head ended it.
    open: BTreeMap<u32, (Seen, bool)>,
}

impl Listener {
    pub(super) fn new(channel: Option<Channel>, http2: Option<&Conditions>) -> Self {
        let streams = http2.map(|conditions| {
            let given = [(3, conditions.streams), (4, conditions.window)].into_iter();
            let given = given
                .filter_map(|(name, value)| Some([&[0, name][..], &value?.to_be_bytes()].concat()));
            let settings = Some(given.flatten().collect());
            Streams {
                settings,
                reader: Reader::default(),
                decoder: Decoder::new(),
                open: BTreeMap::new(),
            }
        });
        Self { channel, records: Vec::new(), plaintext: Vec::new(), streams }
    }

    pub(super) fn seal(&mut self, bytes: Vec<u8>) -> Vec<u8> {
        let Some(channel) = &mut self.channel else { return bytes };
        let mut records = Vec::new();
        channel.seal(&bytes, &mut records).map(|()| records).unwrap()
    }

    pub(super) fn hear(&mut self, bytes: &[u8]) -> Heard {
        let mut heard = Heard::default();
        if let Some(channel) = &mut self.channel {
            let mut flight = Vec::new();
            self.records.extend(bytes);
            let opened = channel.open(&mut self.records, &mut flight).unwrap_or_default();
            self.plaintext.extend(self.records.drain(..opened.used).take(opened.plaintext));
            heard.owed.extend((!flight.is_empty()).then_some(Delivery::Handshake(flight)));
        } else {
            self.plaintext.extend(bytes);
        }
        if let Some(streams) = &mut self.streams {
            streams.hear(&mut self.plaintext, &mut heard);
            return heard;
        }
        while let Some(end) = self.plaintext.windows(4).position(|bytes| bytes == b"\r\n\r\n") {
            let head = String::from_utf8(self.plaintext.drain(..end + 4).collect()).unwrap();
            let path = head.split(' ').nth(1).unwrap().to_owned();
            heard.requests.push(Seen { path, head, ..Seen::default() });
        }
        heard
    }
}

impl Streams {
    fn hear(&mut self, plaintext: &mut Vec<u8>, heard: &mut Heard) {
        let mut owed = Vec::new();
        if let Some(settings) = self.settings.take_if(|_| plaintext.starts_with(PREFACE)) {
            plaintext.drain(..PREFACE.len());
            frames::write(&mut owed, SETTINGS, 0, 0, &settings);
        } else if self.settings.is_some() {
            return;
        }
        let mut input = &std::mem::take(plaintext)[..];
        while let Some(frame) = self.reader.next(&mut input).unwrap() {
            let stream = frame.stream;
            let (seen, is_ended) = self.open.entry(stream).or_default();
            match frame.kind {
                HEADERS | CONTINUATION => {
                    let is_sound = self.decoder.decode(
                        frame.payload,
                        frame.has(END_HEADERS),
                        |name, value| {
                            let [name, value] = [name, value].map(String::from_utf8_lossy);
                            seen.head += &format!("{name}: {value}\n");
                            seen.path.extend((name == ":path").then_some(value));
                        },
                    );
                    assert!(is_sound);
                }
                DATA => {
                    seen.body.extend(frame.payload);
                    for id in [0, stream] {
                        frames::write(
                            &mut owed,
                            WINDOW_UPDATE,
                            0,
                            id,
                            &(frame.length as u32).to_be_bytes(),
                        );
                    }
                }
                _ => continue,
            }
            *is_ended |= frame.has(END_STREAM);
            if *is_ended && (frame.kind == DATA || frame.has(END_HEADERS)) {
                heard.requests.push(Seen { stream, ..std::mem::take(seen) });
            }
        }
        heard.owed.extend((!owed.is_empty()).then_some(Delivery::Bytes(owed)));
    }
}
