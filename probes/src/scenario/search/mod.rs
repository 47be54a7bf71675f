//! Patterns that nobody wrote: making them, cutting them down, and writing them as scenarios.

mod draws;
mod generate;
mod model;
mod mutate;
mod pressure;
mod simplify;
mod sketch;
#[cfg(test)]
mod tests;
mod text;
mod traits;
mod words;

use trial::{Facts, Measurement};

pub use super::outcome::System;
pub use super::run::{Tallier, Tally};
pub use model::model_tally;
pub use simplify::Cut;
pub use sketch::{Class, OtherFileSystem, Sketch, Way};
pub use text::{Contrast, Count, parse_bare};
pub use traits::Traits;

use super::outcome::{CaseOutcome, Counts, Outcome, Verdict};
use super::{Scenario, c, mail};

/// Adds to a trial what `runs` tallies showed, as if the scenario had been run there. `counts` are
/// the test's and the control's.
pub fn record(
    scenario: &Scenario,
    [test, control]: [f64; 2],
    (is_found, runs, cache): (bool, usize, u64),
    (system, settings): (System, &Facts),
    measurement: &mut Measurement,
) {
    let (rule, counts) = (&scenario.cases[0].rule, Counts { test, control });

    let workaround = rule.against.is_none().then_some(control);
    let verdict = Verdict { is_found, counts, workaround, votes: runs, tries: runs, cache };
    scenario.record(
        &Outcome::on(system, vec![CaseOutcome::Assessed(verdict)]),
        settings,
        measurement,
    );
}

/// The C program and the mail for a scenario under which a system was lost.
pub fn report_crash(
    scenario: &Scenario,
    cause: &str,
    (system, settings): (System, &Facts),
) -> [String; 2] {
    let case = &scenario.cases[0];
    let program = c::program(scenario.code(), case, 0, system);
    let mail = mail::write_of_crash(case, cause, system, settings, &program);
    [program, mail]
}
