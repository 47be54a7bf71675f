//! A comparison in sentences and tables.

use std::collections::BTreeSet;

use trial::Benchmark;
use trial::metrics::Role;
use trial::units::{Share, figure};

use super::{Comparison, Judgement, Verdict};
use crate::caveats::{qualified, remark};
use crate::counters::Evidence;
use crate::environment::Difference;
use crate::profile::ProfileDifference;
use crate::table::{marked, or_dash};
use crate::wording::{counted, listed, signed_percent};
use crate::{Conclusion, FAILED_TRIALS, Spread, Sweep, Table, row};

const MOST_BENCHMARKS_TOLD: usize = 8;
const MOST_COUNTERS_TOLD: usize = 5;
const MOST_PROFILES_SHOWN: usize = 3;
const MOST_OPTIONS_SHOWN: usize = 20;

impl Comparison {
    /// The labels, with their runs where that is all that tells them apart.
    pub(super) fn names(&self) -> [String; 2] {
        let same = self.a.label == self.b.label;
        [&self.a, &self.b].map(|side| {
            if same { format!("{}@{}", side.label, side.run) } else { side.label.clone() }
        })
    }

    pub(super) fn first_sentences(&self) -> String {
        let (verdict, link) = self.verdict_in_words();
        let mut clauses = self.caveats.clauses();
        let found: BTreeSet<_> = self.new_findings.iter().map(|found| found.code.clone()).collect();
        if !found.is_empty() && self.conclusion != Conclusion::Regression {
            clauses.push(format!("only {} has the finding {}", self.names()[1], listed(found, 4)));
        }
        let verdict = qualified(&verdict, link, &clauses);
        let counts = self.counts_in_words();
        match &self.mismatches[..] {
            [] => format!("{verdict}.{counts}"),
            all => format!(
                "{verdict}; the two differ in {}, so they are not like for like.{counts}",
                listed(all.to_vec(), usize::MAX)
            ),
        }
    }

    /// The verdict, and the word that leads from it to the caveats.
    fn verdict_in_words(&self) -> (String, &'static str) {
        let ([a, b], threshold) = (self.names(), Share(self.threshold));
        let any = |test: fn(&Judgement) -> bool| self.headlines().any(test);
        let (worse, better) = (
            any(|result| result.verdict == Verdict::Regression),
            any(|result| result.verdict == Verdict::Improvement),
        );
        let is_in_doubt = self.caveats.leave_no_pass() || any(|result| !result.doubts.is_empty());
        let verdict = match self.conclusion {
            Conclusion::Regression if !self.new_faults.is_empty() => {
                format!(
                    "{b} regressed from {a}, which was clear of {}",
                    listed(self.new_faults.clone(), 4)
                )
            }
            Conclusion::Regression if worse && better => {
                format!("{b} is worse than {a} in some results and better in others")
            }
            Conclusion::Regression if worse => format!("{b} regressed from {a}"),
            Conclusion::Regression => format!("{b} repeats less well than {a}"),
            Conclusion::Improvement => return (format!("{b} improved on {a}"), ", but"),
            Conclusion::NoChange if any(|result| result.small) => {
                return (
                    format!("The change from {a} to {b} is real but small, under {threshold}"),
                    ";",
                );
            }
            Conclusion::NoChange => return (format!("{b} is within {threshold} of {a}"), ", but"),
            _ if self.headlines().next().is_none() => {
                format!(
                    "Cannot tell whether {b} differs from {a}: they have no headline metric in common"
                )
            }
            _ if any(|result| result.too_few_trials) => {
                format!("There are too few valid trials to compare {b} with {a}")
            }
            _ if is_in_doubt => return (format!("Cannot tell whether {b} differs from {a}"), ":"),
            _ if better => {
                format!("{b} improved on {a} in some results, but may be worse in others")
            }
            _ if any(|result| result.small) => format!(
                "The change from {a} to {b} is real but small, though one of {threshold} is not ruled out"
            ),
            _ if any(|result| result.changed) => {
                format!("{b} differs from {a} in a metric that has no better direction")
            }
            _ => format!("No change from {a} to {b} was found, but one is not ruled out"),
        };
        (verdict, ";")
    }

