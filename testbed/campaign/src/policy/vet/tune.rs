//! Searches for the settings that give the new side the most capacity.
//!
//! Each change is tried alone, and dropped as soon as it falls behind. Those that are left are
//! added to the best one by one. The winner was picked for its luck too, so only fresh trials say
//! what it gains.

use analysis::{Conclusion, FEWEST_ROUNDS, Figure, Outlook, Purpose, RunId, Weighing};
use serde::Serialize;
use trial::metrics::CAPACITY;
use trial::units::Share;
use trial::{Error, ErrorKind, Facts, Result, Status};

use super::changes::{self, Change, Effect};
use super::{Proposal, as_in_old};
use crate::bench::Bench;
use crate::experiment::Draft;
use crate::scheduler::{Arm, Context, Order, Resume, Scheduler, Standing, StoppingRule};

/// A winner that is not confirmed by then gains too little to matter.
const MOST_ROUNDS_TO_CONFIRM: u32 = 8;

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

struct Contender<'a> {
    changes: Vec<Change>,
    arm: Arm<'a>,
    capacities: Vec<f64>,
    trials: usize,
}

impl Contender<'_> {
    /// Zero if a change had a trial that was not valid.
    fn capacity(&self) -> f64 {
        let valid = self.capacities.len();
        let has_worked = valid > 0 && (valid == self.trials || self.changes.is_empty());
        if has_worked { self.capacities.iter().sum::<f64>() / valid as f64 } else { 0.0 }
    }

    fn names(&self) -> Vec<String> {
        self.changes.iter().map(|change| change.name.clone()).collect()
    }
}

/// For two arms: the new side as it is, and with the best settings.
struct UntilConfirmed(Share);

impl UntilConfirmed {
    /// Whether the settings gain, once that is known, and the capacity without and with them.
    fn judge(&self, arms: &[Standing]) -> (Option<bool>, Option<Figure>) {
        let [as_it_is, tuned] =
            [0, 1].map(|arm| arms[arm].results.clone().only(&arms[arm].benchmark));
        let [forward, back] = [(&as_it_is, &tuned), (&tuned, &as_it_is)]
            .map(|(from, to)| Weighing::new(from, to, self.0));
        // It gains if going back would be a regression, and it must be a safe upgrade itself.
        let gains = match (back.figure(&CAPACITY).and_then(|loss| loss.outlook), forward.conclusion)
        {
            (Some(Outlook::Worse), Conclusion::Safe) => Some(true),
            (Some(Outlook::Open | Outlook::Worse), Conclusion::Safe | Conclusion::CannotTell) => {
                None
            }
            _ => Some(false),
        };
        (gains, forward.figure(&CAPACITY).cloned())
    }
}

impl StoppingRule for UntilConfirmed {
    fn fewest_rounds(&self) -> u32 {
        FEWEST_ROUNDS as u32
    }

    fn arms_for(&self, round: u32, arms: &[Standing]) -> Vec<usize> {
        let is_open = round <= MOST_ROUNDS_TO_CONFIRM && self.judge(arms).0.is_none();
        if is_open { vec![0, 1] } else { Vec::new() }
    }
}

struct Search<'a> {
    scheduler: Scheduler<'a>,
    run: RunId,
    benches: &'a [Box<dyn Bench + 'a>],
    /// The first is the new side as it is.
    contenders: Vec<Contender<'a>>,
    /// The factor by which a change must raise capacity.
    margin: f64,
    tuning: Tuning,
}

