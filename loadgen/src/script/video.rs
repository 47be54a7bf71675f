//! What each viewer of a file set asks for.

use fileset::{Catalog, Random};

use crate::{Nanos, Viewers};

/// A player fills its buffer with these before it starts.
const UNPACED_RANGES: u32 = 3;

#[derive(Debug)]
pub(super) struct Audience {
    viewers: Viewers,
    catalog: Catalog,
    pause: Nanos,
    pub(super) mean_requests: f64,
}

impl Audience {
    pub(super) fn new(viewers: Viewers, catalog: &Catalog, pause: Nanos) -> Self {
        let mut audience = Self { viewers, catalog: catalog.clone(), pause, mean_requests: 0.0 };
        let (leave, weights) = (viewers.leave.0, catalog.weights());
        let mean = |file| (1.0 - libm::pow(1.0 - leave, audience.ranges(file).into())) / leave;
        let weighted: f64 =
            weights.iter().enumerate().map(|(file, weight)| weight * mean(file)).sum();
        audience.mean_requests = weighted / weights.iter().sum::<f64>();
        audience
    }

    /// No viewer stays for more.
    fn ranges(&self, file: usize) -> u32 {
        self.catalog.sizes()[file].div_ceil(self.viewers.range.0).max(1) as u32
    }

    pub(super) fn length(&self, file: usize, random: Random) -> u32 {
        let stays = |&range: &u32| random.fraction(range.into()) >= self.viewers.leave.0;
        1 + (1..self.ranges(file)).take_while(stays).count() as u32
    }

    pub(super) fn pause_before(&self, range: u32) -> Nanos {
        if range < UNPACED_RANGES { 0 } else { self.pause }
    }

    /// It follows the viewer's last seek. One who reaches the end that way begins again.
    pub(super) fn range(&self, file: usize, number: u32, random: Random) -> Option<(u64, u64)> {
        let (size, bytes) = (self.catalog.sizes()[file], self.viewers.range.0);
        let last_seek = self.viewers.seek.and_then(|chance| {
            (1..=u64::from(number)).rev().find(|&range| random.branch(range).fraction(0) < chance.0)
        });
        let (seek, start) =
            last_seek.map_or((0, 0), |range| (range, random.branch(range).bits(1) % size));
        let offset = (start + (u64::from(number) - seek) * bytes).checked_rem(size)?;
        Some((offset, bytes.min(size - offset)))
    }

    pub(super) fn longest(&self) -> Nanos {
        let most = (0..self.catalog.sizes().len()).map(|file| self.ranges(file)).max();
        self.pause.saturating_mul(most.unwrap_or(0).into())
    }
}
