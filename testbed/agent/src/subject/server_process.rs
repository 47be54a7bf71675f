//! A server in processes of its own, under a trial's limits.

use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use server_variants::Stats;
use trial::{Error, Result};

use super::confined::Confined;
use super::home::Home;
use super::supervised::{self, Line};
use crate::process::{Scratch, Tail};
use crate::spec::server::Server;
use crate::spec::{Isolation, Place};
use crate::sys::{self, Group};
use crate::wait::{check_stop, poll_until};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

enum Contact {
    Own(Line),
    Outside,
}

pub(crate) struct ServerProcess {
    pub confined: Confined,
    contact: Contact,
    home: Home,
    version: Option<String>,
}

impl ServerProcess {
    pub(crate) fn spawn(server: Server, home: Home, place: &Place, group: Group) -> Result<Self> {
        let version = match &server {
            Server::Own(_) => None,
            Server::Outside(outside) => home.version(outside, &AtomicBool::new(false)),
        };
        let (command, finish): (_, fn(&mut _)) = match &server {
            Server::Own(variant) => (supervised::command(variant, place, &home)?, |_| {}),
            Server::Outside(outside) => (home.command(outside)?, sys::end_in_order_with_parent),
        };
        let (mut confined, input, output) = Confined::spawn(command, finish, place, group)?;
        confined.writes = home.scratch.is_some();
        let contact = match server {
            Server::Own(_) => Contact::Own(Line::new(input, output)?),
            Server::Outside(_) => Tail::follow(output, 0).map(|_| Contact::Outside)?,
        };
        Ok(Self { confined, contact, home, version })
    }

    pub(crate) fn scratch(&self) -> Option<&Path> {
        self.home.scratch.as_ref().map(Scratch::path)
    }

    /// Returns where it listens, and an outside server's version.
    pub(crate) fn await_start(
        &mut self,
        stop: &AtomicBool,
    ) -> Result<(SocketAddr, Option<String>)> {
        let started = match &mut self.contact {
            Contact::Own(line) => line.ask(ANSWER_TIMEOUT).map(|state| (state.address, None)),
            Contact::Outside => {
                let (home, first) = (&self.home, self.confined.process.id());
                let is_up = || match &home.sandbox {
                    Some(sandbox)
                        if sandbox.has_own_network || home.isolation != Isolation::Sandbox =>
                    {
                        sys::sandbox::listeners(first)
                            .iter()
                            .any(|own| own.port() == home.address.port())
                    }
                    _ => TcpStream::connect_timeout(&home.address, ANSWER_TIMEOUT).is_ok(),
                };
                let settled = poll_until(ANSWER_TIMEOUT, || {
                    match self.confined.process.wait(Duration::ZERO) {
                        None if check_stop(stop).is_ok() => is_up().then_some(Ok(())),
                        _ => Some(Err(RecvTimeoutError::Disconnected)),
                    }
                });
                let in_sandbox = home.sandbox.as_ref().and_then(|_| sys::sandbox::server_in(first));
                self.confined.leader = in_sandbox.unwrap_or(first);
                let listens = settled.unwrap_or(Err(RecvTimeoutError::Timeout));
                listens.map(|_| (home.address, self.version.clone()))
            }
        };
        check_stop(stop)?;
        started.map_err(|how| {
            let error = self.lost(how);
            // One that exits was set up wrongly, and would do so in every trial. A kernel that lacks
            // what it needs is a result, which a guest's agent reports as such.
            match self.confined.process.wait(Duration::ZERO).and_then(|status| status.code()) {
                Some(_) => Error::environment(error),
                None => error,
            }
        })
    }

    pub(crate) fn stats(&mut self) -> Result<Option<Stats>> {
        let stats = match &mut self.contact {
            Contact::Own(line) => line.ask(ANSWER_TIMEOUT).map(|state| Some(state.stats)),
            Contact::Outside => self
                .confined
                .process
                .wait(Duration::ZERO)
                .map_or(Ok(None), |_| Err(RecvTimeoutError::Disconnected)),
        };
        // An outside server may have replaced the worker that it lost.
        let lost_a_worker =
            self.confined.place.limits.memory.is_some() && self.confined.ran_out_of_memory();
        stats
            .and_then(
                |stats| if lost_a_worker { Err(RecvTimeoutError::Disconnected) } else { Ok(stats) },
            )
            .map_err(|how| self.lost(how))
    }

    fn lost(&mut self, how: RecvTimeoutError) -> Error {
        if let Err(error) = self.confined.check_spared_by_oomd() {
            return error;
        } else if self.confined.ran_out_of_memory() {
            let limit = self
                .confined
                .place
                .limits
                .memory
                .map_or(String::new(), |limit| format!(" under the limit of {limit}"));
            // The group counts its kills without saying whose they were.
            return Error::subject(format!(
                "the server, or a writer beside it, was killed for lack of memory{limit}; \
                 unless overload is meant, give it more, or cap its connections"
            ));
        }
        let logged =
            self.home.last_logged().map_or(String::new(), |line| format!("; it logged {line}"));
        Error::subject(match how {
            RecvTimeoutError::Timeout => {
                format!("the server did not answer for {} s{logged}", ANSWER_TIMEOUT.as_secs())
            }
            RecvTimeoutError::Disconnected => {
                format!("the server {}{logged}", self.confined.process.how_it_ended())
            }
        })
    }
}
