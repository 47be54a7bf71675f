//! One boot of every target: what is done in it, and for how long.

use std::time::Duration;

use agent::requests::TallyPattern;
use probes::search::{Class, Sketch, Tally, model_tally};
use trial::{ErrorKind, Result};

use super::Expedition;
use super::crews::Crews;
use super::leads::{self, Lead};
use super::state::{Crash, State};

/// A round ends after this long if it has leads, so that they are confirmed while the user watches.
const LONGEST_ROUND: Duration = Duration::from_secs(180);
const TELLING_INTERVAL: Duration = Duration::from_secs(10);
/// Starting the targets is allowed this many times what it last took.
const START_MARGIN: f64 = 1.25;
/// Each loss of a target costs a round, so after this many the search ends.
pub(super) const MOST_CRASHES: usize = 3;
/// Patterns under eviction take seconds each, and two more rounds to confirm.
pub(super) const LEAST_TIME_FOR_EVICTION: Duration = Duration::from_secs(240);

/// A pattern that takes longer is not counted.
fn seconds_allowed(class: Class) -> u64 {
    if class == Class::Eviction { 60 } else { 10 }
}

/// When the search for patterns of that class must end, to leave time for confirming them.
fn search_deadline(expedition: &Expedition, state: &State, class: Class) -> Duration {
    let time = expedition.explorer.exploration.time;
    let is_barred = class == Class::Eviction && time < LEAST_TIME_FOR_EVICTION;
    if is_barred || state.is_futile(class) || state.crashes.len() >= MOST_CRASHES {
        return Duration::ZERO;
    }
    let boots = state.leads.iter().map(Lead::boots_to_go).fold(Lead::proof(class).0, u32::max);
    let confirming: Duration = state.leads.iter().map(Lead::time_to_confirm).sum();
    let deadline = time.saturating_sub(state.start_time.mul_f64(START_MARGIN) * boots + confirming);
    // Where boots would take all the time, a search that runs over is better than none.
    match (state.round, class) {
        (1, Class::EvictionFree) => deadline.max(state.start_time + time / 4),
        _ => deadline,
    }
}

pub(super) fn is_worth_a_round(expedition: &Expedition, state: &State) -> bool {
    state.round == 0
        || state.leads.iter().any(|lead| lead.boots_to_go() > 0)
        || state.crashes.iter().any(|crash| crash.came_back.is_none())
        || expedition.spent() + state.start_time
            < search_deadline(expedition, state, Class::EvictionFree)
}

pub(super) struct Round<'a> {
    pub(super) expedition: &'a Expedition<'a>,
    pub(super) crews: &'a mut Crews,
    pub(super) state: &'a mut State,
    began: Duration,
    last_told: Duration,
}

impl<'a> Round<'a> {
    pub(super) fn new(
        expedition: &'a Expedition<'a>,
        crews: &'a mut Crews,
        state: &'a mut State,
    ) -> Self {
        let began = expedition.spent();
        state.systems = crews.members[..expedition.subjects.len()]
            .iter()
            .map(|one| (one.system, one.settings.clone()))
            .collect();
        state.file_systems.clone_from(&crews.members[0].file_systems);
        (state.file_systems)
            .retain(|kind| crews.members.iter().all(|one| one.file_systems.contains(kind)));
        Self { expedition, crews, state, began, last_told: began }
    }

    /// The loss of a host ends the round, and no more than that.
    pub(super) fn play(mut self) -> Result<()> {
        let played =
            self.retry_crashes().and_then(|()| self.confirm_leads()).and_then(|()| self.search());
        played.or_else(|error| if error.kind() == ErrorKind::Subject { Ok(()) } else { Err(error) })
    }

    pub(super) fn has_time(&self, class: Class, needed: Duration) -> bool {
        self.expedition.spent() + needed < search_deadline(self.expedition, self.state, class)
    }

    fn search(&mut self) -> Result<()> {
        loop {
            self.try_a_built_in()?;
            let now = self.expedition.spent();
            let has_leads = self.state.leads.iter().any(|lead| lead.boots_to_go() > 0);
            let is_long = now > self.began + LONGEST_ROUND
                && self.has_time(Class::EvictionFree, LONGEST_ROUND / 2);
            if has_leads && is_long || !self.try_patterns()? {
                return Ok(());
            }
        }
    }

    /// Each side's counts, or `None` if any could not count.
    pub(super) fn tally(
        &mut self,
        sketch: &Sketch,
        wanted: &[usize],
    ) -> Result<Option<Vec<Tally>>> {
        Ok(self.tally_each(std::slice::from_ref(sketch), wanted)?.pop().flatten())
    }

