//! Makes eviction-free patterns. Each is a function of its random numbers alone.

use fileset::Random;

use super::draws::Draws;
use super::pressure;
use super::sketch::*;
use crate::scenario::pattern::{Advice, Call, Order};

/// No eviction-free pattern is expected to read more than this.
pub(super) const MOST_COST: u64 = 26 * MIB;
/// Groups whose files end within a window or a few of them, and not on a page.
const SHORT_FILES: [(u64, u64); 5] =
    [(12, 3000), (8, 20_000), (6, 100_000), (3, 300_000), (1, 1_500_000)];

impl Sketch {
    pub fn generate(class: Class, random: Random) -> Self {
        let draws = &mut Draws::new(random);
        loop {
            let sketch = match class {
                Class::EvictionFree => eviction_free(draws),
                Class::Eviction => pressure::generate(draws),
            };
            if let Some(sketch) = sketch.tidied().filter(Self::is_affordable) {
                return sketch;
            }
        }
    }

    pub(super) fn is_affordable(&self) -> bool {
        match self.class {
            Class::EvictionFree => self.cost() <= MOST_COST,
            Class::Eviction => pressure::traffic(self) <= pressure::MOST_TRAFFIC,
        }
    }

    /// Gives a single file room for every call and for read-ahead beyond the last, if any size has.
    pub(super) fn make_room(&mut self) {
        let (needed, files) = (self.reach() + 2 * WINDOW, &mut self.groups[0]);
        if FILE_SIZES.contains(&files.size) {
            let larger = FILE_SIZES.into_iter().filter(|&size| size >= files.size);
            files.size =
                larger.clone().find(|&size| size >= needed).or(larger.max()).unwrap_or(files.size);
        }
    }
}

fn eviction_free(draws: &mut Draws) -> Sketch {
    let is_far = draws.chance(8);
    let (count, size) = match draws.below(100) {
        _ if is_far => (1, FILE_SIZES[1]),
        0..15 => draws.one_of(&SHORT_FILES),
        15..25 => (1, FILE_SIZES[2]),
        _ => (1, FILE_SIZES[0]),
    };
    let groups = vec![Files { count, size, is_far, is_kept: true }];
    let mut sketch =
        Sketch { class: Class::EvictionFree, groups, phases: Vec::new(), file_system: None };
    if draws.chance(25) {
        sketch.phases.push(Phase::once(Step::of(0, Deed::Advise(hint(draws, None)))));
    }
    for _ in 0..draws.weighted(&[(35, 1), (35, 2), (20, 3), (10, 4)]) {
        let phases = next_phases(draws, &sketch);
        sketch.phases.extend(phases);
    }
    sketch.make_room();
    sketch
}

/// Calls to follow those that `sketch` has, perhaps with a step between.
pub(super) fn next_phases(draws: &mut Draws, sketch: &Sketch) -> Vec<Phase> {
    let mut run = run(draws, sketch);
    let last = sketch.steps().filter_map(Step::run).last();
    let lasting = sketch.steps().filter_map(|step| match step.deed {
        Deed::Advise(hint @ Hint { advice: Advice::Random | Advice::Sequential, .. }) => Some(hint),
        _ => None,
    });
    let lasting = lasting.last();
    let between = match (last, draws.below(100)) {
        // Advice that lasts can be taken back, or replaced by its opposite.
        (_, 70..) => lasting.map(|hint| {
            let opposite =
                if hint.advice == Advice::Random { Advice::Sequential } else { Advice::Random };
            Deed::Advise(Hint { advice: draws.one_of(&[Advice::Normal, opposite]), ..hint })
        }),
        (Some(last), 0..40) if last.call.writes() => Some(Deed::Fsync),
        (Some(last), 0..25) => {
            let about = draws.one_of(&[last, run]);
            Some(Deed::Advise(hint(draws, Some(about))))
        }
        (Some(_), 25..32) => Some(Deed::Reopen),
        _ => None,
    };
    // What was dropped or written shows only if it is read again.
    if let (Some(last), Some(Deed::Fsync | Deed::Advise(Hint { advice: Advice::DontNeed, .. }))) =
        (last, between)
        && draws.chance(60)
    {
        run = Run { call: run.call, ..last };
    }
    // Advice is most often given for the kind of call that follows.
    let advised = between.or(sketch.steps().last().map(|step| step.deed));
    if let Some(Deed::Advise(Hint { is_mapped, .. })) = advised
        && is_mapped != (run.call == Call::Touch)
        && draws.chance(75)
    {
        run.call = if is_mapped { Call::Touch } else { Call::Pread };
    }
    let (is_second, follow_up) =
        (last.is_some() && draws.chance(12), draws.chance(20).then(|| follow_up(draws, run.call)));
    // Programs that act after each call are mostly streams, such as backups and copies.
    if follow_up.is_some() && draws.chance(70) {
        let bytes = draws.scale(2 * WINDOW, 4 * MIB) / sketch.groups[0].count;
        let calls = (bytes / run.block.max(PAGE)).max(1);
        run = Run { stride: run.block, calls, order: Order::Forward, ..run };
    }
    let step = Step { is_second, follow_up, ..Step::of(0, Deed::Calls(run)) };
    let calls = if draws.chance(12) { interleaved(draws, step, run) } else { Phase::once(step) };
    between.map(|deed| Phase::once(Step::of(0, deed))).into_iter().chain([calls]).collect()
}

