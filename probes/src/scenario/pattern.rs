//! What a scenario does and counts, as the interpreter and the C printer both read it.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};
use trial::Facts;

use super::amount::{Amount, FileCount};

/// One pattern with its control. Most scenarios have one; some try a fault in several ways.
#[derive(Clone, Debug)]
pub(super) struct Case {
    pub(super) name: Option<String>,
    pub(super) notes: Notes,
    pub(super) pattern: Pattern,
    pub(super) rule: Rule,
}

/// What a scenario tells people. None of it changes a count.
#[derive(Clone, Debug, Default)]
pub(super) struct Notes {
    pub(super) means: String,
    pub(super) hits: String,
    /// What follows `hits` where the system is Linux.
    pub(super) on_linux: String,
    pub(super) control: String,
    pub(super) workaround: String,
    pub(super) look_at: String,
    pub(super) full_size: String,
    /// The send method and the descriptors of the servers that a finding applies to.
    pub(super) about: Facts,
    pub(super) only_on: Option<Habitat>,
}

/// Where alone a fault can be.
#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Habitat {
    Linux,
    FreeBsd,
    Zfs,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Pattern {
    pub(super) groups: Vec<Group>,
    pub(super) cgroups: Vec<Cgroup>,
    pub(super) steps: Vec<Step>,
    pub(super) seed: u32,
    /// Whether any size is relative to the cache, which must then be measured.
    pub(super) needs_cache: bool,
}

/// Files of one size.
#[derive(Clone, Debug)]
pub(super) struct Group {
    pub(super) name: String,
    pub(super) count: FileCount,
    pub(super) size: Amount,
    /// The bytes that are left unwritten before each file's data, so that its offsets are large.
    pub(super) hole: u64,
    /// The group whose files these are. This one has only descriptors and mappings of its own.
    pub(super) twin_of: Option<usize>,
}

/// A memory control group, by its path beneath the scenario's own.
#[derive(Clone, Debug)]
pub(super) struct Cgroup {
    pub(super) path: String,
    /// Each is the end of a file's name, such as `max` for `memory.max`, with its value.
    pub(super) limits: Vec<(&'static str, Amount)>,
}

/// Each run of a pattern plays one of these.
#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Role {
    Test,
    Control,
    Workaround,
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    /// The runs that take this step; empty for all.
    pub(super) roles: Vec<Role>,
    pub(super) is_counted: bool,
    pub(super) action: Action,
}

/// Groups and control groups go by their places in the pattern.
#[derive(Clone, Debug)]
pub(super) enum Action {
    Repeat(u64, Vec<Step>),
    Each(Selection, Vec<Step>),
    /// Each of these steps is a thread. No two use one group.
    Parallel(Vec<Step>),
    /// Acts on the file of that group which an enclosing `Each` has reached.
    OnFile(usize, Operation),
    Keep(usize),
    Reopen(usize),
    Enter(usize),
    Reclaim(Amount),
    /// Anonymous memory, which is held until a `Release` or the end of the run.
    Allocate(Amount),
    Release,
}

impl Action {
    /// The steps inside it, if it is a block.
    pub(super) fn body(&self) -> &[Step] {
        match self {
            Self::Repeat(_, body) | Self::Each(_, body) | Self::Parallel(body) => body,
            _ => &[],
        }
    }
}

/// Which files of a group a step goes through. It starts where the last such step stopped.
#[derive(Clone, Copy, Debug)]
pub(super) struct Selection {
    pub(super) group: usize,
    /// `None` takes as many as the group has.
    pub(super) take: Option<FileCount>,
    pub(super) pick: Order,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Operation {
    Sweep(Call, Sweep),
    Fadvise(Advice, Option<Part>),
    Madvise(Advice, Option<Part>),
    Evict,
    Fsync,
    Stat,
    Mincore,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Display, EnumString, VariantNames, Serialize, Deserialize,
)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Call {
    Read,
    Pread,
    Sendfile,
    SendfileNonblocking,
    Touch,
    Write,
    PreadDirect,
    PreadDontcache,
    WriteDontcache,
    UringRead,
}

/// Direct I/O comes from, and goes to, multiples of this.
pub(super) const ALIGNMENT: u64 = 4096;

impl Call {
    pub(super) fn writes(self) -> bool {
        matches!(self, Self::Write | Self::WriteDontcache)
    }