    fn counts_in_words(&self) -> String {
        let count = |test: &dyn Fn(&Judgement) -> bool| {
            self.headlines().filter(|result| test(result)).count()
        };
        let [worse, better, open, same] =
            [Verdict::Regression, Verdict::Improvement, Verdict::Inconclusive, Verdict::NoChange]
                .map(|verdict| count(&|result| result.verdict == verdict && !result.small));
        let (small, wider) =
            (count(&|result| result.small), count(&|result| result.spread == Spread::Wider));
        let parts = [
            (worse, counted(worse, "regression")),
            (better, counted(better, "improvement")),
            (small, format!("{small} real but small")),
            (same, format!("{same} unchanged")),
            (open, format!("{open} inconclusive")),
            (wider, format!("{wider} with a wider spread")),
        ];
        let parts = parts.into_iter().filter(|&(count, _)| count > 0).map(|(_, text)| text);
        match listed(parts, usize::MAX) {
            parts if parts.is_empty() => parts,
            parts => format!(" Headline results: {parts}."),
        }
    }

    /// What follows the summary: each change with its evidence, then what bears on all of them.
    pub fn sentences(&self) -> Vec<String> {
        let mut notable: Vec<&[Judgement]> = self
            .results
            .chunk_by(|a, b| a.benchmark == b.benchmark)
            .filter(|all| all.iter().any(is_told))
            .collect();
        notable.sort_by_key(|all| {
            all.iter().filter(|result| is_told(result)).map(|result| result.verdict).min()
        });
        let untold = notable.split_off(notable.len().min(MOST_BENCHMARKS_TOLD)).len();
        let mut sentences: Vec<String> =
            notable.into_iter().map(|results| self.about_benchmark(results)).collect();
        sentences.extend(
            (untold > 0).then(|| format!("{} changed too.", counted(untold, "more benchmark"))),
        );

        sentences.extend(
            self.profiles.iter().take(MOST_PROFILES_SHOWN).map(ProfileDifference::sentence),
        );
        if self.is_counted && self.profiles.is_empty() {
            sentences.push("No profile tells where the instructions went, or whether only a copy routine changed.".into());
        }
        if !self.hardening.is_empty() {
            let names = listed(self.hardening.iter().map(|difference| difference.key.clone()), 3);
            sentences.push(format!(
                "The two differ in hardening, which costs more than a count shows: {names}."
            ));
        }

        let causes = self.likely_causes.iter().map(|found| ("A likely cause, found", found));
        let mut told = BTreeSet::new();
        for (lead, found) in causes.chain(self.new_findings.iter().map(|found| ("Found", found))) {
            if told.insert(&found.code) {
                sentences.push(format!(
                    "{lead} only in {}: {}; {}. Remedy: {}.",
                    self.names()[1],
                    found.code,
                    found.evidence,
                    found.workaround
                ));
            }
        }

        let mut needed: Vec<u32> =
            self.headlines().filter_map(|result| result.repeats_needed).collect();
        needed.sort_unstable();
        sentences.extend(needed.last().map(|most| match needed[(needed.len() - 1) / 2] {
            half if half == *most => format!("About {most} repeats would settle what is inconclusive."),
            half => format!("About {half} repeats would settle half of what is inconclusive, and {most} all of it."),
        }));
        sentences.extend(self.index.map(|index| format!("Index: {index:.3} (above 1 is better).")));
        for (side, name) in [&self.a, &self.b].into_iter().zip(self.names()) {
            sentences.push(format!("Trials of {name}, run {}: {}.", side.run, side.trials));
        }
        sentences.extend(self.remarks.iter().map(remark));
        sentences
    }

    fn about_benchmark(&self, results: &[Judgement]) -> String {
        let benchmark = &results[0].benchmark;
        let mut text = format!(
            "{}: {}.",
            Benchmark::shown(benchmark),
            listed(results.iter().filter(|result| is_told(result)).map(phrase), 4)
        );
        let mut evidence: Vec<&Evidence> =
            self.evidence.iter().filter(|found| found.benchmark == *benchmark).collect();
        evidence.sort_by_key(|found| !Role::FirstClue.is_of(&found.counter));
        let (per_work, levels): (Vec<_>, Vec<_>) =
            evidence.into_iter().partition(|found| found.per.is_some());
        for (lead, found) in [("For the same work done", per_work), ("Also", levels)] {
            if !found.is_empty() {
                text += &format!(
                    " {lead}: {}.",
                    listed(found.iter().map(ToString::to_string), MOST_COUNTERS_TOLD)
                );
            }
        }
        text
    }

