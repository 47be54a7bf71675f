//! What a pattern asks of a kernel, told coarsely. Patterns that have been shrunk to the same traits
//! go through the same code, and so most likely differ for one cause.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use trial::Facts;

use super::sketch::{MIB, PAGE};
use super::{Count, OtherFileSystem};
use crate::Scenario;
use crate::scenario::pattern::{Advice, Call, Case, Operation, Pattern};
use crate::scenario::walk::{Event, FileEvent};

/// Patterns are unrolled for a cache of this size.
const CACHE: u64 = 32 * MIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Trait {
    Read,
    Sendfile,
    ShortSends,
    Mmap,
    Write,
    Fadvise(Advice),
    Madvise(Advice),
    Far,
    SecondDescriptor,
    /// Under eviction: a group outgrows the cache, or none does; the counted files are of a page or less.
    Scan,
    Shift,
    TinyFiles,
    Direct,
    Dontcache,
    Uring,
    Threads,
    AnonymousMemory,
    On(OtherFileSystem),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Traits(BTreeSet<Trait>);

impl Traits {
    /// Those of the test of the scenario's first case.
    pub fn of(scenario: &Scenario) -> Self {
        Self::of_pattern(&scenario.cases[0].pattern)
    }

    fn of_pattern(pattern: &Pattern) -> Self {
        let (mut traits, mut is_counted) = (BTreeSet::new(), false);
        let mut note = |event: Event| {
            let (group, event) = match event {
                Event::OnFile(file, event) => (&pattern.groups[file.group], event),
                other => {
                    is_counted ^= matches!(other, Event::Count);
                    return Ok(());
                }
            };
            let is_tiny = pattern.needs_cache && is_counted && group.size.bytes(CACHE) <= PAGE;
            traits.extend(is_tiny.then_some(Trait::TinyFiles));
            traits.extend((group.hole > 0).then_some(Trait::Far));
            traits.extend(group.twin_of.map(|_| Trait::SecondDescriptor));
            match event {
                FileEvent::Call(call, _) => traits.extend(Trait::of_call(call)),
                FileEvent::Fadvise(advice, _) => traits.extend([Trait::Fadvise(advice)]),
                FileEvent::Madvise(advice, _) => traits.extend([Trait::Madvise(advice)]),
                _ => {}
            }
            Ok(())
        };
        // Only a visitor can fail a walk.
        let _ = pattern.walk_in_turn(CACHE, &mut note);
        traits.extend((pattern.threads() > 0).then_some(Trait::Threads));
        traits.extend(pattern.allocates().then_some(Trait::AnonymousMemory));
        if pattern.needs_cache {
            let mut shapes = pattern.groups.iter().map(|group| group.shape(CACHE));
            traits.insert(if shapes.any(|(count, size)| count * size > CACHE) {
                Trait::Scan
            } else {
                Trait::Shift
            });
        }
        Self(traits)
    }

    /// Whether whatever needs only these traits to show can show in a pattern with those.
    pub fn are_among(&self, others: &Self) -> bool {
        // Whatever reads a file also reads it ahead, so plain reads are the simplest form of sending.
        let is_met = |own: &Trait| {
            others.0.contains(own) || *own == Trait::Read && others.0.contains(&Trait::Sendfile)
        };
        self.0.iter().all(is_met) && self.evicts() == others.evicts()
    }

    fn evicts(&self) -> bool {
        self.0.contains(&Trait::Scan) || self.0.contains(&Trait::Shift)
    }

    /// The built-in faults that are sought with that count, and a pattern with these very traits.
    pub fn built_in_likenesses(&self, count: Count) -> Vec<String> {
        let is_alike = |Case { pattern, rule, .. }: &&Case| {
            rule.counter.to_string() == count.to_string()
                && !pattern.uses_cgroups()
                && Self::of_pattern(pattern).beyond_reads().eq(self.beyond_reads())
        };
        let likenesses = |scenario: &'static Scenario| {
            scenario.cases.iter().filter(is_alike).map(move |case| scenario.fault(case))
        };
        Scenario::catalogue()
            .iter()
            .filter(|scenario| scenario.is_for(&Facts::new()))
            .flat_map(likenesses)
            .collect()
    }

    fn beyond_reads(&self) -> impl Iterator<Item = &Trait> {
        self.0.iter().filter(|&&own| own != Trait::Read)
    }
}

impl Trait {
    fn of_call(call: Call) -> &'static [Self] {
        match call {
            Call::Read | Call::Pread => &[Self::Read],
            Call::Sendfile => &[Self::Sendfile],
            Call::SendfileNonblocking => &[Self::Sendfile, Self::ShortSends],
            Call::Touch => &[Self::Mmap],
            Call::Write => &[Self::Write],
            Call::PreadDirect => &[Self::Direct],
            Call::PreadDontcache => &[Self::Read, Self::Dontcache],
            Call::WriteDontcache => &[Self::Write, Self::Dontcache],
            Call::UringRead => &[Self::Read, Self::Uring],
        }
    }
}

impl super::Sketch {
    pub fn traits(&self) -> trial::Result<Traits> {
        let mut traits = Traits::of(&self.bare_scenario()?);
        traits.0.extend(self.file_system.map(Trait::On));
        Ok(traits)
    }

    /// The kinds of call that it makes.
    pub fn calls(&self) -> trial::Result<BTreeSet<&'static str>> {
        let kind = |operation| match operation {
            Operation::Sweep(Call::Read | Call::Pread, _) => "read",
            Operation::Sweep(Call::Sendfile | Call::SendfileNonblocking, _) => "sendfile",
            Operation::Sweep(Call::Touch, _) => "mmap",
            Operation::Sweep(Call::Write, _) => "write",
            Operation::Sweep(Call::PreadDirect, _) => "O_DIRECT",
            Operation::Sweep(Call::PreadDontcache | Call::WriteDontcache, _) => "RWF_DONTCACHE",
            Operation::Sweep(Call::UringRead, _) => "io_uring",
            Operation::Fadvise(..) | Operation::Evict => "fadvise",
            Operation::Madvise(..) => "madvise",
            Operation::Fsync => "fsync",
            Operation::Stat => "stat",
            Operation::Mincore => "mincore",
        };
        Ok(self.bare_scenario()?.cases[0].pattern.operations().map(kind).collect())
    }
}
