//! One boot of every target: what is done in it, and for how long.

use std::time::Duration;

use probes::search::{Class, Sketch, Tally, model_tally};
use probes::{Outcome, Scenario};
use trial::{ErrorKind, Facts, Measurement, Result, State as Assessed};

use super::Expedition;
use super::hosts::{self, Started};
use super::leads::{self, Lead};
use super::state::{Crash, State};
use crate::agent::Request;
use crate::agent::requests::{StageScenario, TallyPattern};

/// A round ends after this long if it has leads, so that they are confirmed while the user watches.
const LONGEST_ROUND: Duration = Duration::from_secs(180);
const TELLING_INTERVAL: Duration = Duration::from_secs(10);
/// Starting the targets is allowed this many times what it last took.
const START_MARGIN: f64 = 1.25;
/// Each loss of a target costs a round, so after this many the search ends.
const MOST_CRASHES: usize = 3;
/// Patterns under eviction take seconds each, and two more rounds to confirm.
pub(super) const LEAST_TIME_FOR_EVICTION: Duration = Duration::from_secs(240);

/// How long a pattern may take, and a guess at how long a built-in scenario of its class does.
fn time_limits(class: Class) -> (u64, Duration) {
    match class {
        Class::EvictionFree => (10, Duration::from_secs(3)),
        Class::Eviction => (60, Duration::from_secs(40)),
    }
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

pub(super) struct Round<'a, 's> {
    pub(super) expedition: &'a Expedition<'a>,
    hosts: &'a mut [Started<'s>],
    pub(super) state: &'a mut State,
    began: Duration,
    last_told: Duration,
}

