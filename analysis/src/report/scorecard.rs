//! The scorecard, drawn as a grid of coloured cells, with each finding beneath it.

use maud::{Markup, html};
use trial::State;

use crate::{Results, Scorecard};

pub(super) fn scorecard(all: &[Results]) -> Markup {
    let card = Scorecard::of(all);
    html! {
        @if !card.scores.is_empty() {
            @for sentence in card.sentences() { p { (sentence) } }
            .scroll { table.scorecard {
                tr { th { "fault" } @for label in card.labels() { th { (label) } } }
                @for (fault, scores) in card.rows() {
                    tr {
                        td { (fault) }
                        @for score in scores {
                            @if let Some(score) = score {
                                td.(score.assessment.state.to_string()).new[score.new] title=(score.assessment.reason) { (score.cell()) }
                            } @else { td { "–" } }
                        }
                    }
                }
            } }
            p.quiet { "A cost is so many times the scenario's control. NEW marks what the label before was clear of." }
            @for results in all { (findings(results)) }
        }
    }
}

fn findings(results: &Results) -> Markup {
    let mut found = results.found();
    found.dedup_by_key(|finding| finding.fault());
    let mut open = results.scores();
    open.retain(|score| score.assessment.state == State::NotAssessed);
    html! {
        @if !found.is_empty() || !open.is_empty() {
            details { summary { "What was found in " (results.label) ", and what was not assessed" } ul {
                @for finding in found {
                    li {
                        b { (finding.fault()) } ": " (finding.evidence) ". "
                        @if let Some(hits) = &finding.hits { "Who is hit: " (hits) ". " }
                        "Workaround: " (finding.workaround) ". "
                        @if let Some(place) = &finding.look_at { "Look at " (place) "." }
                    }
                }
                @for score in open { li { b { (score.assessment.fault) } " was not assessed: " (score.assessment.reason) "." } }
            } }
        }
    }
}
