//! The output of vmstat and iostat, read by its headers, since columns differ by system and release.

use agent::spec::freebsd_counters::is_disk;

/// One second, as vmstat tells it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Second {
    /// Linux's alone.
    pub(super) blocks_in: Option<f64>,
    pub(super) switches: Option<f64>,
    /// Percentages of all CPUs.
    pub(super) user: Option<f64>,
    pub(super) system: Option<f64>,
    pub(super) iowait: Option<f64>,
    pub(super) steal: Option<f64>,
}

/// FreeBSD shortens large counts, as in `4.7K`.
fn number(text: &str) -> Option<f64> {
    let power =
        text.chars().next_back().and_then(|suffix| "KMGT".find(suffix.to_ascii_uppercase()));
    let digits = if power.is_some() { &text[..text.len() - 1] } else { text };
    let value: f64 = digits.parse().ok().filter(|value: &f64| value.is_finite())?;
    Some(value * power.map_or(1.0, |power| 1000_f64.powi(power as i32 + 1)))
}

/// The first row is the mean since the boot.
pub(super) fn vmstat(output: &str) -> Vec<Second> {
    let (mut header, mut seconds) = (Vec::new(), Vec::new());
    for words in output.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()) {
        if words.contains(&"us") && words.contains(&"id") {
            header = words;
        } else if !header.is_empty() && words.len() >= header.len() && number(words[0]).is_some() {
            let column = |name| {
                header
                    .iter()
                    .position(|&found| found == name)
                    .and_then(|place| number(words[place]))
            };
            // There may be a group for each CPU, and an earlier `sy` counts system calls.
            let groups = || (0..header.len()).filter(|&place| header[place] == "us");
            let mean = |offset: usize| {
                Some(
                    groups()
                        .map(|place| number(words.get(place + offset)?))
                        .sum::<Option<f64>>()?
                        / groups().count() as f64,
                )
            };
            seconds.push(Second {
                blocks_in: column("bi"),
                switches: column("cs"),
                user: mean(0),
                system: mean(1),
                iowait: column("wa"),
                steal: column("st"),
            });
        }
    }
    seconds
}

/// Reads a second and their KiB for each report of `iostat -x`: of one disk, or summed over all.
pub(super) fn iostat(output: &str, only: Option<&str>) -> Vec<(f64, f64)> {
    let (mut places, mut reports) = (None, Vec::new());
    for words in output.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()) {
        let place = |names: &[&str]| words.iter().position(|word| names.contains(word));
        if let Some(found) = place(&["r/s"]).zip(place(&["rkB/s", "kr/s"])) {
            places = Some(found);
            reports.push((0.0, 0.0));
        } else if let Some(((reads, kib), sums)) = places.zip(reports.last_mut())
            && let [Some(reads), Some(kib)] = [reads, kib].map(|place| number(words.get(place)?))
            && only.map_or(is_disk(words[0]), |name| name == words[0])
        {
            *sums = (sums.0 + reads, sums.1 + kib);
        }
    }
    reports
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vmstat_is_read_by_its_headers_on_either_system() {
        let linux = "procs ---memory--- --io-- -system- ---cpu--- --timestamp--\n r b buff cache bo bi cs us sy id wa st UTC\n";
        let seconds =
            vmstat(&format!("{linux}1 0 5 20 1 300 77 4 6 80 9 1 2020-01-01 00:00:00\n").repeat(2));
        let Second { blocks_in, iowait, .. } = seconds[1];
        assert_eq!((seconds.len(), blocks_in, iowait), (2, Some(300.0), Some(9.0)));

        let freebsd = "procs memory disks faults cpu0 cpu1\nr b w avm fre da0 in sy cs us sy id us sy id\n3 0 0 2G 1.1G 7 9 99 2.5K 10 30 60 20 50 30";
        let Second { blocks_in, switches, user, system, .. } = vmstat(freebsd)[0];
        assert_eq!(
            (blocks_in, switches, user, system),
            (None, Some(2500.0), Some(15.0), Some(40.0))
        );
    }

    #[test]
    fn iostat_counts_each_read_once() {
        let freebsd = "    extended device statistics\ndevice r/s w/s kr/s kw/s\nda0 2 0 64.5 0.0\nda1 1 9 4.0 9.0\npass0 7 0 7.0 0.0\n";
        assert_eq!(iostat(&freebsd.repeat(2), None), [(3.0, 68.5); 2]);
        let linux = "Linux 6.1 (host)\n\nDevice r/s rkB/s rrqm/s\ndm-0 5.00 20.00 0.00\nvda 4.00 20.00 1.00\n\n";
        assert_eq!(iostat(linux, None), [(4.0, 20.0)]);
    }
}
