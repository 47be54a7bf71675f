//! Writes a sketch as a scenario file.

use std::path::Path;

use serde::{Deserialize, Serialize};
use trial::Result;
use trial::units::Size;

use super::sketch::*;
use super::{Tally, Way};
use crate::Scenario;
use crate::scenario::pattern::{Call, Order};

const NOTE_WIDTH: usize = 88;
/// A scenario's two costs lie this share of the way, as ratios go, from the better count to the worse.
const CLEAR_SHARE: f64 = 0.45;
const FOUND_SHARE: f64 = 0.55;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Count {
    PagesRead,
    DiskRequests,
    Instructions,
}

impl Count {
    pub fn of(self, tally: Tally) -> u64 {
        match self {
            Self::PagesRead => tally.pages,
            Self::DiskRequests => tally.requests,
            Self::Instructions => tally.instructions,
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
        let text = format!(
            "scenario {name}\n{}{}\n{}\njudge {} found={}x clear={}x{against}\n",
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
            let is_loop = phase.rounds > 1;
            let counts_loop = is_loop && phase.steps.iter().all(|step| step.is_counted);
            let count = |is_counted| if is_counted { "count " } else { "" };
            lines.extend(is_loop.then(|| format!("{}repeat {}", count(counts_loop), phase.rounds)));
            for (step, other) in phase.steps.iter().zip(&in_control.steps) {
                let roles = if step == other {
                    &[("", step)][..]
                } else {
                    &[("test: ", step), ("control: ", other)]
                };
                let indent = if is_loop { "    " } else { "" };
                let count = count(step.is_counted && !counts_loop && step.deed != Deed::Reopen);
                lines.extend(
                    roles
                        .iter()
                        .map(|(role, step)| format!("{indent}{role}{count}{}", self.step(step))),
                );
                lines.extend(
                    (step.deed == Deed::Reopen)
                        .then(|| format!("{indent}keep {}", self.name_in(step))),
                );
            }
            lines.extend(is_loop.then(|| "end".to_owned()));
        }
        lines.join("\n") + "\n"
    }

    fn declarations(&self) -> Vec<String> {
        let (mut lines, mut kept) = (Vec::new(), Vec::new());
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
        let mut words = match step.deed {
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
        };
        words.extend(step.take.map(|take| format!("take={}", of_cache(take))));
        words.extend((step.pick != Order::Forward).then(|| format!("pick={}", step.pick)));
        words.join(" ")
    }
}

/// Reads files and steps alone. The scenario's rule is there only because one must be.
pub fn parse_bare(text: &str) -> Result<Scenario> {
    let whole = format!("scenario bare\n{text}\njudge pages-read found=2x clear=1x against=1");
    Scenario::parse(Path::new("a generated pattern"), &whole)
}

fn of_cache(hundredths: u64) -> String {
    format!("{}*cache", hundredths as f64 / 100.0)
}

impl Contrast {
    /// The rule's option, and the better count over the figure in that. Where a pattern grows with
    /// the cache, so must that figure, and the language has only hundredths of the cache.
    fn against(&self) -> (String, f64) {
        let Tally { pages, requests, cache, instructions } = self.better;
        let bytes = pages.max(1) * Tally::PAGE_BYTES;
        let (figure, rounding) = match self.count {
            _ if self.control.is_some() => return (String::new(), 1.0),
            Count::DiskRequests => (requests.max(1).to_string(), 1.0),
            Count::Instructions => (instructions.max(1).to_string(), 1.0),
            Count::PagesRead if cache == 0 || 100 * bytes < cache => (Size(bytes).to_string(), 1.0),
            Count::PagesRead => {
                let hundredths = 100.0 * bytes as f64 / cache as f64;
                (of_cache(hundredths as u64), hundredths / hundredths.floor())
            }
        };
        (format!(" against={figure}"), rounding)
    }
}
