//! Where a trial's instructions went.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Samples of call stacks, and the count of instructions that they share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "FrontCoded", into = "FrontCoded")]
pub struct Profile {
    /// For each request, connection or operation. A pass without sampling counted them.
    pub instructions: f64,
    /// The samples of each stack. A stack is its functions, outermost first, joined by `;`.
    pub stacks: BTreeMap<String, u64>,
}

impl Profile {
    /// The stack of every sample that fell outside the kernel.
    pub const USER: &str = "[user space]";
    /// A function that the kernel has no symbol for.
    pub const UNKNOWN: &str = "[unknown]";

    /// Without symbols, a profile tells only the kernel from user space.
    pub fn lacks_symbols(&self) -> bool {
        let mut functions = self.stacks.keys().flat_map(|stack| stack.split(';'));
        self.stacks.keys().any(|stack| stack != Self::USER)
            && functions.all(|function| [Self::USER, Self::UNKNOWN].contains(&function))
    }

    pub fn samples(&self) -> u64 {
        self.stacks.values().sum()
    }

    /// The instructions that one sample stands for.
    pub fn sample_weight(&self) -> f64 {
        self.instructions / self.samples() as f64
    }

    pub fn user_instructions(&self) -> f64 {
        self.stacks.get(Self::USER).copied().unwrap_or(0) as f64 * self.sample_weight()
    }

    /// The repeats of a trial as one profile, with all their samples and their mean count.
    pub fn pooled(repeats: Vec<Self>) -> Self {
        let (mut pooled, count) = (Self::default(), repeats.len() as f64);
        for repeat in repeats {
            pooled.instructions += repeat.instructions / count;
            for (stack, samples) in repeat.stacks {
                *pooled.stacks.entry(stack).or_default() += samples;
            }
        }
        pooled
    }
}

/// A profile as it is sent and stored. Sorted stacks mostly begin alike, so each has only the number
/// of functions that it shares with the stack before, its other functions, and its samples.
#[derive(Serialize, Deserialize)]
struct FrontCoded {
    instructions: f64,
    stacks: Vec<(usize, String, u64)>,
}

impl From<Profile> for FrontCoded {
    fn from(profile: Profile) -> Self {
        let mut previous = Vec::new();
        let stacks = profile.stacks.iter().map(|(stack, &samples)| {
            let frames = Vec::from_iter(stack.split(';'));
            let shared = frames.iter().zip(&previous).take_while(|(a, b)| a == b).count();
            previous = frames;
            (shared, previous[shared..].join(";"), samples)
        });
        Self { stacks: stacks.collect(), instructions: profile.instructions }
    }
}

impl From<FrontCoded> for Profile {
    fn from(coded: FrontCoded) -> Self {
        let mut frames = Vec::new();
        let stacks = coded.stacks.iter().map(|(shared, rest, samples)| {
            frames.truncate(*shared);
            frames.extend(rest.split_terminator(';'));
            (frames.join(";"), *samples)
        });
        Self { stacks: stacks.collect(), instructions: coded.instructions }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn front_coding_loses_no_stack_and_repeats_no_caller() {
        let stacks = [("a", 1), ("a2", 2), ("a;b", 3), ("a;b;c", 4), ("a;d", 5), ("e", 6)];
        let profile =
            Profile { instructions: 7.0, stacks: stacks.map(|(name, n)| (name.into(), n)).into() };
        let coded = FrontCoded::from(profile.clone());
        assert_eq!(coded.stacks[3..5], [(2, "c".into(), 4), (1, "d".into(), 5)]);
        assert_eq!(Profile::from(coded), profile);
    }
}
