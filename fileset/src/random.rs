/// The step of Steele, Lea and Flood's SplitMix64: 2^64 over the golden ratio.
const GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// A tree of seeded random numbers, any of which can be had without those before it.
///
/// That is what makes a file's bytes and a session's requests pure functions of their index.
/// Stored file sets depend on these numbers: they must never change.
#[derive(Clone, Copy, Debug)]
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// The number at `index` of this stream.
    #[inline]
    pub fn bits(self, index: u64) -> u64 {
        let state = self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(GAMMA));
        let state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let state = (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        state ^ (state >> 31)
    }

    /// An independent stream.
    #[inline]
    pub fn branch(self, index: u64) -> Self {
        Self(self.bits(index))
    }

    /// Uniform in [0, 1).
    #[inline]
    pub fn fraction(self, index: u64) -> f64 {
        (self.bits(index) >> 11) as f64 / (1_u64 << 53) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_published_splitmix64_sequence() {
        let numbers = [0, 1, 2].map(|index| Random::new(0).bits(index));
        assert_eq!(numbers, [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4, 0x06c4_5d18_8009_454f]);
    }
}
