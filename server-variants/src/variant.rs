use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray, VariantNames};
use trial::units::Size;
use trial::{Error, Facts, Result};

/// A blocking send holds up its whole loop, so others must be there to go on.
const BLOCKING_LOOPS: usize = 16;
const MOST_WORKERS: usize = 1024;
const OPEN_FILES: usize = 1000;
const SOCKET_BUFFERS: std::ops::RangeInclusive<Size> = Size(4 << 10)..=Size(512 << 20);

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Arch {
    /// Event loops that share a descriptor cache.
    #[default]
    Event,
    /// A thread for each connection.
    Thread,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum SendMethod {
    /// One call sends the whole file.
    SendfileBlocking,
    /// Each call sends what fits in the socket's buffer.
    #[default]
    SendfileNonblocking,
    /// Through a buffer of the server's.
    ReadWrite,
}

/// One server. A setting that is `None` takes its default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Variant {
    pub arch: Arch,
    #[serde(default)]
    pub send: SendMethod,
    /// Event loops.
    pub workers: Option<usize>,
    /// Descriptors kept open between requests. With 0, each request opens its file.
    pub open_files: Option<usize>,
    /// `SO_SNDBUF`. By default the kernel tunes it.
    pub socket_buffer: Option<Size>,
}

impl Variant {
    pub fn new(arch: Arch, send: SendMethod) -> Self {
        Self { arch, send, ..Self::default() }
    }

    pub fn check(&self) -> Result<()> {
        if self.arch == Arch::Thread && self.workers.is_some() {
            return Err(Error::input(
                "`thread` starts a thread for each connection; leave out workers",
            ));
        }
        if !(1..=MOST_WORKERS).contains(&self.loops()) {
            return Err(Error::input(format!("workers must be from 1 to {MOST_WORKERS}")));
        }
        if self.socket_buffer.is_some_and(|size| !SOCKET_BUFFERS.contains(&size)) {
            let (least, most) = SOCKET_BUFFERS.into_inner();
            return Err(Error::input(format!("the socket buffer must be from {least} to {most}")));
        }
        Ok(())
    }

    /// Every setting, with defaults filled in.
    pub fn parameters(&self) -> Facts {
        let socket_buffer = self.socket_buffer.map_or("auto".into(), |size| size.to_string());
        let settings = [
            ("arch", self.arch.to_string()),
            ("send", self.send.to_string()),
            ("open_files", self.descriptors_kept().to_string()),
            ("socket_buffer", socket_buffer),
        ];
        let workers = (self.arch == Arch::Event).then(|| ("workers", self.loops().to_string()));
        settings.into_iter().chain(workers).map(|(name, value)| (name.to_owned(), value)).collect()
    }

    pub(crate) fn loops(&self) -> usize {
        let blocks = self.arch == Arch::Event && self.send == SendMethod::SendfileBlocking;
        self.workers.unwrap_or(if blocks { BLOCKING_LOOPS } else { 1 })
    }

    pub(crate) fn descriptors_kept(&self) -> usize {
        self.open_files.unwrap_or(OPEN_FILES)
    }

    /// Whether a send waits for room in the socket.
    pub(crate) fn sends_block(&self) -> bool {
        match self.send {
            SendMethod::SendfileBlocking => true,
            SendMethod::SendfileNonblocking => false,
            SendMethod::ReadWrite => self.arch == Arch::Thread,
        }
    }
}
