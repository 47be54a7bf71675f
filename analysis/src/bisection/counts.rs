//! Bisection of a count, which is so steady that one sample settles a step.

use trial::Result;

use super::Culprit;
use crate::INSTRUCTIONS_THRESHOLD;

/// A step stands if it is this many times what two boots of either kernel differ by.
const STEP_OVER_NOISE: f64 = 3.0;

/// `sample` is as for [`super::Bisection::run`]. A second boot of the last two confirms the step.
pub fn bisect_counts(
    count: usize,
    mut sample: impl FnMut(&[usize]) -> Result<Vec<Option<f64>>>,
) -> Result<Culprit> {
    let last = count - 1;
    let (mut good, mut bad) = match sample(&[0, last])?[..] {
        [Some(good), Some(bad)] => ((0, good), (last, bad)),
        [Some(_), None] => return Ok(Culprit::UnusableEnd(last)),
        _ => return Ok(Culprit::UnusableEnd(0)),
    };
    let (whole, middle) = (bad.1 - good.1, good.1.midpoint(bad.1));
    if whole.abs() <= INSTRUCTIONS_THRESHOLD.0 * good.1.abs() {
        return Ok(Culprit::EndsAgree);
    }
    let mut unusable = Vec::new();
    while let Some(next) = (good.0 + 1..bad.0)
        .filter(|candidate| !unusable.contains(candidate))
        .min_by_key(|candidate| candidate.abs_diff(good.0.midpoint(bad.0)))
    {
        match sample(&[next])?.pop().flatten() {
            Some(value) if (value - middle) / whole > 0.0 => bad = (next, value),
            Some(value) => good = (next, value),
            None => unusable.push(next),
        }
    }
    let is_confirmed = match sample(&[good.0, bad.0])?[..] {
        [Some(good_again), Some(bad_again)] => {
            let step = (bad.1 + bad_again - good.1 - good_again) / 2.0;
            let noise = (good.1 - good_again).abs().max((bad.1 - bad_again).abs());
            step / whole > 0.5 && step.abs() > STEP_OVER_NOISE * noise
        }
        _ => false,
    };
    Ok(if is_confirmed {
        Culprit::Among(good.0 + 1..=bad.0)
    } else {
        Culprit::Unconfirmed(1..=last)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Among 16 commits. Returns the answer and the number of boots.
    fn search(mut level: impl FnMut(usize) -> Option<f64>) -> (Culprit, usize) {
        let mut boots = 0;
        let found = bisect_counts(17, |commits| {
            boots += commits.len();
            Ok(commits.iter().map(|&commit| level(commit)).collect())
        });
        (found.unwrap(), boots)
    }

    #[test]
    fn each_step_takes_one_boot_whichever_way_the_count_goes() {
        for (culprit, after) in (1..=16).zip([102.0, 98.0].into_iter().cycle()) {
            let found = search(|commit| Some(if commit < culprit { 100.0 } else { after }));
            assert_eq!(found, (Culprit::Among(culprit..=culprit), 2 + 4 + 2));
        }
    }

    #[test]
    fn only_a_clear_step_is_blamed() {
        let step = |commit| if commit < 9 { 100.0 } else { 102.0 };
        let with_gap = search(|commit| (!(7..=9).contains(&commit)).then(|| step(commit)));
        assert_eq!(with_gap.0, Culprit::Among(7..=10));
        assert_eq!(search(|commit| Some(100.0 + commit as f64 / 50.0)).0, Culprit::EndsAgree);
        assert_eq!(search(|commit| Some(100.0 + commit as f64)).0, Culprit::Unconfirmed(1..=16));
        let mut boots = 0.0;
        let drifting = search(|commit| {
            boots += 1.0;
            Some(step(commit) + 0.7 * boots)
        });
        assert_eq!(drifting.0, Culprit::Unconfirmed(1..=16));
    }
}
