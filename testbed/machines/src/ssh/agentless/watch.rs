//! A window's counters from vmstat, iostat and, on FreeBSD, sysctl.

use std::io::Write;
use std::time::Duration;

use agent::Stop;
use agent::process::tool;
use agent::spec::counters::{Counter, Reading, Readings};
use agent::spec::freebsd_counters::{self, Sysctls};
use agent::wait::{check_stop, poll_until};
use trial::{Error, Result};

use super::super::login::Login;
use super::columns::{self, Second};
use super::{SCRIPT_TIMEOUT, Session};

/// iostat prints a row for each disk each second, and all are needed.
const BYTES_KEPT: usize = 64 << 20;
/// Prints counters in the form of sysctl's output. vmstat's own memory columns never change in procps 4.0.2.
const LINUX_COUNTERS: &str = r#"for f in vmstat meminfo; do while read -r n v u; do echo "${n%:}: $v"; done </proc/$f; done; while read -r n v u; do [ "$n" != KernelPageSize: ] || { echo "$n $v"; break; }; done </proc/$$/smaps"#;
pub(super) const READY: &str = "coldserve is ready";

pub(super) struct Watch {
    sessions: [Session; 2],
    seconds: usize,
    host: String,
}

impl Watch {
    /// Returns once vmstat has its first reading, so that the load starts right after it.
    pub(super) fn start(machine: &Login, window: Duration, stop: Stop) -> Result<Self> {
        if window.subsec_nanos() > 0 {
            return Err(Error::input(
                "without an agent, the duration must be whole seconds, as vmstat counts them",
            ));
        }
        let (seconds, is_linux) = (window.as_secs() as usize, machine.survey.is_linux());
        let rows = seconds + 1;
        // One at a time: an old sysctl stops at the first name that it lacks.
        let sysctls = if is_linux {
            LINUX_COUNTERS.into()
        } else {
            format!(
                "for n in {}; do sysctl $n; done 2>/dev/null",
                freebsd_counters::names().join(" ")
            )
        };
        let (vmstat, iostat) = match is_linux {
            true => (format!("vmstat 1 {rows}"), format!("iostat -dxk 1 {rows} || true")),
            false => (format!("vmstat -w 1 -c {rows}"), format!("iostat -dx -w 1 -c {rows}")),
        };
        // Both logins are done before either command starts.
        let on_cue = format!("echo {READY}; read -r line");
        let mut sessions = [
            Session::open(
                machine,
                &format!("{sysctls}; {on_cue} && {vmstat} && {sysctls}; true"),
                BYTES_KEPT,
            )?,
            Session::open(machine, &format!("{on_cue} && {iostat}"), BYTES_KEPT)?,
        ];
        for session in &mut sessions {
            await_output(session, stop, |output| output.contains(READY))?;
        }
        sessions.iter_mut().try_for_each(|session| session.input.write_all(b"\n"))?;
        await_output(&mut sessions[0], stop, |output| !columns::vmstat(output).is_empty())?;
        Ok(Self { sessions, seconds, host: machine.link.name.clone() })
    }

    pub(super) fn finish(self, own_disk: Option<&str>, stop: Stop) -> Result<Readings> {
        let name = format!("vmstat or iostat on {}", self.host);
        let [vmstat, iostat] = self.sessions.map(|Session { process, output, .. }| {
            tool::finish(process, &output, &name, SCRIPT_TIMEOUT, stop)
        });
        let ([vmstat, _], [iostat, _]) = (vmstat?, iostat?);
        Some(readings(&vmstat, &iostat, own_disk))
            .filter(|readings| readings.0.len() == self.seconds + 1)
            .ok_or_else(|| {
                Error::environment(format!(
                    "cannot read the output of vmstat on {}: {vmstat:.600}",
                    self.host
                ))
            })
    }
}

pub(super) fn await_output(
    session: &mut Session,
    stop: Stop,
    is_there: impl Fn(&str) -> bool,
) -> Result<()> {
    let found = poll_until(SCRIPT_TIMEOUT, || match session.process.wait(Duration::ZERO) {
        _ if is_there(&session.output.text()) => Some(Ok(())),
        Some(_) => Some(Err(Error::environment(format!(
            "a script there {}",
            session.process.how_it_ended()
        )))),
        None => check_stop(stop).err().map(Err),
    });
    found.unwrap_or(Err(Error::environment("a script there printed nothing that can be read")))
}

/// Sums the rows into the running totals that an agent would have read.
fn readings(vmstat: &str, iostat: &str, own_disk: Option<&str>) -> Readings {
    let seconds = columns::vmstat(vmstat);
    let [all, own] = [None, own_disk].map(|only| columns::iostat(iostat, only));
    let (mut totals, mut readings) = (Reading::new(), Vec::new());
    for (index, second) in seconds.iter().enumerate() {
        let [all, own] = [&all, &own]
            .map(|rows| rows.get(index).copied().filter(|_| rows.len() == seconds.len()));
        let servers = (Counter::ServerBlocksIn, own_disk.and(own).map(|(_, kib)| kib));
        for (counter, amount) in amounts(second, all, own).into_iter().chain([servers]) {
            amount.map(|amount| {
                totals.entry(counter).and_modify(|total| *total += amount).or_insert(0.0)
            });
        }
        readings.push(totals.clone());
    }
    add_sysctls(&mut readings, vmstat);
    Readings(readings)
}

