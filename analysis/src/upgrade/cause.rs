//! The cause of a regression that the evidence supports: a setting, functions, a known fault, or only counters.

use std::collections::BTreeSet;

use trial::environment::{LINUX, SYSTEM};
use trial::metrics::{CAPACITY_READ_KIB, CAPACITY_READS, Description, SCAN_READS};
use trial::units::{Share, figure};
use trial::{Facts, Finding, Result, State, codes};

use super::weighing::explains;
use super::{Area, Figure, Measured, Part, Upgrade};
use crate::compare::only_in_second;
use crate::environment::GUEST_KERNEL;
use crate::wording::{listed, signed_percent};
use crate::{ChangedSetting, Conclusion, Difference, Results, Store};

const MOST_FUNCTIONS_NAMED: usize = 3;

/// The faults that only the new side has: those that this server could meet, and the others.
fn new_faults([old, new]: &[Results; 2], server: &Facts) -> (Vec<String>, Vec<String>) {
    let mut findings = only_in_second(old, new);
    // It restates that more was read.
    findings.retain(|found| found.code != codes::WORSE_THAN_LRU);
    let suspects: BTreeSet<String> =
        findings.iter().filter(|found| can_meet(found, server)).map(Finding::fault).collect();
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

/// The faults that a side was not assessed for.
fn unassessed(sides: &[Results; 2]) -> Option<String> {
    let open = sides
        .iter()
        .flat_map(Results::scores)
        .filter(|score| score.assessment.state == State::NotAssessed);
    let open: BTreeSet<String> = open.map(|score| score.assessment.fault).collect();
    (!open.is_empty()).then(|| format!("the catalogue's {}", listed(open, 3)))
}

/// Whether they are two kernels of Linux, between which a commit could be sought.
pub(super) fn are_other_kernels(environments: &[Facts; 2]) -> bool {
    environments.iter().all(|facts| facts.get(SYSTEM).is_none_or(|name| name == LINUX))
        && matches!(environments.each_ref().map(|facts| facts.get(GUEST_KERNEL)), [Some(old), Some(new)] if old != new)
}

/// What sets the systems apart besides their usual settings, in words.
fn other_change(environments: &[Facts; 2], changed: &[ChangedSetting]) -> Option<String> {
    let differences = Difference::all_between(environments);
    let given = differences.iter().filter_map(|difference| {
        let name = difference.key.strip_prefix("guest.")?;
        let is_told = changed.iter().any(|setting| setting.path == name);
        let [old, new] = [0, 1].map(|side| difference.values[side].as_deref().unwrap_or("none"));
        (name == "boot arguments" || name.starts_with('/') && !is_told)
            .then(|| format!("{name} from {old} to {new}"))
    });
    let given = listed(given, 4);
    (!given.is_empty()).then(|| format!("the change of {given} may be behind it"))
}

/// The functions that surely grew, and whether they are most of the loss.
fn grown_functions(loss: &Figure) -> Option<String> {
    let (profile, added) = (loss.profile.as_ref()?, loss.new - loss.old);
    let grown = profile.functions.iter().filter(|cost| cost.changed && cost.growth() > 0.0);
    let grown = Vec::from_iter(grown.take(MOST_FUNCTIONS_NAMED));
    let shown = |instructions: f64| figure((loss.unit().0 * instructions).round());
    let names = listed(
        grown.iter().map(|cost| format!("{} (+{})", cost.name, shown(cost.growth()))),
        usize::MAX,
    );
    let places = match grown.iter().map(|cost| cost.growth()).sum::<f64>() / added {
        0.5.. => format!("in {names}"),
        ..=0.0 => "spread over many functions".into(),
        _ => format!("in {names}, and in many other functions"),
    };
    Some(format!("the {} added instructions are {places}", shown(added)))
}

impl Upgrade {
    /// Gives each area that regressed its cause.
    pub(super) fn explain(
        &mut self,
        store: &Store,
        parts: &[Measured],
        catalogue: Option<&[Results; 2]>,
        threshold: Option<Share>,
    ) -> Result<()> {
        if let Some(sides) = catalogue {
            let server =
                parts[0].new.benchmarks.first().map(|trials| trials.benchmark.parameters.clone());
            (self.suspects, self.other_new_faults) = new_faults(sides, &server.unwrap_or_default());
            self.not_tested.extend(unassessed(sides));
        }
        let mut losses = Vec::from_iter(self.losses().into_iter().cloned());
        let mut seen = BTreeSet::new();
        losses.retain(|loss| seen.insert(loss.area));
        // Slower transfers lengthen the tail of the same trials.
        losses.retain(|loss| {
            (loss.area, loss.part) != (Area::Latency, Part::Network)
                || !seen.contains(&Area::Network)
        });
        let mut causes = Vec::from_iter(
            self.failure.as_ref().map(|why| (None, format!("the new side's trials fail: {why}"))),
        );
        for loss in &losses {
            let Some(measured) = parts.iter().find(|measured| measured.part == loss.part) else {
                continue;
            };
            let cause = self.cause_of(loss, measured, store, threshold)?;
            self.areas
                .iter_mut()
                .filter(|one| one.area == loss.area)
                .for_each(|one| one.reason = Some(cause.clone()));
            causes.push((Some(loss.area), cause));
        }
        let is_only = causes.len() == 1;
        let told = causes.into_iter().map(|(area, cause)| match area {
            Some(area) if !is_only => format!("For {}, {cause}.", area.noun()),
            _ => format!("{cause}."),
        });
        self.cause = Some(Vec::from_iter(told).join(" ")).filter(|all| !all.is_empty());
        Ok(())
    }

    fn cause_of(
        &mut self,
        loss: &Figure,
        measured: &Measured,
        store: &Store,
        threshold: Option<Share>,
    ) -> Result<String> {
        let environments = measured.environments(store)?;
        let changed = ChangedSetting::all_between(environments.each_ref());
        let mut clauses = Vec::from_iter(grown_functions(loss).or_else(|| self.signs(loss)));
        if let Some((equal, results)) =
            measured.with_old_settings(loss, store, threshold)?.zip(measured.equal.as_ref())
        {
            let unequal =
                ChangedSetting::all_between([&environments[0], &store.environment(results)?]);
            let restored =
                Vec::from_iter(changed.iter().filter(|setting| !unequal.contains(setting)));
            let settings = listed(restored.iter().map(ToString::to_string), usize::MAX);
            let (is_cause, rest) =
                (explains(&equal, loss), equal.change.map_or("unknown".into(), signed_percent));
            if self.with_equal_settings.is_none() {
                (self.with_equal_settings, self.unequal_settings) = (Some(equal), unequal);
            }
            let them = if restored.len() == 1 { "setting" } else { "settings" };
            if is_cause {
                let commands = Vec::from_iter(
                    restored
                        .iter()
                        .map(|setting| setting.undo.clone())
                        .filter(|line| !self.remedies.contains(line)),
                );
                self.remedies.extend(commands);
                return Ok(format!("{settings}. With the old {them}, the change is {rest}"));
            }
            clauses.push(format!("with the old {them}, the change is still {rest}"));
        }
        if [Area::Disk, Area::Writes].contains(&loss.area) && !self.suspects.is_empty() {
            clauses.push(format!(
                "only the new kernel has the known fault {}",
                listed(self.suspects.clone(), 4)
            ));
        }
        clauses.extend(other_change(&environments, &changed));
        Ok(if clauses.is_empty() {
            "the trials do not show why".into()
        } else {
            clauses.join("; ")
        })
    }

    /// What an area's figures show when they are read together.
    fn signs(&self, loss: &Figure) -> Option<String> {
        let area = loss.area;
        let lost = Vec::from_iter(
            self.figures
                .iter()
                .filter(|one| one.area == area && one.conclusion == Conclusion::Regression),
        );
        let all_have = |part: &str| lost.iter().all(|figure| figure.metric.contains(part));
        let has = |part: &str| lost.iter().any(|figure| figure.metric.contains(part));
        let sign = match area {
            Area::Disk if loss.part != Part::Mappings => self.disk_signs()?,
            Area::Disk if loss.metric == SCAN_READS.name() => {
                "after lookups, a scan of a mapping reads in smaller pieces, as with less read-ahead"
            }
            Area::Disk if has("/plain") => {
                "lookups in a mapping read more around each page, or lose more to eviction"
            }
            Area::Disk => {
                "lookups read more only in a mapping with MADV_RANDOM, as when its hot pages are evicted"
            }
            Area::Network if loss.metric.contains("-rcvbuf") => {
                "sockets with SO_RCVBUF lose most, as with a smaller receive window"
            }
            Area::Network if loss.metric.contains("receive") => {
                "receiving loses most, as with a receive window that grows less"
            }
            Area::Network if all_have("-sndbuf") => {
                "only a sender with a small SO_SNDBUF is slower"
            }
            Area::Network if all_have("lossy") => {
                "only transfers under loss are slower, as with a slower recovery"
            }
            Area::Network if has("-new") && !has("-used") => {
                "new connections are slower and used ones are not, as with a smaller first congestion window"
            }
            Area::Network if has("large-used") => {
                "large transfers are slower on used connections too, as with a cap on TCP's window"
            }
            _ => return None,
        };
        Some(sign.into())
    }

    /// Tells reads that became smaller from a cache that misses more.
    fn disk_signs(&self) -> Option<&'static str> {
        let growth = |metric: Description| {
            Some(1.0 + self.figures.iter().find(|one| one.metric == metric.name())?.change?)
        };
        let (reads, bytes, matters) =
            (growth(CAPACITY_READS)?, growth(CAPACITY_READ_KIB)?, 1.0 + self.threshold);
        match (bytes >= matters, reads / bytes >= matters, bytes / reads >= matters) {
            (true, true, _) => Some("the cache misses more, and reads in smaller pieces"),
            (true, _, true) => {
                Some("it reads more from disk, in larger pieces, as with more read-ahead")
            }
            (true, ..) => Some("the cache misses more"),
            (false, true, _) => Some(
                "it reads as many bytes in more pieces, as with less read-ahead or more misses of small files",
            ),
            (false, false, _) => None,
        }
    }
}