    /// Headline results and the counters that changed; or, with `all`, every result.
    pub(crate) fn results_table(&self, all: bool) -> Table {
        let cells = |result: &Judgement| {
            let verdict = match (result.verdict, result.repeats_needed) {
                _ if result.small => "real but small".into(),
                (Verdict::Inconclusive, _) if !result.doubts.is_empty() => {
                    format!("in doubt ({})", result.doubts.join(", "))
                }
                (Verdict::Inconclusive, _) if result.changed => "changed".into(),
                (Verdict::Inconclusive, _) if result.too_few_trials => "too few trials".into(),
                (verdict, Some(repeats)) => format!("{verdict} (needs {repeats})"),
                (verdict, None) => verdict.to_string(),
            };
            let [a, b] = [(result.a, 0), (result.b, 1)].map(|(estimate, side)| {
                marked(
                    or_dash(estimate.map(|estimate| figure(estimate.mean))),
                    result.at_timeout[side],
                )
            });
            let metric = if result.headline {
                result.metric.clone()
            } else {
                format!("({})", result.metric)
            };
            row![
                Benchmark::shown(&result.benchmark),
                metric,
                verdict,
                result.spread,
                a,
                b,
                or_dash(result.change.map(signed_percent)),
                or_dash(interval(result))
            ]
        };
        let is_shown = |result: &&Judgement| {
            all || result.headline || result.changed && result.better != trial::Better::None
        };
        let [a, b] = self.names();
        let header =
            row!["benchmark", "metric", "verdict", "spread", a, b, "change", "95% interval"];
        Table::new(header, 4, self.results.iter().filter(is_shown).map(cells))
    }

    /// The results, the profiles, the sweeps and the environments, each under its title; those with rows only.
    pub fn tables(&self, all: bool) -> Vec<(String, Table)> {
        let options =
            self.environment.iter().filter(|difference| difference.is_configuration()).count();
        let left_out = if all { 0 } else { options.saturating_sub(MOST_OPTIONS_SHOWN) };
        let environment = match left_out {
            0 => "What differs in the environment".into(),
            _ => format!(
                "What differs in the environment (--all adds {left_out} more kernel options)"
            ),
        };
        let [a, b] = self.names();
        let differences = &self.environment[..self.environment.len() - left_out];
        let results =
            ("Results (metrics in brackets only explain)".into(), self.results_table(all));
        let profiles =
            self.profiles.iter().take(if all { usize::MAX } else { MOST_PROFILES_SHOWN });
        let profiles = profiles.map(|difference| (difference.title(), difference.table([&a, &b])));
        let others = [
            ("Mitigations and hardening".into(), Difference::table(&[&a, &b], &self.hardening)),
            ("Rate sweeps".into(), Sweep::table(&self.sweeps)),
            (environment, Difference::table(&[&a, &b], differences)),
        ];
        [results]
            .into_iter()
            .chain(profiles)
            .chain(others)
            .filter(|(_, table)| !table.rows.is_empty())
            .collect()
    }
}

fn is_told(result: &Judgement) -> bool {
    result.headline
        && (result.verdict < Verdict::Inconclusive && result.difference.is_some()
            || result.small
            || result.spread == Spread::Wider)
}

fn interval(result: &Judgement) -> Option<String> {
    result
        .interval
        .map(|[low, high]| format!("{} to {}", signed_percent(low), signed_percent(high)))
}

fn phrase(result: &Judgement) -> String {
    let Judgement { metric, trials: [_, in_b], .. } = result;
    let [a, b] = [result.a, result.b];
    if metric == FAILED_TRIALS {
        return format!("{} of {} failed", in_b.failed, counted(in_b.total(), "trial"));
    }
    if result.verdict >= Verdict::Inconclusive && result.spread == Spread::Wider {
        let [a, b] = [a, b].map(|side| or_dash(side.map(|side| side.cv_percent())));
        return format!("{metric} varies more between repeats, by {b} against {a}");
    }
    let verb = match result.verdict {
        Verdict::Regression => "regressed",
        Verdict::Improvement => "improved",
        _ => "had a real but small change",
    };
    match result.change.zip(interval(result)) {
        Some((change, interval)) => {
            format!("{metric} {verb}, {} ({interval})", signed_percent(change))
        }
        None => format!("{metric} {verb}, by {}", or_dash(result.difference.map(figure))),
    }
}