impl<'a, 's> Round<'a, 's> {
    pub(super) fn new(
        expedition: &'a Expedition<'a>,
        hosts: &'a mut [Started<'s>],
        state: &'a mut State,
    ) -> Self {
        let began = expedition.spent();
        state.systems = hosts.iter().map(|host| (host.system, host.settings.clone())).collect();
        Self { expedition, hosts, state, began, last_told: began }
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
            self.try_built_ins()?;
            let now = self.expedition.spent();
            let has_leads = self.state.leads.iter().any(|lead| lead.boots_to_go() > 0);
            let is_long = now > self.began + LONGEST_ROUND
                && self.has_time(Class::EvictionFree, LONGEST_ROUND / 2);
            if has_leads && is_long || !self.try_a_pattern()? {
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
        self.tell_progress()?;
        let sides = &self.expedition.sides;
        let asked: Vec<_> =
            wanted.iter().filter_map(|&side| Some((side, sides.host(side)?))).collect();
        let request = |&(side, host): &(usize, usize)| {
            let (text, seconds) =
                (sides.version(sketch, side).bare_text(), time_limits(sketch.class()).0);
            (host, TallyPattern { text, seconds }.into())
        };
        let replies = hosts::ask(self.hosts, asked.iter().map(request).collect());
        let (mut counted, mut losses, mut reasons) = (Vec::new(), Vec::new(), Vec::new());
        for (&(side, host), reply) in asked.iter().zip(replies) {
            match reply.and_then(TallyPattern::decode) {
                Ok(Ok(tally)) => {
                    self.hosts[host].runs += 1;
                    self.state.caches.extend((tally.cache > 0).then_some((host, tally.cache)));
                    counted.push((side, tally));
                }
                Ok(Err(reason)) => reasons.push(format!("on {}, {reason}", sides.name(side))),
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
        while let Some(crash) =
            self.state.crashes.iter_mut().find(|crash| crash.came_back.is_none())
        {
            crash.came_back = Some(false);
            let (sketch, side) = (crash.sketch.clone(), crash.side);
            self.tally(&sketch, &[side])?;
        }
        Ok(())
    }

    fn confirm_leads(&mut self) -> Result<()> {
        let told: Vec<_> =
            self.state.leads.iter().filter(|lead| lead.is_confirmed()).cloned().collect();
        for place in 0..self.state.leads.len() {
            let mut lead = self.state.leads[place].clone();
            if lead.boots_to_go() == 0 {
                continue;
            }
            let came_back = self.comes_back(&mut lead);
            if came_back.as_ref().is_err_and(|error| error.kind() != ErrorKind::Subject) {
                return came_back.map(drop);
            }
            (lead.boots, lead.is_refuted) = (lead.boots + 1, came_back != Ok(true));
            if lead.is_refuted {
                // What it seemed to explain is worth another look.
                self.state.known.retain(|known| {
                    known.sign != lead.sign || !lead.traits.are_among(&known.traits)
                });
            }
            self.state.leads[place] = lead;
            came_back?;
        }
        for group in leads::groups(&self.state.leads) {
            if !told.iter().any(|earlier| group[0].explains(earlier)) {
                self.expedition.note(format!("confirmed: {}", self.expedition.gist(group[0])));
            }
        }
        Ok(())
    }

    /// Whether every run of the worse side so far is far from every run of the better.
    fn comes_back(&mut self, lead: &mut Lead) -> Result<bool> {
        let (yardstick, all) =
            (self.expedition.yardstick, Vec::from_iter(0..self.expedition.sides.all.len()));
        lead.runs.resize(all.len(), Vec::new());
        for _ in 0..Lead::proof(lead.sketch.class()).1 {
            let Some(tallies) = self.tally(&lead.sketch, &all)? else { return Ok(false) };
            lead.runs.iter_mut().zip(tallies).for_each(|(runs, tally)| runs.push(tally));
            let [worse, better] = lead.sign.pair().map(|side| &lead.runs[side]);
            let mut pairs =
                worse.iter().flat_map(|&worse| better.iter().map(move |&better| [worse, better]));
            if !pairs.all(|pair| {
                yardstick.ratio(lead.sign.count, pair).is_some_and(|ratio| ratio >= yardstick.large)
            }) {
                return Ok(false);
            }
        }
        let typical = lead.typical(lead.sign.worse).zip(lead.typical(lead.sign.better));
        lead.ratio = typical
            .and_then(|pair| yardstick.ratio(lead.sign.count, pair.into()))
            .unwrap_or(lead.ratio);
        Ok(true)
    }

    /// Runs the built-in scenarios that may cover a lead, as far as there is time.
    fn try_built_ins(&mut self) -> Result<()> {
        let is_due = |lead: &&Lead| {
            let class = lead.sketch.class();
            // One under eviction is slow, so it waits until the lead has come back once.
            let is_likely = class == Class::EvictionFree || lead.boots > 0;
            !lead.is_refuted
                && is_likely
                && self.has_time(Class::EvictionFree, time_limits(class).1)
        };
        let mut likenesses =
            self.state.leads.iter().filter(is_due).flat_map(|lead| &lead.likenesses);
        let untried = likenesses.find(|fault| !self.state.built_ins.contains_key(*fault));
        let code = untried.and_then(|fault| fault.split('/').next());
        code.and_then(Scenario::built_in).map_or(Ok(()), |scenario| self.run_built_in(scenario))
    }

    fn run_built_in(&mut self, scenario: &Scenario) -> Result<()> {
        self.state.built_ins.extend(scenario.faults().map(|fault| (fault, Vec::new())));
        let request = |(place, host): (usize, &Started)| {
            (
                place,
                StageScenario { text: scenario.text().into(), place: host.place.clone() }.into(),
            )
        };
        let requests = self.hosts.iter().enumerate().map(request).collect();
        for reply in hosts::ask(self.hosts, requests) {
            let ((outcome, _), mut trial): ((Outcome, _), _) =
                (StageScenario::decode(reply?)?, Measurement::default());
            scenario.record(&outcome, &Facts::new(), &mut trial);
            for fault in scenario.faults() {
                let state = trial.state_of(&fault).filter(|&state| state != Assessed::NotAssessed);
                self.state
                    .built_ins
                    .entry(fault)
                    .or_default()
                    .push(state.map(|state| state == Assessed::Found));
            }
        }
        Ok(())
    }
}
