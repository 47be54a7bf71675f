//! Places the ranges of a log that has only their lengths.

use std::collections::HashMap;

use super::record::Range;
use crate::Random;

/// For each client and file, by their hash, where its last range ended.
#[derive(Default)]
pub(super) struct Viewers(HashMap<u64, u64>);

impl Viewers {
    /// Unless the log says otherwise, a client goes on where it left off. That may be past the
    /// file's end, whose size is not known yet.
    pub(super) fn start_of(&mut self, range: Range, file: u32, bytes: u64) -> u64 {
        range.start.or(range.end.map(|last| (last + 1).saturating_sub(bytes))).unwrap_or_else(
            || {
                let next = self.0.entry(Random::new(range.client).bits(file.into())).or_default();
                std::mem::replace(next, next.saturating_add(bytes))
            },
        )
    }
}