pub(super) fn tune(
    context: Context,
    proposal: &Proposal,
    draft: &Draft,
    [old, environment]: [&Facts; 2],
) -> Result<Tuning> {
    let is_own_server = proposal.traffic.config.is_none();
    let experiment = draft.to_tune(proposal.new.target("new", &Facts::new())?, is_own_server)?;
    let mut scheduler = Scheduler::new(Context { experiment: &experiment, ..context })?;
    scheduler.budget.deadline = proposal.time;
    (scheduler.brief.has_many_kernels, scheduler.are_servers_checked) = (true, true);
    let subjects = scheduler.add(&experiment.settings.targets)?;
    let begun = scheduler.begin(Purpose::Tuning, &subjects, Resume::None)?;
    let benches = experiment.workload.benches(&begun.about.rates);
    let margin = 1.0 + proposal.threshold.0;
    let mut search = Search {
        scheduler,
        run: begun.id,
        benches: &benches,
        contenders: Vec::new(),
        margin,
        tuning: Tuning::default(),
    };
    if !is_own_server {
        search
            .tuning
            .not_tried
            .push("the server's settings, which are in your configuration".into());
    }
    search.enter(Vec::new())?;
    for change in changes::all(environment, proposal.new.is_image(), is_own_server) {
        search.enter(vec![change])?;
    }
    let best = search.find_best(&as_in_old(old, environment))?;
    search.scheduler.store()?.finish_run(begun.id)?;
    search.tuning.runs.push(begun.id);
    if let Some(best) = best {
        search.confirm(best, proposal)?;
    }
    Ok(search.into_tuning())
}

