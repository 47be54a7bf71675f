//! From observations to findings. Each needs a contrast within one kernel, so none rests on a
//! version number or on what another kernel did.

use server_variants::SendMethod;
use trial::units::figure;
use trial::{Facts, Finding, Measurement};

use super::Observation;
use crate::Scenario;

/// The codes of the findings that [`crate::CacheProbe`] can make.
pub const FINDINGS: [&str; 3] = trial::codes::CACHE_PROBE_FINDINGS;

/// A hot set that works keeps nearly all, and one that doesn't nearly none.
const KEPT: f64 = 0.75;
const EVICTED: f64 = 0.25;
/// If most of a hot set outlasted the scan, the kernel recorded its uses.
const MOSTLY_KEPT: f64 = 0.5;
/// With read-ahead lost, a twentieth of another way's reads is left on Linux, and an eighth on UFS.
/// Healthy ways are within half of each other on Linux. On UFS, `read` widens its window slowly, and
/// has from about a quarter to two fifths of sendfile's reads, so the line lies well below that.
const SMALL_READS: f64 = 1.0 / 6.0;

/// Against smaller reads than this, even single pages are no finding.
const LEAST_CONTRAST_KIB: f64 = 4.0 / SMALL_READS;

/// What one way of sending says of one fault. A cost is its count over its contrast's.
enum Sign<'a> {
    Found { cost: f64, evidence: String, sound: Option<&'a Observation> },
    Clear { cost: f64 },
    Unsure(String),
}

type Test = for<'a> fn(&Observation, &[&'a Observation]) -> Sign<'a>;

pub(super) fn assess(all: &[Observation], measurement: &mut Measurement) {
    // A kernel learns of uses through a mapping that is kept only from a bit that it tests while
    // it evicts. Five uses before a scan are one to it, by design. So what becomes of such a
    // mapping is neither a fault nor a contrast.
    let is_judged = |way: &&Observation| (way.send, way.descriptor) != (SendMethod::Mmap, "kept");
    let ways: Vec<_> = all.iter().filter(is_judged).collect();
    let tests: [Test; 3] = [small_files, read_ahead, accesses];
    for (code, test) in FINDINGS.into_iter().zip(tests) {
        let (mut worst, mut is_found, mut doubts) = (0.0, false, Vec::new());
        for way in &ways {
            match test(way, &ways) {
                Sign::Found { cost, evidence, sound } => {
                    measurement.add_finding(way.finding(code, cost, &evidence, sound));
                    worst = cost.max(worst);
                    is_found = true;
                }
                Sign::Clear { cost } => worst = cost.max(worst),
                Sign::Unsure(reason) => doubts.push((way, format!("under {way}, {reason}"))),
            }
        }
        if let Some((_, reason)) = doubts.first().filter(|_| !is_found) {
            measurement.leave_unassessed(code, reason);
            continue;
        }
        measurement.assess(code, worst);
        for (way, reason) in doubts {
            measurement.leave_open_under(code, &way.conditions(), reason);
        }
    }
}

fn small_files<'a>(seen: &Observation, all: &[&'a Observation]) -> Sign<'a> {
    let cost = times_read(seen.small_left) / times_read(seen.large_left);
    let evidence = format!(
        "{} of hot one-page files outlasted a scan, against {} of larger ones",
        percent(seen.small_left),
        percent(seen.large_left)
    );
    // Where large files go too, small ones are no separate fault.
    if seen.small_left < EVICTED && seen.large_left > KEPT {
        let meaning = "A server reads its most popular small files from disk again and again";
        let sound = seen.nearest(all, |other| other.small_left > KEPT);
        Sign::Found { cost, evidence: format!("{evidence}. {meaning}"), sound }
    } else if seen.small_left > MOSTLY_KEPT {
        Sign::Clear { cost }
    } else {
        Sign::Unsure(format!("{evidence}, which is too weak a contrast"))
    }
}

fn read_ahead<'a>(seen: &Observation, all: &[&'a Observation]) -> Sign<'a> {
    let size = |way: &Observation| way.cold_read_kib.unwrap_or(f64::NAN);
    let others = all.iter().filter(|other| other.send != seen.send);
    let largest = others.filter_map(|other| other.cold_read_kib).reduce(f64::max);
    let Some((own, largest)) = seen.cold_read_kib.zip(largest) else {
        return Sign::Unsure(
            "the probe's disk reads could not be told from others'; try on an idle disk".into(),
        );
    };
    match seen.nearest(all, |other| other.send != seen.send && own < SMALL_READS * size(other)) {
        Some(sound) => {
            let evidence = format!(
                "cold large files were read {} KiB at a time, against {} KiB under {sound}. \
                 A server spends the disk's operations on a fraction of the bytes",
                figure(own),
                figure(size(sound))
            );
            Sign::Found { cost: size(sound) / own, evidence, sound: Some(sound) }
        }
        None if largest < LEAST_CONTRAST_KIB => Sign::Unsure(format!(
            "no other way read more than {} KiB at a time, which is too weak a contrast",
            figure(largest)
        )),
        None => Sign::Clear { cost: largest / own },
    }
}

