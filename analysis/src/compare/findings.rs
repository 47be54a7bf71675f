//! The probes' findings that set B apart from A, and which of them could explain a regression.

use trial::Finding;

use super::{Judgement, Verdict};
use crate::Results;

/// Only where A ran the same benchmarks does its silence mean anything.
pub(super) fn only_in_second(a: &Results, b: &Results) -> Vec<Finding> {
    let shared = Results {
        benchmarks: b
            .in_common_with(a)
            .filter(|(_, a)| a.counts().valid > 0)
            .map(|(b, _)| b.clone())
            .collect(),
        ..Results::default()
    };
    let known = a.found();
    let is_new = |found: &&Finding| !known.iter().any(|old| old.is_same_as(found));
    shared.found().into_iter().filter(is_new).cloned().collect()
}

pub(super) fn likely_causes(
    findings: &[Finding],
    b: &Results,
    results: &[Judgement],
) -> Vec<Finding> {
    let regressed = |name: &str| {
        let mut own = results.iter().filter(|result| result.headline && result.benchmark == name);
        own.any(|result| result.verdict == Verdict::Regression)
    };
    let benchmarks = b.benchmarks.iter().map(|repeats| &repeats.benchmark);
    let worse: Vec<_> = benchmarks.filter(|benchmark| regressed(&benchmark.name)).collect();
    let explains =
        |found: &&Finding| worse.iter().any(|benchmark| found.applies_to(&benchmark.parameters));
    findings.iter().filter(explains).cloned().collect()
}
