//! What a pattern would cost a plain LRU cache of pages that reads only what is asked for.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use trial::Result;

use super::Tally;
use super::sketch::{PAGE, WINDOW};
use crate::Scenario;
use crate::scenario::pattern::Advice;
use crate::scenario::walk::{Event, FileEvent};

/// A group and a place in it.
type File = (usize, usize);

#[derive(Default)]
struct Lru {
    /// `None` never evicts.
    room: Option<usize>,
    last_use: HashMap<(File, u64), u64>,
    by_age: BTreeMap<u64, (File, u64)>,
    uses: u64,
    is_counting: bool,
    tally: Tally,
}

/// `cache` is 0 for a pattern that does not depend on it.
pub fn model_tally(scenario: &Scenario, cache: u64) -> Result<Tally> {
    let pattern = &scenario.cases[0].pattern;
    let mut lru = Lru { room: (cache > 0).then_some((cache / PAGE) as usize), ..Lru::default() };
    pattern.walk_in_turn(cache, &mut |event| {
        match event {
            Event::Count => lru.is_counting ^= true,
            Event::OnFile(file, event) => {
                let group = &pattern.groups[file.group];
                let data = group.hole..group.hole + group.size.bytes(cache);
                lru.take((group.twin_of.unwrap_or(file.group), file.index), data, event);
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(Tally { cache, ..lru.tally })
}

impl Lru {
    fn take(&mut self, file: File, data: Range<u64>, event: FileEvent) {
        match event {
            FileEvent::Call(call, range) => {
                self.use_pages(file, range.clone(), call.writes());
                if call.bypasses_the_cache() {
                    self.drop_pages(file, range);
                }
            }
            FileEvent::Fadvise(Advice::WillNeed, part)
            | FileEvent::Madvise(Advice::WillNeed, part) => {
                self.use_pages(file, part.unwrap_or(data), false);
            }
            FileEvent::Fadvise(Advice::DontNeed, part) => {
                self.drop_pages(file, part.unwrap_or(data))
            }
            FileEvent::Evict => self.drop_pages(file, data),
            _ => {}
        }
    }

    /// Neighbouring pages that one call misses are one request, up to the usual read-ahead.
    fn use_pages(&mut self, file: File, range: Range<u64>, is_write: bool) {
        let mut missed_in_a_row = 0;
        for page in range.start / PAGE..range.end.div_ceil(PAGE) {
            let is_overwritten =
                is_write && range.start <= page * PAGE && (page + 1) * PAGE <= range.end;
            if self.use_page((file, page)) || is_overwritten {
                missed_in_a_row = 0;
            } else if self.is_counting {
                self.tally.pages += 1;
                self.tally.requests += u64::from(missed_in_a_row % (WINDOW / PAGE) == 0);
                missed_in_a_row += 1;
            }
        }
    }

    /// Returns whether the page was cached.
    fn use_page(&mut self, page: (File, u64)) -> bool {
        self.uses += 1;
        let earlier = self.last_use.insert(page, self.uses);
        earlier.and_then(|earlier| self.by_age.remove(&earlier));
        self.by_age.insert(self.uses, page);
        if self.room.is_some_and(|room| self.by_age.len() > room) {
            self.by_age.pop_first().and_then(|(_, oldest)| self.last_use.remove(&oldest));
        }
        earlier.is_some()
    }

    fn drop_pages(&mut self, file: File, range: Range<u64>) {
        for page in range.start / PAGE..range.end.div_ceil(PAGE) {
            self.last_use.remove(&(file, page)).and_then(|used| self.by_age.remove(&used));
        }
    }
}
