//! What is compared with what.

use probes::search::{Sketch, Way};
use strum::VariantArray;

/// Two sides, by their places.
pub(super) type Pair = [usize; 2];

#[derive(Clone, Copy)]
pub(super) enum Side {
    /// A target, by its place, which runs each pattern as it is.
    Target(usize),
    /// The only target, with every counted read made in this way.
    Way(Way),
    Model,
}

pub(super) struct Sides {
    /// The targets' labels.
    pub(super) labels: Vec<String>,
    pub(super) all: Vec<Side>,
    /// The pairs of one tier are looked at only if no pair of an earlier tier differs.
    pub(super) tiers: Vec<Vec<Pair>>,
}

impl Sides {
    /// Neighbouring targets are compared, and then those further apart, between which small changes
    /// add up. A single target's ways of reading, and the model, are each compared with `pread`.
    pub(super) fn of(labels: Vec<String>) -> Self {
        let count = labels.len();
        if count > 1 {
            let tier = |apart| (apart..count).map(|later| [later - apart, later]).collect();
            return Self {
                labels,
                all: (0..count).map(Side::Target).collect(),
                tiers: (1..count).map(tier).collect(),
            };
        }
        let all: Vec<_> =
            Way::VARIANTS.iter().map(|&way| Side::Way(way)).chain([Side::Model]).collect();
        Self { labels, tiers: vec![(1..all.len()).map(|other| [0, other]).collect()], all }
    }

    pub(super) fn name(&self, side: usize) -> String {
        match self.all[side] {
            Side::Target(host) => self.labels[host].clone(),
            Side::Way(way) => format!("{} by {way}", self.labels[0]),
            Side::Model => "the cache model".into(),
        }
    }

    pub(super) fn host(&self, side: usize) -> Option<usize> {
        match self.all[side] {
            Side::Target(host) => Some(host),
            Side::Way(_) => Some(0),
            Side::Model => None,
        }
    }

    /// The pattern as that side runs it.
    pub(super) fn version(&self, sketch: &Sketch, side: usize) -> Sketch {
        match self.all[side] {
            Side::Way(way) => sketch.by(way),
            _ => sketch.clone(),
        }
    }
}
