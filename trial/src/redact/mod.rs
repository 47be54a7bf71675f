//! Keeps secrets out of all that is stored or written for others.
//!
//! A value that may be secret gives way to a short digest, which still tells two runs apart. Where a
//! value's place is known, such as a header's or a command's, it is shown only if it is known to be
//! harmless. Other text is searched for the usual shapes of secrets. Redacting twice changes nothing.

mod experiment;
#[cfg(test)]
mod tests;

use regex_lite::{Captures, Regex};

pub use experiment::{Secrets, experiment, first_redacted, lines_to_quote};

use crate::Facts;

const MARK: &str = "REDACTED-";
const DIGEST_DIGITS: usize = 8;
/// Words in the name of something whose value is secret.
const SECRET_NAME: &str =
    r"(?i:passw|passphrase|secret|token|credential|api.?key|_key\b|\.key\b|signature|session)";
/// Headers that choose a reply, and tell nothing of who asks.
const HARMLESS_HEADERS: &str = "host accept accept-encoding accept-language cache-control connection content-type \
    if-modified-since if-none-match if-range pragma range te user-agent";
/// The beginnings of boot arguments whose values are words of the kernel's own.
const HARMLESS_ARGUMENTS: &str = "amd_ cgroup clocksource console cpufreq. earlyprintk elevator hugepage idle init \
    intel_ iommu isolcpus l1tf lockdown lsm mds mitigations mmio_ nohz numa pci pcie_ preempt rcu rdinit reboot retbleed \
    rootfstype slab_ slub_ spec thp_ transparent_hugepage tsc tsx vsyscall zswap.";
const HARMLESS_VALUE: &str = r"^(?i:on|off|y|n|yes|no|true|false|auto|never|always|force|full|none|default|strict|0x[0-9a-f]{1,8}|(?:-?\d{1,7}[kmgt]?[,:-]?)*)$";

/// A regular expression that is compiled when it is first used.
macro_rules! regex {
    ($($part:expr),+) => {{
        static REGEX: std::sync::LazyLock<regex_lite::Regex> =
            std::sync::LazyLock::new(|| regex_lite::Regex::new(&[$($part),+].concat()).expect("a test uses each pattern"));
        &*REGEX
    }};
}
use regex;

fn is_redacted(value: &str) -> bool {
    value.strip_prefix(MARK).is_some_and(|digest| digest.len() == DIGEST_DIGITS)
}

fn has_secret_name(name: &str) -> bool {
    regex!(SECRET_NAME).is_match(name)
}

/// The whole value.
pub fn value(value: &str) -> String {
    match value.is_empty() || is_redacted(value) {
        true => value.into(),
        false => format!("{MARK}{}", &blake3::hash(value.as_bytes()).to_hex()[..DIGEST_DIGITS]),
    }
}

/// A shell command keeps only its program's name, since any argument may be a password. But one
/// stays whole if it has only short words in lower case and small numbers, and none that speaks of a login.
pub fn command(line: &str) -> String {
    let is_simple = |word: &str| regex!(r"^(?:[a-z]{0,10}|\d{1,6}[A-Za-z]{0,3})$").is_match(word);
    let has_login =
        has_secret_name(line) || regex!(r"pass|pw|auth|user|login|key|@|\s-[aupw]").is_match(line);
    if !has_login && line.split(|c: char| !c.is_alphanumeric()).all(is_simple) {
        return line.into();
    }
    let (program, rest) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
    match regex!(r"^[a-z./][\w./+-]*$").is_match(program) {
        true if rest.is_empty() || is_redacted(rest) => line.into(),
        true => format!("{program} {}", value(line)),
        false => value(line),
    }
}

/// A header as `Name: value`.
pub fn header(header: &str) -> String {
    match header.split_once(':') {
        Some((name, _))
            if HARMLESS_HEADERS
                .split_whitespace()
                .any(|known| name.trim().eq_ignore_ascii_case(known)) =>
        {
            header.into()
        }
        Some((name, own)) => format!("{name}: {}", value(own.trim())),
        None => value(header),
    }
}

