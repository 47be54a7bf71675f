//! What `rates = "count"` makes of an experiment's targets and its file set.

use fileset::{Contents, Scale};
use machines::{Kind, TargetSettings};
use trial::units::Size;
use trial::{Error, Result};

use super::settings::Settings;
use super::source::Source;
use crate::bench::Rates;

/// Linux gives its active list more of the cache once that has 1 GiB of files' pages, and a kernel's
/// inodes and reserves take up to a tenth.
const USUAL_CACHE: Size = Size(1280 << 20);
/// `track` and `bisect` may ask for more repeats than an experiment has.
const FEWEST_SAMPLES: u32 = 5;
/// All are in memory, and on the guests' disk, from the start.
const MOST_SAMPLES: u32 = 30;
/// With fewer there are too few stretches for an interval, and with more too few are left for writers.
const TURNOVERS: std::ops::RangeInclusive<u32> = 3..=7;
/// A count that wrote more for each request would take days.
const MOST_WRITTEN: Size = Size(64 << 20);

pub(super) fn is_kernels_guest(target: &TargetSettings) -> bool {
    target.kind == Kind::Vm && target.image.is_none()
}

impl Settings {
    /// Fills in a count's defaults, and refuses what only a count, or only a kernel's guest, can have.
    pub(super) fn settle_count(&mut self, source: &Source) -> Result<()> {
        let refuse = |path: &[&str], rule: &str| Err(source.locate(path, &Error::input(rule)));
        let has_image = self.targets.iter().any(|target| target.image.is_some());
        for target in self.targets.iter_mut().filter(|target| is_kernels_guest(target)) {
            target.is_beside_image = has_image;
        }
        let are_guests = self.targets.iter().all(TargetSettings::is_isolated);
        if self.fileset.contents == Some(Contents::None) && !are_guests {
            let rule = "only a guest with a `kernel` or a `cache` can have files without contents; remove this, or use such targets";
            return refuse(&["fileset", "contents"], rule);
        } else if let Some(writers) = self.load.writers {
            if !self.load.counts_disk_reads() {
                let rule = "writers are for a count; add `rates = \"count\"`, or give a timed trial a `fill`";
                return refuse(&["load", "writers"], rule);
            } else if !(1..=MOST_WRITTEN.0).contains(&writers.total()) {
                let rule = format!(
                    "writers need a `fill` or a `log`, of up to {MOST_WRITTEN} for each request"
                );
                return refuse(&["load", "writers"], &rule);
            }
        }
        if self
            .load
            .turnovers
            .is_some_and(|count| !self.load.counts_disk_reads() || !TURNOVERS.contains(&count))
        {
            let rule = format!(
                "turnovers are for `rates = \"count\"`, and must be from {} to {}",
                TURNOVERS.start(),
                TURNOVERS.end()
            );
            return refuse(&["load", "turnovers"], &rule);
        } else if self.load.rates == Rates::Memory {
            self.load.check_for_count(false).map_err(|error| source.locate(&["load"], &error))?;
        }
        if !self.load.counts_disk_reads() {
            let rule = "files are scaled to their server's cache only for a count; add `rates = \"count\"` to [load]";
            return self
                .fileset
                .server_cache
                .map_or(Ok(()), |_| refuse(&["fileset", "server_cache"], rule));
        }
        let has_log = !self.fileset.log_paths().is_empty();
        self.load.check_for_count(has_log).map_err(|error| source.locate(&["load"], &error))?;
        if has_log && self.repeats.max > MOST_SAMPLES {
            return refuse(
                &["repeats"],
                &format!("each repeat takes a sample of the log; give at most {MOST_SAMPLES}"),
            );
        } else if self.trace {
            return refuse(&["trace"], "a trace needs a timed trial; remove it, or give rates");
        }
        self.fileset.contents = self.fileset.contents.or(are_guests.then_some(Contents::None));
        let cache = self.fileset.server_cache.map_or(USUAL_CACHE, |own| own.min(USUAL_CACHE));
        for (index, target) in self.targets.iter_mut().enumerate() {
            target.size_guest(cache, false);
            target.server_cache = self.fileset.server_cache.filter(|_| is_kernels_guest(target));
            let path = ["target", &index.to_string()];
            if target.disk.is_auto {
                return refuse(
                    &path,
                    "a count works capacity out from your own disk; give its limits, or leave it out",
                );
            } else if target.memory.or(target.cache).is_none() {
                return refuse(
                    &path,
                    "a count needs a cache that it can fill; give the target a `memory`",
                );
            }
        }
        Ok(())
    }

    /// How the file set is to be scaled, if it is.
    pub(super) fn scale(&self) -> Result<Option<Scale>> {
        let Some(server_cache) = self.fileset.server_cache else {
            let question = "how much page cache has the server that wrote the log? Say it like `server_cache = \"64GiB\"`";
            // With a `size`, requests are drawn from copies of the log's files.
            let follows_log = !self.fileset.log_paths().is_empty() && self.fileset.size.is_none();
            let is_needed = self.load.counts_disk_reads() && follows_log;
            return if is_needed { Err(Error::input(question)) } else { Ok(None) };
        };
        let mut caches = self.targets.iter().map(TargetSettings::cache_bytes);
        let cache_bytes = caches.next().unwrap_or(server_cache.0);
        if caches.any(|other| other != cache_bytes) || cache_bytes > server_cache.0 {
            return Err(Error::input(
                "all targets share one model, so give them the same `cache`, and no more than `server_cache`",
            ));
        }
        let samples = self.repeats.max.max(FEWEST_SAMPLES) as usize;
        Ok(Some(Scale { server_cache_bytes: server_cache.0, cache_bytes, samples }))
    }
}
