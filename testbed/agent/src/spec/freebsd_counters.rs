//! FreeBSD's sysctls as counters, however they were read: by an agent there, or as text.

use std::collections::HashMap;

use crate::spec::counters::{Counter, Reading};

const MIB: f64 = (1 << 20) as f64;
/// Counts of events that had 32 bits before release 12. The page daemon of 8 to 11 moves clean
/// pages to the cache queue, which is as good as freeing them.
const EVICTED_PAGES: [&str; 2] = ["vm.stats.vm.v_dfree", "vm.stats.vm.v_tcached"];
const SWITCHES: &str = "vm.stats.sys.v_swtch";
/// These queues hold programs' own memory too: there is no count of file pages alone.
const QUEUED_PAGES: [&str; 3] =
    ["vm.stats.vm.v_active_count", "vm.stats.vm.v_inactive_count", "vm.stats.vm.v_cache_count"];
const ARC_BYTES: &str = "kstat.zfs.misc.arcstats.size";
const CACHED_BYTES: [&str; 2] = ["vfs.bufspace", ARC_BYTES];
const EVICTED_BYTES: [&str; 3] = [
    "kstat.zfs.misc.arcstats.evict_l2_cached",
    "kstat.zfs.misc.arcstats.evict_l2_eligible",
    "kstat.zfs.misc.arcstats.evict_l2_ineligible",
];
const PAGE_BYTES: &str = "hw.pagesize";

pub fn names() -> Vec<&'static str> {
    [&EVICTED_PAGES[..], &QUEUED_PAGES, &CACHED_BYTES, &EVICTED_BYTES, &[SWITCHES, PAGE_BYTES]]
        .concat()
}

/// Whether reads of a device are a disk's own, and are not counted again beneath it.
pub fn is_disk(device: &str) -> bool {
    !["pass", "cd", "md", "dm-", "loop", "ram", "zram"].iter().any(|kind| device.starts_with(kind))
}

/// Remembers the last readings, to tell when a counter wrapped.
#[derive(Default)]
pub struct Sysctls(HashMap<&'static str, u64>);

impl Sysctls {
    pub fn reading(&mut self, value: impl Fn(&str) -> Option<u64>) -> Reading {
        let mut unwrapped = |name: &'static str| {
            let (now, before) = (value(name)?, self.0.get(name).copied().unwrap_or(0));
            let total = if now < before {
                before + u64::from((now as u32).wrapping_sub(before as u32))
            } else {
                now
            };
            self.0.insert(name, total);
            Some(total as f64)
        };
        let (evicted_pages, switches) =
            (sum(EVICTED_PAGES.map(&mut unwrapped)), unwrapped(SWITCHES));
        let plain = |name: &str| value(name).map(|value| value as f64);
        let page_bytes = plain(PAGE_BYTES).unwrap_or(4096.0);
        let cached = sum(QUEUED_PAGES.map(plain))
            .map(|pages| pages * page_bytes + sum(CACHED_BYTES.map(plain)).unwrap_or(0.0));
        let from_arc = sum(EVICTED_BYTES.map(plain)).unwrap_or(0.0) / page_bytes;
        let counters = [
            (Counter::CacheMib, cached.map(|bytes| bytes / MIB)),
            (Counter::ArcMib, plain(ARC_BYTES).map(|bytes| bytes / MIB)),
            (Counter::EvictedPages, evicted_pages.map(|pages| pages + from_arc)),
            (Counter::PageBytes, Some(page_bytes)),
            (Counter::ContextSwitches, switches),
        ];
        counters.into_iter().filter_map(|(counter, value)| Some((counter, value?))).collect()
    }
}

/// The sum of the values that are there; `None` if none is.
fn sum<const N: usize>(values: [Option<f64>; N]) -> Option<f64> {
    values.into_iter().flatten().reduce(|sum, value| sum + value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_that_wraps_goes_on_and_the_arc_is_cache_too() {
        let mut sysctls = Sysctls::default();
        let mut read = |freed: u64| {
            let values = HashMap::from([
                (EVICTED_PAGES[0], freed),
                (QUEUED_PAGES[1], 256),
                (CACHED_BYTES[1], 2 << 20),
            ]);
            sysctls.reading(|name| values.get(name).copied())
        };
        let [first, second, third] = [u64::from(u32::MAX) - 9, 10, 15].map(&mut read);
        let growth =
            |later: &Reading| later[&Counter::EvictedPages] - first[&Counter::EvictedPages];
        assert_eq!((growth(&second), growth(&third), third[&Counter::CacheMib]), (20.0, 25.0, 3.0));
        assert!(!third.contains_key(&Counter::ContextSwitches));
    }
}
