//! Which pattern to try next, and what to make of its counts.

use std::time::Duration;

use fileset::Random;
use probes::search::{Class, Sketch, Tally, Traits, Way};
use trial::Result;

use super::gap::Gap;
use super::leads::{CLEARLY_WIDER, Lead};
use super::round::Round;
use super::shrink::{self, Shown};
use super::sides::Side;
use super::state::{Activity, Effort, Elite, Known};

/// Each activity's share of the time. Fresh patterns never get less, whatever has been found.
const SHARES: [(Activity, u32); 4] = [
    (Activity::Fresh(Class::EvictionFree), 5),
    (Activity::Varied(Class::EvictionFree), 4),
    (Activity::Fresh(Class::Eviction), 7),
    (Activity::Varied(Class::Eviction), 4),
];
/// A smaller gap is not worth following.
const PROMISING: f64 = 1.1;
/// A pattern under eviction is begun only with this much time left, since it may have to be shrunk.
const TIME_TO_SHRINK: Duration = Duration::from_secs(20);
/// Of the large gaps that seem to be explained, one in so many is shrunk all the same.
const DOUBT: u64 = 12;

/// A lead may be refuted when no time is left to find another, so it has this many in reserve.
const RUNNERS_UP: usize = 2;
/// These bound the state, however long the search.
const MOST_ELITES: usize = 300;
const MOST_LEADS: usize = 200;

