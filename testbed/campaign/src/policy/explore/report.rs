//! What an exploration found, in words, as files, and as trials in the store.

use std::collections::BTreeSet;

use agent::spec::Digest;
use analysis::RunId;
use probes::search::{self, Class, Contrast, Count, OtherFileSystem, Sketch, System, Tally};
use probes::{Counting, Scenario};
use serde::Serialize;
use trial::units::{Span, figure, rounded_size};
use trial::{Error, Facts, Measurement, Result, environment};

use super::Expedition;
use super::gap::scale;
use super::leads::{self, Lead};
use super::round::LEAST_TIME_FOR_EVICTION;
use super::sides::Side;
use super::state::{Crash, State};
use crate::bench::{Bench, ScenarioBench};

const UNREACHABLE_PAGES: u64 = 1 << 24;

#[derive(Clone, Debug, Serialize)]
pub struct Explored {
    pub run: RunId,
    /// What was compared.
    pub sides: Vec<String>,
    pub seed: u64,
    pub seconds: f64,
    /// The patterns that every side counted, leaving out shrinking, and those of them under eviction.
    pub patterns: u64,
    pub eviction_patterns: u64,
    /// The rate at which eviction-free patterns were counted on all sides.
    pub patterns_per_s: f64,
    /// What a reader must know: what was made equal, what was not tried, and what a kernel said.
    pub notices: Vec<String>,
    /// One for each cause, the costliest first.
    pub differences: Vec<Difference>,
    /// What went unchecked, such as a pattern that could not be counted again.
    pub doubts: Vec<String>,
}

impl Explored {
    /// Whether the last side is the worse in some difference.
    pub(crate) fn blames_the_last(&self) -> bool {
        self.differences.iter().any(|difference| Some(&difference.worse) == self.sides.last())
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    /// The name of its scenario.
    pub code: String,
    pub worse: String,
    /// This and the ratio may be absent where the metric is `crash`.
    pub better: Option<String>,
    pub metric: String,
    pub ratio: Option<f64>,
    pub calls: BTreeSet<&'static str>,
    pub steps: usize,
    /// Absent if it shows on the targets' own.
    pub file_system: Option<OtherFileSystem>,
    /// Of `sendfile` and `mmap`, those with which it shows too.
    pub also_with: Vec<String>,
    pub description: String,
    pub counts: Vec<SideCount>,
    /// The built-in fault that the worse side alone has, and that is sought with a like pattern.
    pub covered_by: Option<String>,
    /// The texts of its files.
    #[serde(skip)]
    pub scenario: String,
    #[serde(skip)]
    pub program: String,
    #[serde(skip)]
    pub mail: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct SideCount {
    pub label: String,
    pub pages_read: u64,
    pub disk_requests: u64,
    pub faults: u64,
    /// These two are absent unless they were counted, and above zero.
    pub pages_written: Option<u64>,
    pub pages_cached: Option<u64>,
    /// How long the stated disk would take.
    pub disk_ms: f64,
    /// Absent unless they were counted.
    pub instructions: Option<u64>,
}

fn in_words(tally: Tally) -> String {
    let [pages, requests] = [tally.pages, tally.requests].map(|count| figure(count as f64));
    format!("{pages} page{} in {requests} request{}", plural(tally.pages), plural(tally.requests))
}

fn plural(count: u64) -> &'static str {
    if count == 1 { "" } else { "s" }
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().map(|first| first.to_uppercase().chain(letters).collect()).unwrap_or_default()
}

impl Expedition<'_> {
    pub(super) fn gist(&self, lead: &Lead) -> String {
        let [worse, better] = lead.sign.pair().map(|side| self.sides.name(side));
        let what = lead.sign.count.noun();
        let words = self.sides.version(&lead.sketch, lead.sign.worse).words();
        format!("{worse} takes {} times the {what} of {better} {words}", figure(lead.ratio))
    }

    pub(super) fn report(&self, state: &State) -> Result<Explored> {
        let counted = |class| state.efforts_in(class).map(|effort| effort.counted).sum::<u64>();
        if counted(Class::EvictionFree) == 0 && state.crashes.is_empty() {
            let reason = state.skipped.keys().chain(&state.doubts).next();
            return Err(Error::environment(format!(
                "no pattern could be counted: {}",
                reason.map_or("the time was too short; raise it", String::as_str)
            )));
        }
        let mut groups = leads::groups(&state.leads);
        groups.sort_by(|a, b| b[0].ratio.total_cmp(&a[0].ratio));
        let crashes = state.crashes.iter().map(|crash| self.crash(crash, state));
        let differences = crashes.chain(groups.iter().map(|group| self.difference(group, state)));
        let quick =
            state.efforts_in(Class::EvictionFree).map(|effort| effort.counting_time.as_secs_f64());
        Ok(Explored {
            run: self.run,
            sides: (0..self.sides.all.len()).map(|side| self.sides.name(side)).collect(),
            seed: self.seed,
            seconds: state.spent.as_secs_f64(),
            patterns: state.patterns(),
            eviction_patterns: counted(Class::Eviction),
            patterns_per_s: counted(Class::EvictionFree) as f64
                / quick.sum::<f64>().max(f64::MIN_POSITIVE),
            notices: self.notices(state, &groups, counted(Class::Eviction)),
            differences: differences.collect::<Result<_>>()?,
            doubts: state.doubts.iter().map(|doubt| format!("{doubt}.")).collect(),
        })
    }

