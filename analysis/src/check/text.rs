//! A check in words.

use trial::Benchmark;
use trial::units::Share;

use super::{Check, CheckResult, FEWEST_TO_JUDGE, Stability};
use crate::caveats::{qualified, remark};
use crate::table::or_dash;
use crate::wording::{counted, listed};
use crate::{Conclusion, Table, row};

const MOST_BENCHMARKS_TOLD: usize = 8;

impl Check {
    pub(super) fn first_sentences(&self) -> String {
        let [stable, unstable, open] =
            [Stability::Stable, Stability::Unstable, Stability::Inconclusive].map(|verdict| {
                self.results.iter().filter(|result| result.verdict == verdict).count()
            });
        let label = &self.label;
        let is_in_doubt = self.caveats.leave_no_pass()
            || self.results.iter().any(|result| !result.doubts.is_empty());
        let (verdict, link) = match self.conclusion {
            Conclusion::Unstable => (format!("Identical runs of {label} disagree"), ";"),
            Conclusion::Stable => (
                format!("Identical runs of {label} vary by under {}", Share(self.threshold)),
                ", but",
            ),
            _ if self.results.is_empty() => {
                (format!("{label} has no headline metric to check"), ";")
            }
            _ if self.results.iter().any(|result| result.too_few_trials) => (
                format!(
                    "There are too few valid trials to tell whether {label} repeats, which takes {FEWEST_TO_JUDGE}"
                ),
                ";",
            ),
            _ if is_in_doubt => {
                (format!("Cannot tell whether identical runs of {label} agree"), ":")
            }
            _ => (
                format!(
                    "Identical runs of {label} show no disagreement, but it takes more repeats to be sure"
                ),
                ";",
            ),
        };
        format!(
            "{}. Results: {stable} stable, {unstable} unstable, {open} inconclusive. Trials: {}.",
            qualified(&verdict, link, &self.caveats.clauses()),
            self.trials
        )
    }

    /// What is unstable, and the counters that move with it.
    pub fn sentences(&self) -> Vec<String> {
        let about = |results: &[CheckResult]| {
            let benchmark = &results[0].benchmark;
            let reasons: Vec<_> = results
                .iter()
                .filter(|result| !result.reasons.is_empty())
                .map(|result| format!("{} {}", result.metric, listed(result.reasons.clone(), 3)))
                .collect();
            let moving: Vec<_> =
                self.correlations.iter().filter(|found| found.benchmark == *benchmark).collect();
            let clue = moving.first().map_or(String::new(), |first| {
                format!(
                    " Moving with {} across repeats: {}.",
                    first.with,
                    listed(moving.iter().map(ToString::to_string), 4)
                )
            });
            (!reasons.is_empty())
                .then(|| format!("{}: {}.{clue}", Benchmark::shown(benchmark), reasons.join("; ")))
        };
        let mut sentences: Vec<_> =
            self.results.chunk_by(|a, b| a.benchmark == b.benchmark).filter_map(about).collect();
        let untold = sentences.split_off(sentences.len().min(MOST_BENCHMARKS_TOLD)).len();
        sentences.extend(
            (untold > 0)
                .then(|| format!("The same goes for {}.", counted(untold, "more benchmark"))),
        );
        sentences.extend(self.remarks.iter().map(remark));
        sentences
    }

    pub fn table(&self) -> Table {
        let cells = |result: &CheckResult| {
            let valid = format!("{}/{}", result.trials.valid, result.trials.total());
            let variation = or_dash(result.estimate.map(|estimate| estimate.cv_percent()));
            let verdict = match &result.doubts[..] {
                [] => result.verdict.to_string(),
                doubts => format!("in doubt ({})", doubts.join(", ")),
            };
            row![
                Benchmark::shown(&result.benchmark),
                result.metric,
                verdict,
                valid,
                or_dash(result.estimate),
                variation
            ]
        };
        Table::new(
            row!["benchmark", "metric", "verdict", "valid", "mean ± 95%", "CV"],
            3,
            self.results.iter().map(cells),
        )
    }
}
