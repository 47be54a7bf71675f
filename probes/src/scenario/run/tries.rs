//! From single runs to a verdict. Counts under eviction can flip, so each try is only a vote.

use trial::Result;
use trial::units::figure;

use crate::scenario::outcome::{CaseOutcome, Counts, Verdict};
use crate::scenario::pattern::{Case, Counter, Role, Rule};
use crate::scenario::{LEAD, MOST_TRIES};
use crate::sys;

/// After this many tries that gave no vote, more would not give one either.
const MOST_WASTED_TRIES: usize = 3;

pub(super) const SPOILT: &str = "the disk's count had others' reads in it; try on an idle disk";

/// `run` counts one run from a cold cache, and gives `None` if the count was spoilt.
pub(super) fn until_sure(
    case: &Case,
    cache: u64,
    mut run: impl FnMut(Role) -> Result<Option<f64>>,
) -> Result<CaseOutcome> {
    let rule = &case.rule;
    let (mut found, mut clear, mut doubts) = (Vec::new(), Vec::new(), Vec::new());
    // A control that was shown to be sound serves again, as long as tries are clear.
    let (mut tries, mut control) = (0, None);
    while found.len().abs_diff(clear.len()) < LEAD {
        let can_lead = found.len().abs_diff(clear.len()) + MOST_TRIES - tries >= LEAD;
        if !can_lead || doubts.len() == MOST_WASTED_TRIES {
            return Ok(CaseOutcome::NotAssessed(undecided(found.len(), clear.len(), &doubts)));
        }
        tries += 1;
        match try_once(rule, cache, control.take(), &mut run)? {
            Ok(counts) if rule.cost(counts) >= rule.found_from => found.push(counts),
            Ok(counts) => {
                control = rule.sound.map(|_| counts.control);
                clear.push(counts);
            }
            Err(doubt) => doubts.push(doubt),
        }
    }
    let is_found = found.len() > clear.len();
    let mut votes = if is_found { found } else { clear };
    votes.sort_by(|&a, &b| rule.cost(a).total_cmp(&rule.cost(b)));
    let counts = votes[(votes.len() - 1) / 2];
    let workaround = match (is_found, case.pattern.singles_out(Role::Workaround)) {
        (false, _) => None,
        (true, false) => rule.against.is_none().then_some(counts.control),
        (true, true) => run(Role::Workaround)?,
    };
    let votes = votes.len();
    Ok(CaseOutcome::Assessed(Verdict { is_found, counts, workaround, votes, tries, cache }))
}

/// Counts whose cost is on one side of the rule, or else why the try shows nothing.
fn try_once(
    rule: &Rule,
    cache: u64,
    known_control: Option<f64>,
    run: &mut impl FnMut(Role) -> Result<Option<f64>>,
) -> Result<Result<Counts, String>> {
    let spoilt = || Ok(Err(SPOILT.into()));
    let unit = rule.counter.unit();
    let mut test = None;
    if let Some(control) = known_control {
        let Some(count) = run(Role::Test)? else { return spoilt() };
        let counts = Counts { test: count, control };
        if count > 0.0 && rule.cost(counts) <= rule.clear_up_to {
            return Ok(Ok(counts));
        }
        // A control can flip too, so any other vote needs a fresh one.
        test = Some(count);
    }
    let Some(control) = run(Role::Control)? else { return spoilt() };
    let sound = rule.sound.map(|sound| rule.count_of(sound, cache, sys::page_bytes()));
    let is_weak = |&sound: &f64| if rule.more_is_worse { control > sound } else { control < sound };
    if let Some(sound) = sound.filter(is_weak) {
        let [control, sound] = [control, sound].map(figure);
        return Ok(Err(format!(
            "the control suffered too, with {control} {unit} where {sound} is sound"
        )));
    }
    let Some(test) = test.map_or_else(|| run(Role::Test), |known| Ok(Some(known)))? else {
        return spoilt();
    };
    let cost = rule.cost(Counts { test, control });
    Ok(if test == 0.0 && control == 0.0 {
        Err(format!(
            "neither the test nor its control had any {unit}; count a step that must have some"
        ))
    } else if rule.counter == Counter::RequestKib && test * control == 0.0 {
        Err("one run made no request, so it has no size; count steps that read from disk in both"
            .into())
    } else if rule.clear_up_to < cost && cost < rule.found_from {
        let [cost, clear, found] = [cost, rule.clear_up_to, rule.found_from].map(figure);
        Err(format!("the cost was {cost}, between clear ({clear}) and found ({found})"))
    } else {
        Ok(Counts { test, control })
    })
}

fn undecided(found: usize, clear: usize, doubts: &[String]) -> String {
    let votes = format!("tries disagreed: {found} found it and {clear} did not");
    match doubts.last() {
        Some(doubt) if found + clear == 0 => doubt.clone(),
        Some(doubt) => format!("{votes}; in another, {doubt}"),
        None => votes,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::tests::scenario;

    /// Each run takes the next of `counts`, control first. A negative one is spoilt.
    fn outcome(counts: &[i32]) -> String {
        let scenario = scenario(
            "files a 1 of 1M\ncount read a\ntest: stat a\njudge pages-read found=3x clear=1.5x sound=1G",
        );
        let mut counts = counts.iter().map(|&count| (count >= 0).then_some(f64::from(count)));
        let outcome = until_sure(&scenario.cases[0], 0, |_| Ok(counts.next().unwrap())).unwrap();
        assert_eq!(counts.next(), None, "it stopped early");
        match outcome {
            CaseOutcome::Assessed(Verdict { is_found, counts, .. }) => {
                format!("{is_found} at {}", counts.test)
            }
            CaseOutcome::NotAssessed(reason) => reason,
        }
    }

    #[test]
    fn a_verdict_takes_a_lead_of_two() {
        assert_eq!(outcome(&[10, 50, 10, 40]), "true at 40");
        assert_eq!(outcome(&[10, 50, 10, 10, 12, 11]), "false at 11");
        assert_eq!(outcome(&[10, 20, 10, 30, -1, 10, 60]), "true at 30");
        assert!(
            outcome(&[10, 50, 10, 10, 50, 10, 10, 10, 50, 10, 10, 10])
                .contains("3 found it and 3 did not")
        );
    }

    #[test]
    fn a_try_that_shows_nothing_is_never_clear() {
        assert!(outcome(&[1_000_000; 3]).contains("the control suffered too"));
        assert!(outcome(&[0; 6]).contains("neither the test nor its control"));
        assert!(outcome(&[10, 20].repeat(3)).contains("between clear"));
        assert!(outcome(&[10, -1].repeat(3)).contains("others' reads"));
    }
}