    pub(super) fn bypasses_the_cache(self) -> bool {
        matches!(self, Self::PreadDirect | Self::PreadDontcache | Self::WriteDontcache)
    }
}

/// A stretch of a file's data.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Part {
    pub(super) from: Option<Amount>,
    /// How far `from` moves with each round of the nearest `repeat`.
    pub(super) advance: Option<Amount>,
    /// `None` goes to the file's end.
    pub(super) span: Option<Amount>,
}

impl Part {
    /// Its offsets in a file of that group.
    pub(super) fn range(&self, group: &Group, round: u64, cache: u64) -> Range<u64> {
        let bytes = |amount: Option<Amount>| amount.map(|amount| amount.bytes(cache));
        let size = group.size.bytes(cache);
        let advanced = bytes(self.advance).unwrap_or(0) * round;
        let from = (bytes(self.from).unwrap_or(0) + advanced).min(size);
        let end = bytes(self.span).map_or(size, |span| size.min(from + span));
        group.hole + from..group.hole + end
    }
}

/// A regular run of calls within one file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sweep {
    pub(super) part: Part,
    pub(super) block: u64,
    /// `None` leaves no gap between blocks.
    pub(super) stride: Option<Amount>,
    /// `None` makes as many calls as the part has places.
    pub(super) calls: Option<u64>,
    pub(super) order: Order,
}

/// The places that a [`Sweep`] has in one file.
pub(super) struct Places {
    pub(super) range: Range<u64>,
    pub(super) stride: u64,
    pub(super) count: u64,
    pub(super) calls: u64,
}

impl Sweep {
    pub(super) fn places(&self, group: &Group, round: u64, cache: u64) -> Places {
        let range = self.part.range(group, round, cache);
        let stride = self.stride.map_or(self.block, |stride| stride.bytes(cache));
        let count = (range.end - range.start).div_ceil(stride);
        let calls = if count == 0 { 0 } else { self.calls.unwrap_or(count) };
        Places { range, stride, count, calls }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Display,
    EnumString,
    VariantNames,
    Serialize,
    Deserialize,
)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Order {
    #[default]
    Forward,
    Backward,
    Random,
    Zipf,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumString,
    VariantNames,
    Serialize,
    Deserialize,
)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Advice {
    Normal,
    Random,
    Sequential,
    WillNeed,
    DontNeed,
    NoReuse,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Counter {
    PagesRead,
    DiskRequests,
    RequestKib,
    MajorFaults,
    Refaults,
    PagesCached,
    /// The same pages, on a file system that has them in a cache of its own too.
    PagesCopied,
    Instructions,
    PagesWritten,
    Faults,
}

impl Counter {
    /// Unless a rule says otherwise.
    pub(super) fn more_is_worse(self) -> bool {
        !matches!(self, Self::RequestKib | Self::PagesCached)
    }

    /// Whether it counts what `mincore` steps see.
    pub(super) fn looks_at_the_cache(self) -> bool {
        matches!(self, Self::PagesCached | Self::PagesCopied)
    }

    /// What follows a figure in a sentence.
    pub(super) fn unit(self) -> &'static str {
        match self {
            Self::PagesRead => "pages read",
            Self::DiskRequests => "disk requests",
            Self::RequestKib => "KiB a disk request",
            Self::MajorFaults => "major faults",
            Self::Refaults => "refaults",
            Self::PagesCached => "pages cached",
            Self::PagesCopied => "pages copied to the page cache",
            Self::Instructions => "instructions",
            Self::PagesWritten => "pages written",
            Self::Faults => "page faults",
        }
    }
}

/// What makes a finding. A cost is how many times worse the test's count is than the control's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rule {
    pub(super) counter: Counter,
    pub(super) more_is_worse: bool,
    pub(super) found_from: f64,
    pub(super) clear_up_to: f64,
    /// A control that counts worse than this suffers too, and so shows nothing. It is in bytes, or
    /// for `disk-requests`, `faults` and `instructions` a plain number.
    pub(super) sound: Option<Amount>,
    /// What another system counted, in the same units. It stands in for the control.
    pub(super) against: Option<Amount>,
}

