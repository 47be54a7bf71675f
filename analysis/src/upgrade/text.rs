//! An upgrade's answer in sentences.

use std::collections::BTreeSet;

use trial::metrics::{CAPACITY, CAPACITY_READ_KIB, CAPACITY_READS, LATENCY_P99};
use trial::units::{Share, figure};

use super::{Figure, Outlook, Upgrade, Weighing, ruled_out};
use crate::labels::short_names;
use crate::wording::{counted, listed, signed_percent};
use crate::{Conclusion, FEWEST_ROUNDS};

/// Advice beyond this is of no use.
const MOST_ROUNDS_ADVISED: f64 = 200.0;

impl Figure {
    /// Its change, with the interval.
    pub fn change_in_words(&self) -> String {
        let interval = self
            .interval
            .map(|bounds| format!(", 95% interval {}", bounds.map(signed_percent).join(" to ")));
        self.change.map_or("no change can be given".into(), signed_percent)
            + &interval.unwrap_or_default()
    }

    fn span(&self, scale: f64) -> String {
        format!("from {} to {}", figure(self.old * scale), figure(self.new * scale))
    }
}

impl Weighing {
    /// What would settle a `cannot-tell`.
    pub(super) fn remedy(&self) -> String {
        if let Some(worry) = &self.worry {
            return format!("knowing why, on the new side alone, {worry}");
        }
        let doubts: BTreeSet<String> =
            self.figures.iter().flat_map(|figure| figure.doubts.clone()).collect();
        let rounds = counted(self.rounds, "valid round");
        match (&self.trouble, self.rounds_needed) {
            _ if !doubts.is_empty() => format!(
                "trials without the warning {}, whose remedy the report gives",
                listed(doubts, usize::MAX)
            ),
            (Some(cause), _) if self.rounds < FEWEST_ROUNDS => {
                format!("trials that do not end as these did: {cause}")
            }
            _ if self.rounds < FEWEST_ROUNDS => {
                format!(
                    "a longer --time: it takes {FEWEST_ROUNDS} rounds, and this run had {rounds}"
                )
            }
            (_, needed) => format!(
                "a longer --time, for about {} rounds where this run had {rounds}",
                needed.unwrap_or(0.0).min(MOST_ROUNDS_ADVISED).max(2.0 * self.rounds as f64)
            ),
        }
    }

    fn figures_in_words(&self) -> Option<String> {
        let capacity = self.figure(&CAPACITY)?;
        let mut parts = vec![format!(
            "Capacity went {} requests a second ({})",
            capacity.span(1.0),
            capacity.change_in_words()
        )];
        if let Some((reads, kib)) =
            self.figure(&CAPACITY_READS).zip(self.figure(&CAPACITY_READ_KIB))
        {
            parts.push(format!(
                "disk reads {} for each request ({} KiB)",
                reads.span(1.0),
                kib.span(1.0)
            ));
        }
        parts.extend(
            self.figure(&LATENCY_P99)
                .map(|tail| format!("p99 latency below saturation {} ms", tail.span(1e-3))),
        );
        Some(format!("{}, over {}.", listed(parts, usize::MAX), counted(self.rounds, "round")))
    }
}

impl Upgrade {
    /// The first gives the conclusion, and the second the figures, if there are any.
    pub(super) fn in_sentences(&self) -> Vec<String> {
        let names = short_names(
            [&self.old, &self.new].map(|label| label.split('~').next().unwrap_or(label)),
        );
        let (old, new, weighing) = (&names[0], &names[1], &self.weighing);
        let has_lost =
            |metric| weighing.figure(metric).is_some_and(|one| one.outlook == Some(Outlook::Worse));
        let first = match weighing.conclusion {
            Conclusion::Safe => format!(
                "Safe: {new} is no worse than {old} for this workload. A loss of {} in capacity is ruled out.",
                Share(ruled_out(weighing.threshold)),
            ),
            Conclusion::Regression if weighing.failure.is_some() => {
                format!("Regression: {new} fails where {old} works.")
            }
            Conclusion::Regression if has_lost(&CAPACITY) => {
                format!("Regression: {new} serves less than {old} from the same cache and disk.")
            }
            Conclusion::Regression => {
                let loss = weighing.loss.as_deref().unwrap_or("a longer tail of latency");
                format!("Regression: {new} has {loss} than {old}.")
            }
            _ => format!("Cannot tell whether {new} is as good as {old}."),
        };
        let but = match listed(self.unequal_settings.iter().map(|one| one.name.clone()), usize::MAX)
        {
            names if names.is_empty() => names,
            names => format!(" (but for {names})"),
        };
        let is_explained = self.cause.is_some();
        let settings = listed(self.changed_settings.iter().map(ToString::to_string), usize::MAX);
        let equal = self.with_equal_settings.as_ref().and_then(|equal| equal.change).map_or(
            String::new(),
            |change| {
                format!(
                    "; with the old ones{but}, the new kernel's capacity is {} against the old one's",
                    signed_percent(change)
                )
            },
        );
        let is_told =
            |fault: &&String| self.cause.as_ref().is_some_and(|cause| cause.contains(*fault));
        let untold =
            self.suspects.iter().chain(&self.other_new_faults).filter(|fault| !is_told(fault));
        let faults = listed(untold.cloned(), usize::MAX);
        let sentences = [
            Some(first),
            weighing.figures_in_words(),
            (!self.caveats.is_empty()).then(|| format!("Note that {}.", self.caveats.join("; "))),
            self.cause.as_ref().map(|cause| format!("The cause is {cause}.")),
            (!is_explained && !settings.is_empty())
                .then(|| format!("Settings change: {settings}{equal}.")),
            (!faults.is_empty()).then(|| {
                format!("The catalogue finds these faults only in the new kernel: {faults}.")
            }),
            self.would_settle.as_ref().map(|remedy| format!("What would settle it: {remedy}.")),
            (!self.not_tested.is_empty())
                .then(|| format!("Not tested: {}.", self.not_tested.join("; "))),
        ];
        sentences.into_iter().flatten().collect()
    }
}
