//! `staged`: one thread accepts, a few read requests, and many write replies.

use std::io;
use std::net::TcpListener;

use super::event_loop::EventLoop;
use super::writers::Writers;
use crate::connection::Connection;
use crate::site::Site;
use crate::worker::{Role, Worker};

pub(super) fn start(site: &'static Site, listener: TcpListener, _: usize) -> io::Result<()> {
    let (writers, mut inboxes) = (Writers::start(site, "write")?, Vec::new());
    for number in 0..site.variant.reader_count() {
        let event_loop = EventLoop::new(None, Some(writers.clone()))?;
        inboxes.push(event_loop.inbox());
        site.spawn("read", move || event_loop.run(Worker::new(site, Role::Reader, number)))?;
    }
    site.spawn("accept", move || {
        Connection::accept_all(&listener, site, |connection| {
            inboxes.rotate_left(1);
            inboxes[0].deliver(connection, None)
        })
    })
}