    /// The same for a pattern on each crew, all at once.
    pub(super) fn tally_each(
        &mut self,
        sketches: &[Sketch],
        wanted: &[usize],
    ) -> Result<Vec<Option<Vec<Tally>>>> {
        self.tell_progress()?;
        let (sides, crew_size) = (&self.expedition.sides, self.expedition.subjects.len());
        let asked =
            Vec::from_iter(wanted.iter().filter_map(|&side| Some((side, sides.host(side)?))));
        let mut requests = Vec::new();
        for (crew, sketch) in sketches.iter().enumerate() {
            requests.extend(asked.iter().map(|&(side, host)| {
                let (text, seconds) =
                    (sides.version(sketch, side).bare_text(), seconds_allowed(sketch.class()));
                let (file_system, counting) = (sketch.file_system, self.expedition.counting);
                (crew * crew_size + host, TallyPattern { text, file_system, seconds, counting })
            }));
        }
        let members = Vec::from_iter(requests.iter().map(|&(member, _)| member));
        let replies = self.crews.ask(requests)?;
        for (&member, reply) in members.iter().zip(&replies) {
            self.crews.members[member].runs += u64::from(matches!(reply, Ok(Ok(_))));
        }
        let each = sketches.iter().zip(replies.chunks(asked.len()));
        each.map(|(sketch, replies)| {
            self.take_in(sketch, wanted, asked.iter().copied().zip(replies))
        })
        .collect()
    }

    /// Each of `replies` comes with its side and that side's host.
    fn take_in<'r>(
        &mut self,
        sketch: &Sketch,
        wanted: &[usize],
        replies: impl Iterator<Item = ((usize, usize), &'r Result<Result<Tally, String>>)>,
    ) -> Result<Option<Vec<Tally>>> {
        let (mut counted, mut losses, mut reasons) = (Vec::new(), Vec::new(), Vec::new());
        for ((side, host), reply) in replies {
            match reply.clone() {
                Ok(Ok(tally)) => {
                    self.state.caches.extend((tally.cache > 0).then_some((host, tally.cache)));
                    counted.push((side, tally));
                }
                Ok(Err(reason)) => {
                    reasons.push(format!("on {}, {reason}", self.expedition.sides.name(side)))
                }
                Err(error) if error.kind() == ErrorKind::Subject => {
                    losses.push((side, host, error))
                }
                Err(error) => return Err(error),
            }
        }
        if let Some((side, host, error)) = losses.into_iter().next() {
            self.keep_crash(sketch, side, host, counted.first().copied());
            return Err(error);
        } else if !reasons.is_empty() {
            reasons.into_iter().for_each(|reason| self.state.skip(reason));
            return Ok(None);
        }
        let of_side = |side: &usize| match counted.iter().find(|(own, ..)| own == side) {
            Some(&(.., tally)) => Ok(tally),
            None => model_tally(
                &sketch.bare_scenario()?,
                counted.first().map_or(0, |(.., tally)| tally.cache),
            ),
        };
        wanted.iter().map(of_side).collect::<Result<_>>().map(Some)
    }

    fn tell_progress(&mut self) -> Result<()> {
        let now = self.expedition.spent();
        if now < self.last_told + TELLING_INTERVAL {
            return Ok(());
        }
        self.last_told = now;
        let open = self.state.leads.iter().filter(|lead| lead.boots_to_go() > 0).count();
        let (patterns, groups) = (self.state.patterns(), leads::groups(&self.state.leads).len());
        self.expedition
            .note(format!("patterns: {patterns}; differences: {groups}, and {open} to confirm"));
        self.expedition.checkpoint(self.state)
    }

    fn keep_crash(
        &mut self,
        sketch: &Sketch,
        side: usize,
        host: usize,
        survivor: Option<(usize, Tally)>,
    ) {
        let (round, crashes) = (self.state.round, &mut self.state.crashes);
        match crashes.iter_mut().find(|crash| crash.sketch == *sketch && crash.side == side) {
            Some(crash) => (crash.round, crash.came_back) = (round, Some(true)),
            None => crashes.push(Crash {
                sketch: sketch.clone(),
                side,
                host,
                round,
                cause: None,
                survivor,
                came_back: None,
            }),
        }
    }

    fn retry_crashes(&mut self) -> Result<()> {
        while let Some(place) =
            self.state.crashes.iter().position(|crash| crash.came_back.is_none())
        {
            let Crash { sketch, side, .. } = &self.state.crashes[place];
            self.tally(&sketch.clone(), &[*side])?;
            self.state.crashes[place].came_back = Some(false);
        }
        Ok(())
    }
}
