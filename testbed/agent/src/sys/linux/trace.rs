//! What a kernel's trace of disk reads and page-cache changes adds up to.

use std::collections::{BTreeMap, HashMap};

use trial::{Better, Breakdown, Measurement, Metric, Warning, codes};

const MOST_FILES_NAMED: usize = 20;
/// Bounds memory: about 100 MB, and 16 GB of evicted pages.
const MOST_PAGES_REMEMBERED: usize = 4 << 20;
const PAGE_KIB: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Event {
    /// In sectors of 512 bytes.
    DiskRead {
        sector: u64,
        sectors: u64,
    },
    Cached {
        inode: u64,
        page: u64,
        pages: u64,
    },
    Evicted {
        inode: u64,
        page: u64,
        pages: u64,
    },
}

#[derive(Debug, Default)]
pub(super) struct Trace {
    /// The file set's paths by inode. Other files are ignored.
    paths: HashMap<u64, String>,
    /// How often a server thread was seen at each place in the kernel.
    pub waits: BTreeMap<String, u64>,
    /// Counts by size in KiB, rounded up to a power of two.
    read_sizes: BTreeMap<u64, u64>,
    batch_sizes: BTreeMap<u64, u64>,
    next_sector: u64,
    sequential_reads: u64,
    /// The pages that entered the cache since the last disk read, which that read is for.
    batch_pages: u64,
    cached_pages: u64,
    evicted: std::collections::HashSet<(u64, u64)>,
    read_again: HashMap<u64, u64>,
}

impl Trace {
    pub(super) fn of(paths: HashMap<u64, String>) -> Self {
        Self { paths, ..Self::default() }
    }

    pub(super) fn add(&mut self, event: Event) {
        match event {
            Event::DiskRead { sector, sectors } => {
                *self.read_sizes.entry((sectors / 2).next_power_of_two()).or_default() += 1;
                self.sequential_reads +=
                    u64::from(sector == std::mem::replace(&mut self.next_sector, sector + sectors));
                if self.batch_pages > 0 {
                    *self
                        .batch_sizes
                        .entry(
                            (std::mem::take(&mut self.batch_pages) * PAGE_KIB).next_power_of_two(),
                        )
                        .or_default() += 1;
                }
            }
            Event::Cached { inode, page, pages } if self.paths.contains_key(&inode) => {
                self.batch_pages += pages;
                self.cached_pages += pages;
                *self.read_again.entry(inode).or_default() += (page..page + pages)
                    .filter(|&page| self.evicted.remove(&(inode, page)))
                    .count() as u64;
            }
            Event::Evicted { inode, page, pages }
                if self.paths.contains_key(&inode)
                    && self.evicted.len() < MOST_PAGES_REMEMBERED =>
            {
                self.evicted.extend((page..page + pages).map(|page| (inode, page)));
            }
            Event::Cached { .. } | Event::Evicted { .. } => {}
        }
    }

    pub(super) fn measurement(&self) -> Measurement {
        let total = |counts: &BTreeMap<u64, u64>| counts.values().sum::<u64>() as f64;
        let mut measurement = Measurement::default();
        for (name, value, unit) in [
            (
                "traced_sequential_share",
                self.sequential_reads as f64 / total(&self.read_sizes),
                "share",
            ),
            (
                "traced_read_ahead_kib",
                (self.cached_pages * PAGE_KIB) as f64 / total(&self.batch_sizes),
                "KiB",
            ),
            (
                "traced_read_again_share",
                self.read_again.values().sum::<u64>() as f64 / self.cached_pages as f64,
                "share",
            ),
        ] {
            measurement.record(name, Metric::explaining(value, unit, Better::None));
        }
        if self.cached_pages > 0 && self.read_sizes.is_empty() {
            measurement.warn(Warning::new(
                codes::NO_DISK_TRACE,
                "files were read and the disk showed no request, as with RAID, LVM or a network",
                "keep the file set on a plain disk, or trace in a guest",
            ));
        }
        let by_size = |counts: &BTreeMap<u64, u64>| {
            counts.iter().map(|(kib, &count)| (format!("up to {kib} KiB"), count)).collect()
        };
        let largest = |mut rows: Vec<(String, u64)>| {
            rows.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
            rows.into_iter().filter(|&(_, count)| count > 0).take(MOST_FILES_NAMED).collect()
        };
        let tables: [(_, _, Vec<_>); 4] = [
            ("disk_reads_by_size", "reads", by_size(&self.read_sizes)),
            ("read_ahead_by_size", "batches", by_size(&self.batch_sizes)),
            (
                "evicted_and_read_again",
                "pages",
                largest(
                    self.read_again
                        .iter()
                        .map(|(inode, &pages)| (self.paths[inode].clone(), pages))
                        .collect(),
                ),
            ),
            ("server_waits", "samples", largest(self.waits.clone().into_iter().collect())),
        ];
        for (name, column, rows) in tables.into_iter().filter(|(.., rows)| !rows.is_empty()) {
            let rows = rows.into_iter().map(|(row, count)| (row, vec![count])).collect();
            measurement.breakdowns.insert(name.into(), Breakdown::new(vec![column.into()], rows));
        }
        measurement
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_read_again_only_after_it_was_evicted() {
        let mut trace = Trace::of([(7, "a".into())].into());
        for event in [
            Event::Evicted { inode: 7, page: 0, pages: 2 },
            Event::Cached { inode: 7, page: 0, pages: 4 },
            Event::Cached { inode: 8, page: 0, pages: 99 },
            Event::DiskRead { sector: 100, sectors: 16 },
            Event::DiskRead { sector: 116, sectors: 16 },
        ] {
            trace.add(event);
        }
        let measurement = trace.measurement();
        let values =
            ["traced_sequential_share", "traced_read_ahead_kib", "traced_read_again_share"]
                .map(|name| measurement.value(name));
        assert_eq!(values, [Some(0.5), Some(16.0), Some(0.5)]);
        assert_eq!(measurement.breakdowns["evicted_and_read_again"].rows, [("a".into(), vec![2])]);
    }
}
