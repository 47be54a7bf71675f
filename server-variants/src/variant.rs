use serde::{Deserialize, Serialize};
use trial::units::Size;
use trial::{Error, Facts, Result};

use crate::{Advice, Arch, Listeners, SendMethod, Tls};

/// A blocking send or a disk read holds up its thread, so others must be there to go on.
const BLOCKING_LOOPS: usize = 16;
const POOL_THREADS: usize = 32;
const MOST_WORKERS: usize = 1024;
const OPEN_FILES: usize = 1000;
/// So that a flood of new connections cannot starve those already accepted.
const ACCEPT_BATCH: usize = 64;
/// The kernel cuts this down to its own limit.
const BACKLOG: u16 = u16::MAX;
/// Its pages must fit in 16 bits.
const MOST_READ_AHEAD: Size = Size(128 << 20);
const SOCKET_BUFFERS: std::ops::RangeInclusive<Size> = Size(4 << 10)..=Size(512 << 20);

/// One server. A setting that is `None` takes its default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub arch: Arch,
    pub send: SendMethod,
    /// Loops, processes, writers, helpers or the runtime's threads.
    pub workers: Option<usize>,
    /// Threads of `staged` that read requests.
    pub readers: Option<usize>,
    pub listeners: Option<Listeners>,
    /// With so many open, no more are accepted.
    pub connections: Option<usize>,
    pub accept_batch: Option<usize>,
    pub backlog: Option<u16>,
    /// Descriptors kept open between requests. With 0, each request opens its file.
    pub open_files: Option<usize>,
    /// `SO_SNDBUF`. By default the kernel tunes it.
    pub socket_buffer: Option<Size>,
    pub advice: Option<Advice>,
    /// In place of sendfile's own guess. Only FreeBSD has this.
    pub read_ahead: Option<Size>,
    #[serde(default, skip_serializing_if = "Tls::is_off")]
    pub tls: Tls,
}

impl Variant {
    pub fn new(arch: Arch, send: SendMethod) -> Self {
        Self { arch, send, ..Self::default() }
    }

    pub fn check(&self) -> Result<()> {
        let Self { arch, send, .. } = *self;
        if let Some(reason) = arch.refuses(send) {
            return Err(Error::input(format!(
                "`{arch}` cannot send with {send}: {reason}; `serve --list` shows the pairs"
            )));
        }
        if let Some(reason) = self.tls.refuses(arch, send) {
            return Err(Error::input(reason));
        }
        let given = [
            ("workers", self.workers.is_some()),
            ("readers", self.readers.is_some()),
            ("listeners", self.listeners.is_some()),
            ("accept_batch", self.accept_batch.is_some()),
            ("read_ahead", self.read_ahead.is_some()),
        ];
        if let Some((name, _)) = given.iter().find(|&&(name, given)| given && !self.has(name)) {
            return Err(Error::input(format!(
                "{name} means nothing to `{arch}` with {send}; leave it out"
            )));
        }
        for (name, value, most) in [
            ("workers", self.workers, MOST_WORKERS),
            ("readers", self.readers, MOST_WORKERS),
            ("connections", self.connections, 10_000_000),
            ("accept_batch", self.accept_batch, 1_000_000),
        ] {
            if value.is_some_and(|value| !(1..=most).contains(&value)) {
                return Err(Error::input(format!("{name} must be from 1 to {most}")));
            }
        }
        // A ring takes its place under the cap before a connection comes.
        if arch == Arch::Uring
            && self.connections.is_some()
            && self.listeners == Some(Listeners::Each)
        {
            return Err(Error::input(
                "under a cap on connections, the listeners of `uring` must be shared",
            ));
        }
        if self.read_ahead.is_some_and(|size| size > MOST_READ_AHEAD) {
            return Err(Error::input(format!("read_ahead must be at most {MOST_READ_AHEAD}")));
        }
        if self.socket_buffer.is_some_and(|size| !SOCKET_BUFFERS.contains(&size)) {
            let (least, most) = SOCKET_BUFFERS.into_inner();
            return Err(Error::input(format!("the socket buffer must be from {least} to {most}")));
        }
        Ok(())
    }

    fn has(&self, setting: &str) -> bool {
        match setting {
            "workers" => self.arch != Arch::Thread,
            "tls" => !self.tls.is_off(),
            "readers" => self.arch == Arch::Staged,
            "read_ahead" => {
                matches!(self.send, SendMethod::SendfileBlocking | SendMethod::SendfileNonblocking)
            }
            "listeners" => matches!(self.arch, Arch::Event | Arch::Symped | Arch::Uring),
            "accept_batch" => matches!(self.arch, Arch::Event | Arch::Symped | Arch::Offload),
            _ => true,
        }
    }

    /// Every setting that the architecture has, with defaults filled in. `auto` is the kernel's
    /// choice, or no limit.
    pub fn parameters(&self) -> Facts {
        let or_auto = |value: Option<String>| value.unwrap_or("auto".into());
        let settings = [
            ("arch", self.arch.to_string()),
            ("send", self.send.to_string()),
            ("workers", self.worker_count().to_string()),
            ("readers", self.reader_count().to_string()),
            ("listeners", self.listening().to_string()),
            ("connections", or_auto(self.connections.map(|cap| cap.to_string()))),
            ("accept_batch", self.accepts_per_turn().to_string()),
            ("backlog", self.queue_length().to_string()),
            ("open_files", self.descriptors_kept().to_string()),
            ("socket_buffer", or_auto(self.socket_buffer.map(|size| size.to_string()))),
            ("advice", self.advice.unwrap_or_default().to_string()),
            ("read_ahead", or_auto(self.read_ahead.map(|size| size.to_string()))),
            ("tls", self.tls.to_string()),
        ];
        let own = settings.into_iter().filter(|(name, _)| self.has(name));
        own.map(|(name, value)| (name.to_owned(), value)).collect()
    }

    pub(crate) fn worker_count(&self) -> usize {
        self.workers.unwrap_or(match self.arch {
            Arch::Staged | Arch::Offload => POOL_THREADS,
            Arch::Symped => BLOCKING_LOOPS,
            Arch::Event if self.sends_block() => BLOCKING_LOOPS,
            _ => 1,
        })
    }

    pub(crate) fn reader_count(&self) -> usize {
        self.readers.unwrap_or(1)
    }

    pub(crate) fn listening(&self) -> Listeners {
        let has_own =
            self.arch == Arch::Event || self.arch == Arch::Uring && self.connections.is_none();
        self.listeners.unwrap_or(if has_own { Listeners::Each } else { Listeners::Shared })
    }

    /// How many threads or processes accept connections.
    pub(crate) fn acceptors(&self) -> usize {
        if self.has("listeners") { self.worker_count() } else { 1 }
    }

    pub(crate) fn accepts_per_turn(&self) -> usize {
        self.accept_batch.unwrap_or(ACCEPT_BATCH)
    }

    pub(crate) fn queue_length(&self) -> u16 {
        self.backlog.unwrap_or(BACKLOG)
    }

    pub fn descriptors_kept(&self) -> usize {
        self.open_files.unwrap_or(OPEN_FILES)
    }

    /// Whether a send waits for room in the socket.
    pub(crate) fn sends_block(&self) -> bool {
        match self.send {
            SendMethod::SendfileBlocking => true,
            SendMethod::SendfileNonblocking => false,
            SendMethod::ReadWrite | SendMethod::Mmap => self.arch == Arch::Thread,
        }
    }
}