    fn notices(&self, state: &State, groups: &[Vec<&Lead>], eviction_patterns: u64) -> Vec<String> {
        let setting = |key: &str, unit: &str| {
            let values = state.systems.iter().map(|(_, facts)| {
                facts.get(key).map_or("unknown".into(), |value| format!("{value}{unit}"))
            });
            let values: Vec<String> = values.collect();
            let each = values
                .iter()
                .zip(&self.sides.labels)
                .map(|(value, label)| format!("{value} on {label}"));
            match &values[..] {
                [only] => only.clone(),
                [first, ..] if values.iter().all(|value| value == first) => {
                    format!("{first} on each side")
                }
                _ => each.collect::<Vec<_>>().join(" and "),
            }
        };
        let caches: Vec<_> = state.caches.values().map(|&bytes| rounded_size(bytes)).collect();
        let measured = if caches.is_empty() {
            String::new()
        } else {
            format!(", and was measured at {}", caches.join(" and "))
        };
        let mut notices = vec![
            format!(
                "The cache is set to {}{measured}. Read-ahead is {}.",
                setting(environment::CACHE, ""),
                setting("disk.read_ahead_kb", " KiB")
            ),
            format!(
                "A difference is a count at least {} times another, on the side that a disk of {} would take longer to serve.",
                self.yardstick.large,
                self.yardstick.disk()
            ),
        ];
        if !state.file_systems.is_empty() {
            let others = Vec::from_iter(state.file_systems.iter().map(ToString::to_string));
            let own = setting("file_system", "");
            notices.push(format!("Patterns ran on {}, beside {own}.", others.join(" and ")));
        }
        if self.counting != Counting::Nothing {
            notices.push("Instructions are compared where both sides read alike from disk.".into());
        }
        if eviction_patterns == 0 {
            let least = Span(LEAST_TIME_FOR_EVICTION);
            let is_short = self.explorer.exploration.time < least.0;
            let why = if is_short {
                format!("; that takes a time of {least} or more")
            } else {
                String::new()
            };
            notices.push(format!("No pattern under eviction was counted{why}."));
        }
        let untried = groups
            .iter()
            .flatten()
            .flat_map(|lead| &lead.likenesses)
            .filter(|&fault| !state.built_ins.contains_key(fault));
        notices.extend(
            BTreeSet::from_iter(untried).iter().map(|fault| {
                format!("There was no time to see whether {fault} covers a difference.")
            }),
        );
        notices.extend(
            state.skipped.iter().map(|(reason, &runs)| {
                format!("{runs} run{} gave no count: {reason}.", plural(runs))
            }),
        );
        notices.extend(
            state
                .warnings
                .iter()
                .map(|warning| format!("{}.", warning.trim_end_matches(['.', '!']))),
        );
        notices
    }

    fn side_count(&self, side: usize, tally: Tally) -> SideCount {
        let disk_ms = 1000.0 * self.yardstick.seconds(tally);
        SideCount {
            label: self.sides.name(side),
            pages_read: tally.pages,
            disk_requests: tally.requests,
            faults: tally.faults,
            pages_written: Some(tally.pages_written).filter(|&count| count > 0),
            pages_cached: Some(tally.pages_left).filter(|&count| count > 0),
            disk_ms,
            instructions: Some(tally.instructions).filter(|&count| count > 0),
        }
    }

    fn difference(&self, group: &[&Lead], state: &State) -> Result<Difference> {
        let (lead, sign) = (group[0], group[0].sign);
        let [worse, better] = sign.pair().map(|side| lead.typical(side).unwrap_or_default());
        let [worse_name, better_name] = sign.pair().map(|side| self.sides.name(side));
        let sketch = self.sides.version(&lead.sketch, sign.worse);
        let mut description = format!(
            "{}: {worse_name} reads {}, and {better_name} {}.",
            capitalised(&sketch.words()),
            in_words(worse),
            in_words(better)
        );
        if !matches!(sign.count, Count::PagesRead | Count::DiskRequests) {
            let [more, fewer] = [worse, better].map(|tally| figure(sign.count.of(tally) as f64));
            let what = sign.count.noun();
            description += &format!(" The first takes {more} {what}, and the second {fewer}.");
        } else if worse.cache == 0
            && (worse.pages < better.pages || worse.requests < better.requests)
        {
            let [slower, faster] =
                [worse, better].map(|tally| figure(1000.0 * self.yardstick.seconds(tally)));
            description += &format!(
                " That is a trade, for which a disk of {} would take {slower} ms against {faster}.",
                self.yardstick.disk()
            );
        }
        let control =
            if let Side::Way(way) = self.sides.all[sign.better] { Some(way) } else { None };
        let control_is = control
            .map_or(format!("what {better_name} counted"), |way| format!("the same by {way}"));
        let contrast = Contrast {
            count: sign.count,
            ratio: lead.ratio,
            better,
            control,
            means: description.clone(),
            control_is,
        };
        let scenario = sketch.scenario(&code_of(&sketch, &sign), &contrast)?;
        let [program, mail] = self.store_sides(lead, &scenario, state)?;
        let counts = (0..lead.runs.len())
            .filter_map(|side| Some(self.side_count(side, lead.typical(side)?)));
        Ok(Difference {
            code: scenario.code().into(),
            worse: worse_name,
            better: Some(better_name),
            metric: sign.count.to_string(),
            ratio: Some(lead.ratio),
            calls: sketch.calls()?,
            steps: sketch.step_count(),
            file_system: sketch.file_system,
            also_with: lead.also_with.clone(),
            description,
            counts: counts.collect(),
            covered_by: group.iter().find_map(|lead| self.cover(lead, state)),
            scenario: scenario.text().into(),
            program,
            mail,
        })
    }

