//! What a comparison of instruction counts adds: the profiles' differences, and what counts leave out.

use std::collections::{BTreeMap, BTreeSet};

use trial::metrics::REQUEST_INSTRUCTIONS;
use trial::units::figure;
use trial::{Benchmark, Facts, Result, Warning, codes};

use super::Judgement;
use crate::environment::Difference;
use crate::profile::{ProfileDifference, Subsystem, sampling_error};
use crate::{Results, Store, Verdict};

/// Parts of the names of options and boot arguments that mostly cost cycles, and few instructions.
const HARDENING: &str = "MITIGATION RETPOLINE RETHUNK RETBLEED SPECTRE SPEC_STORE PAGE_TABLE_ISOLATION \
    NOPTI =PTI= IBPB_ENTRY IBRS_ENTRY UNRET_ENTRY SRSO CONFIG_SLS CALL_DEPTH KERNEL_IBT CONFIG_CFI HARDENED \
    FORTIFY_SOURCE INIT_ON_ INIT_STACK STACKPROTECTOR KSTACK_OFFSET FREELIST_RANDOM RANDOM_KMALLOC \
    ZERO_CALL_USED CONFIG_DEBUG_LIST CONFIG_UBSAN CONFIG_KFENCE= CONFIG_PAGE_TABLE_CHECK";

/// The differences of the profiles of the results that changed, the most telling first. If none
/// did, there is the first result's.
pub(super) fn profile_differences(
    store: &Store,
    [a, b]: [&Results; 2],
    results: &mut [Judgement],
    threshold: f64,
) -> Result<Vec<ProfileDifference>> {
    let mut ranked = Vec::new();
    for (a, b) in a.in_common_with(b) {
        let (name, mut in_b) = (&a.benchmark.name, store.profiles(b)?);
        for (metric, old) in store.profiles(a)? {
            let result =
                results.iter_mut().find(|one| one.benchmark == *name && one.metric == metric);
            let Some((result, new)) = result.zip(in_b.remove(&metric)) else { continue };
            let difference = ProfileDifference::new(name, &metric, [old, new]);
            let is_same = !result.changed && !result.small;
            let rank = (is_same, result.verdict, metric != REQUEST_INSTRUCTIONS.name());
            if rests_on_copying(result, &difference, threshold) {
                result.withhold(codes::COPY_ROUTINE);
            }
            ranked.push((rank, result.change.unwrap_or(0.0).abs(), difference));
        }
    }
    ranked.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    ranked.truncate(ranked.iter().filter(|((is_same, ..), ..)| !is_same).count().max(1));
    Ok(ranked.into_iter().map(|(.., difference)| difference).collect())
}

/// Whether the copy routines changed, and the verdict might be another without them.
fn rests_on_copying(result: &Judgement, difference: &ProfileDifference, threshold: f64) -> bool {
    let copying = difference.of(Subsystem::Copying).filter(|copying| copying.changed);
    let (Some(copying), Some(old), Some(whole)) = (copying, result.a, result.difference) else {
        return false;
    };
    let (rest, matters) = (whole - copying.growth(), threshold * old.mean);
    let error = sampling_error(&difference.profiles, [copying.old, copying.new]);
    copying.growth().abs() >= matters
        && match result.verdict {
            Verdict::Regression => rest - error < matters,
            Verdict::Improvement => rest + error > -matters,
            Verdict::NoChange => true,
            Verdict::Inconclusive => false,
        }
}

pub(super) fn copying_caveat(results: &[Judgement], all: &[ProfileDifference]) -> Option<Warning> {
    let (difference, copying) = all.iter().find_map(|difference| {
        let is_withheld = |result: &Judgement| {
            (&result.benchmark, &result.metric) == (&difference.benchmark, &difference.metric)
                && result.doubts.iter().any(|code| code == codes::COPY_ROUTINE)
        };
        Some((
            difference,
            difference.of(Subsystem::Copying).filter(|_| results.iter().any(is_withheld))?,
        ))
    })?;
    let [old, new] = [copying.old, copying.new].map(|count| figure(count.round()));
    let message = format!(
        "copy routines go from {old} to {new} in {} of {}, which may be another routine, such as \
         `rep movsb`, and no more work",
        difference.metric,
        Benchmark::shown(&difference.benchmark)
    );
    let remedy = "each turn of a `rep` counts as an instruction, so time both on a real CPU";
    Some(Warning::new(codes::COPY_ROUTINE, message, remedy))
}

/// The mitigations and the hardening in which two environments differ.
pub(super) fn hardening(environments: &[Facts; 2]) -> Vec<Difference> {
    let [a, b] = environments.each_ref().map(|facts| {
        let arguments =
            facts.get("kernel.command_line").into_iter().flat_map(|line| line.split(' '));
        let arguments = arguments.map(|word| word.split_once('=').unwrap_or((word, "given")));
        let all = facts.iter().map(|(key, value)| (&**key, &**value)).chain(arguments);
        let is_hardening = |&(key, value): &(&str, &str)| {
            let name = format!("={}=", key.to_uppercase());
            HARDENING.split(' ').any(|part| name.contains(part))
                && !["_HAS_", "_HAVE_", "_SUPPORTS_", "guest."]
                    .iter()
                    .any(|part| key.contains(part))
                && !["Not affected", "absent"].contains(&value)
        };
        // Linux 6.9 put MITIGATION_ into the names of the options that it had.
        let plain = |key: &str| key.replacen("MITIGATION_", "", 1).replacen("CPU_", "", 1);
        BTreeMap::from_iter(all.filter(is_hardening).map(|(key, value)| (plain(key), (key, value))))
    });
    let difference = |plain| {
        let [old, new] = [&a, &b].map(|side| side.get(plain).copied());
        let values = Vec::from_iter([old, new].map(|side| side.map(|(_, value)| value.to_owned())));
        (values[0] != values[1]).then_some(Difference { key: new.or(old)?.0.into(), values })
    };
    BTreeSet::from_iter(a.keys().chain(b.keys())).into_iter().filter_map(difference).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hardening_is_told_from_other_options_and_from_new_names() {
        let facts = |pairs: &[(&str, &str)]| {
            Facts::from_iter(pairs.iter().map(|&(key, value)| (key.into(), value.into())))
        };
        let old = facts(&[
            ("CONFIG_RETPOLINE", "y"),
            ("CONFIG_HZ", "250"),
            ("kernel.command_line", "quiet"),
        ]);
        let new = facts(&[
            ("CONFIG_MITIGATION_RETPOLINE", "y"),
            ("CONFIG_LIST_HARDENED", "y"),
            ("CONFIG_CC_HAS_ZERO_CALL_USED_REGS", "y"),
            ("mitigation.tsa", "Not affected"),
            ("kernel.command_line", "init_on_alloc=0 pti=on options=1"),
        ]);
        let keys =
            Vec::from_iter(hardening(&[old, new]).into_iter().map(|difference| difference.key));
        assert_eq!(keys, ["CONFIG_LIST_HARDENED", "init_on_alloc", "pti"]);
    }
}