pub(super) fn follow_up(draws: &mut Draws, call: Call) -> FollowUp {
    draws.weighted(&[
        (50, FollowUp::Advise(Advice::DontNeed)),
        (if call.writes() { 0 } else { 50 }, FollowUp::Advise(Advice::WillNeed)),
        (if call.writes() { 50 } else { 0 }, FollowUp::Fsync),
    ])
}

/// Two streams that take turns, or run in a thread each. Both move on with every round.
fn interleaved(draws: &mut Draws, step: Step, whole: Run) -> Phase {
    let calls = draws.one_of(&[1, 1, 2, 4]);
    let first = Run { calls, advance: calls * whole.stride, ..whole };
    let rounds = (whole.calls / calls / 2).max(2);
    let apart = draws.one_of(&[0, whole.block, rounds * first.advance + 2 * WINDOW]);
    let call = if draws.chance(70) { whole.call } else { call(draws) };
    let second = Deed::Calls(Run { call, from: whole.from + apart, ..first });
    let steps = [(step.is_second, Deed::Calls(first)), (draws.chance(40), second)];
    let steps = steps.map(|(is_second, deed)| Step { is_second, deed, ..step });
    Phase { is_parallel: draws.chance(50), ..Phase::of(rounds, steps) }
}

pub(super) fn call(draws: &mut Draws) -> Call {
    draws.weighted(&[
        (25, Call::Pread),
        (8, Call::Read),
        (13, Call::Sendfile),
        (10, Call::SendfileNonblocking),
        (35, Call::Touch),
        (12, Call::Write),
        (4, Call::PreadDirect),
        (4, Call::PreadDontcache),
        (2, Call::WriteDontcache),
        (6, Call::UringRead),
    ])
}

pub(super) fn block(draws: &mut Draws, call: Call) -> u64 {
    match draws.below(100) {
        0..70 if call == Call::Touch => PAGE,
        0..25 => PAGE,
        25..35 => draws.one_of(&[512, 1000, 6000, 50_000]),
        35..50 => PAGE * draws.scale(3, 100),
        _ => PAGE << draws.below(10),
    }
}

pub(super) fn stride(draws: &mut Draws, block: u64) -> u64 {
    match draws.below(100) {
        0..50 => block,
        50..70 => block + (PAGE << draws.below(8)),
        70..90 => block + PAGE * draws.scale(1, 64),
        _ => draws.one_of(&[block / 2, block - block / 8]).max(1),
    }
}

pub(super) fn order(draws: &mut Draws) -> Order {
    draws.weighted(&[
        (68, Order::Forward),
        (16, Order::Backward),
        (12, Order::Random),
        (4, Order::Zipf),
    ])
}

/// Most runs are short, since the rate of patterns is what finds faults. Some are long, since
/// kernels change their ways after a hundred misses or many windows.
fn run(draws: &mut Draws, sketch: &Sketch) -> Run {
    let call = call(draws);
    let block = block(draws, call);
    let (stride, order) = (stride(draws, block), order(draws));
    let mut run =
        Run { call, from: start(draws, sketch), advance: 0, block, stride, calls: 1, order };
    let (least, most) =
        draws.weighted(&[(88, (16 * KIB, MIB)), (9, (MIB, 4 * MIB)), (3, (8 * MIB, 22 * MIB))]);
    run.calls = (draws.scale(least, most) / sketch.groups[0].count / run.cost_of_call()).max(1);
    run
}

/// Where the last run began or ended, near there, or anywhere.
fn start(draws: &mut Draws, sketch: &Sketch) -> u64 {
    let size = sketch.groups[0].size;
    let last = sketch.steps().filter_map(Step::run).last();
    let (from, end) = last.map_or((0, 0), |last| (last.from, last.from + last.span()));
    let near = PAGE * draws.scale(1, 64);
    match draws.below(100) {
        0..20 => from,
        20..40 => end,
        40..50 => end + near,
        50..58 => end.saturating_sub(near),
        58..72 => sketch.reach().next_multiple_of(WINDOW) + 2 * WINDOW,
        72..78 => size.saturating_sub(near),
        78..84 => draws.below(size),
        _ => PAGE * draws.below(size / PAGE),
    }
}

/// `about` is a run whose part of the file the advice may be limited to.
pub(super) fn hint(draws: &mut Draws, about: Option<Run>) -> Hint {
    let is_mapped = draws.chance(45);
    let advice = draws.weighted(&[
        (25, Advice::Random),
        (25, Advice::Sequential),
        (22, Advice::WillNeed),
        (if about.is_some() { 25 } else { 0 }, Advice::DontNeed),
        (if about.is_some() { 12 } else { 3 }, Advice::Normal),
        (if is_mapped { 0 } else { 8 }, Advice::NoReuse),
    ]);
    let (from, span) = about.map_or((0, MIB), |run| (run.from, run.span()));
    let pages = span.div_ceil(PAGE);
    let part = match draws.below(100) {
        0..50 => (from, span),
        _ => (from + PAGE * draws.below(pages), PAGE * draws.scale(1, pages)),
    };
    let is_part =
        draws.chance(if matches!(advice, Advice::WillNeed | Advice::DontNeed) { 70 } else { 15 });
    Hint { is_mapped, advice, part: is_part.then_some(part) }
}
