//! `thread`: each connection has a thread, which waits in the kernel whenever it has to.

use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::connection::{Connection, Need};
use crate::listener::{BACK_OFF, needs_back_off};
use crate::sys;
use crate::worker::{Site, Worker};

/// Only the pages that a thread touches take memory from the page cache; this is address space.
const STACK_BYTES: usize = 128 << 10;

pub(crate) fn run(listener: &TcpListener, site: &Arc<Site>) -> ! {
    let mut number = 0_usize;
    let most_threads = sys::most_threads();
    loop {
        // Each thread holds the site.
        if Arc::strong_count(site) > most_threads {
            thread::sleep(BACK_OFF);
            continue;
        }
        number = number.wrapping_add(1);
        let started = sys::accept(listener, site.variant.sends_block()).and_then(|socket| {
            let site = Arc::clone(site);
            thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn(move || serve(socket, Worker::new(&site, number)))
        });
        if started.is_err_and(|error| needs_back_off(&error)) {
            thread::sleep(BACK_OFF);
        }
    }
}

fn serve(socket: TcpStream, mut worker: Worker) {
    let mut connection = Connection::new(socket, worker.now);
    while worker.now < connection.deadline {
        match connection.drive(&mut worker) {
            Need::Nothing => return,
            Need::AnotherTurn => {}
            Need::Room => wait(&connection, PollFlags::POLLOUT, &mut worker),
            Need::Input => {
                // A blocking socket waits in the read itself.
                if !worker.site.variant.sends_block() {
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
