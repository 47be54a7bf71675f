//! The `[[server]]` tables. A list for any setting makes a server for each value.

mod command;
mod config;
mod dialects;
mod packing;
mod preflight;
mod sweep;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use agent::spec::Bases;
use agent::spec::server::{Outside, Preset, Server};
use serde::{Deserialize, Deserializer, Serialize, de};
use server_variants::{Advice, Arch, Listeners, SendMethod, Tls, Variant};
use strum::VariantNames;
use trial::units::Size;
use trial::{Error, Result};

pub(super) use dialects::server_of;
pub(super) use preflight::try_servers;

use sweep::Sweep;

const MOST_FROM_ONE_TABLE: usize = 1000;
pub(super) const NO_HTTP2: &str =
    "only nginx serves HTTP/2 as it is; choose that `arch`, or give a `config` or a `command`";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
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
    tls: Sweep<Tls>,
    /// A preset's configuration, in place of the one that coldserve writes.
    config: Option<PathBuf>,
    /// Which of a configuration's own ports takes the load.
    port: Option<u16>,
    /// What else a configuration or a command needs.
    files: Vec<PathBuf>,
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
    /// An event loop with sendfile.
    pub(super) fn usual() -> Self {
        Self {
            arch: Sweep(vec![Kind::Own(Arch::Event)]),
            send: Sweep(vec![SendMethod::SendfileNonblocking]),
            ..Self::default()
        }
    }

    /// A thread for each connection, which keeps as many CPUs busy as there are.
    pub(super) fn threaded() -> Self {
        Self {
            arch: Sweep(vec![Kind::Own(Arch::Thread)]),
            send: Sweep(vec![SendMethod::SendfileBlocking]),
            ..Self::default()
        }
    }

    /// The usual one, and then each way of sending and of keeping descriptors that is worth a try.
    pub(super) fn worth_trying() -> Self {
        let kept = Variant::default().parameters()["open_files"].parse().unwrap_or(1);
        Self {
            send: Sweep(vec![
                SendMethod::SendfileNonblocking,
                SendMethod::ReadWrite,
                SendMethod::Mmap,
            ]),
            open_files: Sweep(vec![kept, 0]),
            ..Self::usual()
        }
    }

    pub(super) fn preset(preset: Preset) -> Self {
        Self { arch: Sweep(vec![Kind::Preset(preset)]), ..Self::usual() }
    }

    pub(super) fn configured(preset: Preset, config: PathBuf, port: Option<u16>) -> Self {
        Self {
            arch: Sweep(vec![Kind::Preset(preset)]),
            config: Some(config),
            port,
            ..Self::default()
        }
    }

    /// `http2` tells what the load speaks.
    pub(super) fn servers(&self, bases: &Bases, http2: bool) -> Result<Vec<Server>> {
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
            .times("advice", &self.advice, |variant, advice| variant.advice = Some(advice))
            .times("tls", &self.tls, |variant, tls| variant.tls = tls);
        let refuse = |rule: &str| Err(Error::input(rule));
        // In a user's own text, `tls` sets nothing, and only tells how that listens.
        let (sets_nothing, tls) =
            (given.iter().all(|&name| name == "tls") && variants.len() == 1, variants[0].tls);
        let outside = |server: Result<Outside>| Ok(vec![Server::Outside(server?.checked()?)]);
        match (&self.command, &self.config, &self.arch.0[..]) {
            (_, None, _) if self.port.is_some() => refuse("only a config has a port; leave it out"),
            (Some(line), None, []) if sets_nothing && self.program.is_none() => {
                outside(command::read(line, self, tls, bases))
            }
            (Some(_), ..) => refuse(
                "a command has its settings in its own line; leave out all else but name, files and one tls",
            ),
            (None, _, []) => refuse("`arch` is missing; add it, or a `command`"),
            _ if self.name.is_some() => refuse("only a command has a name; leave it out"),
            (_, Some(path), &[Kind::Preset(preset)]) if sets_nothing => {
                outside(config::read(path, preset, self, tls, bases))
            }
            (_, Some(_), [Kind::Preset(_)]) => refuse(
                "a config has its settings in itself; leave out all else but program, files, port and one tls",
            ),
            (_, Some(_), _) => refuse("a config is for one `arch`: nginx, lighttpd or apache"),
            _ if !self.files.is_empty() => {
                refuse("files are for a config or a command; leave them out")
            }
            (.., kinds) if kinds.len() * variants.len() > MOST_FROM_ONE_TABLE => refuse(&format!(
                "these lists make over {MOST_FROM_ONE_TABLE} servers; shorten them"
            )),
            (.., kinds) => {
                let mut servers = Vec::new();
                for (&kind, variant) in
                    kinds.iter().flat_map(|kind| variants.iter().map(move |one| (kind, one)))
                {
                    let server = self.server(kind, variant.clone(), &given, http2)?;
                    // TLS in user space makes all ways of sending one.
                    if variant.tls != Tls::User || !servers.contains(&server) {
                        servers.push(server);
                    }
                }
                Ok(servers)
            }
        }
    }

    fn server(
        &self,
        kind: Kind,
        mut variant: Variant,
        given: &[&str],
        http2: bool,
    ) -> Result<Server> {
        if let (Kind::Own(arch), []) = (kind, &self.send.0[..]) {
            variant.send = arch.usual_send();
        }
        variant.send = variant.tls.turns(variant.send);
        match kind {
            Kind::Own(_) | Kind::Preset(Preset::Lighttpd | Preset::Apache) if http2 => {
                Err(Error::input(NO_HTTP2))
            }
            Kind::Own(_) if self.program.is_some() => {
                Err(Error::input("only nginx, lighttpd and apache have a program; leave it out"))
            }
            Kind::Own(arch) => {
                variant.arch = arch;
                variant.check().map(|()| Server::Own(variant))
            }
            Kind::Preset(preset) => {
                preset.check(&variant, given)?;
                let program = self.program.clone();
                Ok(Server::Outside(Outside::Preset { preset, program, settings: variant, http2 }))
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(untagged)]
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
