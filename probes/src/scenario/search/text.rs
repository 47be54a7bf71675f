//! Writes a sketch as a scenario file.

use std::path::Path;

use serde::{Deserialize, Serialize};
use trial::Result;
use trial::units::Size;

use super::sketch::*;
use super::{Tally, Way};
use crate::Scenario;
use crate::scenario::pattern::{Advice, Call, Order};

const NOTE_WIDTH: usize = 88;
/// A scenario's two costs lie this share of the way, as ratios go, from the better count to the worse.
const CLEAR_SHARE: f64 = 0.45;
const FOUND_SHARE: f64 = 0.55;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Count {
    PagesRead,
    DiskRequests,
    Instructions,
    PagesWritten,
    Faults,
    /// What stays of files that the pattern has asked to be dropped.
    PagesCached,
}

impl Count {
    pub fn of(self, tally: Tally) -> u64 {
        match self {
            Self::PagesRead => tally.pages,
            Self::DiskRequests => tally.requests,
            Self::Instructions => tally.instructions,
            Self::PagesWritten => tally.pages_written,
            Self::Faults => tally.faults,
            Self::PagesCached => tally.pages_left,
        }
    }

    /// What it counts, as in "twice the …".
    pub fn noun(self) -> &'static str {
        match self {
            Self::PagesRead => "pages",
            Self::DiskRequests => "requests",
            Self::Instructions => "instructions",
            Self::PagesWritten => "written pages",
            Self::Faults => "page faults",
            Self::PagesCached => "cached pages",
        }
    }
}

/// What a scenario holds a sketch against.
pub struct Contrast {
    pub count: Count,
    /// How many times the worse count is the better.
    pub ratio: f64,
    pub better: Tally,
    /// The better way of reading in the same kernel. Without one, the better count is written down.
    pub control: Option<Way>,
    /// Words for the finding, and for what it is held against.
    pub means: String,
    pub control_is: String,
}

impl Sketch {
    /// Its files and steps alone, which is all that an agent needs. A guest's serial port is slow.
    pub fn bare_text(&self) -> String {
        self.body(self)
    }

    pub fn bare_scenario(&self) -> Result<Scenario> {
        parse_bare(&self.bare_text())
    }

    /// A scenario that is found where the pattern counts as on the worse side, and clear where it
    /// counts as on the better.
    pub fn scenario(&self, name: &str, contrast: &Contrast) -> Result<Scenario> {
        let note = |keyword: &str, words: &str| {
            let options = textwrap::Options::new(NOTE_WIDTH)
                .word_splitter(textwrap::WordSplitter::NoHyphenation);
            let words = words.replace(char::is_control, " ");
            let lines = textwrap::wrap(&words, options.break_words(false));
            lines.iter().map(|line| format!("{keyword} {line}\n")).collect::<String>()
        };
        let (against, rounding) = contrast.against();
        let [found, clear] =
            [FOUND_SHARE, CLEAR_SHARE].map(|share| 100.0 * rounding * contrast.ratio.powf(share));
        let (look, way) = match contrast.count {
            Count::PagesCached => ("count mincore data\n", " worse=more"),
            _ => ("", ""),
        };
        let text = format!(
            "scenario {name}\n{}{}\n{}{look}\njudge {}{way} found={}x clear={}x{against}\n",
            note("means", &contrast.means),
            note("control-is", &contrast.control_is),
            self.body(&contrast.control.map_or(self.clone(), |way| self.by(way))),
            contrast.count,
            (found.floor() + 1.0) / 100.0,
            clear.floor() / 100.0,
        );
        Scenario::parse(Path::new(name), &text)?;
        Scenario::parse(Path::new(name), &crate::scenario::parse::without_idle_steps(text))
    }

