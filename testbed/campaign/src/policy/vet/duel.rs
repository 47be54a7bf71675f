//! The trials of one stage: rounds until its figures are sure, and then what would explain a loss.

use agent::Call;
use agent::requests::TryTunables;
use analysis::{Area, Measured, Part, RunId, Weighing};
use machines::{Start, TargetSettings};
use trial::environment::Setting;
use trial::metrics::CAPACITY_READ_KIB;
use trial::units::Share;
use trial::{Error, Facts, Result};

use crate::bench::Bench;
use crate::experiment::Stage;
use crate::scheduler::{Arm, Order, Scheduler, shuffled};

/// A stage with its benchmarks, which arms borrow.
pub(super) struct Benches<'a> {
    pub(super) stage: &'a Stage,
    pub(super) whole: Box<dyn Bench + 'a>,
    pub(super) lean: Vec<Box<dyn Bench + 'a>>,
}

impl<'a> Benches<'a> {
    pub(super) fn of(stage: &'a Stage) -> Self {
        let [mut whole, lean] = [&stage.experiment, &stage.lean].map(|one| one.planned_benches());
        Self { stage, whole: whole.remove(0), lean }
    }

    /// Adds the new side with a change, under this name in place of `new`.
    pub(super) fn add_changed(
        &self,
        name: &str,
        change: impl FnOnce(&mut TargetSettings),
        scheduler: &mut Scheduler<'a>,
    ) -> Result<usize> {
        let mut table = self.stage.experiment.settings.targets[1].clone();
        table.label = table.label.map(|label| format!("{}{name}", label.trim_end_matches("new")));
        change(&mut table);
        scheduler.turn_to(&self.stage.experiment);
        Ok(scheduler.add(&[table])?[0])
    }
}

/// Two arms that are weighed against each other.
pub(super) struct Duel<'a> {
    pub(super) benches: &'a Benches<'a>,
    pub(super) arms: [Arm<'a>; 2],
    pub(super) threshold: Option<Share>,
    /// The repeat that comes next.
    pub(super) next: u32,
    rounds: u32,
    /// The new side with old settings, as last tried.
    equal: Option<Arm<'a>>,
    /// The settings still to try so; `None` until there is a loss to explain.
    untried: Option<Vec<Facts>>,
}

impl<'a> Duel<'a> {
    pub(super) fn between(
        benches: &'a Benches<'a>,
        arms: [Arm<'a>; 2],
        threshold: Option<Share>,
    ) -> Self {
        Self { benches, arms, threshold, next: 1, rounds: 0, equal: None, untried: None }
    }

    /// That of the stage's own two targets.
    pub(super) fn new(
        benches: &'a Benches<'a>,
        threshold: Option<Share>,
        scheduler: &mut Scheduler<'a>,
    ) -> Result<Self> {
        scheduler.turn_to(&benches.stage.experiment);
        let subjects = scheduler.add(&benches.stage.experiment.settings.targets)?;
        if let Some(flaw) = subjects.iter().find_map(|&subject| scheduler.flaw(subject)) {
            return Err(Error::input(flaw));
        }
        let arms = [0, 1].map(|side| Arm { subject: subjects[side], bench: &*benches.whole });
        Ok(Self::between(benches, arms, threshold))
    }

    pub(super) fn part(&self) -> Part {
        self.benches.stage.part
    }

    pub(super) fn measured(&self, run: RunId, scheduler: &Scheduler) -> Result<Measured> {
        let results = |arm: Arm| {
            Ok::<_, Error>(scheduler.results(run, arm.subject)?.only(&arm.bench.benchmark()))
        };
        let equal = self.equal.map(results).transpose()?;
        Ok(Measured {
            part: self.part(),
            old: results(self.arms[0])?,
            new: results(self.arms[1])?,
            equal,
        })
    }

    pub(super) fn weigh(&self, run: RunId, scheduler: &Scheduler) -> Result<Weighing> {
        self.measured(run, scheduler)?.weigh(scheduler.store()?, self.threshold)
    }

    /// The fewest rounds at first, and later one more if that could settle something in time.
    pub(super) fn rounds_due(
        &mut self,
        run: RunId,
        scheduler: &Scheduler,
    ) -> Result<Vec<Order<'a>>> {
        let count = match self.rounds {
            0 => self.part().fewest_rounds(),
            done => u32::from(
                done < self.part().most_rounds()
                    && self.weigh(run, scheduler)?.wants_more()
                    && has_time(&self.arms, scheduler),
            ),
        };
        let repeats = self.next..self.next + count;
        (self.next, self.rounds) = (repeats.end, self.rounds + count);
        let round = |repeat| {
            shuffled(&self.arms, 1, repeat).into_iter().map(move |&arm| Order { arm, repeat })
        };
        Ok(repeats.flat_map(round).collect())
    }