impl Rule {
    /// A count that is held against another system's is taken as that was: with reads landing
    /// between counted steps.
    pub(super) fn counts_exactly(&self) -> bool {
        use Counter::{DiskRequests, Instructions, PagesRead};
        self.against.is_some() && matches!(self.counter, PagesRead | DiskRequests | Instructions)
    }
    /// The count that `sound` or `against` stands for.
    pub(super) fn count_of(&self, amount: Amount, cache: u64, page_bytes: u64) -> f64 {
        let unit = match self.counter {
            Counter::DiskRequests | Counter::Instructions | Counter::Faults => 1,
            Counter::RequestKib => 1024,
            _ => page_bytes,
        };
        (amount.bytes(cache) / unit) as f64
    }
}

impl Pattern {
    /// Every step, those inside blocks too.
    pub(super) fn all_steps(&self) -> Vec<&Step> {
        self.steps.iter().flat_map(Step::with_inner_steps).collect()
    }

    /// The most threads that any `parallel` has, or 0.
    pub(super) fn threads(&self) -> usize {
        let is_parallel = |step: &&Step| matches!(step.action, Action::Parallel(_));
        let blocks = self.all_steps().into_iter().filter(is_parallel);
        blocks.map(|block| block.action.body().len()).max().unwrap_or(0)
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = Call> {
        self.operations().filter_map(|operation| match operation {
            Operation::Sweep(call, _) => Some(call),
            _ => None,
        })
    }

    pub(super) fn operations(&self) -> impl Iterator<Item = Operation> {
        self.all_steps().into_iter().filter_map(|step| match step.action {
            Action::OnFile(_, operation) => Some(operation),
            _ => None,
        })
    }

    pub(super) fn makes(&self, call: Call) -> bool {
        self.calls().any(|made| made == call)
    }

    pub(super) fn sends(&self) -> bool {
        self.makes(Call::Sendfile) || self.makes(Call::SendfileNonblocking)
    }

    /// Whether a run in that role reaches a counted step.
    pub(super) fn counts_in(&self, role: Role) -> bool {
        self.steps.iter().any(|step| step.counts_in(role))
    }

    /// Whether any step sets that role apart from the others.
    pub(super) fn singles_out(&self, role: Role) -> bool {
        self.all_steps().iter().any(|step| step.roles.contains(&role))
    }

    pub(super) fn allocates(&self) -> bool {
        self.all_steps().iter().any(|step| matches!(step.action, Action::Allocate(_)))
    }

    pub(super) fn has_twins(&self) -> bool {
        self.groups.iter().any(|group| group.twin_of.is_some())
    }

    pub(super) fn uses_cgroups(&self) -> bool {
        let reclaims = |step: &&Step| matches!(step.action, Action::Reclaim(_));
        !self.cgroups.is_empty() || self.all_steps().iter().any(reclaims)
    }

    /// The size of the buffer that its calls need. A mapping needs none.
    pub(super) fn longest_block(&self) -> u64 {
        let blocks = self.operations().filter_map(|operation| match operation {
            Operation::Sweep(Call::Sendfile | Call::SendfileNonblocking | Call::Touch, _) => None,
            Operation::Sweep(Call::PreadDirect, sweep) => Some(sweep.block + 2 * ALIGNMENT),
            Operation::Sweep(_, sweep) => Some(sweep.block),
            _ => None,
        });
        blocks.max().unwrap_or(0)
    }
}

impl Group {
    /// The number of files, and the size of the data in each.
    pub(super) fn shape(&self, cache: u64) -> (u64, u64) {
        let bytes = self.size.bytes(cache);
        (self.count.files(bytes, cache), bytes)
    }
}

impl Step {
    pub(super) fn with_inner_steps(&self) -> Vec<&Self> {
        let inner = self.action.body().iter().flat_map(Self::with_inner_steps);
        [self].into_iter().chain(inner).collect()
    }

    fn counts_in(&self, role: Role) -> bool {
        let inside = self.action.body();
        self.is_for(role) && (self.is_counted || inside.iter().any(|step| step.counts_in(role)))
    }

    pub(super) fn is_for(&self, role: Role) -> bool {
        self.roles.is_empty() || self.roles.contains(&role)
    }
}
