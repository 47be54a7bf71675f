use crate::Nanos;

/// A sleeping CPU in a virtual machine takes about this long to wake, at worst.
const LONGEST: Nanos = 50_000;

/// How early to set a timer, so that the thread is awake on time.
///
/// It follows the first decile of how long waking takes. So about one wake-up in ten comes too
/// soon, by a few microseconds, and only those are waited out awake.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Lead(pub(crate) Nanos);

impl Lead {
    pub(crate) fn learn(&mut self, waking_took: Nanos) {
        let step = self.0 / 128 + 100;
        self.0 = if waking_took > self.0 {
            LONGEST.min(self.0 + step)
        } else {
            self.0.saturating_sub(9 * step)
        };
    }
}

#[cfg(test)]
mod tests {
    use fileset::Random;

    use super::*;

    #[test]
    fn a_tenth_of_wake_ups_come_too_soon() {
        let (mut lead, mut early) = (Lead::default(), 0);
        for took in (0..10_000).map(|n| 20_000 + Random::new(1).bits(n) % 20_000) {
            early += u32::from(took <= lead.0);
            lead.learn(took);
        }
        assert!(
            (900..1100).contains(&early) && (15_000..25_000).contains(&lead.0),
            "{early} {lead:?}"
        );
    }
}
