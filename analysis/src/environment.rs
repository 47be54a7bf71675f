//! What differs between the environments of labels.

use std::collections::BTreeSet;

use serde::Serialize;
use trial::environment::{GUEST_FILE_SYSTEM, Setting};
use trial::metrics::{CACHE_MIB, EVICTIONS};
use trial::units::figure;
use trial::{Facts, environment};

use crate::stats::{mean, median};
use crate::{Results, Table};

/// A guest's kernel, as `RELEASE DIGEST`.
pub(crate) const GUEST_KERNEL: &str = "guest.kernel";
/// Caches that differ by more than this give different disk reads for that reason alone.
const CACHE_TOLERANCE: f64 = 0.1;
/// Of the many options that differ between two kernels, those with these in their names come first.
const SUSPECT_OPTIONS: [&str; 8] =
    ["_LRU", "_MEMCG", "_HUGEPAGE", "_PREEMPT", "_HZ", "_SLUB", "_IOSCHED", "_PSI"];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub key: String,
    /// One for each label; `None` where it is not set.
    pub values: Vec<Option<String>>,
}

impl Difference {
    /// A kernel's configuration options, of which hundreds may differ, come last.
    pub(crate) fn all_between(environments: &[Facts]) -> Vec<Self> {
        let keys: BTreeSet<&String> = environments.iter().flat_map(Facts::keys).collect();
        let difference = |key: &String| {
            let values: Vec<_> = environments.iter().map(|facts| facts.get(key).cloned()).collect();
            values
                .iter()
                .any(|value| *value != values[0])
                .then(|| Self { key: key.clone(), values })
        };
        // A label without any facts, such as an imported one, differs in nothing that is known.
        let known = environments.iter().filter(|facts| !facts.is_empty()).count() > 1;
        let mut differences: Vec<_> =
            keys.into_iter().filter(|_| known).filter_map(difference).collect();
        if differences.iter().any(|difference| difference.key == GUEST_FILE_SYSTEM) {
            differences.retain(|difference| !difference.is_only_in_kernel_digest());
        }
        let is_suspect = |key: &str| SUSPECT_OPTIONS.iter().any(|part| key.contains(part));
        differences.sort_by_key(|difference| {
            (
                difference.is_configuration(),
                difference.is_configuration() && !is_suspect(&difference.key),
            )
        });
        differences
    }

    /// The digest covers the modules that were loaded, and those depend on the file system.
    fn is_only_in_kernel_digest(&self) -> bool {
        let releases = self.values.iter().map(|value| Some(value.as_ref()?.rsplit_once(' ')?.0));
        let releases: Option<BTreeSet<_>> = releases.collect();
        self.key == GUEST_KERNEL && releases.is_some_and(|releases| releases.len() == 1)
    }

    pub(crate) fn is_configuration(&self) -> bool {
        self.key.starts_with("CONFIG_")
    }

    pub(crate) fn table<'a>(
        labels: &[&str],
        differences: impl IntoIterator<Item = &'a Self>,
    ) -> Table {
        let header: Vec<String> =
            ["setting"].iter().chain(labels).map(|&name| name.to_owned()).collect();
        let cells = |difference: &Self| {
            let values =
                difference.values.iter().map(|value| value.clone().unwrap_or("not set".into()));
            [difference.key.clone()].into_iter().chain(values).collect()
        };
        Table::new(header, labels.len() + 1, differences.into_iter().map(cells))
    }
}

/// A setting of the page cache or the disk that differs between two systems.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ChangedSetting {
    pub name: String,
    pub path: String,
    pub old: String,
    pub new: String,
    /// The command that brings the old value back.
    #[serde(skip)]
    pub(crate) undo: String,
}

impl ChangedSetting {
    pub(crate) fn all_between(environments: [&Facts; 2]) -> Vec<Self> {
        let changed = |setting: Setting| {
            let values = setting.change(environments)?;
            let ([old, new], undo) =
                (values.each_ref().map(|value| setting.shown(value)), setting.command(&values[0]));
            Some(Self { name: setting.name.into(), path: setting.path.into(), old, new, undo })
        };
        Setting::ALL.into_iter().filter_map(changed).collect()
    }
}

impl std::fmt::Display for ChangedSetting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} goes from {} to {}", self.name, self.old, self.new)
    }
}

/// The differences that make a comparison unfair, each as `what (A's against B's)`.
pub(crate) fn mismatches(differences: &[Difference], a: &Results, b: &Results) -> Vec<String> {
    let stated = |key: &str| match &differences
        .iter()
        .find(|difference| difference.key == key)?
        .values[..]
    {
        [Some(a), Some(b)] => Some(format!("{a} against {b}")),
        _ => None,
    };
    let clocks = differences.iter().find(|difference| difference.key == environment::CLOCK);
    let clocks = clocks.map(|clocks| {
        Vec::from_iter(clocks.values.iter().map(|clock| clock.as_deref().unwrap_or("time")))
            .join(" against ")
    });
    [
        ("machine", stated(environment::MACHINE)),
        ("emulation", stated(environment::EMULATED)),
        ("clock", clocks),
        ("cache size", stated(environment::CACHE).or_else(|| measured_caches(a, b))),
        ("disk", stated(environment::DISK)),
        ("devices", stated(environment::DEVICES)),
    ]
    .into_iter()
    .filter_map(|(what, how)| Some(format!("{what} ({})", how?)))
    .collect()
}

/// Equal memory leaves different kernels different caches. A cache that was never full says nothing.
fn measured_caches(a: &Results, b: &Results) -> Option<String> {
    let (a, b): (Vec<f64>, Vec<f64>) = a
        .in_common_with(b)
        .filter(|(a, _)| mean(&a.values(EVICTIONS.name())) > 0.0)
        .map(|(a, b)| (mean(&a.values(CACHE_MIB.name())), mean(&b.values(CACHE_MIB.name()))))
        .filter(|(a, b)| a.is_finite() && b.is_finite())
        .unzip();
    let (a, b) = (median(&a), median(&b));
    ((b / a - 1.0).abs() > CACHE_TOLERANCE)
        .then(|| format!("{} against {} MiB, as measured", figure(a), figure(b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernels_digest_is_no_difference_between_file_systems() {
        let guest = |kernel: &str, file_system: &str| {
            let facts = [(GUEST_KERNEL, kernel), (GUEST_FILE_SYSTEM, file_system)];
            Facts::from(facts.map(|(key, value)| (key.into(), value.into())))
        };
        let count = |other| Difference::all_between(&[guest("6.1 aa", "ext4"), other]).len();
        let others = [guest("6.1 bb", "xfs"), guest("6.1 bb", "ext4"), guest("6.12 bb", "xfs")];
        assert_eq!(others.map(count), [1, 1, 2]);
    }
}
