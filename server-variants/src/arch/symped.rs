//! `symped`: single-threaded event-driven processes, which share only their counters.

use std::io;
use std::net::TcpListener;
use std::path::Path;
use std::sync::mpsc::channel;
use std::time::Duration;

use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

use super::event_loop::EventLoop;
use crate::files::Files;
use crate::site::Site;
use crate::sys;
use crate::worker::{Role, Worker};

const WATCH_INTERVAL: Duration = Duration::from_millis(100);

pub(super) fn start(
    site: &'static Site,
    folder: &Path,
    listeners: Vec<TcpListener>,
) -> io::Result<()> {
    let (folder, (started, outcome)) = (folder.to_owned(), channel());
    // A child dies with the thread that made it, so that is one that stays.
    site.spawn("symped", move || {
        let start = |(number, listener)| {
            sys::fork_with(listener, |listener| serve(site, &folder, listener, number))
        };
        let children: io::Result<Vec<_>> = listeners.into_iter().enumerate().map(start).collect();
        let _ = started
            .send(children.as_ref().map(drop).map_err(|error| io::Error::other(error.to_string())));
        let children = match children {
            Ok(children) => children,
            Err(error) => return error,
        };
        loop {
            std::thread::sleep(WATCH_INTERVAL);
            let mut states =
                children.iter().map(|&child| waitpid(child, Some(WaitPidFlag::WNOHANG)));
            if let Some(ended) = states.find(|state| *state != Ok(WaitStatus::StillAlive)) {
                return io::Error::other(format!("one of its processes ended: {ended:?}"));
            }
        }
    })?;
    outcome.recv().map_err(io::Error::other)?
}

fn serve(parent: &Site, folder: &Path, listener: TcpListener, number: usize) -> io::Result<()> {
    let files = Files::new(folder, &parent.variant)?;
    let site =
        Site::new(&parent.variant, files, parent.acceptor.clone(), parent.board, parent.patience);
    Err(EventLoop::new(Some(listener), None)?.run(Worker::new(site, Role::Whole, number)))
}
