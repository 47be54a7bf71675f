//! Profiles of a guest whose clock counts instructions, by the kernel's own sampling and symbols.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader};
use std::time::Duration;

use trial::Profile;

use crate::sys::StackSampler;

/// Requests repeat exactly, and one timer falls into step with them: it gave one server from 4% to 8%
/// of a request. Together, so many timers of unrelated periods ring as if at random.
const TIMERS: usize = 8;
/// A record of 25 functions, and room for the samples that are left out.
const BYTES_PER_SAMPLE: usize = 600;
/// The calls that start and stop sampling go through this function.
const OWN_CALL: &str = "perf_ioctl";

pub struct Sample<'a> {
    pub process: u32,
    /// By the monotonic clock.
    pub time: Duration,
    /// The kernel's addresses, innermost first. There are none if a program's own code ran.
    pub stack: &'a [u64],
}

/// The samples of each stack of addresses.
type Stacks = HashMap<Vec<u64>, u64>;

/// Gathers profiles, and names their functions at the end, since that takes a second or more.
#[derive(Default)]
pub struct Profiler {
    sampler: Option<StackSampler>,
    unnamed: Vec<(String, f64, Stacks)>,
}

impl Profiler {
    /// The fewest instructions between samples, on average. Taking one costs about 20,000.
    pub const LEAST_PERIOD: u64 = 50_000;

    /// Gets ready to take about so many samples of so many instructions, once it is resumed. It
    /// fails on a system without `perf_event`.
    pub fn begin(&mut self, instructions: u64, samples: u32) -> io::Result<()> {
        let each = TIMERS as u64 * Self::LEAST_PERIOD.max(instructions / u64::from(samples));
        let period = |timer| each * 3 / 4 + RandomState::new().hash_one(timer) % (each / 2);
        let periods: [u64; TIMERS] = std::array::from_fn(period);
        self.sampler = Some(StackSampler::open(&periods, samples as usize * BYTES_PER_SAMPLE)?);
        Ok(())
    }

    pub fn resume(&mut self) -> io::Result<()> {
        self.sampler.iter_mut().try_for_each(StackSampler::enable)
    }

    pub fn pause(&mut self) -> io::Result<()> {
        self.sampler.iter_mut().try_for_each(StackSampler::disable)
    }

    /// Keeps the samples that count as the profile of a metric, whose value is `instructions`.
    pub fn end(&mut self, metric: &str, instructions: f64, counts: impl Fn(&Sample) -> bool) {
        let Some(sampler) = self.sampler.take() else { return };
        let mut stacks = Stacks::new();
        sampler.drain(|sample| {
            if counts(&sample) {
                *stacks.entry(sample.stack.into()).or_default() += 1;
            }
        });
        self.unnamed.push((metric.into(), instructions, stacks));
    }

    /// The profile of each metric that has samples.
    pub fn finish(self) -> BTreeMap<String, Profile> {
        if self.unnamed.is_empty() {
            return BTreeMap::new();
        }
        let stacks = self.unnamed.iter().flat_map(|(.., stacks)| stacks.keys());
        let symbols = std::fs::File::open("/proc/kallsyms").map(BufReader::new);
        let names = symbols
            .map(|symbols| names_of(stacks.flat_map(|stack| calls(stack)).collect(), symbols))
            .unwrap_or_default();
        let named = self.unnamed.into_iter().map(|(metric, instructions, stacks)| {
            (metric, Profile { instructions, stacks: folded(&stacks, &names) })
        });
        named.filter(|(_, profile)| profile.samples() > 0).collect()
    }
}

/// A caller's address is the one after its call, which may already belong to the next function.
fn calls(stack: &[u64]) -> impl DoubleEndedIterator<Item = u64> {
    stack.iter().enumerate().map(|(depth, &address)| address.wrapping_sub((depth > 0).into()))
}

fn folded(stacks: &Stacks, names: &HashMap<u64, String>) -> BTreeMap<String, u64> {
    let mut folded = BTreeMap::new();
    for (stack, samples) in stacks {
        let name = |address| names.get(&address).map_or(Profile::UNKNOWN, String::as_str);
        let mut functions = Vec::from_iter(calls(stack).rev().map(name));
        functions.extend(stack.is_empty().then_some(Profile::USER));
        if !functions.contains(&OWN_CALL) {
            *folded.entry(functions.join(";")).or_default() += samples;
        }
    }
    folded
}

/// The function at each address. Only those are kept, since a guest may be short of memory.
fn names_of(mut addresses: Vec<u64>, mut symbols: impl BufRead) -> HashMap<u64, String> {
    addresses.sort_unstable();
    addresses.dedup();
    // For each address, the last symbol between the address before and itself.
    let mut nearest = vec![(0, String::new()); addresses.len()];
    let mut line = String::new();
    while symbols.read_line(&mut line).is_ok_and(|length| length > 0) {
        if let Some((start, name)) = function_in(&line)
            && let Some(slot) = nearest.get_mut(addresses.partition_point(|&at| at < start))
            && start > slot.0
        {
            slot.0 = start;
            name.clone_into(&mut slot.1);
        }
        line.clear();
    }
    let mut name = Profile::UNKNOWN.to_owned();
    let named = addresses.into_iter().zip(nearest).map(|(address, (start, nearer))| {
        if start > 0 {
            // Compilers add such endings as `.isra.0` and `.cold`, and Linux 6.10 added `_noprof`.
            name = nearer.split('.').next().unwrap_or_default().replace("_noprof", "");
        }
        (address, name.clone())
    });
    named.collect()
}

/// Reads a line of /proc/kallsyms, such as `ffffffffc0301000 t ext4_iget [ext4]`.
fn function_in(line: &str) -> Option<(u64, &str)> {
    let mut words = line.split_ascii_whitespace();
    let (start, kind, name) = (words.next()?, words.next()?, words.next()?);
    matches!(kind, "t" | "T" | "w" | "W").then_some((u64::from_str_radix(start, 16).ok()?, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stacks_are_named_from_symbols_in_any_order() {
        let symbols = "0300 t in_module\t[ext4]\n0100 T caller\n0180 D data\n\
                       0200 t alloc_noprof.isra.0\n0400 t perf_ioctl\n";
        let stacks = Stacks::from([
            (vec![0x200, 0x200], 1),
            (vec![0x210, 0x190], 2),
            (vec![0x310, 0x10], 4),
            (vec![0x210, 0x410], 8),
            (vec![], 16),
        ]);
        let addresses = stacks.keys().flat_map(|stack| calls(stack)).collect();
        let expected = [("caller;alloc", 3), ("[unknown];in_module", 4), (Profile::USER, 16)];
        assert_eq!(
            folded(&stacks, &names_of(addresses, symbols.as_bytes())),
            expected.map(|(stack, samples)| (stack.into(), samples)).into()
        );
    }
}