fn amounts(
    second: &Second,
    all_disks: Option<(f64, f64)>,
    files_disk: Option<(f64, f64)>,
) -> [(Counter, Option<f64>); 10] {
    let (reads, kib) = files_disk.unzip();
    [
        (Counter::Seconds, Some(1.0)),
        (Counter::BlocksIn, second.blocks_in.or(all_disks.map(|(_, kib)| kib))),
        (Counter::DiskReads, reads),
        (Counter::DiskReadKib, kib),
        (Counter::ContextSwitches, second.switches),
        (Counter::CpuTicks, Some(100.0)),
        (Counter::UserTicks, second.user),
        (Counter::SystemTicks, second.system),
        (Counter::IowaitTicks, second.iowait),
        (Counter::StealTicks, second.steal),
    ]
}

/// The sysctls were read only before and after the window, so evictions have no series.
fn add_sysctls(readings: &mut [Reading], output: &str) {
    let mut sysctls = Sysctls::default();
    let (before, after) = output.split_once(READY).unwrap_or_default();
    let [before, after] = [before, after].map(|text| {
        let value = |name: &str| {
            text.lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.trim().parse().ok())
        };
        let sum =
            |names: [&str; 2]| Some(u64::saturating_add(value(names[0])?, value(names[1])?) as f64);
        let mut reading = sysctls.reading(value);
        reading.extend(
            sum(["pgsteal_kswapd", "pgsteal_direct"]).map(|pages| (Counter::EvictedPages, pages)),
        );
        reading.extend(
            value("KernelPageSize").map(|kib: u64| (Counter::PageBytes, kib as f64 * 1024.0)),
        );
        reading.extend(
            sum(["Active(file)", "Inactive(file)"]).map(|kib| (Counter::CacheMib, kib / 1024.0)),
        );
        reading
    });
    let last = readings.len().saturating_sub(1);
    for (index, reading) in readings.iter_mut().enumerate() {
        let known = if index == 0 { &before } else { &after };
        let counters = [
            Some(Counter::CacheMib),
            Some(Counter::ArcMib),
            Some(Counter::PageBytes),
            (index == 0 || index == last).then_some(Counter::EvictedPages),
        ];
        reading.extend(
            counters
                .into_iter()
                .flatten()
                .filter_map(|counter| Some((counter, *known.get(&counter)?))),
        );
    }
}

#[cfg(test)]
mod tests {
    use trial::Measurement;

    use super::*;

    #[test]
    fn linux_shows_no_pressure_while_its_cache_only_fills() {
        let counters = |kib| {
            format!(
                "pgsteal_kswapd: 7\npgsteal_direct: 1\nActive(file): 1024\nInactive(file): {kib}\nKernelPageSize: 64\n"
            )
        };
        let rows = "r b cache bi cs us sy id\n0 0 900 5 9 9 9 82\n0 0 900 2048 9 9 9 82\n";
        let mut found = Measurement::default();
        let readings =
            readings(&format!("{}{READY}\n{rows}{}", counters(0), counters(2048)), "", None);
        assert_eq!(readings.peak(Counter::PageBytes), Some(65536.0));
        readings.record_in(&mut found, 1);
        assert_eq!(
            ["blocks_in_per_s", "evictions_per_s"].map(|name| found.value(name)),
            [Some(2048.0), Some(0.0)]
        );
        assert!(found.value("cache_mib").unwrap() > 1.0);
    }

    /// In the second of three seconds, `dd` read 100 blocks of 64 KiB from `vtbd1`.
    #[test]
    fn what_real_releases_printed_gives_the_reads_that_were_made() {
        for (release, switches, cache_mib) in [("9.3", 1031.0, 7.07), ("15.1", 504.0, 16.32)] {
            let [sysctl, vmstat, iostat] = ["sysctl", "vmstat", "iostat"].map(|program| {
                let folder = env!("CARGO_MANIFEST_DIR");
                std::fs::read_to_string(format!("{folder}/recorded/{release}-{program}.txt"))
                    .unwrap()
            });
            let readings =
                readings(&format!("{sysctl}{READY}\n{vmstat}{sysctl}"), &iostat, Some("vtbd1"));
            let growth = |counter| readings.growth(counter).unwrap();
            assert!((growth(Counter::ServerBlocksIn) / 6400.0 - 1.0).abs() < 0.01, "{release}");
            assert_eq!(growth(Counter::DiskReads).round(), 100.0);
            // The system's disk gave `dd` itself.
            assert!(growth(Counter::BlocksIn) > growth(Counter::ServerBlocksIn) + 100.0);
            assert_eq!([Counter::Seconds, Counter::ContextSwitches].map(growth), [3.0, switches]);
            assert!((8.0..=14.0).contains(&growth(Counter::SystemTicks)), "{release}");
            assert!(
                (readings.peak(Counter::CacheMib).unwrap() - cache_mib).abs() < 0.01,
                "{release}"
            );
        }
    }

    #[test]
    fn freebsd_gives_blocks_in_by_iostat_and_pressure_by_sysctl() {
        let rows = "r b w cs us sy id\n0 0 0 9 9 9 82\n0 0 0 100 10 20 70\n0 0 0 300 10 40 50\n";
        let vmstat = format!(
            "vm.stats.vm.v_tcached: 4294967290\n{READY}\n{rows}vm.stats.vm.v_tcached: 994\n"
        );
        let iostat =
            [1, 1000, 3000].map(|kib| format!("device r/s kr/s\nad4 50.0 {kib}\n")).concat();
        let mut found = Measurement::default();
        readings(&vmstat, &iostat, None).record_in(&mut found, 2);
        let names = [
            "blocks_in_per_s",
            "avg_read_kib",
            "evictions_per_s",
            "cpu_system_share",
            "context_switches_per_s",
        ];
        assert_eq!(
            names.map(|name| found.value(name)),
            [2000.0, 40.0, 500.0, 0.3, 200.0].map(Some)
        );
        assert_eq!(found.value("server_blocks_in_per_s"), None);
    }
}
