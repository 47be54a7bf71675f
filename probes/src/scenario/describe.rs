//! A pattern in words, for the mail of a scenario that does not say what it means.

use std::fmt;

use trial::units::Size;

use super::amount::{Amount, FileCount};
use super::pattern::{
    Action, Advice, Call, Group, Operation, Order, Part, Pattern, Role, Selection, Step, Sweep,
};

pub(super) fn pattern(pattern: &Pattern, width: usize) -> String {
    let groups = Vec::from_iter(pattern.groups.iter().map(|group| files(group, pattern)));
    let opening =
        format!("The program makes {}. From a cold cache, it does this:", groups.join("; "));
    let mut lines = vec![textwrap::fill(&opening, width), String::new()];
    Describer { pattern, width, lines: &mut lines }.steps(&pattern.steps, 1);
    lines.join("\n")
}

fn files(group: &Group, pattern: &Pattern) -> String {
    let Group { name, size, .. } = group;
    match (group.twin_of, group.count) {
        (Some(original), _) => {
            format!("\"{name}\", which opens \"{}\" again", pattern.groups[original].name)
        }
        (_, FileCount::Files(1)) => format!("\"{name}\", a file of {size}"),
        (_, FileCount::Files(count)) => format!("\"{name}\", {count} files of {size}"),
        (_, FileCount::Filling(total)) => format!("\"{name}\", files of {size} that fill {total}"),
    }
}

struct Describer<'a> {
    pattern: &'a Pattern,
    width: usize,
    lines: &'a mut Vec<String>,
}

impl Describer<'_> {
    fn steps(&mut self, steps: &[Step], depth: usize) {
        for step in steps {
            let only = match [Role::Test, Role::Control].map(|role| step.is_for(role)) {
                [true, true] => "",
                [true, false] => "in the test only, ",
                [false, true] => "in the control only, ",
                [false, false] => continue,
            };
            let (words, body) = self.action(&step.action);
            let counted = if step.is_counted { " (counted)" } else { "" };
            let text = format!("{only}{words}{counted}{}", if body.is_empty() { "" } else { ":" });
            let (first, others) = ("  ".repeat(depth) + "- ", "  ".repeat(depth + 1));
            let options = textwrap::Options::new(self.width)
                .initial_indent(&first)
                .subsequent_indent(&others);
            self.lines.push(textwrap::fill(&text, options));
            self.steps(body, depth + 1);
        }
    }

    /// The words for an action, and the steps that are left to tell beneath it.
    fn action<'s>(&self, action: &'s Action) -> (String, &'s [Step]) {
        let name = |group: usize| format!("\"{}\"", self.pattern.groups[group].name);
        let words = match *action {
            Action::Each(selection, ref body) => match body[..] {
                [Step { ref roles, is_counted: false, action: Action::OnFile(group, deed) }]
                    if roles.is_empty() && group == selection.group =>
                {
                    return (operation(deed, &selected(selection, &name(group))), &[]);
                }
                _ => format!("for {}", selected(selection, &name(selection.group))),
            },
            Action::Repeat(1, _) => "in turn".into(),
            Action::Repeat(rounds, _) => format!("{rounds} times over"),
            Action::Parallel(_) => "at once, in a thread each".into(),
            Action::OnFile(group, deed) => {
                operation(deed, &format!("that file of {}", name(group)))
            }
            Action::Keep(group) => format!("keeps {} open from here on", name(group)),
            Action::Reopen(group) => format!("closes {}", name(group)),
            Action::Enter(place) => {
                let cgroup = &self.pattern.cgroups[place];
                let limits =
                    cgroup.limits.iter().map(|(key, size)| format!(", memory.{key} {size}"));
                format!("joins the control group {}{}", cgroup.path, String::from_iter(limits))
            }
            Action::Reclaim(amount) => format!("writes {amount} to the root's memory.reclaim"),
            Action::Allocate(amount) => format!("takes {amount} in anonymous memory"),
            Action::Release => "frees its anonymous memory".into(),
        };
        (words, action.body())
    }
}

fn selected(Selection { take, pick, .. }: Selection, name: &str) -> String {
    let files = match take {
        None => format!("each file of {name}"),
        Some(FileCount::Files(count)) => format!("the next {count} of {name}"),
        Some(FileCount::Filling(total)) => format!("the next files of {name} that fill {total}"),
    };
    files + pick.in_words()
}

fn operation(operation: Operation, files: &str) -> String {
    let advise = |prefix: &str, advice: Advice, part: Option<Part>| {
        let (advice, part) = (advice.to_string().to_uppercase(), part.unwrap_or_default());
        format!("advises {prefix}_{advice} on {files}{part}")
    };
    match operation {
        Operation::Sweep(call, Sweep { part, block, stride, calls, order }) => format!(
            "goes through {files} with {}{} of {}{}{}{part}",
            calls.map_or(String::new(), |calls| format!("{calls} ")),
            call.in_words(calls.unwrap_or(0)),
            Size(block),
            stride.map_or(String::new(), |stride| format!(", one every {stride}")),
            order.in_words(),
        ),
        Operation::Fadvise(advice, part) => advise("POSIX_FADV", advice, part),
        Operation::Madvise(advice, part) => advise("MADV", advice, part),
        Operation::Evict => format!("drops {files} from the cache"),
        Operation::Fsync => format!("calls fsync on {files}"),
        Operation::Stat => format!("calls stat on {files}"),
        Operation::Mincore => format!("asks mincore what is cached of {files}"),
    }
}

impl Call {
    /// What so many such calls are called.
    pub(super) fn in_words(self, count: u64) -> String {
        let (one, ending) = match self {
            Self::Touch => ("mapped touch", "es"),
            Self::Read => ("read", "s"),
            Self::Pread => ("pread", "s"),
            Self::Write => ("write", "s"),
            Self::Sendfile => ("sendfile", "s"),
            Self::SendfileNonblocking => ("non-blocking sendfile", "s"),
            Self::PreadDirect => ("O_DIRECT read", "s"),
            Self::PreadDontcache => ("RWF_DONTCACHE read", "s"),
            Self::WriteDontcache => ("RWF_DONTCACHE write", "s"),
            Self::UringRead => ("io_uring read", "s"),
        };
        format!("{one}{}", if count == 1 { "" } else { ending })
    }
}

impl Order {
    pub(super) fn in_words(self) -> &'static str {
        match self {
            Self::Forward => "",
            Self::Backward => " backwards",
            Self::Random => " at random",
            Self::Zipf => " in Zipf order",
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bytes(bytes) => Size(bytes).fmt(f),
            Self::HundredthsOfCache(hundredths) => write!(f, "{hundredths}% of the cache"),
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.span.iter().try_for_each(|span| write!(f, ", over {span}"))?;
        self.from.iter().try_for_each(|from| write!(f, ", from {from}"))?;
        self.advance.iter().try_for_each(|advance| write!(f, ", {advance} further each time"))
    }
}
