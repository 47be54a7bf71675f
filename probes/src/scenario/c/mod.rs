//! Prints one case of a scenario as a C program that needs nothing but the C library.

mod steps;

use std::collections::BTreeSet;

use trial::units::rounded_size;

use super::amount::{Amount, FileCount};
use super::limits::MOST_FILES;
use super::outcome::System;
use super::pattern::{Action, Call, Case, Counter, Group, Operation, Order, Pattern};
use super::{LEAD, MOST_TRIES};

const RUNTIME: &str = include_str!("runtime.c");
const COMMENT_WIDTH: usize = 100;
/// The runtime writes files, and empties sockets, in pieces of this size.
const LEAST_BUFFER_BYTES: u64 = 256 << 10;

/// How to run a program that judges instructions. It turns perf's counter on for its counted steps.
pub(super) const PERF_COMMAND: &str = "mkfifo ctl ack && perf stat -e instructions -D -1 \
                                       --control fd:8,9 ./repro /var/tmp 8<>ctl 9<>ack";

/// `cache` is the size with which the fault was seen. The program measures its own.
pub(super) fn program(fault: &str, case: &Case, cache: u64, system: System) -> String {
    let pattern = &case.pattern;
    let names: Vec<_> = pattern.groups.iter().map(Group::identifier).collect();
    let buffer = Amount::Bytes(pattern.longest_block().max(LEAST_BUFFER_BYTES));
    let runtime = runtime(&parts(case, system), system)
        .replace("@FILES@", &(MOST_FILES + 1).to_string())
        .replace("@THREADS@", &(pattern.threads() + 1).to_string())
        .replace("@GROUPS@", &names.join(", "))
        .replace("@BUFFER@", &buffer.in_c());
    let run = steps::run_function(case, total(case, system));
    format!("{}{runtime}\n{run}\n{}", heading(fault, case, cache), main_function(case))
}

/// The parts of the runtime that this case uses. Any other would draw a warning.
fn parts(case: &Case, system: System) -> BTreeSet<String> {
    let (pattern, meter) = (&case.pattern, meter_part(case, system));
    let mut parts = BTreeSet::from(["base", meter].map(String::from));
    let mut add = |wanted: bool, names: &[&str]| {
        parts.extend(names.iter().filter(|_| wanted).map(|&name| name.to_owned()));
    };
    add(!matches!(meter, "refaults" | "pages-cached" | "pages-written" | "perf"), &["usage"]);
    add(matches!(meter, "disk" | "pages-written"), &["disk-stat"]);
    add(pattern.threads() > 0, &["threads", "thread-number"]);
    add(pattern.allocates(), &["allocate", "release"]);
    add(pattern.needs_cache, &["cache"]);
    add(pattern.uses_cgroups(), &["cgroups"]);
    add(pattern.has_twins(), &["twin"]);
    for step in pattern.all_steps() {
        let order = match step.action {
            Action::Each(selection, _) => selection.pick,
            Action::OnFile(_, Operation::Sweep(call, sweep)) => {
                add(true, &["sweep", "forward", &call.to_string()]);
                add(call == Call::Touch, &["map"]);
                add(matches!(call, Call::Sendfile | Call::SendfileNonblocking), &["send"]);
                add(
                    matches!(call, Call::SendfileNonblocking | Call::UringRead),
                    &["thread-number"],
                );
                add(matches!(call, Call::PreadDontcache | Call::WriteDontcache), &["uncached"]);
                sweep.order
            }
            Action::OnFile(_, Operation::Fadvise(_, Some(_)) | Operation::Madvise(_, Some(_))) => {
                add(true, &["map", "part"]);
                continue;
            }
            Action::OnFile(_, Operation::Madvise(..)) => {
                add(true, &["map"]);
                continue;
            }
            _ => continue,
        };
        add(true, &[&order.to_string()]);
        add(matches!(order, Order::Random | Order::Zipf), &["dice"]);
    }
    parts
}

/// The variables that a run clears, and the expression of its count.
fn total(case: &Case, system: System) -> (&'static str, String) {
    let count = match case.rule.counter {
        Counter::PagesWritten => return ("before", "written() - before".into()),
        _ if meter_part(case, system) != "disk" => return ("total", "total".into()),
        Counter::PagesRead => "kib * KiB / getpagesize()",
        Counter::DiskRequests => "requests",
        _ => "kib / MAX(requests, 1)",
    };
    let checked = match (system, case.pattern.sends()) {
        (System::FreeBSD, true) => {
            format!("{count} /* sendfile's reads cannot be told from others'. */")
        }
        _ => format!("SPOILT ? -1 : {count}"),
    };
    ("requests = kib = own", checked)
}

