//! The cause of a regression that the evidence supports: a setting, a known fault, or only counters.

use std::collections::BTreeSet;

use trial::environment::Setting;
use trial::metrics::{CAPACITY, CAPACITY_READ_KIB, CAPACITY_READS};
use trial::{Facts, Finding, State, Status, codes};

use super::{Figure, Outlook, Upgrade, web_trials};
use crate::compare::only_in_second;
use crate::wording::{listed, signed_percent};
use crate::{ChangedSetting, Difference, Results};

/// A web trial gives no advice, has no protected control group, and never moves its hot set.
const BEYOND_A_WEB_TRIAL: [&str; 3] =
    ["memory-min-ignored", "noreuse-protects-nothing", "slow-to-adapt"];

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
    sends_so && !BEYOND_A_WEB_TRIAL.contains(&&*finding.code)
}

/// The faults that a side was not assessed for.
pub(super) fn unassessed(old: &Results, new: &Results) -> Option<String> {
    let scores = [old.scores(), new.scores()];
    if scores.iter().any(Vec::is_empty) {
        return Some("the catalogue of known faults".into());
    }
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

/// What sets the systems apart besides the settings that were made equal, in words.
pub(super) fn other_change(environments: &[Facts; 2], unequal: &[ChangedSetting]) -> String {
    let differences = Difference::all_between(environments);
    let given = differences.iter().filter_map(|difference| {
        let name = difference.key.strip_prefix("guest.")?;
        let is_known = Setting::ALL.iter().any(|setting| setting.path == name);
        let [old, new] = [0, 1].map(|side| difference.values[side].as_deref().unwrap_or("none"));
        (name == "boot arguments" || name.starts_with('/') && !is_known)
            .then(|| format!("{name} from {old} to {new}"))
    });
    let [old, new] = environments.each_ref().map(|facts| facts.get("guest.kernel"));
    let unequal = unequal.iter().map(|one| format!("{} from {} to {}", one.name, one.old, one.new));
    match listed(given.chain(unequal), 4) {
        given if given.is_empty() => "changed code".into(),
        given if old.is_some() && old == new => format!("the change of {given}"),
        given => format!("changed code, or the change of {given}"),
    }
}

impl Upgrade {
    pub(super) fn cause_in_words(&self) -> String {
        if let Some(failure) = &self.weighing.failure {
            return format!("the new side's trials fail: {failure}");
        }
        let equalised =
            self.changed_settings.iter().filter(|one| !self.unequal_settings.contains(one));
        let settings = listed(equalised.map(ToString::to_string), usize::MAX);
        let loss =
            self.weighing.figure(&CAPACITY).filter(|own| own.outlook == Some(Outlook::Worse));
        let changes = loss
            .and_then(|own| own.change)
            .zip(self.with_equal_settings.as_ref().and_then(|equal| equal.change));
        let code = match &self.suspects[..] {
            [] => format!("no fault in the catalogue is new; {}", self.counters_in_words()),
            all => format!(
                "only the new kernel has {}; {}",
                listed(all.to_vec(), 4),
                self.counters_in_words()
            ),
        };
        let (threshold, other) = (self.weighing.threshold, &self.other_change);
        match changes {
            Some((own, equal)) if equal > own * LEFT_UNEXPLAINED => format!(
                "a changed setting: {settings}. With the old settings, the new kernel's capacity is {} against the old one's",
                signed_percent(equal)
            ),
            Some((own, equal)) if equal - own >= threshold => format!(
                "partly a changed setting ({settings}), and partly {other}, since with the old settings capacity is still {}: {code}",
                signed_percent(equal)
            ),
            Some((_, equal)) => format!(
                "{other}, and not the changed settings ({settings}), since with the old ones capacity is still {}: {code}",
                signed_percent(equal)
            ),
            None if settings.is_empty() => format!("{other}: {code}"),
            None => format!("a changed setting ({settings}) or {other}: {code}"),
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
