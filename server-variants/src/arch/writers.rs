//! A pool of threads that may wait for the disk, and the way back from it to a loop.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::{Sender, unbounded};
use mio::Waker;

use crate::connection::{Connection, Need};
use crate::site::Site;
use crate::worker::{Role, Worker};

/// A connection, and unless it is new, its key in the loop and what it needs now.
pub(super) type Delivery = (Connection, Option<(usize, Need)>);

#[derive(Clone)]
pub(super) struct Inbox(pub(super) Arc<(Sender<Delivery>, Waker)>);

impl Inbox {
    pub(super) fn deliver(
        &self,
        connection: Connection,
        returned: Option<(usize, Need)>,
    ) -> io::Result<()> {
        let (sender, waker) = &*self.0;
        sender.send((connection, returned)).map_err(io::Error::other)?;
        waker.wake()
    }
}

/// Its queue holds each connection at most once.
#[derive(Clone)]
pub(super) struct Writers(Sender<(Connection, usize, Inbox)>);

impl Writers {
    pub(super) fn start(site: &'static Site, name: &str) -> io::Result<Self> {
        let (sender, queue) = unbounded::<(Connection, usize, Inbox)>();
        for number in 0..site.variant.worker_count() {
            let queue = queue.clone();
            site.spawn(name, move || {
                let mut worker =
                    Worker::new(site, Role::Writer, site.variant.reader_count() + number);
                let served = queue.iter().try_for_each(|(mut connection, key, home)| {
                    worker.now = Instant::now();
                    let need = connection.drive(&mut worker);
                    home.deliver(connection, Some((key, need)))
                });
                served.err().unwrap_or(io::ErrorKind::BrokenPipe.into())
            })?;
        }
        Ok(Self(sender))
    }

    pub(super) fn hand(&self, connection: Connection, key: usize, home: Inbox) {
        // It fails only once all writers have stopped, which they report themselves.
        let _ = self.0.send((connection, key, home));
    }
}
