//! The probes' findings that set B apart from A, and which of them could explain a regression.

use serde::{Serialize, Serializer};
use serde_json::json;
use trial::{Assessment, Finding, State, Warning, codes};

use super::{Judgement, Verdict};
use crate::Results;
use crate::scorecard::state_in;
use crate::wording::listed;

/// Writes findings with the keys that `new_findings` is documented to have.
pub(super) fn serialize<S: Serializer>(findings: &[Finding], to: S) -> Result<S::Ok, S::Error> {
    let document = |found: &Finding| {
        let mut keys = json!({
            "code": found.code, "message": found.evidence, "remedy": found.workaround,
            "invalidates": false, "about": found.about, "reproduce": found.reproduce,
            "cost": found.cost, "hits": found.hits, "look_at": found.look_at,
        });
        keys.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
        keys
    };
    Vec::from_iter(findings.iter().map(document)).serialize(to)
}

/// Only where A looked for a fault does its silence mean anything.
pub(crate) fn only_in_second(a: &Results, b: &Results) -> Vec<Finding> {
    let shared = shared_with(a, b);
    let (known, in_a, in_b) = (a.found(), a.scores(), b.scores());
    let was_sought = |found: &Finding| match state_in(&in_a, &found.fault()) {
        Some(state) => state != State::NotAssessed,
        None => state_in(&in_b, &found.fault()).is_none(),
    };
    let is_new =
        |found: &&Finding| was_sought(found) && !known.iter().any(|old| old.is_same_as(found));
    shared.found().into_iter().filter(is_new).cloned().collect()
}

/// B's benchmarks that A has valid trials of.
fn shared_with(a: &Results, b: &Results) -> Results {
    let shared = b.in_common_with(a).filter(|(_, a)| a.counts().valid > 0);
    Results { benchmarks: shared.map(|(b, _)| b.clone()).collect(), ..Results::default() }
}

/// The faults that B has and A was clear of.
pub(super) fn new_faults(a: &Results, b: &Results) -> Vec<String> {
    let in_a = a.scores();
    let assessments = shared_with(a, b).scores().into_iter().map(|score| score.assessment);
    let found = assessments.filter(|assessment| assessment.state == State::Found);
    found
        .map(|found| found.fault)
        .filter(|fault| state_in(&in_a, fault) == Some(State::Clear))
        .collect()
}

/// The faults of which B may be worse without its showing: B was not assessed and A is not known
/// to have them, or B has them and A was not assessed.
pub(super) fn unassessed(a: &Results, b: &Results) -> Option<Warning> {
    let in_a = a.scores();
    let is_open = |assessment: &Assessment| match assessment.state {
        State::Clear => false,
        State::Found => state_in(&in_a, &assessment.fault) < Some(State::Clear),
        State::NotAssessed => state_in(&in_a, &assessment.fault) != Some(State::Found),
    };
    let shared = b.in_common_with(a).map(|(b, _)| b.clone()).collect();
    let shared = Results { benchmarks: shared, ..Results::default() };
    let assessments = shared.scores().into_iter().map(|score| score.assessment);
    let open: Vec<_> = assessments.filter(is_open).map(|assessment| assessment.fault).collect();
    (!open.is_empty()).then(|| {
        let message = format!("one side or both was not assessed for {}", listed(open, usize::MAX));
        Warning::new(codes::NOT_ASSESSED, message, "the report's scorecard says why")
    })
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