/// A kernel's command line keeps its names, and the values that are switches, numbers or the kernel's own words.
pub fn boot_arguments(line: &str) -> String {
    let word = |found: &Captures| match found[0].split_once('=') {
        None if regex!(r"^(?:--|[a-z_.-]+(?:_v\d)?)$").is_match(&found[0]) => found[0].to_owned(),
        None => value(&found[0]),
        Some((name, own)) => {
            let is_known =
                HARMLESS_ARGUMENTS.split_whitespace().any(|start| name.starts_with(start));
            let is_harmless =
                !has_secret_name(name) && (is_known || regex!(HARMLESS_VALUE).is_match(own));
            format!("{name}={}", if is_harmless { own.into() } else { value(own) })
        }
    };
    regex!(r#"(?:[^\s"]|"[^"]*"?)+"#).replace_all(line, word).into_owned()
}

/// A URL or a path keeps the names in its query, and the values that are small numbers.
pub fn url(url: &str) -> String {
    let Some((path, query)) = url.split_once('?') else { return url.into() };
    let pair = |pair: &str| match pair.split_once('=') {
        Some((name, own))
            if own.len() <= 4 && own.parse::<u16>().is_ok() && !has_secret_name(name) =>
        {
            pair.into()
        }
        Some((name, own)) => format!("{name}={}", value(own)),
        None => value(pair),
    };
    format!("{path}?{}", Vec::from_iter(query.split('&').map(pair)).join("&"))
}

/// A line of a log keeps only its shape, since it has a visitor's address, and may have a name or a token.
pub fn log_line(line: &[u8]) -> Vec<u8> {
    let masked = |c: char| match c {
        _ if c.is_numeric() => b'0',
        _ if c.is_alphabetic() || !c.is_ascii() => b'x',
        _ => c as u8,
    };
    // Each character keeps its length, so that an offset into the line still holds.
    let of_chunk = |chunk: std::str::Utf8Chunk| {
        let valid =
            chunk.valid().chars().flat_map(|c| std::iter::repeat_n(masked(c), c.len_utf8()));
        Vec::from_iter(valid.chain(chunk.invalid().iter().map(|_| b'x')))
    };
    line.utf8_chunks().flat_map(of_chunk).collect()
}

/// Any text, such as a message or a program's output.
pub fn text(text: &str) -> String {
    type Rule = (&'static [&'static str], fn() -> &'static Regex, fn(&str) -> String);
    // Each has words of which a match has one, since a search for those is many times quicker; a
    // pattern, whose second group may be secret; and the redaction of that.
    const RULES: [Rule; 8] = [
        (
            &["command line", "command_line"],
            || regex!(r"(?m)((?i:command[ _]line)(?::| =) )(.*)$"),
            boot_arguments,
        ),
        (
            &["not know: "],
            || regex!(r"(arguments that it does not know: )([^;\n]*)"),
            boot_arguments,
        ),
        (
            &["append"],
            || regex!(r#"(--(?:old-|new-)?append[ =]['"]|['"]--(?:old-|new-)?append=)([^'"]*)"#),
            boot_arguments,
        ),
        (&["append"], || regex!(r#"(--(?:old-|new-)?append[ =])([^\s'"]+)"#), boot_arguments),
        (&["@"], || regex!(r"(://)([^/\s@]+)(@)"), value),
        (&["?"], || regex!(r#"()(\?[\w.%\[\]-]+=[^\s"'#]*)"#), url),
        (
            &["authorization", "cookie", "x-", "bearer"],
            || {
                regex!(
                    r#"((?i:\bauthorization|\bcookie|\bx-[\w-]*(?:key|token|secret|auth)[\w-]*): *|\bBearer +)([^\s"'][^\n"']*)"#
                )
            },
            value,
        ),
        (&["="], || regex!(r"(", SECRET_NAME, r#"[\w.-]*=['"]?)([^\s"'&;,]+)"#), value),
    ];
    let lower = text.to_lowercase();
    let apply = |text: String, (_, pattern, redact): &Rule| {
        let redacted = |found: &Captures| {
            [&found[1], &redact(&found[2]), found.get(3).map_or("", |after| after.as_str())]
                .concat()
        };
        pattern().replace_all(&text, redacted).into_owned()
    };
    RULES
        .iter()
        .filter(|(words, ..)| words.iter().any(|word| lower.contains(word)))
        .fold(text.into(), apply)
}

/// The redaction of a fact or of an experiment's setting, if its key has one.
fn by_key(key: &str) -> Option<fn(&str) -> String> {
    Some(match key.strip_prefix("guest.").unwrap_or(key) {
        "run" | "command" | "before_trial" | "during_trial" | "switch" => command,
        "append" | "boot arguments" | "kernel.command_line" => boot_arguments,
        "kernel" => remote_kernel,
        path if path.starts_with('/') && has_secret_name(path) => value,
        _ => return None,
    })
}

/// A remote target's kernel is known by its release and boot arguments, or by the command that switches to it.
fn remote_kernel(kernel: &str) -> String {
    match kernel.split_once(" after ") {
        Some((release, switch)) => format!("{release} after {}", command(switch)),
        None => regex!(r#"\S+=(?:"[^"]*"|\S*)"#)
            .replace_all(kernel, |found: &Captures| boot_arguments(&found[0]))
            .into_owned(),
    }
}

/// A benchmark's parameters, a fingerprint or an environment.
pub fn facts(facts: &mut Facts) {
    facts_and_name(facts, String::new());
}

/// The same, and returns a name that may have been made from some of them, as `key=value`.
pub fn facts_and_name(facts: &mut Facts, mut name: String) -> String {
    for (key, value) in facts {
        if let Some(redacted) =
            by_key(key).map(|redact| redact(value)).filter(|redacted| redacted != value)
        {
            name = name.replace(&format!("={value}"), &format!("={redacted}"));
            *value = redacted;
        }
    }
    name
}
