//! A finding as a plain-text mail that a kernel's maintainer can act on without coldserve.

use trial::Facts;
use trial::units::{figure, rounded_size};

use super::c::{PERF_COMMAND, what_to_compare};
use super::describe;
use super::outcome::{System, Verdict};
use super::pattern::{Case, Counter};

const WIDTH: usize = 72;
/// The settings that bear on a page cache, by the beginnings of their keys.
const SETTINGS: [&str; 18] = [
    "kernel.",
    "memory.total",
    "cache",
    "cpu.model",
    "cpu.online",
    "emulated",
    "file_system",
    "disk.",
    "buffer_cache.",
    "multi_gen_lru",
    "huge_pages.transparent",
    "cgroup.version",
    "guest./",
    "CONFIG_LRU_GEN",
    "CONFIG_MEMCG",
    "CONFIG_TRANSPARENT_HUGEPAGE",
    "CONFIG_READ_ONLY_THP_FOR_FS",
    "CONFIG_PREEMPT_DYNAMIC",
];

pub(super) fn write(
    fault: &str,
    case: &Case,
    verdict: &Verdict,
    system: System,
    settings: &Facts,
    program: &str,
) -> String {
    let (list, kernel) = list_and_kernel(system, settings);
    let cost = figure(case.rule.cost(verdict.counts));
    let note = |lead: &str, text: &str| match text.trim_end_matches('.') {
        "" => String::new(),
        text => format!("{lead}{text}."),
    };
    let seen =
        settings.get("cache").map(|size| format!("It was seen with {} of cache. ", one_line(size)));
    let paragraphs = [
        format!(
            "On {kernel}, the program below counts {}. That is {cost} times as costly.",
            verdict.evidence(case)
        ),
        (seen.unwrap_or_default() + &note("", &case.notes.full_size)).trim_end().into(),
        note("Who is hit: ", &case.notes.hits),
        note("Workaround: ", &verdict.remedy(case)),
        note("A place to look, which has not been proved to be the cause: ", &case.notes.look_at),
    ];
    let paragraphs = paragraphs.iter().filter(|text| !text.is_empty());
    let story: String = paragraphs.map(|text| textwrap::fill(text, WIDTH) + "\n\n").collect();
    let opening = match note("", &case.notes.means) {
        means if means.is_empty() => describe::pattern(&case.pattern, WIDTH),
        means => textwrap::fill(&means, WIDTH),
    };
    format!(
        "To: {list}\nSubject: [BUG] page cache: {fault} costs {cost}x on {kernel}\n\n{opening}\n\n{story}\
         The system:\n\n{}\n{}\n{program}",
        table(settings),
        instructions(case, verdict.cache, system)
    )
}

/// `cause` has the end of the console, which is left as it is.
pub(super) fn write_of_crash(
    case: &Case,
    cause: &str,
    system: System,
    settings: &Facts,
    program: &str,
) -> String {
    let (list, kernel) = list_and_kernel(system, settings);
    format!(
        "To: {list}\nSubject: [BUG] page cache: {kernel} is lost under a pattern of file accesses\n\n\
         {}\n\n{cause}\n\nThe system:\n\n{}\n\
         To run it, save what follows as repro.c, and name a folder on a local disk.\n\n  {} && ./repro /var/tmp\n\n{program}",
        textwrap::fill(&case.notes.means, WIDTH),
        table(settings),
        compile_command(case),
    )
}

fn list_and_kernel(system: System, settings: &Facts) -> (&'static str, String) {
    let list = match system {
        System::Linux => "linux-mm@kvack.org",
        System::FreeBSD => "freebsd-hackers@FreeBSD.org",
    };
    let release = settings.get("kernel.release").map_or("", String::as_str);
    (list, one_line(format!("{system} {release}").trim()))
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn table(settings: &Facts) -> String {
    let shown =
        settings.iter().filter(|(key, _)| SETTINGS.iter().any(|start| key.starts_with(start)));
    let line = |(key, value): (&String, &String)| {
        format!("  {} = {}\n", one_line(key.trim_start_matches("guest.")), one_line(value))
    };
    shown.map(line).collect()
}

fn instructions(case: &Case, cache: u64, system: System) -> String {
    let mut text =
        String::from("To run it, save what follows as repro.c, and name a folder on a local disk.");
    let needs_perf = case.rule.counter == Counter::Instructions;
    text += match needs_perf {
        true => " The counts above are from QEMU's -icount.",
        false => " It exits 1 if the fault shows, 0 if not, and 2 if it cannot tell.",
    };
    if case.pattern.needs_cache {
        let way = match system {
            System::Linux => {
                "boot with little memory, or use `systemd-run --scope -p MemoryMax=64M`"
            }
            System::FreeBSD => "set hw.physmem in loader.conf",
        };
        let size = rounded_size(cache);
        text +=
            &format!(" It measures the cache, which held {size} here and must be small: {way}.");
    }
    if case.pattern.uses_cgroups() {
        text += " It needs root, and makes control groups in /sys/fs/cgroup.";
    }
    if needs_perf {
        let text = textwrap::fill(&format!("{text} {}", what_to_compare(case)), WIDTH);
        return format!("{text}\n\n  {}\n  {PERF_COMMAND}\n", compile_command(case));
    }
    format!("{}\n\n  {} && ./repro /var/tmp\n", textwrap::fill(&text, WIDTH), compile_command(case))
}

fn compile_command(case: &Case) -> String {
    format!("cc -O2{} -o repro repro.c", if case.pattern.threads() > 0 { " -pthread" } else { "" })
}
