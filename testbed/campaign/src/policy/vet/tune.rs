//! Searches for the settings that give the new side the most capacity from its disk.
//!
//! Each change gets one trial, and those that gain are joined. The winner was picked for its luck too,
//! so only trials with other requests say what it gains.

use analysis::{Area, Conclusion, Figure, Measured, Part, Purpose, RunId, THRESHOLD};
use serde::Serialize;
use trial::metrics::CAPACITY;
use trial::{Error, ErrorKind, Result};

use super::changes::{self, Change, Effect};
use super::duel::{Benches, Duel, has_time};
use crate::experiment::Proposal;
use crate::scheduler::{Arm, Order, Resume, Scheduler};

/// One change, or several together, and how it did in the search.
#[derive(Clone, Debug, Serialize)]
pub struct Tried {
    pub settings: Vec<String>,
    /// Its capacity over that of the new side as it is, less one. `None` if it did not work.
    pub gain: Option<f64>,
    pub trials: usize,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Tuning {
    /// The best first.
    pub tried: Vec<Tried>,
    /// The settings to apply, if fresh trials confirmed their gain.
    pub winner: Vec<String>,
    pub lines: Vec<String>,
    /// The new side's capacity as it is and with the best settings, in those fresh trials.
    pub confirmation: Option<Figure>,
    /// What those settings made worse, or may have, if that kept them from being advised.
    pub drawback: Option<Figure>,
    pub not_tried: Vec<String>,
    pub runs: Vec<RunId>,
}

impl Tuning {
    pub(super) fn cut_short(cause: Error) -> Self {
        Self {
            not_tried: vec![format!("all of the search, which ended early ({cause})")],
            ..Self::default()
        }
    }
}

fn names(changes: &[Change]) -> Vec<String> {
    changes.iter().map(|change| change.name.clone()).collect()
}

struct Search<'a, 's> {
    scheduler: &'s mut Scheduler<'a>,
    /// The disk's, whose new side is what is tuned.
    lead: &'s Duel<'a>,
    measured: &'s Measured,
    run: RunId,
    /// Each set of changes that had its trial, with its gain.
    scores: Vec<(Vec<Change>, Option<f64>)>,
    tuning: Tuning,
}

/// `measured` has the trials of the first duel, which is the disk's.
pub(super) fn tune<'a>(
    duels: &[Duel<'a>],
    measured: &Measured,
    proposal: &Proposal,
    scheduler: &mut Scheduler<'a>,
) -> Result<Tuning> {
    let (lead, is_own_server) = (&duels[0], proposal.traffic.has_no_server());
    if measured.new.counts().valid == 0 {
        return Err(Error::subject(
            "the new side failed as it is, so there is nothing to set changes against",
        ));
    }
    let [_, environment] = measured.environments(scheduler.store()?)?;
    scheduler.turn_to(&lead.benches.stage.lean);
    let run = scheduler.begin(Purpose::Tuning, &[], Resume::None)?.id;
    let not_tried =
        Vec::from_iter((!is_own_server).then(|| "the settings of an outside server".into()));
    let tuning = Tuning { not_tried, runs: vec![run], ..Tuning::default() };
    let mut search = Search { scheduler, lead, measured, run, scores: Vec::new(), tuning };
    let singles = changes::all(&environment, is_own_server).into_iter().map(|change| vec![change]);
    search.race(singles.collect())?;

    let least_gain = proposal.threshold.unwrap_or(THRESHOLD).0;
    let mut joined = Vec::<Change>::new();
    for change in search.ahead_by(least_gain).flatten() {
        if joined.iter().all(|other| !other.effect.rivals(&change.effect)) {
            joined.push(change.clone());
        }
    }
    if joined.len() > 1 {
        search.race(vec![joined])?;
    }
    search.scheduler.store()?.finish_run(run)?;
    // Several changes must gain as much again over the best one alone.
    let worth = |(changes, gain): &&(Vec<Change>, Option<f64>)| {
        gain.unwrap_or(-1.0) - if changes.len() > 1 { least_gain } else { 0.0 }
    };
    let best = search.scores.iter().max_by(|a, b| worth(a).total_cmp(&worth(b)));
    if let Some((best, _)) = best.filter(|best| worth(best) >= least_gain).cloned() {
        let guard = duels.iter().find(|duel| duel.part() == Part::Cpu);
        search.confirm(&best, guard)?;
    }
    let tried = |(changes, gain): &(Vec<Change>, _)| Tried {
        settings: names(changes),
        gain: *gain,
        trials: 1,
    };
    Ok(Tuning { tried: search.scores.iter().map(tried).collect(), ..search.tuning })
}

impl<'a> Search<'a, '_> {
    /// The duel's new side with these changes.
    fn arm(&mut self, duel: &Duel<'a>, changes: &[Change]) -> Result<Arm<'a>> {
        let benches @ Benches { lean, .. } = duel.benches;
        let mut server = lean[0].benchmark().parameters;
        server.retain(|key, _| changes::SERVER_KEYS.contains(&key.as_str()));
        let mut of_kernel = Vec::new();
        for change in changes {
            match change.effect {
                Effect::Server(key, value) => _ = server.insert(key.into(), value.into()),
                Effect::Kernel(..) | Effect::FileSystem(_) => of_kernel.push(change.clone()),
            }
        }
        let has_it =
            |own: trial::Facts| server.iter().all(|(key, value)| own.get(key) == Some(value));
        let bench = lean.iter().find(|bench| has_it(bench.benchmark().parameters));
        let bench =
            &**bench.ok_or_else(|| Error::environment(format!("no server has {server:?}")))?;
        let apply =
            |table: &mut _| of_kernel.iter().for_each(|change| change.effect.apply_to(table));
        let subject = match of_kernel.is_empty() {
            true => duel.arms[1].subject,
            false => benches.add_changed(&names(&of_kernel).join(", "), apply, self.scheduler)?,
        };
        Ok(Arm { subject, bench })
    }

    /// Gives a trial to as many of these as leaves the time to confirm a winner.
    fn race(&mut self, entrants: Vec<Vec<Change>>) -> Result<()> {
        let (like, confirming) = (self.lead.arms[1], 2 * self.lead.part().fewest_rounds() as usize);
        for heat in entrants.chunks(self.scheduler.width([like.subject].into_iter())) {
            if !has_time(&vec![like; heat.len() + confirming], self.scheduler) {
                let late = heat
                    .iter()
                    .map(|changes| format!("{} (the time ran out)", names(changes).join(", ")));
                self.tuning.not_tried.extend(late);
                continue;
            }
            let (mut starters, mut orders) = (Vec::new(), Vec::new());
            for changes in heat {
                match self.arm(self.lead, changes) {
                    // The system may lack ZFS, or its cache be too small for that.
                    Err(refusal) if refusal.kind() == ErrorKind::Input => {
                        let names = names(changes).join(", ");
                        self.tuning.not_tried.push(format!("{names} ({refusal})"));
                    }
                    arm => {
                        orders.push(Order { arm: arm?, repeat: 1 });
                        starters.push(changes);
                    }
                }
            }
            self.scheduler.trials(self.run, &orders)?;
            for (changes, Order { arm, .. }) in starters.into_iter().zip(orders) {
                let new =
                    self.scheduler.results(self.run, arm.subject)?.only(&arm.bench.benchmark());
                let pair = Measured {
                    part: self.lead.part(),
                    old: self.measured.new.clone(),
                    new,
                    equal: None,
                };
                let weighing = pair.weigh(self.scheduler.store()?, None)?;
                self.scores.push((
                    changes.clone(),
                    weighing.figure(&CAPACITY).and_then(|figure| figure.change),
                ));
            }
        }
        self.scores.sort_by(|a, b| b.1.unwrap_or(-1.0).total_cmp(&a.1.unwrap_or(-1.0)));
        Ok(())
    }

    /// The best first.
    fn ahead_by(&self, least_gain: f64) -> impl Iterator<Item = &Vec<Change>> {
        self.scores
            .iter()
            .filter(move |(_, gain)| *gain >= Some(least_gain))
            .map(|(changes, _)| changes)
    }

    /// The settings must surely raise capacity, and be a safe upgrade themselves for the CPU and the tail.
    fn confirm(&mut self, best: &[Change], guard: Option<&Duel<'a>>) -> Result<()> {
        self.scheduler.turn_to(&self.lead.benches.stage.lean);
        let run = self.scheduler.begin(Purpose::TuningConfirmation, &[], Resume::None)?.id;
        self.tuning.runs.push(run);
        let mut figures = Vec::new();
        for duel in [self.lead].into_iter().chain(guard) {
            let arms = [self.arm(duel, &[])?, self.arm(duel, best)?];
            let mut fresh = Duel::between(duel.benches, arms, duel.threshold);
            // The search had the requests of the first repeat.
            fresh.next = if duel.part() == Part::Disk { 2 } else { 1 };
            while let orders @ [_, ..] = &fresh.rounds_due(run, self.scheduler)?[..] {
                self.scheduler.trials(run, orders)?;
            }
            figures.extend(fresh.weigh(run, self.scheduler)?.figures);
        }
        let Tuning { confirmation, drawback, winner, lines, .. } = &mut self.tuning;
        *confirmation = figures.iter().find(|figure| figure.metric == CAPACITY.name()).cloned();
        // Capacity already weighs more reads against fewer bytes.
        let mut others = figures.into_iter().filter(|figure| figure.area != Area::Disk);
        *drawback = others.find(|figure| figure.conclusion != Conclusion::Safe);
        if drawback.is_none() && confirmation.as_ref().is_some_and(|capacity| capacity.is_gain) {
            (*winner, *lines) =
                (names(best), best.iter().map(|change| change.line.clone()).collect());
        }
        self.scheduler.store()?.finish_run(run)
    }
}