impl Search<'_> {
    /// Returns its place, unless this machine cannot make such a guest.
    fn enter(&mut self, changes: Vec<Change>) -> Result<Option<usize>> {
        let mut target = self.scheduler.context.experiment.settings.targets[0].clone();
        let mut server = self.benches[0].benchmark().parameters;
        server.retain(|key, _| changes::SERVER_KEYS.contains(&key.as_str()));
        let mut on_target = Vec::new();
        for change in &changes {
            match &change.effect {
                Effect::Server(key, value) => _ = server.insert((*key).into(), (*value).into()),
                effect => {
                    effect.apply_to(&mut target);
                    on_target.push(change.name.as_str());
                }
            }
        }
        let has_it = |own: Facts| server.iter().all(|(key, value)| own.get(key) == Some(value));
        let bench = self.benches.iter().find(|bench| has_it(bench.benchmark().parameters));
        let bench = bench.ok_or_else(|| Error::environment(format!("no server has {server:?}")))?;
        target.label = Some(on_target.join(", "));
        let subject = match on_target.is_empty() {
            true => 0,
            false => match self.scheduler.add(&[target]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
                Err(error) => {
                    self.tuning.not_tried.push(format!("{} ({error})", on_target.join(", ")));
                    return Ok(None);
                }
                Ok(added) => added[0],
            },
        };
        let arm = Arm { subject, bench: &**bench };
        self.contenders.push(Contender { changes, arm, capacities: Vec::new(), trials: 0 });
        Ok(Some(self.contenders.len() - 1))
    }

    /// How many more trials there is time for.
    fn trials_left(&self) -> usize {
        let each = self.scheduler.time_of(self.contenders[0].arm);
        self.scheduler.time_left().div_duration_f64(each) as usize
    }

    /// Gives a trial to as many of these as leaves the time to confirm a winner.
    fn race(&mut self, places: &[usize]) -> Result<()> {
        // The first trial shows how long one takes.
        let has_time = || match self.contenders[0].trials {
            0 => !self.scheduler.time_left().is_zero(),
            _ => self.trials_left() > 2 * FEWEST_ROUNDS,
        };
        let order = |&place: &usize| {
            let Contender { arm, trials, .. } = self.contenders[place];
            Order { arm, repeat: trials as u32 + 1 }
        };
        let orders = Vec::from_iter(places.iter().map(order));
        let trials = self.scheduler.trials_while(self.run, &orders, has_time)?;
        for (&place, trial) in places.iter().zip(trials) {
            let contender = &mut self.contenders[place];
            contender.trials += 1;
            contender
                .capacities
                .extend(trial.get(&CAPACITY).filter(|_| trial.status == Status::Ok));
        }
        Ok(())
    }

    /// Those that are ahead of the new side as it is by `margin`, the best first.
    fn ahead_by(&self, margin: f64) -> Vec<usize> {
        let capacity = |place: usize| self.contenders[place].capacity();
        let is_ahead =
            |&place: &usize| capacity(0) > 0.0 && capacity(place) >= margin * capacity(0);
        let mut ahead: Vec<usize> = (1..self.contenders.len()).filter(is_ahead).collect();
        ahead.retain(|&place| self.contenders[place].changes[0].effect.can_be_advised());
        ahead.sort_by(|&a, &b| capacity(b).total_cmp(&capacity(a)));
        ahead
    }

    /// Of the changes that help, one that only brings back one of the `old_settings` comes first.
    fn find_best(&mut self, old_settings: &Facts) -> Result<Option<usize>> {
        self.race(&[0])?;
        if self.contenders[0].trials > 0 && self.contenders[0].capacities.is_empty() {
            return Err(Error::subject(
                "the new side failed as it is, so there is nothing to set changes against",
            ));
        }
        self.race(&Vec::from_iter(1..self.contenders.len()))?;
        // One trial may be unlucky, so half the margin earns a second.
        let hopeful = self.ahead_by(self.margin.sqrt());
        if !hopeful.is_empty() {
            self.race(&[&[0], &hopeful[..]].concat())?;
        }
        let mut ahead = self.ahead_by(self.margin);
        ahead
            .sort_by_key(|&place| !self.contenders[place].changes[0].effect.is_among(old_settings));
        let Some((&(mut best), others)) = ahead.split_first() else { return Ok(None) };
        for &other in others {
            let (so_far, addition) =
                (&self.contenders[best].changes, &self.contenders[other].changes[0]);
            if so_far.iter().any(|change| change.effect.rivals(&addition.effect)) {
                continue;
            }
            if let Some(together) =
                self.enter([&so_far[..], std::slice::from_ref(addition)].concat())?
            {
                self.race(&[together])?;
                if self.contenders[together].capacity()
                    >= self.margin * self.contenders[best].capacity()
                {
                    best = together;
                }
            }
        }
        Ok(Some(best))
    }

    fn confirm(&mut self, best: usize, proposal: &Proposal) -> Result<()> {
        let (scheduler, arms) =
            (&self.scheduler, [0, best].map(|place| self.contenders[place].arm));
        let run = scheduler
            .begin(Purpose::TuningConfirmation, &arms.map(|arm| arm.subject), Resume::None)?
            .id;
        let rule = UntilConfirmed(proposal.threshold);
        if self.trials_left() >= arms.len() {
            scheduler.rounds(run, &arms, &rule)?;
        }
        let (is_confirmed, gain) = scheduler.with_standings(run, &arms, |arms| rule.judge(arms))?;
        if is_confirmed == Some(true) {
            let winner = &self.contenders[best];
            self.tuning.winner = winner.names();
            self.tuning.lines = winner.changes.iter().map(|change| change.line.clone()).collect();
        }
        self.tuning.confirmation = gain;
        self.tuning.runs.push(run);
        scheduler.store()?.finish_run(run)
    }

    fn into_tuning(mut self) -> Tuning {
        let as_it_is = self.contenders.first().map_or(0.0, Contender::capacity);
        self.contenders.sort_by(|a, b| b.capacity().total_cmp(&a.capacity()));
        for contender in self.contenders.iter().filter(|contender| !contender.changes.is_empty()) {
            let (settings, trials) = (contender.names(), contender.trials);
            let gain = Some(contender.capacity() / as_it_is)
                .filter(|ratio| ratio.is_normal())
                .map(|ratio| ratio - 1.0);
            match trials {
                0 => self
                    .tuning
                    .not_tried
                    .push(format!("{} (the time ran out)", settings.join(", "))),
                _ => self.tuning.tried.push(Tried { settings, gain, trials }),
            }
        }
        self.tuning
    }
}
