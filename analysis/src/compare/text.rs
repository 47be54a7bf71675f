//! A comparison in sentences and tables.

use std::collections::BTreeSet;

use trial::codes;
use trial::metrics::Role;
use trial::units::{Share, figure};

use super::{Comparison, Judgement, Verdict};
use crate::counters::Evidence;
use crate::environment::Difference;
use crate::table::or_dash;
use crate::wording::{counted, listed, signed_percent};
use crate::{FAILED_TRIALS, Spread, Sweep, Table, row};

const MOST_BENCHMARKS_TOLD: usize = 8;
const MOST_COUNTERS_TOLD: usize = 5;
const MOST_OPTIONS_SHOWN: usize = 20;

impl Comparison {
    /// The labels, with their runs where that is all that tells them apart.
    fn names(&self) -> [String; 2] {
        let same = self.a.label == self.b.label;
        [&self.a, &self.b].map(|side| {
            if same { format!("{}@{}", side.label, side.run) } else { side.label.clone() }
        })
    }

    pub(super) fn first_sentences(&self) -> String {
        let [a, b] = self.names();
        let count = |test: &dyn Fn(&Judgement) -> bool| {
            self.headlines().filter(|result| test(result)).count()
        };
        let [worse, better, open, same] =
            [Verdict::Regression, Verdict::Improvement, Verdict::Inconclusive, Verdict::NoChange]
                .map(|verdict| count(&|result| result.verdict == verdict));
        let (wider, too_few) = (
            count(&|result| result.spread == Spread::Wider),
            count(&|result| result.too_few_trials),
        );
        let verdict = match (worse, better) {
            _ if !self.new_faults.is_empty() => {
                format!(
                    "{b} regressed from {a}, which was clear of {}",
                    listed(self.new_faults.clone(), 4)
                )
            }
            (1.., 1..) => format!("{b} is worse than {a} in some results and better in others"),
            (1.., _) => format!("{b} regressed from {a}"),
            _ if too_few > 0 => format!("There are too few valid trials to compare {b} with {a}"),
            _ if wider > 0 => format!("{b} repeats less well than {a}"),
            (_, 1..) => format!("{b} improved on {a}"),
            _ if count(&|result| result.changed) > 0 => {
                format!("{b} differs from {a} in a metric that has no better direction")
            }
            _ if open > 0 || same == 0 => {
                format!("No change from {a} to {b} was found, but one is not ruled out")
            }
            _ => format!("{b} is within {} of {a}", Share(self.threshold)),
        };
        let parts = [
            (worse, counted(worse, "regression")),
            (better, counted(better, "improvement")),
            (same, format!("{same} unchanged")),
            (open, format!("{open} inconclusive")),
            (wider, format!("{wider} with a wider spread")),
        ];
        let parts = listed(
            parts.into_iter().filter(|&(count, _)| count > 0).map(|(_, text)| text),
            usize::MAX,
        );
        let counts = if parts.is_empty() {
            "They share no headline metric.".into()
        } else {
            format!("Headline results: {parts}.")
        };
        let unassessed = self.warnings.iter().find(|warning| warning.code == codes::NOT_ASSESSED);
        let verdict = match unassessed {
            Some(doubt) => format!("{verdict}, but {}", doubt.message),
            None => verdict,
        };
        match &self.mismatches[..] {
            [] => format!("{verdict}. {counts}"),
            all => format!(
                "{verdict}; the two differ in {}, so they are not like for like. {counts}",
                listed(all.to_vec(), usize::MAX)
            ),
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

        let causes = self.likely_causes.iter().map(|found| ("A likely cause, found", found));
        let mut told = BTreeSet::new();
        for (lead, found) in causes.chain(self.new_findings.iter().map(|found| ("Found", found))) {
            if told.insert(&found.code) {
                sentences.push(format!(
                    "{lead} only in {}: {}; {}. Remedy: {}.",
                    self.names()[1],
                    found.code,
                    found.message,
                    found.remedy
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
            let alone = match &side.unmatched[..] {
                [] => String::new(),
                names => format!(" Only it has {}.", listed(names.to_vec(), 3)),
            };
            sentences.push(format!("Trials of {name}, run {}: {}.{alone}", side.run, side.trials));
        }
        sentences
    }

    fn about_benchmark(&self, results: &[Judgement]) -> String {
        let benchmark = &results[0].benchmark;
        let mut text = format!(
            "{benchmark}: {}.",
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
                (Verdict::Inconclusive, _) if result.changed => "changed".into(),
                (Verdict::Inconclusive, _) if result.too_few_trials => "too few trials".into(),
                (verdict, Some(repeats)) => format!("{verdict} (needs {repeats})"),
                (verdict, None) => verdict.to_string(),
            };
            let [a, b] =
                [result.a, result.b].map(|side| or_dash(side.map(|side| figure(side.mean))));
            let metric = if result.headline {
                result.metric.clone()
            } else {
                format!("({})", result.metric)
            };
            row![
                result.benchmark,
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

    /// The results, the sweeps and the environments, each under its title; those with rows only.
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
        let tables = [
            ("Results (metrics in brackets only explain)".into(), self.results_table(all)),
            ("Rate sweeps".into(), Sweep::table(&self.sweeps)),
            (environment, Difference::table(&[&a, &b], differences)),
        ];
        tables.into_iter().filter(|(_, table)| !table.rows.is_empty()).collect()
    }
}

fn is_told(result: &Judgement) -> bool {
    result.headline
        && (result.verdict < Verdict::Inconclusive && result.difference.is_some()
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
    if result.verdict >= Verdict::Inconclusive {
        let [a, b] = [a, b].map(|side| or_dash(side.map(|side| side.cv_percent())));
        return format!("{metric} varies more between repeats, by {b} against {a}");
    }
    let verb = if result.verdict == Verdict::Regression { "regressed" } else { "improved" };
    match result.change.zip(interval(result)) {
        Some((change, interval)) => {
            format!("{metric} {verb}, {} ({interval})", signed_percent(change))
        }
        None => format!("{metric} {verb}, by {}", or_dash(result.difference.map(figure))),
    }
}
