//! A probe's result for a terminal: the measurements, each finding, and last the scorecard.

use analysis::{Case, CiReport, Conclusion, Score, SummaryRow, Table, row};
use trial::units::figure;
use trial::{State, codes};

use super::{Finding, Probed};
use crate::output::{paragraph, table};

pub(super) fn text(probed: &Probed) -> String {
    let mut text: String = probed.notices.iter().map(|notice| format!("{notice}\n")).collect();
    for result in probed.summary.results.iter().filter(|result| result.trials.valid > 0) {
        let tables = tables(result);
        if !tables.is_empty() {
            text += &format!("\n{}, run {}\n{tables}", result.label, probed.run);
        }
    }
    text += &findings(&probed.findings);
    for open in &probed.not_assessed {
        text += &format!(
            "\nNot assessed in {}: {}\n{}",
            open.label,
            open.fault,
            paragraph("  ", &open.reason)
        );
    }
    let is_told = |code: &str| {
        [codes::NOT_ASSESSED, codes::NOTHING_ASSESSED].contains(&code)
            || probed.findings.iter().any(|finding| finding.code == code)
    };
    for note in probed.summary.notes.iter().filter(|note| !is_told(&note.code)) {
        text += &format!("\n{note}\n");
    }
    text += &format!("\n{}\n", table(&probed.scorecard.table()));
    text.extend(probed.scorecard.sentences().iter().map(|sentence| paragraph("", sentence)));
    if probed.findings.is_empty() && !probed.scorecard.scores.is_empty() {
        text += match probed.not_assessed.len() {
            0 => "No finding.\n",
            open if open == probed.scorecard.scores.len() => "Nothing was assessed.\n",
            _ => "No finding among the faults that were assessed.\n",
        };
    }
    text.extend(probed.written.iter().map(|path| format!("Wrote {}\n", path.display())));
    text
}

/// A case for each fault under each label.
pub(super) fn ci_report(probed: &Probed) -> CiReport {
    let case = |Score { label, assessment, .. }: &Score| {
        let finding = probed
            .findings
            .iter()
            .find(|one| (&one.label, &one.fault) == (label, &assessment.fault));
        let conclusion = match assessment.state {
            State::Found => Conclusion::Regression,
            State::Clear => Conclusion::NoChange,
            State::NotAssessed => Conclusion::CannotTell,
        };
        let message = finding.map_or(&assessment.reason, |finding| &finding.evidence).clone();
        Case { name: format!("{label} {}", assessment.fault), conclusion, message }
    };
    let means =
        probed.summary.tables(None).into_iter().filter(|_| probed.scorecard.scores.is_empty());
    CiReport {
        sentence: format!(
            "Findings: {}. Not assessed: {}. Trials: {}.",
            probed.findings.len(),
            probed.not_assessed.len(),
            probed.summary.trials
        ),
        table: probed.scorecard.table(),
        more_tables: means
            .filter(|table| !table.rows.is_empty())
            .map(|table| ("Means".into(), table))
            .collect(),
        cases: probed.scorecard.scores.iter().map(case).collect(),
        ..CiReport::default()
    }
    .with_points(probed.scorecard.sentences())
}

/// Each fault is told once, from the latest label that has it. The scorecard has the others.
fn findings(all: &[Finding]) -> String {
    let mut latest: Vec<&Finding> = all.iter().rev().collect();
    latest.sort_by_key(|finding| &finding.fault);
    latest.dedup_by_key(|finding| &finding.fault);
    let tell = |one: &Finding| {
        let ways = all.iter().filter(|way| way.label == one.label && way.fault == one.fault);
        let evidence = ways
            .flat_map(|way| [("", Some(&way.evidence)), ("Workaround: ", Some(&way.workaround))]);
        let points = evidence
            .chain([("Who is hit: ", one.hits.as_ref()), ("Look at: ", one.look_at.as_ref())]);
        let points: String = points
            .filter_map(|(lead, text)| Some(paragraph("  ", &format!("{lead}{}.", text?))))
            .collect();
        format!(
            "\nFinding {} in {}\n{points}  To reproduce: {}\n",
            one.fault, one.label, one.reproduce
        )
    };
    latest.into_iter().map(tell).collect()
}

/// Metrics named `MEASURE/SEND/DESCRIPTOR` make a grid of ways and measures, and plain ones a list.
fn tables(result: &SummaryRow) -> String {
    let (mut ways, mut measures): (Vec<_>, Vec<_>) = result
        .metrics
        .keys()
        .filter_map(|name| name.split_once('/'))
        .filter(|(_, way)| way.ends_with("/kept") || way.ends_with("/reopened"))
        .map(|(measure, way)| (way, measure))
        .unzip();
    for names in [&mut ways, &mut measures] {
        names.sort_unstable();
        names.dedup();
    }
    let cell = |way, measure| {
        result
            .metrics
            .get(&format!("{measure}/{way}"))
            .map_or("–".into(), |estimate| figure(estimate.mean))
    };
    let grid = ways.iter().map(|way| {
        [row![way], measures.iter().map(|measure| cell(way, measure)).collect()].concat()
    });
    let header = ["send/descriptor"].iter().chain(&measures).map(ToString::to_string).collect();
    // The grid and the findings tell the cache probe's metrics that have a slash.
    let is_listed = |name: &str| match result.benchmark.strip_prefix("probe/") {
        Some("cache") => !name.contains('/'),
        probe => probe.is_some(),
    };
    let list = result
        .metrics
        .iter()
        .filter(|(name, _)| is_listed(name))
        .map(|(name, estimate)| row![name, estimate]);
    table(&Table::new(header, 1, grid)) + &table(&Table::new(row!["metric", "value"], 1, list))
}
