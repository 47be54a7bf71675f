//! `event`: each loop does all the work of the connections that it accepts.

use std::io;
use std::net::TcpListener;

use super::event_loop::EventLoop;
use crate::site::Site;
use crate::worker::{Role, Worker};

pub(super) fn start(site: &'static Site, listener: TcpListener, number: usize) -> io::Result<()> {
    let event_loop = EventLoop::new(Some(listener), None)?;
    site.spawn("event", move || event_loop.run(Worker::new(site, Role::Whole, number)))
}
