//! The machines of a round. A crew has one for each target, and tries one pattern at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use agent::requests::StartTallying;
use agent::spec::Place;
use agent::{Call, Peer, Request};
use machines::Booted;
use parking_lot::Mutex;
use probes::search::{OtherFileSystem, System};
use trial::{Error, ErrorKind, Facts, Result};

use crate::scheduler::side_by_side;

pub(super) struct Member {
    pub(super) agent: Arc<dyn Peer>,
    pub(super) place: Place,
    pub(super) system: System,
    /// Its environment, with the settings of the disk that patterns use.
    pub(super) settings: Facts,
    pub(super) file_systems: Vec<OtherFileSystem>,
    /// Whether no other member's reads can show in its counts.
    has_own_disk: bool,
    /// How many runs of patterns it has counted.
    pub(super) runs: u64,
    /// Why it stopped answering. Its host adds what the console said.
    pub(super) loss: Option<Error>,
}

impl Member {
    /// `host` is its target's place.
    pub(super) fn enlist(
        Booted { machine, measurement }: &mut Booted,
        host: usize,
    ) -> Result<Self> {
        let not_up = || Error::subject(measurement.cause.as_deref().unwrap_or_default());
        let machine = machine.as_ref().ok_or_else(not_up)?;
        let (agent, place) = (Arc::clone(&machine.server), machine.place.clone());
        let (system, disk, file_systems) =
            agent.call(StartTallying { place: place.clone(), side: host })?;
        measurement.environment.extend(disk);
        let (settings, has_own_disk) =
            (measurement.environment.clone(), machine.host.guest().is_some());
        Ok(Self { agent, place, system, settings, file_systems, has_own_disk, runs: 0, loss: None })
    }
}

pub(super) struct Crews {
    /// A crew after a crew.
    pub(super) members: Vec<Member>,
    /// How many members may work at once.
    pub(super) width: usize,
}

impl Crews {
    /// Asks each member, by its place, and gives the replies in that order. Members that share a disk take
    /// turns. One that fails is marked as lost, and the error is then of the kind `Subject`.
    pub(super) fn ask<R: Request<Reply: Send> + Send>(
        &mut self,
        requests: Vec<(usize, R)>,
    ) -> Result<Vec<Result<R::Reply>>> {
        let mut queues = BTreeMap::<_, Mutex<Vec<_>>>::new();
        for (turn, (member, request)) in requests.into_iter().enumerate() {
            let disk = self.members[member].has_own_disk.then_some(member);
            queues.entry(disk).or_default().get_mut().push((turn, member, request));
        }
        let (members, mut replies) = (&self.members, BTreeMap::new());
        let ask_in_turn = |queue: &Mutex<Vec<(usize, usize, R)>>| {
            let mut losses = BTreeMap::new();
            let ask = |(turn, member, request): (usize, usize, R)| {
                let reply = losses
                    .get(&member)
                    .cloned()
                    .map_or_else(|| members[member].agent.call(request), Err);
                losses.extend(reply.as_ref().err().map(|error| (member, error.clone())));
                (turn, (member, reply))
            };
            Ok(Vec::from_iter(queue.lock().drain(..).map(ask)))
        };
        side_by_side(self.width, &Vec::from_iter(queues.into_values()), ask_in_turn, |_, own| {
            replies.extend(own);
            Ok(())
        })?;
        let note_loss = |(member, reply): (usize, Result<R::Reply>)| {
            reply.map_err(|error| match error.kind() {
                ErrorKind::Interrupted => error,
                _ => self.members[member].loss.insert(Error::subject(error)).clone(),
            })
        };
        Ok(replies.into_values().map(note_loss).collect())
    }
}