fn accesses<'a>(seen: &Observation, all: &[&'a Observation]) -> Sign<'a> {
    let best = all.iter().map(|other| other.large_left).fold(0.0, f64::max);
    let cost = times_read(seen.large_left) / times_read(best);
    let left = format!("{} of hot large files outlasted a scan", percent(seen.large_left));
    match seen.nearest(all, |other| other.send != seen.send && other.large_left > KEPT) {
        Some(sound) if seen.large_left < EVICTED => {
            let evidence = format!(
                "{left}, against {} under {sound}. The kernel cannot tell a server's popular files \
                 from the rest, so it reads more",
                percent(sound.large_left)
            );
            Sign::Found { cost, evidence, sound: Some(sound) }
        }
        _ if seen.large_left > MOSTLY_KEPT => Sign::Clear { cost },
        _ => Sign::Unsure(format!(
            "{left}, against {} at best, which is too weak a contrast",
            percent(best)
        )),
    }
}

/// A hot page is read once, and again if the scan evicts it.
fn times_read(share_left: f64) -> f64 {
    2.0 - share_left
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

impl std::fmt::Display for Observation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} with {} descriptors", self.send, self.descriptor)
    }
}

impl Observation {
    /// The sound way that differs least from this one.
    fn nearest<'a>(&self, all: &[&'a Self], is_sound: impl Fn(&Self) -> bool) -> Option<&'a Self> {
        let sound = all.iter().copied().filter(|other| is_sound(other));
        sound.min_by_key(|other| (other.send != self.send, other.descriptor != self.descriptor))
    }

    fn conditions(&self) -> Facts {
        let send = (Finding::SEND.into(), self.send.to_string());
        [send, (Finding::DESCRIPTOR.into(), self.descriptor.into())].into()
    }

    fn finding(&self, code: &str, cost: f64, evidence: &str, sound: Option<&Self>) -> Finding {
        let workaround = sound
            .map_or("no way of sending that was tried avoids it".into(), |sound| {
                format!("use {sound}")
            });

        let mut finding =
            Finding::new(code, self.conditions(), format!("under {self}, {evidence}"), workaround);
        finding.cost = Some(cost);
        if let Some(scenario) = Scenario::built_in(code) {
            scenario.describe(&mut finding);
        }
        finding
    }
}

#[cfg(test)]
mod tests {
    use server_variants::SendMethod::{Mmap, ReadWrite, SendfileNonblocking};
    use trial::State::{self, Clear, Found, NotAssessed};

    use super::*;

    /// The shares of small and of large files that were left, and the size of reads.
    type Seen = (f64, f64, f64);
    const SOUND: Seen = (1.0, 1.0, 110.0);

    /// Small files, read-ahead and accesses. A kept mapping stands beside the two ways, and is sound.
    fn assessed(sendfile: Seen, copying: Seen) -> Measurement {
        let all = [(SendfileNonblocking, sendfile), (ReadWrite, copying), (Mmap, SOUND)].map(
            |(send, (small_left, large_left, kib))| Observation {
                send,
                descriptor: "kept",
                small_left,
                large_left,
                cold_read_kib: Some(kib).filter(|kib| kib.is_finite()),
                own_read_kib: None,
                unused_kib: 0.0,
            },
        );
        let mut measurement = Measurement::default();
        assess(&all, &mut measurement);
        measurement
    }

    fn states(sendfile: Seen, copying: Seen) -> [State; 3] {
        FINDINGS.map(|code| assessed(sendfile, copying).state_of(code).unwrap())
    }

    #[test]
    fn a_finding_under_one_way_does_not_clear_a_way_that_was_unsure() {
        let measurement = assessed((0.0, 1.0, 110.0), (0.4, 1.0, 110.0));
        let is_open = |code, send: &str| {
            measurement
                .why_open_under(code, &[(Finding::SEND.into(), send.into())].into())
                .is_some()
        };
        assert_eq!(measurement.state_of(FINDINGS[0]), Some(Found));
        assert!(is_open(FINDINGS[0], "read-write"));
        assert!(!is_open(FINDINGS[0], "mmap") && !is_open(FINDINGS[1], "read-write"));
    }

    #[test]
    fn each_finding_needs_its_own_contrast() {
        assert_eq!(states((0.9, 0.8, 60.0), SOUND), [Clear; 3]);
        assert_eq!(states((0.0, 1.0, 110.0), SOUND), [Found, Clear, Clear]);
        assert_eq!(states((1.0, 1.0, 5.0), SOUND), [Clear, Found, Clear]);
        assert_eq!(states((0.0, 0.0, 110.0), SOUND), [NotAssessed, Clear, Found]);
    }

    #[test]
    fn on_ufs_the_slow_window_of_read_is_clear_at_every_cache_size_and_a_mapping_is_found() {
        let state = |kib| states((1.0, 1.0, 261.0), (1.0, 1.0, kib))[1];
        assert_eq!([106.0, 67.4, 60.0, 32.0].map(state), [Clear, Clear, Clear, Found]);
    }

    #[test]
    fn a_kept_mapping_is_no_contrast() {
        let lost = (0.0, 0.0, 4.0);
        assert_eq!(states(lost, lost), [NotAssessed; 3]);
    }

    #[test]
    fn a_weak_control_or_a_busy_disk_clears_nothing() {
        assert_eq!(states((0.0, 0.6, 110.0), (0.6, 0.6, 110.0))[0], NotAssessed);
        assert_eq!(states((1.0, 1.0, f64::NAN), SOUND)[1], NotAssessed);
    }
}