fn meter_part(case: &Case, system: System) -> &'static str {
    match (case.rule.counter, system) {
        (Counter::Instructions, _) => "perf",
        (Counter::PagesRead, System::Linux) if case.rule.counts_exactly() => "landed-pages",
        _ if case.rule.counts_exactly() => "disk",
        (Counter::PagesRead, System::Linux) => "own-pages",
        (Counter::DiskRequests, System::FreeBSD) if !case.pattern.sends() => "own-requests",
        (Counter::PagesRead | Counter::DiskRequests | Counter::RequestKib, _) => "disk",
        (Counter::MajorFaults, _) => "major-faults",
        (Counter::Faults, _) => "faults",
        (Counter::PagesWritten, _) => "pages-written",
        (Counter::Refaults, _) => "refaults",
        (Counter::PagesCached | Counter::PagesCopied, _) => "pages-cached",
    }
}

fn runtime(parts: &BTreeSet<String>, system: System) -> String {
    let wanted = |section: &'static str| {
        let (title, code) = section.split_once('\n')?;
        let (part, only_for) = title.split_once(' ').unzip();
        let suits = only_for.is_none_or(|only| only == system.to_string());
        (suits && parts.contains(part.unwrap_or(title))).then_some(code)
    };
    RUNTIME.split("//: ").skip(1).filter_map(wanted).collect()
}

fn heading(fault: &str, case: &Case, cache: u64) -> String {
    let mut text =
        format!("{fault}. {} Give this program a folder on a local disk. ", case.notes.means);
    if case.rule.counter == Counter::Instructions {
        text += what_to_compare(case);
    } else {
        text += "It exits 1 if the fault shows, 0 if not, and 2 if it cannot tell.";
    }
    if case.rule.against.is_some()
        && case.rule.counter != Counter::Instructions
        && !case.notes.control.is_empty()
    {
        text += &format!(
            " The control is a fixed count: {}.",
            case.notes.control.trim_end_matches('.')
        );
    }
    if case.pattern.needs_cache {
        let seen = format!(": the fault was seen with {} of cache", rounded_size(cache));
        text += &format!(" Memory must be scarce{}.", if cache > 0 { &seen } else { "" });
    }
    let options =
        textwrap::Options::new(COMMENT_WIDTH).initial_indent("/* ").subsequent_indent(" * ");
    let command =
        (case.rule.counter == Counter::Instructions).then(|| format!("\n * {PERF_COMMAND}\n"));
    format!("{}{} */\n", textwrap::fill(&harmless(&text), options), command.unwrap_or_default())
}

/// A real CPU counts otherwise than an emulated one, so no fixed count can judge a program's instructions.
pub(super) fn what_to_compare(case: &Case) -> &'static str {
    match case.rule.against {
        Some(_) => "Run it under perf on both kernels, and compare the instructions:",
        None => "Compare its instructions with those of a run with `control` after the folder:",
    }
}

/// Keeps a user's words from ending a comment, opening one, or joining lines, as a trigraph can.
fn harmless(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || c.is_ascii_graphic() && !"*\\?".contains(c);
    text.replace(|c| !is_plain(c), " ")
}

