//! Several clients that stand in for one generator.

use std::time::{Duration, Instant};

use agent::Stop;
use agent::requests::{LoadId, PrepareLoad, ReadClock, SendLoad, SendPortion};
use agent::{Agent, AnyRequest, Call, Peer, Request, Table};
use loadgen::{Load, Portion, Report};
use parking_lot::Mutex;
use serde_json::Value;
use trial::{Error, ErrorKind, Facts, Measurement, Result};

use crate::ssh::Login;

/// The quickest of these tells a client's clock best.
const CLOCK_READINGS: usize = 10;
/// Beyond the trip there, a client needs about this long to start its threads.
const LEAD: Duration = Duration::from_millis(20);

struct Client {
    name: String,
    agent: Agent,
    /// A moment here, and what the client's clock showed then, give or take `doubt`.
    reference: (Instant, Duration),
    doubt: Duration,
}

pub(super) struct Fleet {
    clients: Vec<Client>,
    /// Each load, with the id that each client gave it.
    prepared: Mutex<Table<LoadId, (Load, Vec<LoadId>)>>,
    /// The client that was lost, in words.
    pub(super) loss: Mutex<Option<String>>,
}

impl Client {
    fn start(machine: &Login, stop: Stop) -> Result<Self> {
        let agent = machine.start_agent(false, stop)?;
        let read = |_| {
            let (asked, clock) = (Instant::now(), agent.call(ReadClock {})?);
            let one_way = asked.elapsed() / 2;
            Ok((one_way, (asked + one_way, clock)))
        };
        let readings = (0..CLOCK_READINGS).map(read).collect::<Result<Vec<_>>>()?;
        let (doubt, reference) = readings.iter().copied().fold(readings[0], std::cmp::min);
        Ok(Self { name: machine.link.name.clone(), agent, reference, doubt })
    }

    fn clock_at(&self, moment: Instant) -> Duration {
        self.reference.1 + (moment - self.reference.0)
    }
}

impl Fleet {
    pub(super) fn start(machines: &[Login], stop: Stop) -> Result<Self> {
        let clients =
            machines.iter().map(|machine| Client::start(machine, stop)).collect::<Result<_>>()?;
        Ok(Self { clients, prepared: Mutex::default(), loss: Mutex::default() })
    }

    /// How far each client's clock is ahead of this one's.
    pub(super) fn clock_offsets(&self) -> String {
        let (now, here) = (Instant::now(), std::time::UNIX_EPOCH.elapsed().unwrap_or_default());
        let line = |client: &Client| {
            let offset = client.clock_at(now).as_secs_f64() - here.as_secs_f64();
            format!(
                "{}: {:+.3} ± {:.3} ms\n",
                client.name,
                1e3 * offset,
                1e3 * client.doubt.as_secs_f64()
            )
        };
        self.clients.iter().map(line).collect()
    }

    pub(super) fn environment(&self) -> Facts {
        let names: Vec<_> = self.clients.iter().map(|client| client.name.as_str()).collect();
        [("clients".into(), names.join(", "))].into()
    }

    /// The clients that send a load. Each needs a connection of its own.
    fn taking_part(&self, load: &Load) -> &[Client] {
        &self.clients[..self.clients.len().min(load.connection_cap().unwrap_or(usize::MAX))]
    }

    /// Asks all before it waits for any.
    fn ask_all<R: Request>(
        &self,
        clients: &[Client],
        request: impl Fn(usize, &Client) -> R,
        length: Duration,
    ) -> Result<Vec<R::Reply>> {
        let note_loss = |client: &Client, error: Error| {
            if error.kind() == ErrorKind::Environment {
                *self.loss.lock() = Some(format!("the client {} was lost: {error}", client.name));
            }
            error
        };
        for (index, client) in clients.iter().enumerate() {
            client
                .agent
                .ask(&request(index, client).into())
                .map_err(|error| note_loss(client, error))?;
        }
        clients
            .iter()
            .map(|client| {
                R::decode(
                    client
                        .agent
                        .await_reply(length, None)
                        .map_err(|error| note_loss(client, error))?,
                )
            })
            .collect()
    }

    fn prepare(&self, mut load: Box<Load>, length: Duration) -> Result<LoadId> {
        load.lists_served = false;
        let ids = self.ask_all(
            self.taking_part(&load),
            |_, _| PrepareLoad { load: load.clone() },
            length,
        )?;
        Ok(self.prepared.lock().add((*load, ids)))
    }

    fn send(&self, load: LoadId, length: Duration) -> Result<Report> {
        let (load, ids) = self.prepared.lock().take(load)?;
        let clients = self.taking_part(&load);
        let start = Instant::now()
            + LEAD
            + 4 * clients.iter().map(|client| client.doubt).max().unwrap_or_default();
        let order = |index: usize, client: &Client| SendPortion {
            load: ids[index],
            index,
            machines: clients.len(),
            start: client.clock_at(start),
        };
        let names = clients.iter().map(|client| client.name.clone());
        Ok(Portion::merge(&load, names.zip(self.ask_all(clients, order, length)?).collect()))
    }
}

impl Peer for Fleet {
    fn answer(&self, request: AnyRequest, length: Duration, _: Option<&dyn Peer>) -> Result<Value> {
        match request {
            AnyRequest::PrepareLoad(request) => {
                request.answer(|PrepareLoad { load }| self.prepare(load, length))
            }
            AnyRequest::SendLoad(request) => {
                request.answer(|SendLoad { load }| self.send(load, length))
            }
            // No one client knows the order in which files were served.
            AnyRequest::ReplayServed(request) => request.answer(|_| Ok(Measurement::default())),
            request => self.clients[0].agent.answer(request, length, None),
        }
    }
}