    /// Saves the confirming runs as a trial of the scenario on each of the two targets, and gives
    /// the worse one's C program and mail.
    fn store_sides(&self, lead: &Lead, scenario: &Scenario, state: &State) -> Result<[String; 2]> {
        let (code, better) = (scenario.code(), lead.typical(lead.sign.better).unwrap_or_default());
        let benchmark =
            ScenarioBench { scenario: scenario.clone(), argument: String::new() }.benchmark();
        let mut files = None;
        for side in lead.sign.pair() {
            let Some((host, own)) = self.sides.host(side).zip(lead.typical(side)) else { continue };
            let counts = [
                lead.sign.count.of(own) as f64,
                scale(better, own) * lead.sign.count.of(better) as f64,
            ];
            let (system, settings) = &system_for(&lead.sketch, &state.systems[host]);
            let mut trial = Measurement::default();
            search::record(
                scenario,
                counts,
                (side == lead.sign.worse, lead.runs[side].len(), own.cache),
                (*system, settings),
                &mut trial,
            );
            trial.environment.clone_from(settings);
            trial.make_costs_headlines();
            trial.set_reproduce(|_| self.explorer.scheduler.context.session.command.clone());
            trial.attachments.insert(format!("{code}.scenario"), scenario.text().into());
            files.get_or_insert(["c", "txt"].map(|kind| {
                trial.attachments.get(&format!("{code}.{kind}")).cloned().unwrap_or_default()
            }));
            self.save(host, benchmark.clone(), 1, trial)?;
        }
        Ok(files.unwrap_or_default())
    }

    fn crash(&self, crash: &Crash, state: &State) -> Result<Difference> {
        let (sketch, worse) =
            (self.sides.version(&crash.sketch, crash.side), self.sides.name(crash.side));
        let cause = crash.cause.as_deref().unwrap_or("the cause was not kept");
        let description = format!(
            "{}: {worse} was lost, {} in another boot: {}.",
            capitalised(&sketch.words()),
            match crash.came_back {
                Some(true) => "and again",
                Some(false) => "but not again",
                None => "and could not be tried",
            },
            cause.lines().next().unwrap_or_default()
        );
        let (better, count) =
            (Tally { pages: UNREACHABLE_PAGES, ..Tally::default() }, Count::PagesRead);
        let control_is =
            "more than any run reads, so that a system that comes through is clear".into();
        let contrast = Contrast {
            count,
            ratio: 4.0,
            better,
            control: None,
            means: description.clone(),
            control_is,
        };
        let scenario = sketch.scenario(&code_of(&sketch, &crash.side), &contrast)?;
        let (system, settings) = &system_for(&sketch, &state.systems[crash.host]);
        let [program, mail] = search::report_crash(&scenario, cause, (*system, settings));
        Ok(Difference {
            code: scenario.code().into(),
            worse,
            better: crash.survivor.map(|(side, _)| self.sides.name(side)),
            metric: "crash".into(),
            ratio: None,
            calls: sketch.calls()?,
            steps: sketch.step_count(),
            file_system: sketch.file_system,
            also_with: Vec::new(),
            description,
            counts: Vec::from_iter(
                crash.survivor.map(|(side, tally)| self.side_count(side, tally)),
            ),
            covered_by: None,
            scenario: scenario.text().into(),
            program,
            mail,
        })
    }
}

/// A target's system and settings, with the file system that the sketch is on.
fn system_for(sketch: &Sketch, (system, settings): &(System, Facts)) -> (System, Facts) {
    let mut settings = settings.clone();
    if let Some(kind) = sketch.file_system {
        settings
            .extend(["file_system", "guest.file system"].map(|key| (key.into(), kind.to_string())));
    }
    (*system, settings)
}

/// `sense` parts two differences that have one pattern.
fn code_of(sketch: &Sketch, sense: &impl Serialize) -> String {
    format!("explored-{}", &Digest::of(&(sketch.bare_text(), sense))[..8])
}