fn main_function(Case { pattern, rule, .. }: &Case) -> String {
    let mut set_up = Vec::new();
    if pattern.makes(Call::Sendfile) {
        set_up.push("MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, wide));".into());
        set_up.push(
            "if (!MUST(fork())) for (close(wide[0]); ; ) if (read(wide[1], buffer, 64 * KiB) <= 0) _exit(0);".into(),
        );
    }
    if keeps_many(pattern) {
        set_up.push("struct rlimit most; getrlimit(RLIMIT_NOFILE, &most);".into());
        set_up.push("most.rlim_cur = most.rlim_max, setrlimit(RLIMIT_NOFILE, &most);".into());
    }
    set_up.extend(pattern.needs_cache.then(|| "measure_cache();".to_owned()));
    set_up.extend(pattern.groups.iter().map(|group| {
        let (name, count, size) = (group.identifier(), group.count.in_c(group), group.size.in_c());
        match group.twin_of {
            Some(original) => format!("twin(&{name}, &{});", pattern.groups[original].identifier()),
            None => {
                format!("make(&{name}, {count}, {size}, {});", Amount::Bytes(group.hole).in_c())
            }
        }
    }));
    set_up.extend(
        pattern.uses_cgroups().then(|| "sync(); /* Reclaim passes dirty inodes by. */".to_owned()),
    );
    let set_up: String = set_up.iter().map(|line| format!("\t{line}\n")).collect();

    if rule.counter == Counter::Instructions {
        return format!(
            "int main(int argc, char **argv) {{
	struct stat control;
	if (fstat(8, &control) || !S_ISFIFO(control.st_mode)) errx(2, \"run it under perf, as its first comment says\");
	if (argc < 2 || chdir(argv[1]) || !mkdtemp(folder) || chdir(folder)) errx(2, \"give a writable folder\");
	atexit(clean_up);
{set_up}	run(argc > 2 ? CONTROL : TEST);
	return 0;
}}
"
        );
    }
    let (worse, better, weak) = match rule.more_is_worse {
        true => ("test", "control", '>'),
        false => ("control", "test", '<'),
    };
    // A run without requests has no size to compare.
    let join = if rule.counter == Counter::RequestKib { '*' } else { '+' };
    let count_of = |amount: Amount| {
        let unit = match rule.counter {
            Counter::DiskRequests | Counter::Faults => "",
            Counter::RequestKib => " / KiB",
            _ => " / getpagesize()",
        };
        format!("{}{unit}", amount.in_c())
    };
    let is_weak =
        rule.sound.map_or(String::new(), |sound| format!(" || control {weak} {}", count_of(sound)));
    let control = rule.against.map_or("run(CONTROL)".into(), count_of);
    format!(
        "int main(int argc, char **argv) {{
	int lead = 0; /* Counts can flip, so each try is a vote. */
	if (argc != 2 || chdir(argv[1]) || !mkdtemp(folder) || chdir(folder)) errx(2, \"give one argument, a writable folder\");
	atexit(clean_up);
{set_up}	for (int tries = 0; tries < {MOST_TRIES} && abs(lead) < {LEAD}; tries++) {{
		double control = {control}, test = run(TEST), cost = MAX({worse}, 1) / MAX({better}, 1);
		printf(\"%.0f {}, against %.0f in the control: a cost of %.1f\\n\", test, control, cost);
		if (!(test < 0 || control < 0 || test {join} control == 0{is_weak}))
			lead += (cost >= {}) - (cost <= {});
	}}
	puts(lead >= {LEAD} ? \"The fault shows.\" : lead <= -{LEAD} ? \"The fault does not show.\" : \"Cannot tell.\");
	return lead >= {LEAD} ? 1 : lead <= -{LEAD} ? 0 : 2;
}}
",
        rule.counter.unit(),
        rule.found_from,
        rule.clear_up_to
    )
}

/// Whether kept descriptors could pass the usual limit of 1,024.
fn keeps_many(pattern: &Pattern) -> bool {
    let kept = pattern.all_steps().into_iter().filter_map(|step| match step.action {
        Action::Keep(group) => Some(pattern.groups[group].shape(super::limits::MOST_CACHE_BYTES).0),
        _ => None,
    });
    kept.sum::<u64>() > 1000
}

impl Group {
    /// The suffix keeps a group's name from being a keyword, or a name of the runtime's.
    fn identifier(&self) -> String {
        format!("{}_files", self.name.replace('-', "_"))
    }
}

impl Amount {
    /// An expression that needs no brackets before `/` or `*`.
    fn in_c(self) -> String {
        match self {
            Self::HundredthsOfCache(hundredths) => format!("cache / 100 * {hundredths}"),
            Self::Bytes(bytes @ 1..) if bytes.is_multiple_of(1 << 20) => {
                format!("{} * MiB", bytes >> 20)
            }
            Self::Bytes(bytes @ 1..) if bytes.is_multiple_of(1 << 10) => {
                format!("{} * KiB", bytes >> 10)
            }
            Self::Bytes(bytes) => format!("{bytes}L"),
        }
    }
}

impl FileCount {
    fn in_c(self, group: &Group) -> String {
        match self {
            Self::Files(files) => files.to_string(),
            Self::Filling(total) => format!("{} / ({})", total.in_c(), group.size.in_c()),
        }
    }
}
