//! The words that a server is described in, and which of them go together.

input::choices! {
    pub enum Arch {
        /// Event loops that share a descriptor cache.
        #[default]
        Event,
        /// A thread for each connection.
        Thread,
        /// Event-driven processes, each with a descriptor cache of its own.
        Symped,
        /// Pools that accept, read and write, with queues between them.
        Staged,
        /// An event loop that hands cache misses to helper threads.
        Offload,
        /// hyper on tokio.
        Tokio,
        /// A loop around io_uring.
        Uring,
    }

    pub enum SendMethod {
        /// One call sends the whole file.
        SendfileBlocking,
        /// Each call sends what fits in the socket's buffer.
        #[default]
        SendfileNonblocking,
        /// Through a buffer of the server's.
        ReadWrite,
        /// Written to the socket from a mapping of the file.
        Mmap,
    }

    /// What the kernel is told about each file as it is opened.
    pub enum Advice {
        #[default]
        Normal,
        Sequential,
        Random,
        Willneed,
        /// On FreeBSD, also `SF_NOCACHE`.
        Noreuse,
    }

    pub enum Listeners {
        /// The kernel spreads connections among them, however busy each is.
        #[default]
        Each,
        /// Whichever is free takes the next connection.
        Shared,
    }

    /// Who seals a reply's records.
    pub enum Tls {
        #[default]
        Off,
        /// The server, which must read the file to do so.
        User,
        /// The kernel, so that sendfile still works.
        Kernel,
    }
}

impl Tls {
    pub fn is_off(&self) -> bool {
        *self == Self::Off
    }

    /// What becomes of a send method: in user space, TLS turns sendfile into reads.
    pub fn turns(self, send: SendMethod) -> SendMethod {
        match (self, send) {
            (Self::User, SendMethod::SendfileBlocking | SendMethod::SendfileNonblocking) => {
                SendMethod::ReadWrite
            }
            _ => send,
        }
    }

    pub(crate) fn refuses(self, arch: Arch, send: SendMethod) -> Option<String> {
        match (self, arch) {
            (Self::User, _) if send != SendMethod::ReadWrite => Some(format!(
                "TLS in user space cannot send with {send}; use read-write, or the kernel's TLS"
            )),
            (Self::Kernel, Arch::Tokio | Arch::Uring) => Some(format!(
                "`{arch}` has no sendfile, and so no kernel TLS; use TLS in user space"
            )),
            _ => None,
        }
    }
}

impl Arch {
    /// The send method where none is named.
    pub fn usual_send(self) -> SendMethod {
        match self {
            Self::Tokio | Self::Uring => SendMethod::ReadWrite,
            _ => SendMethod::SendfileNonblocking,
        }
    }

    /// Why the pair cannot run on this system, if it cannot.
    pub fn refuses_here(self, send: SendMethod) -> Option<&'static str> {
        let is_lacking = self == Self::Uring && !crate::sys::HAS_RING;
        is_lacking.then_some("only Linux has io_uring").or(self.refuses(send))
    }

    /// Why the pair makes no sense, if it doesn't.
    pub(crate) fn refuses(self, send: SendMethod) -> Option<&'static str> {
        match (self, send) {
            (_, SendMethod::ReadWrite) => None,
            (Self::Offload, SendMethod::SendfileBlocking) => {
                Some("its one loop must never wait for a socket")
            }
            (Self::Tokio | Self::Uring, SendMethod::Mmap) => {
                Some("a page fault would stall every connection on the thread")
            }
            (Self::Tokio, _) => Some("hyper owns the socket, and takes bodies only as bytes"),
            (Self::Uring, _) => Some("io_uring has no sendfile"),
            _ => None,
        }
    }
}
