//! A generated pattern. It is flatter than a scenario, so that any change to it leaves it well formed.

use serde::{Deserialize, Serialize};

use crate::scenario::pattern::{Advice, Call, Order};

pub(super) const KIB: u64 = 1 << 10;
pub(super) const MIB: u64 = 1 << 20;
pub(super) const PAGE: u64 = 4 * KIB;
/// A single file has one of these sizes, so that a few files serve every pattern.
pub(super) const FILE_SIZES: [u64; 4] = [MIB, 4 * MIB, 16 * MIB, 48 * MIB];
/// The data of a far file lie on both sides of 4 GiB, where offsets outgrow 32 bits.
pub(super) const HOLE: u64 = 4096 * MIB - 2 * MIB;
/// The usual read-ahead, which serves only to guess at a pattern's cost.
pub(super) const WINDOW: u64 = 128 * KIB;
pub(super) const MOST_STEPS: usize = 6;
/// Each waits for a journal, which takes milliseconds.
const MOST_FSYNCS: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Class {
    /// It reads less than a cache holds, so its counts repeat and it takes milliseconds.
    EvictionFree,
    /// It keeps a hot set in use while the cache turns over, which takes seconds.
    Eviction,
}

/// A way of reading, to which all of a pattern's reads can be changed.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Way {
    Pread,
    Sendfile,
    SendfileNonblocking,
    Mmap,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sketch {
    pub(super) class: Class,
    pub(super) groups: Vec<Files>,
    pub(super) phases: Vec<Phase>,
    /// `None` is the target's own.
    #[serde(default)]
    pub file_system: Option<OtherFileSystem>,
}

/// What a guest can have on further disks, beside its ext4.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum OtherFileSystem {
    Xfs,
    Btrfs,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Files {
    /// Under eviction, this is in hundredths of the cache.
    pub(super) count: u64,
    pub(super) size: u64,
    pub(super) is_far: bool,
    pub(super) is_kept: bool,
}

/// Steps that are taken in turn, round after round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Phase {
    pub(super) rounds: u64,
    pub(super) steps: Vec<Step>,
    /// Whether each step takes its rounds in a thread of its own.
    #[serde(default)]
    pub(super) is_parallel: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Step {
    pub(super) group: usize,
    /// Whether it goes through a second descriptor of each file.
    pub(super) is_second: bool,
    pub(super) is_counted: bool,
    /// Hundredths of the cache; `None` is the whole group.
    pub(super) take: Option<u64>,
    pub(super) pick: Order,
    pub(super) deed: Deed,
    pub(super) follow_up: Option<FollowUp>,
}

/// What a program does after each call of a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum FollowUp {
    /// It advises on the block that it has used, or with `WillNeed` on the next.
    Advise(Advice),
    Fsync,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Deed {
    Calls(Run),
    Advise(Hint),
    Fsync,
    Reopen,
    /// So many hundredths of the cache, as anonymous memory.
    Allocate(u64),
}

/// A regular run of calls.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) call: Call,
    pub(super) from: u64,
    pub(super) advance: u64,
    pub(super) block: u64,
    pub(super) stride: u64,
    pub(super) calls: u64,
    pub(super) order: Order,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Hint {
    /// Whether this is `madvise`, and not `fadvise`.
    pub(super) is_mapped: bool,
    pub(super) advice: Advice,
    /// An offset and a length; `None` is the whole file.
    pub(super) part: Option<(u64, u64)>,
}

impl Run {
    pub(super) fn span(&self) -> u64 {
        self.stride * self.calls
    }

    /// A guess at what one call costs, as so many bytes read.
    pub(super) fn cost_of_call(&self) -> u64 {
        let beside = if self.call == Call::Touch { WINDOW } else { WINDOW / 4 };
        self.stride.clamp(self.block, self.block + beside) + PAGE
    }
}

impl Step {
    pub(super) fn of(group: usize, deed: Deed) -> Self {
        let (is_second, take, pick, follow_up) = Default::default();
        Self { group, is_second, is_counted: true, take, pick, deed, follow_up }
    }

    pub(super) fn run(&self) -> Option<Run> {
        if let Deed::Calls(run) = self.deed { Some(run) } else { None }
    }

    pub(super) fn run_mut(&mut self) -> Option<&mut Run> {
        if let Deed::Calls(run) = &mut self.deed { Some(run) } else { None }
    }
}

