//! The cause of a regression that the evidence supports: a setting, a known fault, or only counters.

use std::collections::BTreeSet;

use trial::metrics::{CAPACITY, CAPACITY_READ_KIB, CAPACITY_READS};
use trial::{Facts, Finding, State, Status, codes};

use super::{Figure, Outlook, Upgrade, web_trials};
use crate::compare::only_in_second;
use crate::wording::{listed, signed_percent};
use crate::{ChangedSetting, Difference, Results};

/// Settings count as the cause if they leave less than this share of a loss. Three rounds cannot
/// tell such a rest from noise.
const LEFT_UNEXPLAINED: f64 = 1.0 / 3.0;

/// The faults that only `new` has: those that its server could meet, and the others.
pub(super) fn new_faults(old: &Results, new: &Results) -> (Vec<String>, Vec<String>) {
    let server =
        web_trials(new).map(|trials| trials.benchmark.parameters.clone()).unwrap_or_default();
    let mut findings = only_in_second(old, new);
    // It restates that more was read.
    findings.retain(|found| found.code != codes::WORSE_THAN_LRU);
    let suspects: BTreeSet<String> =
        findings.iter().filter(|found| can_meet(found, &server)).map(Finding::fault).collect();
    let others: BTreeSet<String> =
        findings.iter().map(Finding::fault).filter(|fault| !suspects.contains(fault)).collect();
    (Vec::from_iter(suspects), Vec::from_iter(others))
}

/// A scenario tries one way of sending, which stands for its kind. A server with its own
/// configuration may send in any way, but seldom maps files.
fn can_meet(finding: &Finding, server: &Facts) -> bool {
    let kind = |send: &str| send.split('-').next().map(str::to_owned);
    let sends_so = match (finding.about.get(Finding::SEND), server.get(Finding::SEND)) {
        (Some(its), Some(own)) => its == Finding::ANY || kind(its) == kind(own),
        (Some(its), None) => its != "mmap",
        (None, _) => true,
    };
    sends_so && finding.is_provoked_by(server)
}

pub(super) fn has_catalogue(old: &Results, new: &Results) -> bool {
    [old, new]
        .iter()
        .all(|side| side.scores().iter().any(|score| score.assessment.state != State::NotAssessed))
}

/// The faults that a side was not assessed for.
pub(super) fn unassessed(old: &Results, new: &Results) -> Option<String> {
    if !has_catalogue(old, new) {
        return Some("the catalogue of known faults".into());
    }
    let scores = [old.scores(), new.scores()];
    let open =
        scores.into_iter().flatten().filter(|score| score.assessment.state == State::NotAssessed);
    let open: BTreeSet<String> = open.map(|score| score.assessment.fault).collect();
    (!open.is_empty()).then(|| format!("the catalogue's {}", listed(open, 3)))
}

/// Why a trial other than a web trial failed on the new side alone.
pub(super) fn crash(old: &Results, new: &Results) -> Option<String> {
    let pairs = old
        .in_common_with(new)
        .filter(|(old, _)| old.benchmark.rate().is_none() && old.counts().failed == 0);
    let trials = pairs.flat_map(|(_, new)| &new.trials).map(|trial| &trial.measurement);
    let cause = trials
        .filter(|trial| trial.status == Status::Failed)
        .find_map(|trial| trial.cause.as_deref())?;
    cause.lines().next().map(Into::into)
}

