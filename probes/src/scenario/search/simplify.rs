//! The patterns that are one move simpler than a given one. Each move leads one way, so shrinking ends.

use super::sketch::*;
use crate::scenario::pattern::{Call, Order};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    /// Fewer steps, or plainer ones.
    Kind,
    /// The same steps, with less to do.
    Size,
}

/// Makes changed copies of a sketch.
struct Variants<'a> {
    of: &'a Sketch,
    all: Vec<Sketch>,
}

impl Sketch {
    /// The boldest moves come first.
    pub fn simpler(&self, cut: Cut) -> Vec<Self> {
        let mut variants = Variants { of: self, all: Vec::new() };
        match cut {
            Cut::Kind => variants.plainer(),
            Cut::Size => variants.smaller(),
        }
        variants.all
    }

    fn remove_step(&mut self, place: usize) {
        let mut places = 0..;
        for phase in &mut self.phases {
            phase.steps.retain(|_| places.next() != Some(place));
        }
    }

    /// Moves the whole pattern to the start of its file, keeping its steps' places in a window.
    fn move_to_start(&mut self) {
        let first = self.steps().filter_map(Step::run).map(|run| run.from).min().unwrap_or(0);
        let by = first - first % WINDOW;
        for step in self.steps_mut() {
            if let Deed::Calls(Run { from, .. })
            | Deed::Advise(Hint { part: Some((from, _)), .. }) = &mut step.deed
            {
                *from = from.saturating_sub(by);
            }
        }
    }
}

impl Variants<'_> {
    fn add(&mut self, change: impl FnOnce(&mut Sketch)) {
        let mut sketch = self.of.clone();
        change(&mut sketch);
        let is_new = |sketch: &Sketch| sketch != self.of && !self.all.contains(sketch);
        self.all.extend(sketch.tidied().filter(is_new));
    }

    /// Tries a change on all steps at once, and then on each.
    fn on_steps(&mut self, change: impl Fn(&mut Step)) {
        self.add(|sketch| sketch.steps_mut().for_each(&change));
        for place in 0..self.of.step_count() {
            self.add(|sketch| sketch.steps_mut().nth(place).into_iter().for_each(&change));
        }
    }

    fn on_runs(&mut self, change: impl Fn(&mut Run)) {
        self.on_steps(|step| step.run_mut().into_iter().for_each(&change));
    }

    fn on_phases(&mut self, change: impl Fn(&mut Phase)) {
        (0..self.of.phases.len())
            .for_each(|place| self.add(|sketch| change(&mut sketch.phases[place])));
    }

    fn plainer(&mut self) {
        self.add(|sketch| sketch.file_system = None);
        for place in (0..self.of.step_count()).rev() {
            self.add(|sketch| sketch.remove_step(place));
        }
        self.on_runs(|run| run.call = Call::Pread);
        self.on_runs(|run| match run.call {
            Call::SendfileNonblocking => run.call = Call::Sendfile,
            Call::WriteDontcache => run.call = Call::Write,
            _ => {}
        });
        self.on_steps(|step| step.follow_up = None);
        self.on_phases(|phase| phase.is_parallel = false);
        self.on_steps(|step| step.pick = Order::Forward);
        match self.of.class {
            Class::EvictionFree => self.plainer_calls(),
            Class::Eviction => {
                (0..self.of.groups.len())
                    .for_each(|group| self.add(|sketch| sketch.groups[group].is_kept = false));
                self.add(|sketch| {
                    let sizes: Vec<_> = sketch.groups.iter().map(|files| files.size).collect();
                    for step in sketch.steps_mut() {
                        let block = sizes[step.group];
                        step.run_mut()
                            .into_iter()
                            .for_each(|run| *run = Run { block, calls: 1, ..*run });
                    }
                });
            }
        }
    }

    fn plainer_calls(&mut self) {
        self.add(|sketch| sketch.groups[0].is_far = false);
        self.add(|sketch| sketch.groups[0].count = 1);
        self.on_steps(|step| step.is_second = false);
        // A loop of one step that moves on is one run.
        self.on_phases(|phase| {
            if let [Step { deed: Deed::Calls(run), .. }] = &mut phase.steps[..] {
                run.calls *= std::mem::replace(&mut phase.rounds, 1);
            }
        });
        self.on_phases(|phase| phase.rounds = 1);
        self.on_runs(|run| run.order = Order::Forward);
        self.on_runs(|run| run.stride = run.block);
        self.on_steps(|step| {
            if let Deed::Advise(hint) = &mut step.deed {
                hint.part = None;
            }
        });
        // Blocks of a mapping that are touched one after another are so many pages.
        self.on_runs(|run| {
            if (run.call, run.order, run.stride) == (Call::Touch, Order::Forward, run.block) {
                (run.calls, run.block, run.stride) = (run.span().div_ceil(PAGE), PAGE, PAGE);
            }
        });
        self.add(Sketch::move_to_start);
        self.on_runs(|run| run.from = 0);
        self.on_runs(|run| {
            run.from -= run.from % PAGE;
            [run.block, run.stride, run.advance] =
                [run.block, run.stride, run.advance].map(|bytes| bytes.next_multiple_of(PAGE));
        });
    }

    fn smaller(&mut self) {
        self.on_phases(|phase| phase.rounds = phase.rounds.div_ceil(2));
        if self.of.class == Class::Eviction {
            return;
        }
        self.on_runs(|run| run.calls = run.calls.div_ceil(2));
        self.on_runs(|run| run.calls = (3 * run.calls).div_ceil(4));
        self.on_runs(|run| {
            if run.block > PAGE && run.stride > run.block {
                run.block = PAGE;
            }
        });
        self.add(|sketch| {
            let size = sketch.groups[0].size;
            if FILE_SIZES.contains(&size) {
                sketch.groups[0].size = FILE_SIZES[0];
                sketch.make_room();
                sketch.groups[0].size = size.min(sketch.groups[0].size);
            }
        });
    }
}