    /// Rounds while they are due, and then the trials that may explain a loss. With none, it is over.
    pub(super) fn orders_due(
        &mut self,
        run: RunId,
        scheduler: &mut Scheduler<'a>,
    ) -> Result<Vec<Order<'a>>> {
        let rounds = self.rounds_due(run, scheduler)?;
        if !rounds.is_empty() {
            return Ok(rounds);
        }
        // A real machine's settings are its owner's.
        if scheduler.outline(self.arms[1].subject).isolated_cpus.is_none() {
            return Ok(Vec::new());
        }
        let (measured, store) = (self.measured(run, scheduler)?, scheduler.store()?);
        let weighing = measured.weigh(store, self.threshold)?;
        let Some(loss) = weighing.worst() else { return Ok(Vec::new()) };
        if measured.is_explained(store, self.threshold)? || !has_time(&self.arms[..1], scheduler) {
            return Ok(Vec::new());
        }
        if self.untried.is_none() {
            let changed = old_settings(
                &measured.environments(store)?,
                loss.area,
                loss.metric == CAPACITY_READ_KIB.name() || loss.part == Part::Mappings,
            );
            self.untried = Some(self.to_try(changed, scheduler)?);
        }
        let Some(settings) = self.untried.as_mut().and_then(Vec::pop) else {
            return Ok(Vec::new());
        };
        let give =
            |table: &mut TargetSettings| table.set.get_or_insert_default().0.extend(settings);
        let subject = self.benches.add_changed("new-with-old-settings", give, scheduler)?;
        let has_lost_writes = weighing.losses().any(|loss| loss.area == Area::Writes);
        let arm = Arm {
            subject,
            bench: if has_lost_writes { &*self.benches.whole } else { &*self.benches.lean[0] },
        };
        self.equal = Some(arm);
        Ok((1..=self.part().fewest_rounds()).map(|repeat| Order { arm, repeat }).collect())
    }

    /// All the settings that the new side takes, and then the likeliest alone, which is tried first.
    fn to_try(&self, changed: Vec<(String, String)>, scheduler: &Scheduler) -> Result<Vec<Facts>> {
        let mut taken = Facts::from_iter(changed.clone());
        let is_linux = self.benches.stage.experiment.settings.targets[1].image.is_none();
        if is_linux && !taken.is_empty() {
            // It may lack the old side's I/O scheduler, for one.
            machines::measure(
                scheduler.target(self.arms[1].subject),
                Start::Counting,
                |machine, _| {
                    taken = machine.server.call(TryTunables { tunables: taken.clone() })?;
                    Ok(())
                },
            )?;
        }
        let likeliest =
            Facts::from_iter(changed.into_iter().find(|(path, _)| taken.contains_key(path)));
        let mut sets = vec![taken, likeliest];
        // The settings are ordered by what they do to the disk.
        sets.truncate(if self.part().areas().contains(&Area::Disk) { 2 } else { 1 });
        sets.dedup();
        sets.retain(|set| !set.is_empty());
        Ok(sets)
    }
}

/// Whether one more trial of each arm should end by the deadline.
pub(super) fn has_time(arms: &[Arm], scheduler: &Scheduler) -> bool {
    let at_once = match arms.iter().all(|&arm| scheduler.counts(arm)) {
        true => scheduler.width(arms.iter().map(|arm| arm.subject)),
        false => 1,
    };
    let longest = arms.iter().map(|&arm| scheduler.time_of(arm)).max().unwrap_or_default();
    scheduler.time_left() > longest * arms.len().div_ceil(at_once) as u32
}

/// The path and the old value of each setting that differs and could bear on the area, the likeliest first.
fn old_settings(
    [old, new]: &[Facts; 2],
    area: Area,
    suspects_read_ahead: bool,
) -> Vec<(String, String)> {
    let mut all = Vec::from(Setting::ALL);
    all.retain(|setting| setting.value_in(new).is_some());
    all.retain(|&setting| match area {
        Area::Network => setting == Setting::CONGESTION_CONTROL,
        Area::Disk | Area::Writes | Area::Memory => setting != Setting::CONGESTION_CONTROL,
        Area::Cpu | Area::Latency => true,
    });
    all.sort_by_key(|&setting| !(suspects_read_ahead && setting == Setting::READ_AHEAD));
    let changed =
        all.into_iter().filter_map(|setting| Some((setting.path, setting.change([old, new])?)));
    changed.map(|(path, [value, _])| (path.to_owned(), value)).collect()
}
