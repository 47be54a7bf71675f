//! Varies a pattern that showed something, in the hope of more.

use fileset::Random;

use super::draws::Draws;
use super::sketch::*;
use super::{generate, pressure};

/// After so many variations that are no use, a fresh pattern is made.
const ATTEMPTS: usize = 20;

impl Sketch {
    pub fn mutate(&self, random: Random) -> Self {
        let draws = &mut Draws::new(random);
        let mut varied = (0..ATTEMPTS).filter_map(|_| {
            let mut sketch = self.clone();
            match self.class {
                Class::EvictionFree => sketch.vary_calls(draws),
                Class::Eviction => sketch.vary_pressure(draws),
            }
            sketch.tidied().filter(|sketch| sketch != self && sketch.is_affordable())
        });
        varied.next().unwrap_or_else(|| Self::generate(self.class, random))
    }

    fn vary_calls(&mut self, draws: &mut Draws) {
        let place = draws.below(self.phases.len() as u64) as usize;
        match draws.below(100) {
            // What a kernel has learnt from the steps so far shows in those that follow.
            0..35 => self.phases.extend(generate::next_phases(draws, self)),
            35..50 => drop(self.phases.remove(place)),
            50..56 => {
                let hint = generate::hint(draws, self.phases[place].steps[0].run());
                self.phases.insert(place, Phase::once(Step::of(0, Deed::Advise(hint))));
            }
            _ => vary_phase(draws, &mut self.phases[place]),
        }
        self.make_room();
    }

    fn vary_pressure(&mut self, draws: &mut Draws) {
        let place = draws.below(self.phases.len() as u64) as usize;
        let group = draws.below(self.groups.len() as u64) as usize;
        match draws.below(100) {
            0..30 => self.phases[place].rounds *= 2,
            30..45 => self.phases[place].rounds += 1,
            45..55 => drop(self.phases.remove(place)),
            55..70 => self.groups[group].is_kept ^= true,
            70..80 => pressure::advise(draws, self),
            _ => {
                let (call, steps) = (pressure::reading_call(draws), self.steps_mut());
                let runs = steps.filter(|step| step.group == group).filter_map(Step::run_mut);
                runs.for_each(|run| run.call = call);
            }
        }
    }
}

fn vary_phase(draws: &mut Draws, phase: &mut Phase) {
    if phase.rounds > 1 && draws.chance(40) {
        phase.rounds *= 2;
        return;
    }
    let place = draws.below(phase.steps.len() as u64) as usize;
    let step = &mut phase.steps[place];
    let Some(run) = step.run_mut() else {
        step.deed = Deed::Advise(generate::hint(draws, None));
        return;
    };
    match draws.below(100) {
        0..8 => step.follow_up = Some(generate::follow_up(draws, run.call)),
        8..35 => run.calls *= draws.one_of(&[2, 2, 4, 8]),
        35..42 => run.calls = run.calls.div_ceil(2),
        42..55 => {
            let gap = run.stride.saturating_sub(run.block);
            run.block = generate::block(draws, run.call);
            run.stride = run.block + gap;
        }
        55..72 => run.stride = generate::stride(draws, run.block),
        72..82 => run.order = generate::order(draws),
        82..94 => run.call = generate::call(draws),
        _ => run.from += PAGE * draws.scale(1, 256),
    }
}
