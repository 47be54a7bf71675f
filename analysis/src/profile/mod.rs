//! Where two labels' instructions differ: by subsystem, and by function.

mod functions;
mod subsystem;

use std::collections::BTreeMap;
use std::io::Write;

use serde::Serialize;
use trial::units::figure;
use trial::{Benchmark, Profile, Result};

pub(crate) use subsystem::Subsystem;

use crate::results::Repeats;
use crate::wording::{listed, signed_percent};
use crate::{Results, Store, Table, row};

/// Of some hundred functions, chance seldom takes one this many standard errors from where it was.
const SURE: f64 = 3.5;
const MOST_FUNCTIONS: usize = 100;
const MOST_TOLD: usize = 3;
const MOST_SHOWN_PER_SUBSYSTEM: usize = 4;

/// The instructions of a function or a subsystem, for each request or operation.
#[derive(Clone, Debug, Serialize)]
pub struct Cost {
    pub name: String,
    /// That of most of a function's samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subsystem: Option<String>,
    pub old: f64,
    pub new: f64,
    /// Whether it differs by more than sampling accounts for.
    pub changed: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct ProfileDifference {
    pub benchmark: String,
    pub metric: String,
    /// In both lists, the largest difference comes first.
    pub subsystems: Vec<Cost>,
    pub functions: Vec<Cost>,
    #[serde(skip)]
    pub(crate) profiles: [Profile; 2],
}

impl Cost {
    pub(crate) fn growth(&self) -> f64 {
        self.new - self.old
    }
}

/// The most that sampling alone makes two such costs differ by.
pub(crate) fn sampling_error(profiles: &[Profile; 2], [old, new]: [f64; 2]) -> f64 {
    let [in_old, in_new] = profiles.each_ref().map(Profile::sample_weight);
    SURE * (old * in_old + new * in_new).sqrt()
}

impl ProfileDifference {
    pub(crate) fn new(benchmark: &str, metric: &str, profiles: [Profile; 2]) -> Self {
        let mut subsystems = BTreeMap::<Subsystem, [f64; 2]>::new();
        for (side, stack, instructions) in functions::stacks(&profiles) {
            subsystems.entry(Subsystem::of(&stack)).or_default()[side] += instructions;
        }
        let cost = |name: String, subsystem: Option<Subsystem>, [old, new]: [f64; 2]| Cost {
            name,
            subsystem: subsystem.map(|subsystem| subsystem.to_string()),
            old,
            new,
            changed: (new - old).abs() > sampling_error(&profiles, [old, new]),
        };
        let largest_first = |mut costs: Vec<Cost>| {
            costs.sort_by(|a, b| b.growth().abs().total_cmp(&a.growth().abs()));
            costs.truncate(MOST_FUNCTIONS);
            costs
        };
        let subsystems =
            subsystems.into_iter().map(|(name, both)| cost(name.to_string(), None, both));
        let functions = functions::costs(&profiles)
            .filter(|&(name, ..)| name != Profile::USER)
            .map(|(name, subsystem, both)| cost(name.into(), Some(subsystem), both));
        Self {
            benchmark: benchmark.into(),
            metric: metric.into(),
            subsystems: largest_first(subsystems.collect()),
            functions: largest_first(functions.collect()),
            profiles,
        }
    }

    /// That of a metric of the first benchmark that two labels share, if both have its profile.
    pub fn between(store: &Store, [a, b]: [&Results; 2], metric: &str) -> Result<Option<Self>> {
        let Some((a, b)) = a.in_common_with(b).next() else { return Ok(None) };
        let both = store.profiles(a)?.remove(metric).zip(store.profiles(b)?.remove(metric));
        Ok(both.map(|both| Self::new(&a.benchmark.name, metric, both.into())))
    }

    pub(crate) fn of(&self, subsystem: Subsystem) -> Option<&Cost> {
        self.subsystems.iter().find(|cost| cost.name == subsystem.to_string())
    }

    /// A difference, and its share of all the old side's instructions.
    fn signed(&self, cost: &Cost) -> [String; 2] {
        let sign = if cost.growth() < 0.0 { "-" } else { "+" };
        let share = cost.growth() / self.profiles[0].instructions;
        [format!("{sign}{}", figure(cost.growth().abs().round())), signed_percent(share)]
    }

    pub fn sentence(&self) -> String {
        let told = |costs: &[Cost]| {
            let changed = costs.iter().filter(|cost| cost.changed).take(MOST_TOLD);
            listed(
                changed.map(|cost| format!("{} ({})", cost.name, self.signed(cost)[0])),
                MOST_TOLD,
            )
        };
        let lead = format!("In {} of {}", self.metric, Benchmark::shown(&self.benchmark));
        match [told(&self.subsystems), told(&self.functions)].each_ref().map(String::as_str) {
            ["", ""] => format!("{lead}, no function differs by more than sampling accounts for."),
            [places, ""] | ["", places] => format!("{lead}, the difference is in {places}."),
            [subsystems, functions] => {
                format!("{lead}, the difference is in {subsystems}; by function, in {functions}.")
            }
        }
    }