/// What sets the systems apart besides the settings that were made equal, in words. `None` for one
/// kernel that was given nothing else.
pub(super) fn other_change(
    environments: &[Facts; 2],
    changed: &[ChangedSetting],
    unequal: &[ChangedSetting],
) -> Option<String> {
    let differences = Difference::all_between(environments);
    let given = differences.iter().filter_map(|difference| {
        let name = difference.key.strip_prefix("guest.")?;
        let is_told = changed.iter().any(|setting| setting.path == name);
        let [old, new] = [0, 1].map(|side| difference.values[side].as_deref().unwrap_or("none"));
        (name == "boot arguments" || name.starts_with('/') && !is_told)
            .then(|| format!("{name} from {old} to {new}"))
    });
    let unequal = unequal.iter().map(|one| format!("{} from {} to {}", one.name, one.old, one.new));
    let [old, new] = environments.each_ref().map(|facts| facts.get("guest.kernel"));
    let given = listed(given.chain(unequal), 4);
    match (old.is_some() && old == new, given.is_empty()) {
        (true, true) => None,
        (true, false) => Some(format!("the change of {given}")),
        (false, true) => Some("changed code".into()),
        (false, false) => Some(format!("changed code, or the change of {given}")),
    }
}

impl Upgrade {
    pub(super) fn cause_in_words(&self) -> String {
        if let Some(failure) = &self.weighing.failure {
            return format!("that the new side's trials fail: {failure}");
        }
        let equalised =
            self.changed_settings.iter().filter(|one| !self.unequal_settings.contains(one));
        let (settings, signs) =
            (listed(equalised.map(ToString::to_string), usize::MAX), self.signs());
        let other = match (&self.other_change, settings.is_empty()) {
            (None, true) => return format!("unknown, since nothing is known to differ: {signs}"),
            (Some(other), true) => return format!("{other}: {signs}"),
            (other, false) => other,
        };
        let loss =
            self.weighing.figure(&CAPACITY).filter(|own| own.outlook == Some(Outlook::Worse));
        let equal = self.with_equal_settings.as_ref().filter(|equal| equal.doubts.is_empty());
        let known = || Some((loss?.change?, equal?.change?, equal?.interval?));
        let with_old = known().map_or(String::new(), |(_, equal, _)| {
            format!(
                ". With the old settings, its capacity is {} against the old side's",
                signed_percent(equal)
            )
        });
        let cause = match (other, known()) {
            (None, _) => format!("a changed setting ({settings})"),
            (_, Some((own, equal, [low, _]))) if low > own && equal > own * LEFT_UNEXPLAINED => {
                format!("a changed setting ({settings})")
            }
            (Some(other), Some((own, _, [low, high]))) if low > own && high < 0.0 => {
                format!("partly a changed setting ({settings}), and partly {other}")
            }
            (Some(other), Some((own, equal, [_, high])))
                if high < 0.0 && equal < own * (1.0 - LEFT_UNEXPLAINED) =>
            {
                format!("{other}, and not the changed settings ({settings})")
            }
            (Some(other), _) => format!("a changed setting ({settings}) or {other}"),
        };
        format!("{cause}: {signs}{with_old}")
    }

    /// What the catalogue and the counters show.
    fn signs(&self) -> String {
        let counters = self.counters_in_words();
        match &self.suspects[..] {
            [] if self.has_catalogue && self.other_new_faults.is_empty() => {
                format!("no fault that was assessed is new; {counters}")
            }
            [] => counters.into(),
            all => format!("only the new kernel has {}; {counters}", listed(all.to_vec(), 4)),
        }
    }

    /// Tells reads that became smaller from a cache that misses more.
    fn counters_in_words(&self) -> &'static str {
        let growth = |metric| {
            self.weighing
                .figure(metric)
                .and_then(|figure: &Figure| figure.change)
                .map(|change| 1.0 + change)
        };
        let matters = 1.0 + self.weighing.threshold;
        match growth(&CAPACITY_READS).zip(growth(&CAPACITY_READ_KIB)) {
            None => "the disk's reads were not counted",
            Some((reads, bytes)) => {
                match (bytes >= matters, reads / bytes >= matters, bytes / reads >= matters) {
                    (true, true, _) => "its cache misses more, and it reads in smaller pieces",
                    (true, _, true) => "it reads more from disk, in larger pieces",
                    (true, ..) => "its cache misses more",
                    (false, true, _) => {
                        "it reads the same data in smaller pieces, as with less read-ahead"
                    }
                    (false, false, _) => "the disk's counters do not show why",
                }
            }
        }
    }
}
