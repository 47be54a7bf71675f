//! The `[[server]]` tables. A list for any setting makes a server for each value.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, IntoDeserializer, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use server_variants::{Advice, Arch, Listeners, SendMethod, Variant};
use strum::VariantNames;
use trial::units::Size;
use trial::{Error, Result};

use crate::spec::server::{Outside, Preset, Server};

const MOST_FROM_ONE_TABLE: usize = 1000;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ServerTable {
    arch: Sweep<Kind>,
    send: Sweep<SendMethod>,
    workers: Sweep<usize>,
    readers: Sweep<usize>,
    listeners: Sweep<Listeners>,
    connections: Sweep<usize>,
    accept_batch: Sweep<usize>,
    backlog: Sweep<u16>,
    open_files: Sweep<usize>,
    socket_buffer: Sweep<Size>,
    advice: Sweep<Advice>,
    read_ahead: Sweep<Size>,
    /// In place of a preset's usual program.
    program: Option<String>,
    command: Option<String>,
    name: Option<String>,
}

/// The variants so far, and the names of the settings that were given.
struct Product(Vec<Variant>, Vec<&'static str>);

impl Product {
    fn times<T: Copy>(
        mut self,
        name: &'static str,
        Sweep(values): &Sweep<T>,
        set: fn(&mut Variant, T),
    ) -> Self {
        if !values.is_empty() {
            let with = |variant: &Variant, value| {
                let mut variant = variant.clone();
                set(&mut variant, value);
                variant
            };
            let all = self
                .0
                .iter()
                .flat_map(|variant| values.iter().map(move |&value| with(variant, value)));
            self.0 = all.take(MOST_FROM_ONE_TABLE + 1).collect();
            self.1.push(name);
        }
        self
    }
}

impl ServerTable {
    pub(super) fn servers(&self) -> Result<Vec<Server>> {
        let Product(variants, given) = Product(vec![Variant::default()], Vec::new())
            .times("send", &self.send, |variant, send| variant.send = send)
            .times("workers", &self.workers, |variant, count| variant.workers = Some(count))
            .times("readers", &self.readers, |variant, count| variant.readers = Some(count))
            .times("listeners", &self.listeners, |variant, how| variant.listeners = Some(how))
            .times("connections", &self.connections, |variant, cap| variant.connections = Some(cap))
            .times("accept_batch", &self.accept_batch, |variant, count| {
                variant.accept_batch = Some(count)
            })
            .times("backlog", &self.backlog, |variant, length| variant.backlog = Some(length))
            .times("open_files", &self.open_files, |variant, count| {
                variant.open_files = Some(count)
            })
            .times("socket_buffer", &self.socket_buffer, |variant, size| {
                variant.socket_buffer = Some(size)
            })
            .times("read_ahead", &self.read_ahead, |variant, size| variant.read_ahead = Some(size))
            .times("advice", &self.advice, |variant, advice| variant.advice = Some(advice));
        let refuse = |rule: &str| Err(Error::input(rule));
        match (&self.command, &self.arch.0[..]) {
            (Some(line), []) if given.is_empty() && self.program.is_none() => {
                Ok(vec![Server::Outside(Outside::command(line, self.name.clone())?)])
            }
            (Some(_), _) => {
                refuse("a command has its settings in its own line; leave out all else but name")
            }
            (None, []) => refuse("`arch` is missing; add it, or a `command`"),
            _ if self.name.is_some() => refuse("only a command has a name; leave it out"),
            (None, kinds) if kinds.len() * variants.len() > MOST_FROM_ONE_TABLE => refuse(
                &format!("these lists make over {MOST_FROM_ONE_TABLE} servers; shorten them"),
            ),
            (None, kinds) => {
                let all = kinds
                    .iter()
                    .flat_map(|&kind| variants.iter().map(move |variant| (kind, variant.clone())));
                all.map(|(kind, variant)| self.server(kind, variant, &given)).collect()
            }
        }
    }

    fn server(&self, kind: Kind, mut variant: Variant, given: &[&str]) -> Result<Server> {
        match kind {
            Kind::Own(_) if self.program.is_some() => {
                Err(Error::input("only nginx, lighttpd and apache have a program; leave it out"))
            }
            Kind::Own(arch) => {
                variant.arch = arch;
                if self.send.0.is_empty() {
                    variant.send = arch.usual_send();
                }
                variant.check().map(|()| Server::Own(variant))
            }
            Kind::Preset(preset) => {
                preset.check(&variant, given)?;
                Ok(Server::Outside(Outside::Preset {
                    preset,
                    program: self.program.clone(),
                    settings: variant,
                }))
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Own(Arch),
    Preset(Preset),
}

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let word = String::deserialize(deserializer)?;
        word.parse().map(Self::Own).or(word.parse().map(Self::Preset)).map_err(|_| {
            let known = [Arch::VARIANTS, Preset::VARIANTS].concat().join("`, `");
            de::Error::custom(format_args!("unknown variant `{word}`, expected one of `{known}`"))
        })
    }
}

/// One value or a list of them. Empty if the key is left out.
#[derive(Clone, Debug)]
struct Sweep<T>(Vec<T>);

impl<T> Default for Sweep<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Sweep<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OneOrMore(PhantomData)).map(Self)
    }
}

struct OneOrMore<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for OneOrMore<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a word or a whole number, or a list of at least one")
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Vec<T>, E> {
        T::deserialize(word.into_deserializer()).map(|one| vec![one])
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Vec<T>, E> {
        T::deserialize(number.into_deserializer()).map(|one| vec![one])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<T>, A::Error> {
        let values = Vec::deserialize(SeqAccessDeserializer::new(list))?;
        if values.is_empty() { Err(de::Error::invalid_length(0, &self)) } else { Ok(values) }
    }
}
