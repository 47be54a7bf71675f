//! Shrunk patterns on their way to being differences, and which of them share a cause.

use std::time::Duration;

use probes::search::{Class, Sketch, Tally, Traits, Way};
use serde::{Deserialize, Serialize};

use super::gap::Sign;

/// A pattern with this many times the ratio shows a cause better, even in more steps.
pub(super) const CLEARLY_WIDER: f64 = 1.5;
/// Shrinking leads to plain reads, which most web servers do not make.
pub(super) const SERVERS_WAYS: [Way; 2] = [Way::Sendfile, Way::Mmap];

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Lead {
    pub(super) sketch: Sketch,
    pub(super) sign: Sign,
    pub(super) traits: Traits,
    pub(super) ratio: f64,
    /// How long one run takes.
    pub(super) run_time: Duration,
    /// The built-in faults that would cover it, if the worse side alone had them.
    pub(super) likenesses: Vec<String>,
    /// The fresh boots that it came back in, and each side's runs in those.
    pub(super) boots: u32,
    pub(super) runs: Vec<Vec<Tally>>,
    /// The boots in which it could not be counted.
    pub(super) mishaps: u32,
    /// A web server's ways of reading in which it shows, once it is confirmed.
    #[serde(default)]
    pub(super) also_with: Vec<String>,
}

impl Lead {
    /// The boots that it must come back in, and the runs in each. Under eviction a kernel can keep
    /// to one way for a whole boot, so one more boot proves little.
    pub(super) fn proof(class: Class) -> (u32, u32) {
        match class {
            Class::EvictionFree => (1, 6),
            Class::Eviction => (2, 2),
        }
    }

    pub(super) fn boots_to_go(&self) -> u32 {
        Self::proof(self.sketch.class()).0 - self.boots
    }

    pub(super) fn is_confirmed(&self) -> bool {
        self.boots_to_go() == 0
    }

    pub(super) fn time_to_confirm(&self) -> Duration {
        let in_other_ways = if self.is_confirmed() { 0 } else { 2 * SERVERS_WAYS.len() as u32 };
        self.run_time * (self.boots_to_go() * Self::proof(self.sketch.class()).1 + in_other_ways)
    }

    /// Whether all that this needs to show is in the other too.
    pub(super) fn explains(&self, other: &Self) -> bool {
        self.sign == other.sign
            && self.sketch.ends_mapped() == other.sketch.ends_mapped()
            && self.traits.are_among(&other.traits)
    }

    /// Whether, of two with one cause, this is the one to read.
    pub(super) fn outshines(&self, other: &Self) -> bool {
        let [steps, others] = [self, other].map(|lead| lead.sketch.step_count());
        let is_plainer = !other.explains(self) || steps < others;
        self.explains(other)
            && self.ratio * if is_plainer { CLEARLY_WIDER } else { 1.0 / CLEARLY_WIDER }
                > other.ratio
    }

    /// The run of that side that is in the middle, by the count that differs.
    pub(super) fn typical(&self, side: usize) -> Option<Tally> {
        let mut runs = self.runs.get(side)?.clone();
        runs.sort_by_key(|&tally| self.sign.count.of(tally));
        runs.get(runs.len() / 2).copied()
    }
}

/// The confirmed leads, by cause. A group begins with the one to read.
pub(super) fn groups(leads: &[Lead]) -> Vec<Vec<&Lead>> {
    let mut confirmed: Vec<_> = leads.iter().filter(|lead| lead.is_confirmed()).collect();
    // The plainest come first, since they explain the others.
    let explainers = |lead: &&Lead| {
        leads.iter().filter(|other| other.explains(lead) && !lead.explains(other)).count()
    };
    confirmed.sort_by_key(explainers);
    let mut groups: Vec<Vec<&Lead>> = Vec::new();
    for lead in confirmed {
        match groups.iter_mut().find(|group| group[0].explains(lead)) {
            Some(group) if lead.outshines(group[0]) => group.insert(0, lead),
            Some(group) => group.push(lead),
            None => groups.push(vec![lead]),
        }
    }
    groups
}
