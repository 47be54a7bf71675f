//! `offload`: one loop serves what is cached, and helpers wait for the disk.

use std::io;
use std::net::TcpListener;

use super::event_loop::EventLoop;
use super::writers::Writers;
use crate::site::Site;
use crate::worker::{Role, Worker};

pub(super) fn start(site: &'static Site, listener: TcpListener, number: usize) -> io::Result<()> {
    let event_loop = EventLoop::new(Some(listener), Some(Writers::start(site, "helper")?))?;
    site.spawn("offload", move || event_loop.run(Worker::new(site, Role::CachedOnly, number)))
}
