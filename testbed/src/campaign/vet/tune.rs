//! Searches for the settings that give the new side the most capacity.
//!
//! Each change is tried alone, and dropped as soon as it falls behind. Those that are left are
//! added to the best one by one. The winner was picked for its luck too, so only fresh trials say
//! what it gains.

use analysis::{Conclusion, FEWEST_ROUNDS, Figure, Outlook, RunId, Weighing};
use serde::Serialize;
use trial::metrics::CAPACITY;
use trial::{Error, ErrorKind, Facts, Result, Status};

use super::changes::{self, Change, Effect};
use super::rounds::{Arm, Clock};
use super::{Proposal, as_in_old};
use crate::bench::Bench;
use crate::campaign::run::{Context, Progress, Resume, Runner, shuffled};
use crate::experiment::Draft;

/// A winner that is not confirmed by then gains too little to matter.
const MOST_ROUNDS_TO_CONFIRM: usize = 8;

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

struct Search<'a> {
    runner: Runner<'a>,
    run: RunId,
    benches: &'a [Box<dyn Bench + 'a>],
    clock: &'a Clock<'a>,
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
    clock: &Clock,
) -> Result<Tuning> {
    let is_own_server = proposal.traffic.config.is_none();
    let mut draft = draft.clone();
    if is_own_server {
        draft.server.extend(changes::servers());
    }
    let experiment =
        draft.experiment("vet-tune", &[proposal.new.target("new", &Facts::new())?], false)?;
    let context = Context { experiment: &experiment, ..context };
    let mut runner = Runner::new(context)?.for_many_kernels().with_servers_checked();
    runner.add(&experiment.settings.targets)?;
    let begun = runner.begin("tune", &[0], Resume::None)?;
    let benches = experiment.workload.benches(&begun.rates);
    let margin = 1.0 + proposal.threshold.0;
    let mut search = Search {
        runner,
        run: begun.run,
        benches: &benches,
        clock,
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
    (context.progress)(Progress::Begun { run: begun.run, left: 0, typical: Default::default() });
    search.enter(Vec::new())?;
    for change in changes::all(environment, proposal.new.is_image(), is_own_server) {
        search.enter(vec![change])?;
    }
    let best = search.find_best(&as_in_old(old, environment))?;
    search.runner.store()?.finish_run(begun.run)?;
    search.tuning.runs.push(begun.run);
    if let Some(best) = best {
        search.confirm(best, proposal)?;
    }
    Ok(search.into_tuning())
}

impl Search<'_> {
    /// Returns its place, unless this machine cannot make such a guest.
    fn enter(&mut self, changes: Vec<Change>) -> Result<Option<usize>> {
        let mut target = self.runner.context.experiment.settings.targets[0].clone();
        let mut server = self.benches[0].benchmark().parameters;
        server.retain(|key, _| changes::servers().contains_key(key));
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
            false => match self.runner.add(&[target]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
                Err(error) => {
                    self.tuning.not_tried.push(format!("{} ({error})", on_target.join(", ")));
                    return Ok(None);
                }
                Ok(added) => added.start,
            },
        };
        let arm = Arm { subject, bench: &**bench };
        self.contenders.push(Contender { changes, arm, capacities: Vec::new(), trials: 0 });
        Ok(Some(self.contenders.len() - 1))
    }

    /// Gives each a trial, as long as that leaves the time to confirm a winner.
    fn race(&mut self, places: &[usize]) -> Result<()> {
        self.runner.extend(places.len());
        for (turn, &place) in places.iter().enumerate() {
            if self.clock.has_time_for(1 + 2 * FEWEST_ROUNDS) {
                let next = places.get(turn + 1).map(|&next| self.contenders[next].arm.subject);
                self.runner.follow_with(next);
                let contender = &mut self.contenders[place];
                contender.trials += 1;
                let trial = self.clock.trial(
                    &self.runner,
                    self.run,
                    contender.arm,
                    contender.trials as u32,
                )?;
                contender
                    .capacities
                    .extend(trial.get(&CAPACITY).filter(|_| trial.status == Status::Ok));
            }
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
        let (runner, arms) = (&self.runner, [0, best].map(|place| self.contenders[place].arm));
        let run = runner.begin("confirm a tuning", &arms.map(|arm| arm.subject), Resume::None)?.run;
        for round in
            (1..=MOST_ROUNDS_TO_CONFIRM).take_while(|_| self.clock.has_time_for(arms.len()))
        {
            runner.extend(arms.len());
            let seed = runner.context.experiment.settings.seed;
            let [order, next] = [round, round + 1].map(|round| shuffled(&arms, seed, round as u32));
            for (&arm, next) in [(order[0], order[1]), (order[1], next[0])] {
                runner.follow_with(Some(next.subject));
                self.clock.trial(runner, run, arm, round as u32)?;
            }
            let (as_it_is, tuned) = (arms[0].results(runner, run)?, arms[1].results(runner, run)?);
            let [forward, back] = [(&as_it_is, &tuned), (&tuned, &as_it_is)]
                .map(|(from, to)| Weighing::new(from, to, proposal.threshold));
            self.tuning.confirmation = forward.figure(&CAPACITY).cloned();
            // It gains if going back would be a regression, and it must be a safe upgrade itself.
            match (back.figure(&CAPACITY).and_then(|loss| loss.outlook), forward.conclusion) {
                (Some(Outlook::Worse), Conclusion::Safe) => {
                    let winner = &self.contenders[best];
                    self.tuning.winner = winner.names();
                    self.tuning.lines =
                        winner.changes.iter().map(|change| change.line.clone()).collect();
                    break;
                }
                (
                    Some(Outlook::Open | Outlook::Worse),
                    Conclusion::Safe | Conclusion::CannotTell,
                ) => {}
                _ => break,
            }
        }
        self.tuning.runs.push(run);
        runner.store()?.finish_run(run)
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