impl Phase {
    pub(super) fn once(step: Step) -> Self {
        Self::of(1, [step])
    }

    pub(super) fn of(rounds: u64, steps: impl Into<Vec<Step>>) -> Self {
        Self { rounds, steps: steps.into(), is_parallel: false }
    }
}

impl Sketch {
    pub fn class(&self) -> Class {
        self.class
    }

    /// Its length, where a regular run of calls is one step.
    pub fn step_count(&self) -> usize {
        self.steps().count()
    }

    /// Whether its last calls touch a mapping. Those before may only prepare what these then show.
    pub fn ends_mapped(&self) -> bool {
        self.steps().filter_map(Step::run).last().is_some_and(|run| run.call == Call::Touch)
    }

    pub(super) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.phases.iter().flat_map(|phase| &phase.steps)
    }

    pub(super) fn steps_mut(&mut self) -> impl Iterator<Item = &mut Step> {
        self.phases.iter_mut().flat_map(|phase| &mut phase.steps)
    }

    /// The same pattern, with all that is counted read in that way. Advice on the order of reads
    /// follows, since it bears either on descriptors or on mappings.
    pub fn by(&self, way: Way) -> Self {
        let call = match way {
            Way::Pread => Call::Pread,
            Way::Sendfile => Call::Sendfile,
            Way::SendfileNonblocking => Call::SendfileNonblocking,
            Way::Mmap => Call::Touch,
        };
        let counted: Vec<_> =
            self.steps().filter(|step| step.is_counted).map(|step| step.group).collect();
        let mut sketch = self.clone();
        for step in sketch.steps_mut().filter(|step| counted.contains(&step.group)) {
            match &mut step.deed {
                Deed::Calls(run) if !run.call.writes() => run.call = call,
                Deed::Advise(Hint {
                    is_mapped,
                    advice: Advice::Normal | Advice::Random | Advice::Sequential,
                    ..
                }) => {
                    *is_mapped = way == Way::Mmap;
                }
                _ => {}
            }
        }
        sketch
    }

    /// A guess at what an eviction-free pattern costs, as so many bytes read.
    pub(super) fn cost(&self) -> u64 {
        let of_phase = |phase: &Phase| {
            let runs = phase.steps.iter().filter_map(Step::run);
            phase.rounds * runs.map(|run| run.calls * run.cost_of_call()).sum::<u64>()
        };
        self.groups[0].count * self.phases.iter().map(of_phase).sum::<u64>()
    }

    /// The offset beyond the last that any call is aimed at.
    pub(super) fn reach(&self) -> u64 {
        let of_phase = |phase: &Phase| {
            let runs = phase.steps.iter().filter_map(Step::run);
            runs.map(|run| run.from + run.advance * (phase.rounds - 1) + run.span()).max()
        };
        self.phases.iter().filter_map(of_phase).max().unwrap_or(0)
    }

    /// Gives each pattern one form, and drops what does nothing. `None` if nothing is left to count.
    pub(super) fn tidied(mut self) -> Option<Self> {
        for phase in &mut self.phases {
            if phase.steps.iter().any(|step| matches!(step.deed, Deed::Allocate(_))) {
                phase.rounds = 1;
            }
            let (is_loop, groups) = (phase.rounds > 1, &self.groups);
            phase.steps.retain_mut(|step| {
                let size = groups[step.group].size;
                let Some(run) = step.run_mut() else { return true };
                run.calls = run.calls.min(size.saturating_sub(run.from).div_ceil(run.stride));
                run.advance *= u64::from(is_loop);
                if run.calls == 1 {
                    (run.stride, run.order) = (run.block, Order::Forward);
                }
                let Run { calls, order, advance, .. } = *run;
                // Only a loop that goes straight through the file can be written as a scenario.
                step.follow_up.take_if(|&mut follow_up| {
                    order != Order::Forward
                        || advance > 0
                        || follow_up == FollowUp::Fsync && calls > MOST_FSYNCS
                });
                calls > 0
            });
            phase.is_parallel &= matches!(phase.steps[..], [a, b] if a.is_second != b.is_second);
        }
        self.phases.retain(|phase| !phase.steps.is_empty());
        let counts_calls = self.steps().any(|step| step.is_counted && step.run().is_some());
        (counts_calls && self.step_count() <= MOST_STEPS).then_some(self)
    }
}
