//! What the trials of one part say so far.

use trial::emulation::is_emulated;
use trial::metrics::Description;
use trial::units::Share;
use trial::{Facts, Result, codes};

use super::criteria::{Area, Criterion, Part};
use super::figure::Figure;
use crate::compare::FAILURES_THAT_COUNT;
use crate::doubts::Doubt;
use crate::results::Repeats;
use crate::{Conclusion, Results, Store};

/// Settings count as the cause of a loss if they leave less than this share of it.
const LEFT_UNEXPLAINED: f64 = 1.0 / 3.0;

/// The trials of one part. Each side has one benchmark.
#[derive(Clone, Debug)]
pub struct Measured {
    pub part: Part,
    pub old: Results,
    pub new: Results,
    /// The new system with some of the old one's settings.
    pub equal: Option<Results>,
}

#[derive(Clone, Debug)]
pub struct Weighing {
    pub figures: Vec<Figure>,
    /// The figures that a side lacks.
    pub(super) missing: Vec<Criterion>,
    /// The valid trials of the side that has fewer.
    pub(super) rounds: usize,
    /// Why the new side's trials failed, if they did so again where the old side's worked.
    pub(super) failure: Option<String>,
    /// Why trials were not valid.
    pub(super) trouble: Option<String>,
    /// What keeps figures that are fine from being a pass.
    pub(super) worry: Option<String>,
    has_lone_failure: bool,
}

impl Measured {
    pub fn weigh(&self, store: &Store, threshold: Option<Share>) -> Result<Weighing> {
        self.weigh_against(&self.new, store, threshold)
    }

    pub(super) fn weigh_against(
        &self,
        new: &Results,
        store: &Store,
        threshold: Option<Share>,
    ) -> Result<Weighing> {
        let none = Repeats::default();
        let pair = [&self.old, new].map(|results| results.benchmarks.first().unwrap_or(&none));
        // An emulator's pauses would be most of a timed tail.
        let has_tail = !self.part.is_timed() || !is_emulated(&store.environment(&self.old)?);
        let (mut figures, mut missing) = (Vec::new(), Vec::new());
        for criterion in
            self.part.criteria().into_iter().filter(|one| has_tail || one.area != Area::Latency)
        {
            match Figure::new(store, (self.part, criterion.clone()), pair, threshold)? {
                Some(figure) => figures.push(figure),
                None => missing.push(criterion),
            }
        }
        let [old, new] = pair.map(Repeats::counts);
        let failures = if old.failed == 0 && old.valid > 0 { new.failed } else { 0 };
        Ok(Weighing {
            figures,
            missing,
            rounds: old.valid.min(new.valid),
            failure: first_cause(pair[1]).filter(|_| failures >= FAILURES_THAT_COUNT),
            trouble: pair.into_iter().find_map(first_cause),
            worry: worry(pair),
            has_lone_failure: failures == 1,
        })
    }

    pub fn environments(&self, store: &Store) -> Result<[Facts; 2]> {
        Ok([store.environment(&self.old)?, store.environment(&self.new)?])
    }

    /// Whether the old settings take away most of the worst loss.
    pub fn is_explained(&self, store: &Store, threshold: Option<Share>) -> Result<bool> {
        let Some(loss) = self.weigh(store, threshold)?.worst().cloned() else { return Ok(false) };
        Ok(self
            .with_old_settings(&loss, store, threshold)?
            .is_some_and(|equal| explains(&equal, &loss)))
    }

    /// The same figure for the new system with the old one's settings, if that was tried.
    pub(super) fn with_old_settings(
        &self,
        figure: &Figure,
        store: &Store,
        threshold: Option<Share>,
    ) -> Result<Option<Figure>> {
        let weighing = self
            .equal
            .as_ref()
            .map(|equal| self.weigh_against(equal, store, threshold))
            .transpose()?;
        Ok(weighing.and_then(|weighing| {
            weighing.figures.into_iter().find(|own| own.metric == figure.metric)
        }))
    }
}

pub(super) fn explains(with_old_settings: &Figure, loss: &Figure) -> bool {
    with_old_settings.doubts.is_empty()
        && with_old_settings.severity() < LEFT_UNEXPLAINED * loss.severity()
}

impl Weighing {
    pub fn figure(&self, metric: &Description) -> Option<&Figure> {
        self.figures.iter().find(|figure| figure.metric == metric.name())
    }

    pub fn losses(&self) -> impl Iterator<Item = &Figure> {
        self.figures.iter().filter(|figure| figure.conclusion == Conclusion::Regression)
    }

    pub fn worst(&self) -> Option<&Figure> {
        self.losses().max_by(|a, b| a.severity().total_cmp(&b.severity()))
    }

    /// Whether another round could give an area its verdict. A doubt would only come again.
    pub fn wants_more(&self) -> bool {
        let is_open = |figure: &Figure| {
            figure.conclusion == Conclusion::CannotTell
                && figure.doubts.is_empty()
                && self.losses().all(|loss| loss.area != figure.area)
        };
        self.has_lone_failure || self.failure.is_none() && self.figures.iter().any(is_open)
    }
}

/// What went wrong on the new side and not on the old, besides its figures.
fn worry([old, new]: [&Repeats; 2]) -> Option<String> {
    if new.counts().failed > 0 {
        return Some(format!("a trial failed: {}", first_cause(new).unwrap_or_default()));
    }
    let of_old = old.doubts();
    // A lone warning or lost request among several trials is more often the host's doing.
    let is_grave = |doubt: &Doubt| match doubt.code {
        codes::KERNEL_WARNING | codes::FAILED_REQUESTS => {
            doubt.trials >= FAILURES_THAT_COUNT.min(new.counts().valid)
        }
        code => code == codes::OUT_OF_MEMORY,
    };
    let is_new = |doubt: &Doubt| of_old.iter().all(|other| other.code != doubt.code);
    let doubt = new.doubts().into_iter().find(|doubt| is_grave(doubt) && is_new(doubt))?;
    Some(format!("only the new side's trials had the warning {}", doubt.code))
}

fn first_cause(repeats: &Repeats) -> Option<String> {
    let cause = repeats.trials.iter().find_map(|trial| trial.measurement.cause.as_deref())?;
    cause.lines().next().map(Into::into)
}