    pub fn title(&self) -> String {
        format!("Where {} of {} went", self.metric, Benchmark::shown(&self.benchmark))
    }

    /// Each subsystem, with those of its functions that surely changed.
    pub fn table(&self, [a, b]: [&str; 2]) -> Table {
        let cells = |subsystem: &str, function: &str, cost: &Cost| {
            let [difference, share] =
                if cost.changed { self.signed(cost) } else { Default::default() };
            row![
                subsystem,
                function,
                figure(cost.old.round()),
                figure(cost.new.round()),
                difference,
                share
            ]
        };
        let mut groups = Vec::from_iter(self.subsystems.iter().map(|subsystem| {
            let is_shown = |function: &&Cost| {
                function.changed && function.subsystem.as_ref() == Some(&subsystem.name)
            };
            let functions = self.functions.iter().filter(is_shown).take(MOST_SHOWN_PER_SUBSYSTEM);
            (subsystem, Vec::from_iter(functions))
        }));
        groups.sort_by_key(|(subsystem, functions)| !subsystem.changed && functions.is_empty());
        let rows = groups.into_iter().flat_map(|(subsystem, functions)| {
            let functions =
                functions.into_iter().map(|function| cells("", &function.name, function));
            [cells(&subsystem.name, "", subsystem)].into_iter().chain(functions)
        });
        Table::new(row!["subsystem", "function", a, b, "difference", "of all"], 2, rows)
    }
}

impl Store {
    /// For each metric that has any, the profiles of a benchmark's valid trials as one.
    pub(crate) fn profiles(&self, repeats: &Repeats) -> Result<BTreeMap<String, Profile>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        let counts = repeats.counts_instructions();
        for trial in repeats.valid().filter(|_| counts) {
            for (metric, profile) in self.details(trial)?.profiles {
                all.entry(metric).or_default().push(profile);
            }
        }
        let pooled = all.into_iter().map(|(metric, each)| (metric, Profile::pooled(each)));
        Ok(pooled.filter(|(_, profile)| !profile.lacks_symbols()).collect())
    }

    /// Writes a label's profiles as folded stacks under their benchmark and metric, and returns how
    /// many. Viewers want whole numbers, so a stack has its instructions in 1,000 operations.
    pub fn export_folded(&self, results: &Results, mut out: impl Write) -> Result<usize> {
        let mut count = 0;
        for repeats in &results.benchmarks {
            let benchmark = repeats.benchmark.name.replace(';', ",");
            for (metric, profile) in self.profiles(repeats)? {
                let weight = 1000.0 * profile.sample_weight();
                for (stack, samples) in profile.stacks {
                    writeln!(out, "{benchmark};{metric};{stack} {:.0}", weight * samples as f64)?;
                }
                count += 1;
            }
        }
        Ok(out.flush().map(|()| count)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each sample stands for one instruction.
    fn difference(sides: [&[(&str, u64)]; 2]) -> ProfileDifference {
        let profiles = sides.map(|stacks| Profile {
            instructions: stacks.iter().map(|&(_, samples)| samples as f64).sum(),
            stacks: stacks.iter().map(|&(stack, samples)| (stack.into(), samples)).collect(),
        });
        ProfileDifference::new("web", "instructions", profiles)
    }

    fn changed(costs: &[Cost]) -> Vec<(&str, f64)> {
        costs.iter().filter(|cost| cost.changed).map(|cost| (&*cost.name, cost.growth())).collect()
    }

    #[test]
    fn a_renamed_or_inlined_function_is_no_difference_and_a_new_one_is() {
        let found = difference([
            &[
                ("tcp_sendmsg", 1000),
                ("tcp_sendmsg;helper", 4000),
                ("vfs_read;helper", 50),
                ("vfs_read;old_name", 3000),
                ("vfs_read;old_name;kfree", 500),
                ("schedule", 900),
            ],
            &[
                ("tcp_sendmsg", 5010),
                ("vfs_read;helper", 50),
                ("vfs_read;new_name", 2990),
                ("vfs_read;new_name;kfree", 500),
                ("schedule", 900),
                ("schedule;added", 300),
            ],
        ]);
        assert_eq!(changed(&found.functions), [("added", 300.0)]);
        assert_eq!(found.functions[0].subsystem.as_deref(), Some("scheduler"));
        assert_eq!(changed(&found.subsystems), [("scheduler", 300.0)]);
        assert_eq!(found.functions.iter().map(|cost| cost.new).sum::<f64>(), 9750.0);
    }

    #[test]
    fn copying_and_clearing_are_told_from_their_callers() {
        let found = difference([
            &[("tcp_sendmsg;memcpy_orig", 100), ("kmem_cache_alloc", 100)],
            &[
                ("tcp_sendmsg;memcpy_erms", 800),
                ("kmem_cache_alloc", 100),
                ("kmem_cache_alloc;memset", 200),
            ],
        ]);
        assert_eq!(changed(&found.subsystems), [("copying", 700.0), ("clearing memory", 200.0)]);
    }
}