impl Round<'_> {
    /// Tries a pattern on each crew. Returns false if there is no time for that.
    pub(super) fn try_patterns(&mut self) -> Result<bool> {
        let Some(place) = self.choose_effort() else { return Ok(false) };
        let (start, crews) =
            (self.expedition.spent(), self.crews.members.len() / self.expedition.subjects.len());
        let (stream, first) = (
            Random::new(self.expedition.seed).branch(place as u64),
            self.state.efforts[place].drawn,
        );
        self.state.efforts[place].drawn += crews as u64;
        let randoms = Vec::from_iter((first..).take(crews).map(|number| stream.branch(number)));
        let sketches = Vec::from_iter(randoms.iter().map(|&random| self.draw(place, random)));
        let all =
            self.tally_each(&sketches, &Vec::from_iter(0..self.expedition.sides.all.len()))?;
        let (effort, counted) = (&mut self.state.efforts[place], all.iter().flatten().count());
        effort.counted += counted as u64;
        effort.counting_time += (self.expedition.spent() - start) * u32::from(counted > 0);
        for ((sketch, random), tallies) in sketches.iter().zip(randoms).zip(all) {
            for gap in tallies.map_or(Vec::new(), |tallies| self.gaps(&tallies)) {
                self.consider(sketch, gap, random.bits(0).is_multiple_of(DOUBT))?;
            }
        }
        self.state.efforts[place].time += self.expedition.spent() - start;
        Ok(true)
    }

    /// The effort that is furthest behind its share.
    fn choose_effort(&mut self) -> Option<usize> {
        if self.state.efforts.is_empty() {
            let (time, counting_time) = Default::default();
            self.state.efforts = SHARES
                .map(|(activity, _)| Effort { activity, time, drawn: 0, counted: 0, counting_time })
                .into();
        }
        let is_open = |&place: &usize| {
            let class = SHARES[place].0.class();
            self.has_time(
                class,
                if class == Class::Eviction { TIME_TO_SHRINK } else { Duration::ZERO },
            )
        };
        (0..SHARES.len())
            .filter(is_open)
            .min_by_key(|&place| self.state.efforts[place].time / SHARES[place].1)
    }

    /// Variations go to the elite that has had the fewest, so a new kind gets them all for a while.
    fn draw(&mut self, place: usize, random: Random) -> Sketch {
        let activity = SHARES[place].0;
        let elites = self
            .state
            .elites
            .iter_mut()
            .filter(|elite| activity == Activity::Varied(elite.sketch.class()));
        // A lottery, in which an elite's chance falls with its offspring.
        let ticket = |(turn, elite): &(u64, &mut Elite)| {
            -random.fraction(*turn).ln() * f64::from(elite.offspring + 1)
        };
        let sketch = match (1..).zip(elites).min_by(|a, b| ticket(a).total_cmp(&ticket(b))) {
            Some((_, parent)) => {
                parent.offspring += 1;
                parent.sketch.mutate(random.branch(0))
            }
            None => {
                let (mut sketch, others) = (
                    Sketch::generate(activity.class(), random.branch(0)),
                    &self.state.file_systems,
                );
                // The targets' own file system gets twice the share of any other.
                let place = random.branch(1).bits(0) as usize % (others.len() + 2);
                sketch.file_system = others.get(place).copied();
                sketch
            }
        };
        // Where the sides choose the way of reading, the pattern's own would only mislead.
        if self.expedition.sides.labels.len() == 1 { sketch.by(Way::Pread) } else { sketch }
    }

    fn gaps(&self, tallies: &[Tally]) -> Vec<Gap> {
        let (sides, yardstick) = (&self.expedition.sides, self.expedition.yardstick);
        let mut gaps: Vec<Gap> = Vec::new();
        for tier in &sides.tiers {
            if gaps.iter().all(|gap| gap.ratio < yardstick.large) {
                gaps.extend(
                    tier.iter()
                        .filter_map(|&pair| yardstick.gap(pair, pair.map(|side| tallies[side]))),
                );
            }
        }
        // A kernel is meant to beat the model.
        gaps.retain(|gap| {
            gap.ratio >= PROMISING && !matches!(sides.all[gap.sign.worse], Side::Model)
        });
        gaps
    }

    fn traits(&self, sketch: &Sketch, gap: Gap) -> Result<Traits> {
        self.expedition.sides.version(sketch, gap.sign.worse).traits()
    }

    fn consider(&mut self, sketch: &Sketch, gap: Gap, is_doubted: bool) -> Result<()> {
        let (Gap { sign, ratio }, traits) = (gap, self.traits(sketch, gap)?);
        self.promote(sketch, gap, &traits);
        let explains = |known: &Known| {
            known.sign == sign
                && known.traits.are_among(&traits)
                && ratio < CLEARLY_WIDER * known.ratio
        };
        // One that there is no time to shrink would pass for another cause.
        let quick = Class::EvictionFree;
        let is_doubted = is_doubted
            && sketch.class() == quick
            && self.has_time(quick, shrink::time_limit(quick));
        let is_explained = self.state.known.iter().any(explains) && !is_doubted;
        if ratio < self.expedition.yardstick.large || is_explained {
            return Ok(());
        } else if self.state.leads.len() >= MOST_LEADS {
            self.state.warn(format!(
                "The search keeps {MOST_LEADS} patterns at most, and passed others by"
            ));
            return Ok(());
        }
        let Some(shown) = self.shrink(sketch, sign)? else { return Ok(()) };
        let (shrunk, lead) = (shown.gap, self.lead(shown)?);
        for traits in [traits, lead.traits.clone()] {
            match self
                .state
                .known
                .iter_mut()
                .find(|known| known.sign == sign && known.traits == traits)
            {
                Some(known) => known.ratio = known.ratio.max(ratio),
                None => self.state.known.push(Known { sign, traits, ratio }),
            }
        }
        let rivals: Vec<_> =
            self.state.leads.iter().filter(|other| other.explains(&lead)).collect();
        if rivals.is_empty() {
            self.expedition.note(format!("to confirm: {}", self.expedition.gist(&lead)));
        }
        let is_reserve =
            rivals.len() <= RUNNERS_UP && rivals.iter().all(|other| !other.is_confirmed());
        // Many patterns shrink to the same one, and a lead is known by its sign and its sketch.
        let is_new = rivals.iter().all(|other| other.sketch != lead.sketch);
        if is_new && (is_reserve || rivals.iter().all(|other| lead.outshines(other))) {
            self.promote(&lead.sketch, shrunk, &lead.traits);
            self.state.leads.push(lead);
        }
        Ok(())
    }

    fn lead(&self, Shown { sketch, gap, run_time, .. }: Shown) -> Result<Lead> {
        let (Gap { sign, ratio }, traits) = (gap, self.traits(&sketch, gap)?);
        let likenesses = traits.built_in_likenesses(sign.count).into_iter();
        let likenesses =
            likenesses.filter(|_| self.expedition.explorer.exploration.uses_catalogue).collect();
        Ok(Lead {
            sketch,
            sign,
            traits,
            ratio,
            run_time,
            likenesses,
            boots: 0,
            runs: Vec::new(),
            mishaps: 0,
            also_with: Vec::new(),
        })
    }

    /// Keeps a pattern to vary, if it is the first of its kind or beats the best. One that has more
    /// traits than an elite and no wider a gap shows nothing new.
    fn promote(&mut self, sketch: &Sketch, Gap { sign, ratio }: Gap, traits: &Traits) {
        let elites = &mut self.state.elites;
        let is_as_good = |elite: &Elite| {
            elite.sign == sign && elite.traits.are_among(traits) && PROMISING * elite.ratio > ratio
        };
        if elites.iter().any(is_as_good) {
            return;
        }
        elites.retain(|elite| {
            elite.sign != sign
                || !traits.are_among(&elite.traits)
                || elite.ratio > PROMISING * ratio
        });
        if elites.len() < MOST_ELITES {
            elites.push(Elite {
                sign,
                traits: traits.clone(),
                sketch: sketch.clone(),
                ratio,
                offspring: 0,
            });
        }
    }
}
