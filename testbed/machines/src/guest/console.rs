//! What a guest's console says about a trial.

use agent::spec::guest_layout::{COMPLAINT, READY};
use trial::{Error, Measurement, Warning, codes};

const LINES_SHOWN: usize = 12;

/// A kernel says this when its host has paused it, or the samples of a profile come one straight after another.
/// Neither is its fault.
const SLOW_TIMER: &str = "hrtimer: interrupt took";
/// The most telling first.
const FATAL_SIGNS: [&str; 4] = [COMPLAINT, "Kernel panic", "panic: ", "Out of memory"];
/// How the lines begin in which QEMU itself gives up. It is qemu-kvm on RHEL.
const QEMUS_OWN: [&str; 4] = ["Could not ", "KVM internal error", "KVM: entry failed", "qemu"];

fn first_line_from<'a>(console: &'a str, sign: &str) -> Option<&'a str> {
    console.lines().find_map(|line| Some(line[line.find(sign)?..].trim()))
}

/// The line in which a FreeBSD kernel tells that it killed a process for lack of memory.
pub(crate) fn freebsd_kill(console: &str) -> Option<&str> {
    console.lines().find(|line| line.contains(", was killed: "))
}

/// The line that tells why a guest ended, if there is one.
pub(super) fn cause(console: &str) -> Option<&str> {
    let is_qemus_error = |line: &&str| {
        QEMUS_OWN.iter().any(|start| line.starts_with(start))
            && ![": warning: ", ": info: "].iter().any(|level| line.contains(level))
    };
    freebsd_kill(console)
        .or_else(|| FATAL_SIGNS.iter().find_map(|sign| first_line_from(console, sign)))
        .or_else(|| console.lines().map(str::trim).find(is_qemus_error))
}

/// Puts the cause first, and the end of the console after it.
pub(crate) fn explain(error: &Error, console: &str) -> Error {
    let cause = cause(console).map_or(error.to_string(), |cause| format!("{cause} ({error})"));
    let lines: Vec<_> =
        console.lines().filter(|line| !line.trim().is_empty() && !line.contains(READY)).collect();
    Error::subject(match lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n    ") {
        end if end.is_empty() => cause,
        end => format!("{cause}\n  the console ends:\n    {end}"),
    })
}

/// Once the guest is ready, its console shows only warnings and worse.
pub(crate) fn attach_warnings(console: &str, measurement: &mut Measurement) {
    // A flood of warnings may have pushed the mark out of what is kept.
    let during = console.rsplit_once(READY).map_or(console, |(_, during)| during).trim();
    let is_telling = |line: &&str| !line.contains(SLOW_TIMER);
    let Some(first) = during.lines().find(is_telling) else { return };
    let kill = first_line_from(during, "Killed process").or(freebsd_kill(during));
    let (code, line, remedy) = match kill {
        Some(line) => {
            (codes::OUT_OF_MEMORY, line, "give the guest more memory, or cap the connections")
        }
        None => (
            codes::KERNEL_WARNING,
            first_line_from(during, "WARNING").unwrap_or(first),
            "the trial keeps the whole text",
        ),
    };
    measurement.warn(Warning::new(code, format!("the guest's kernel said: {line}"), remedy));
    measurement.attachments.insert("console".into(), during.into());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_by_the_host_is_no_warning_of_the_kernels() {
        let warnings = |console: &str| {
            let mut measurement = Measurement::default();
            attach_warnings(console, &mut measurement);
            measurement.warnings.len()
        };
        let pause = "[25.2] hrtimer: interrupt took 14877431 ns";
        assert_eq!(
            [warnings(pause), warnings(&format!("{pause}\n[26.0] WARNING: CPU: 0"))],
            [0, 1]
        );
    }

    #[test]
    fn of_qemus_lines_only_an_error_is_a_cause() {
        let chatter = "qemu-system-x86_64: -mon monitor: warning: '-mon' is deprecated\n\
            qemu-kvm: info: a hint\n[0.2] Hardware name: QEMU Standard PC, BIOS rel-1.16-prebuilt.qemu.org\n";
        assert_eq!(cause(chatter), None);
        for error in [
            "qemu-kvm: -device virtio-blk-pci: Device needs media",
            "Could not access KVM kernel module: Device or resource busy",
            "KVM internal error. Suberror: 1",
        ] {
            assert_eq!(cause(&format!("{chatter}{error}\n")), Some(error));
        }
    }

    #[test]
    fn only_what_follows_the_boot_is_a_warning() {
        let codes = |console: String| {
            let mut measurement = Measurement::default();
            attach_warnings(&console, &mut measurement);
            measurement.warnings.into_iter().map(|warning| warning.code).collect::<Vec<_>>()
        };
        assert!(codes(format!("[0.1] firmware bug\n{READY}\n")).is_empty());
        assert_eq!(codes(format!("{READY}\n[9.0] WARNING: at mm/filemap.c\n")), ["kernel-warning"]);
        assert_eq!(
            codes(format!("{READY}\n[9.0] dump\n[9.1] Out of memory: Killed process 7\n")),
            ["out-of-memory"]
        );
    }
}
