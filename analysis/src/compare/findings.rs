//! The probes' findings that set B apart from A, and which of them could explain a regression.

use trial::{Facts, Warning};

use super::{Judgement, Verdict};
use crate::Results;

/// Only where A ran the same benchmarks does its silence mean anything.
pub(super) fn only_in_second(a: &Results, b: &Results) -> Vec<Warning> {
    let shared = Results {
        benchmarks: b
            .in_common_with(a)
            .filter(|(_, a)| a.counts().valid > 0)
            .map(|(b, _)| b.clone())
            .collect(),
        ..Results::default()
    };
    let known = a.findings();
    let is_new = |found: &&Warning| {
        !known.iter().any(|old| (&old.code, &old.about) == (&found.code, &found.about))
    };
    shared.findings().into_iter().filter(is_new).cloned().collect()
}

pub(super) fn likely_causes(
    findings: &[Warning],
    b: &Results,
    results: &[Judgement],
) -> Vec<Warning> {
    let regressed = |name: &str| {
        let mut own = results.iter().filter(|result| result.headline && result.benchmark == name);
        own.any(|result| result.verdict == Verdict::Regression)
    };
    let benchmarks = b.benchmarks.iter().map(|repeats| &repeats.benchmark);
    let worse: Vec<_> = benchmarks.filter(|benchmark| regressed(&benchmark.name)).collect();
    let explains =
        |found: &&Warning| worse.iter().any(|benchmark| applies(found, &benchmark.parameters));
    findings.iter().filter(explains).cloned().collect()
}

/// A server that does not say whether it keeps descriptors might do either.
fn applies(found: &Warning, server: &Facts) -> bool {
    found.about.iter().all(|(key, value)| match key.as_str() {
        "descriptor" => {
            server.get("open_files").is_none_or(|kept| (kept != "0") == (value == "kept"))
        }
        _ => server.get(key) == Some(value),
    })
}
