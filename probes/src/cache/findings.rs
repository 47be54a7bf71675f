//! From observations to findings. Each needs a contrast within one kernel, so none rests on a
//! version number or on what another kernel did.

use server_variants::SendMethod;
use trial::Finding;
use trial::units::figure;

use super::Observation;

/// The codes of the findings that the cache probe can make.
pub const FINDINGS: [&str; 3] = ["small-file-eviction", "readahead-lost", "accesses-not-recorded"];

/// A hot set that works keeps nearly all, and one that doesn't nearly none.
const KEPT: f64 = 0.75;
const EVICTED: f64 = 0.25;
/// Healthy methods differ by under half. With read-ahead lost, a twentieth is left.
const SMALL_READS: f64 = 0.25;

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

impl Observation {
    fn way(&self) -> String {
        format!("{} with {} descriptors", self.send, self.descriptor)
    }

    fn finding(
        &self,
        code: &str,
        evidence: String,
        meaning: &str,
        sound: Option<&Self>,
    ) -> Finding {
        let workaround = sound
            .map_or("no way of sending that was tried avoids it".into(), |sound| {
                format!("use {}", sound.way())
            });
        let about = [
            (Finding::SEND.into(), self.send.to_string()),
            (Finding::DESCRIPTOR.into(), self.descriptor.into()),
        ];
        Finding::new(
            code,
            about.into(),
            format!("under {}, {evidence}. {meaning}", self.way()),
            workaround,
        )
    }
}

pub(super) fn find(all: &[Observation]) -> Vec<Finding> {
    let read_size = |seen: &Observation| seen.cold_read_kib.unwrap_or(f64::NAN);
    let mut findings = Vec::new();
    // A kernel learns of uses through a mapping that is kept only from a bit that it tests while
    // it evicts. Five uses before a scan are one to it, by design.
    for seen in all.iter().filter(|seen| (seen.send, seen.descriptor) != (SendMethod::Mmap, "kept"))
    {
        // The workaround that changes least.
        let nearest = |is_sound: &dyn Fn(&Observation) -> bool| {
            all.iter()
                .filter(|other| is_sound(other))
                .min_by_key(|other| (other.send != seen.send, other.descriptor != seen.descriptor))
        };
        // Where large files go too, small ones are no separate fault.
        if seen.small_left < EVICTED && seen.large_left > KEPT {
            let evidence = format!(
                "{} of hot one-page files outlasted a scan, against {} of larger ones",
                percent(seen.small_left),
                percent(seen.large_left)
            );
            let meaning = "A server reads its most popular small files from disk again and again";
            findings.push(seen.finding(
                FINDINGS[0],
                evidence,
                meaning,
                nearest(&|other| other.small_left > KEPT),
            ));
        }
        if let Some(sound) = nearest(&|other| {
            other.send != seen.send && read_size(seen) < SMALL_READS * read_size(other)
        }) {
            let (own, other) = (figure(read_size(seen)), figure(read_size(sound)));
            let evidence = format!(
                "cold large files were read {own} KiB at a time, against {other} KiB under {}",
                sound.way()
            );
            findings.push(seen.finding(
                FINDINGS[1],
                evidence,
                "A server spends the disk's operations on a fraction of the bytes",
                Some(sound),
            ));
        }
        if let Some(sound) = nearest(&|other| other.send != seen.send && other.large_left > KEPT)
            .filter(|_| seen.large_left < EVICTED)
        {
            let (own, other) = (percent(seen.large_left), percent(sound.large_left));
            let evidence = format!(
                "{own} of hot large files outlasted a scan, against {other} under {}",
                sound.way()
            );
            findings.push(seen.finding(
                FINDINGS[2],
                evidence,
                "The kernel cannot tell a server's popular files from the rest, so it reads more",
                Some(sound),
            ));
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use server_variants::SendMethod::{ReadWrite, SendfileNonblocking};

    use super::*;

    fn codes(sendfile: (f64, f64, f64), copying: (f64, f64, f64)) -> Vec<String> {
        let all = [(SendfileNonblocking, sendfile), (ReadWrite, copying)].map(
            |(send, (small_left, large_left, kib))| Observation {
                send,
                descriptor: "kept",
                small_left,
                large_left,
                cold_read_kib: Some(kib),
                unused_kib: 0.0,
            },
        );
        find(&all).into_iter().map(|finding| finding.code).collect()
    }

    #[test]
    fn each_finding_needs_its_own_contrast() {
        let sound = (1.0, 1.0, 110.0);
        assert!(codes((0.9, 0.8, 60.0), sound).is_empty());
        assert_eq!(codes((0.0, 1.0, 110.0), sound), ["small-file-eviction"]);
        assert_eq!(codes((1.0, 1.0, 5.0), sound), ["readahead-lost"]);
        assert_eq!(codes((0.0, 0.0, 110.0), sound), ["accesses-not-recorded"]);
        assert!(
            codes((0.0, 0.0, 4.0), (0.0, 0.0, 4.0)).is_empty(),
            "what all methods suffer is no method's fault"
        );
    }
}