    pub(super) fn group_name(&self, group: usize) -> &'static str {
        match (self.class, group) {
            (Class::EvictionFree, _) => "data",
            (Class::Eviction, 0) => "hot",
            (Class::Eviction, _) => "cold",
        }
    }

    fn name_in(&self, step: &Step) -> &'static str {
        if step.is_second { "again" } else { self.group_name(step.group) }
    }

    /// `control` differs from this sketch at most in its calls.
    fn body(&self, control: &Self) -> String {
        let mut lines = self.declarations();
        for (phase, in_control) in self.phases.iter().zip(&control.phases) {
            let is_block = phase.rounds > 1 || phase.is_parallel;
            let counts_block = is_block && phase.steps.iter().all(|step| step.is_counted);
            let steps = phase.steps.iter().zip(&in_control.steps);
            let steps = steps.map(|(step, other)| self.in_both_roles([step, other], counts_block));
            let repeated = |body| block(format!("repeat {}", phase.rounds), body);
            let mut own = match phase.is_parallel {
                true => block("parallel".into(), steps.flat_map(repeated).collect()),
                false if is_block => repeated(steps.flatten().collect()),
                false => steps.flatten().collect(),
            };
            if counts_block {
                own[0].insert_str(0, "count ");
            }
            lines.extend(own);
        }
        lines.join("\n") + "\n"
    }

    /// The lines of a step of the test, and of the control where that differs.
    fn in_both_roles(&self, [step, other]: [&Step; 2], is_in_count: bool) -> Vec<String> {
        let is_counted = step.is_counted && !is_in_count && step.deed != Deed::Reopen;
        let lines = |role: &str, step| {
            let mut lines = self.with_follow_up(step);
            lines[0].insert_str(0, &format!("{role}{}", if is_counted { "count " } else { "" }));
            lines
        };
        let mut lines = match step == other {
            true => lines("", step),
            false => [lines("test: ", step), lines("control: ", other)].concat(),
        };
        lines.extend((step.deed == Deed::Reopen).then(|| format!("keep {}", self.name_in(step))));
        lines
    }

    /// A run whose calls have a follow-up is a loop of single calls.
    fn with_follow_up(&self, step: &Step) -> Vec<String> {
        let selection = step.take.map(|take| format!(" take={}", of_cache(take))).into_iter();
        let pick = (step.pick != Order::Forward).then(|| format!(" pick={}", step.pick));
        let selection = String::from_iter(selection.chain(pick));
        let Some((run, follow_up)) = step.run().zip(step.follow_up) else {
            return vec![self.step(step) + &selection];
        };
        let name = self.name_in(step);
        let part = |from: u64| {
            let from = if from > 0 { format!(" from={}", Size(from)) } else { String::new() };
            format!("{from} span={} advance={}", Size(run.block), Size(run.stride))
        };
        let call = format!("{} {name} block={}{}", run.call, Size(run.block), part(run.from));
        let after = match follow_up {
            FollowUp::Fsync => format!("fsync {name}"),
            FollowUp::Advise(advice) => {
                let ahead = if advice == Advice::WillNeed { run.stride } else { 0 };
                format!("fadvise {name} {advice}{}", part(run.from + ahead))
            }
        };
        block(
            format!("each {name}{selection}"),
            block(format!("repeat {}", run.calls), vec![call, after]),
        )
    }

    fn declarations(&self) -> Vec<String> {
        let place = self.file_system.map(|kind| format!("# Run this with --filesystem {kind}."));
        let (mut lines, mut kept) = (Vec::from_iter(place), Vec::new());
        let is_alone = self.step_count() == 1 && self.phases[0].rounds == 1;
        for (group, files) in self.groups.iter().enumerate() {
            if self.steps().all(|step| step.group != group) {
                continue;
            }
            let name = self.group_name(group);
            let count = if self.class == Class::Eviction {
                of_cache(files.count)
            } else {
                files.count.to_string()
            };
            let hole = if files.is_far { format!(" hole={}", Size(HOLE)) } else { String::new() };
            lines.push(format!("files {name} {count} of {}{hole}", Size(files.size)));
            kept.extend((files.is_kept && !is_alone).then(|| format!("keep {name}")));
        }
        if self.steps().any(|step| step.is_second) {
            lines.push("files again same-as data".into());
            kept.push("keep again".into());
        }
        [lines, kept].concat()
    }

    fn step(&self, step: &Step) -> String {
        let name = self.name_in(step);
        let size = |key: &str, bytes: u64| format!("{key}={}", Size(bytes));
        let words = match step.deed {
            Deed::Calls(run) => {
                let ends_early = run.from + run.span() < self.groups[step.group].size;
                let options = [
                    (run.call != Call::Touch || run.block != PAGE)
                        .then(|| size("block", run.block)),
                    (run.stride != run.block).then(|| size("stride", run.stride)),
                    (run.from > 0).then(|| size("from", run.from)),
                    ends_early.then(|| size("span", run.span())),
                    (run.advance > 0).then(|| size("advance", run.advance)),
                    (run.order != Order::Forward).then(|| format!("order={}", run.order)),
                ];
                [format!("{} {name}", run.call)]
                    .into_iter()
                    .chain(options.into_iter().flatten())
                    .collect()
            }
            Deed::Advise(Hint { is_mapped, advice, part }) => {
                let verb = if is_mapped { "madvise" } else { "fadvise" };
                let part = part
                    .into_iter()
                    .flat_map(|(from, span)| [size("from", from), size("span", span)]);
                [format!("{verb} {name} {advice}")].into_iter().chain(part).collect()
            }
            Deed::Fsync => vec![format!("fsync {name}")],
            Deed::Reopen => vec![format!("reopen {name}")],
            Deed::Allocate(share) => vec![format!("allocate {}", of_cache(share))],
        };
        words.join(" ")
    }
}

/// Reads files and steps alone. The scenario's rule is there only because one must be.
pub fn parse_bare(text: &str) -> Result<Scenario> {
    let whole = format!("scenario bare\n{text}\njudge pages-read found=2x clear=1x against=1");
    Scenario::parse(Path::new("a generated pattern"), &whole)
}

fn block(head: String, body: Vec<String>) -> Vec<String> {
    let body = body.into_iter().map(|line| format!("    {line}"));
    [head].into_iter().chain(body).chain(["end".into()]).collect()
}

fn of_cache(hundredths: u64) -> String {
    format!("{}*cache", hundredths as f64 / 100.0)
}

impl Contrast {
    /// The rule's option, and the better count over the figure in that. Where a pattern grows with
    /// the cache, so must that figure, and the language has only hundredths of the cache.
    fn against(&self) -> (String, f64) {
        let (count, cache) = (self.count.of(self.better).max(1), self.better.cache);
        let bytes = count * Tally::PAGE_BYTES;
        let (figure, rounding) = match self.count {
            _ if self.control.is_some() => return (String::new(), 1.0),
            Count::DiskRequests | Count::Instructions | Count::Faults => (count.to_string(), 1.0),
            _ if cache == 0 || 100 * bytes < cache => (Size(bytes).to_string(), 1.0),
            _ => {
                let hundredths = 100.0 * bytes as f64 / cache as f64;
                (of_cache(hundredths as u64), hundredths / hundredths.floor())
            }
        };
        (format!(" against={figure}"), rounding)
    }
}
