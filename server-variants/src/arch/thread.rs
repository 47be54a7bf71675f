//! `thread`: each connection has a thread, which waits in the kernel whenever it has to.

use std::net::TcpListener;
use std::os::fd::AsFd;
use std::time::Instant;
use std::{io, thread};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::connection::{Connection, Need};
use crate::site::Site;
use crate::worker::{Role, Worker};

/// Only the pages that a thread touches take memory from the page cache; this is address space.
const STACK_BYTES: usize = 128 << 10;

pub(super) fn start(
    site: &'static Site,
    listener: TcpListener,
    mut number: usize,
) -> io::Result<()> {
    site.spawn("accept", move || {
        Connection::accept_all(&listener, site, |connection| {
            number = number.wrapping_add(1);
            let builder = thread::Builder::new().stack_size(STACK_BYTES);
            builder
                .spawn(move || serve(connection, Worker::new(site, Role::Whole, number)))
                .map(drop)
        })
    })
}

fn serve(mut connection: Connection, mut worker: Worker) {
    while worker.now < connection.deadline {
        match connection.drive(&mut worker) {
            Need::Nothing | Need::Writer => return,
            Need::AnotherTurn => {}
            Need::Room => wait(&connection, PollFlags::POLLOUT, &mut worker),
            Need::Input => {
                // A blocking socket waits in the read itself, but for a whole new term of patience.
                if !worker.site.variant.sends_block()
                    || connection.deadline != worker.now + worker.site.patience
                {
                    wait(&connection, PollFlags::POLLIN, &mut worker);
                }
                connection.expect_input(false);
            }
        }
    }
}

fn wait(connection: &Connection, readiness: PollFlags, worker: &mut Worker) {
    let timeout =
        PollTimeout::try_from(connection.deadline - worker.now).unwrap_or(PollTimeout::MAX);
    // Whatever ends the wait, the next call on the socket tells how things stand.
    let _ = poll(&mut [PollFd::new(connection.socket.as_fd(), readiness)], timeout);
    worker.now = Instant::now();
}
