//! httperf's session logs, read and written.
//!
//! An unindented URI goes out alone. The indented ones under it go out together once its reply is
//! in, and its `think` is the pause after their replies.

use std::io::Write;
use std::iter::Peekable;
use std::str::Chars;

use trial::units::Span;
use trial::{Error, Result, Warning, codes};

use super::{Call, Calls, List, Step, target};
use crate::engine::Workload;
use crate::requests::check_method;
use crate::schedule::{Schedule, Share};
use crate::{Load, Nanos, nanos};

/// httperf's own limits, from its source: it stops at more sessions or another method, and takes
/// the rest of a longer line for a new one.
const HTTPERF_SESSIONS: u64 = 1000;
const HTTPERF_LINE_BYTES: usize = 9998;
const HTTPERF_METHODS: [&str; 7] = ["DELETE", "GET", "HEAD", "OPTIONS", "POST", "PUT", "TRACE"];

struct Reader<'a> {
    rest: Peekable<Chars<'a>>,
    line: u64,
}

pub(super) fn parse(text: &str, usual_think: Nanos) -> Result<List> {
    let (mut calls, mut sessions, mut steps) = (Calls::default(), Vec::new(), Vec::<Step>::new());
    let mut reader = Reader { rest: text.chars().peekable(), line: 0 };
    let (mut think, mut follows_leader) = (0, false);
    while let Some(&first) = reader.rest.peek() {
        reader.line += 1;
        if first == '#' {
            reader.rest.find(|&c| c == '\n');
            continue;
        }
        let line = reader.line;
        let refuse = |why: &dyn std::fmt::Display| Error::input(format!("line {line}: {why}"));
        let Some((call, own_think)) = reader.request().map_err(|why| refuse(&why))? else {
            sessions.extend(Some(std::mem::take(&mut steps)).filter(|steps| !steps.is_empty()));
            continue;
        };
        let leads = !first.is_whitespace() || steps.is_empty();
        let pause = match (leads, follows_leader) {
            (true, _) if !steps.is_empty() => Some(think),
            (true, _) | (_, true) => Some(0),
            _ => None,
        };
        think = own_think.unwrap_or(if leads { usual_think } else { think });
        follows_leader = leads;
        steps.push(Step { call: calls.number(call), pause });
    }
    sessions.extend(Some(steps).filter(|steps| !steps.is_empty()));
    if sessions.is_empty() {
        return Err(Error::input("which has no session; write one URI on each line"));
    }
    Ok(List::Sessions { calls: calls.into_list(), sessions })
}

impl Reader<'_> {
    /// Reads to the end of a line. `None` if it is blank.
    fn request(&mut self) -> Result<Option<(Call, Option<Nanos>)>, String> {
        let Some(uri) = self.word(None) else { return Ok(None) };
        let (mut call, mut think) =
            (Call { uri: target(uri.as_bytes())?, ..Call::default() }, None);
        while let Some(key) = self.word(Some('=')) {
            let value = self.rest.next_if_eq(&'=').map(|_| self.value()).transpose()?;
            match (key.as_str(), value) {
                ("think", Some(time)) => {
                    think = Some(nanos(time.parse::<Span>().map_err(|e| e.to_string())?))
                }
                ("method", Some(method)) => {
                    check_method(&method).map_err(|error| error.to_string())?;
                    call.method = Some(method);
                }
                ("contents", Some(body)) => call.body = Some(body),
                _ => return Err(format!("{key:.40?} is none of think=, method= and contents=")),
            }
        }
        Ok(Some((call, think)))
    }

    /// `None` at the end of the line, which it passes.
    fn word(&mut self, end: Option<char>) -> Option<String> {
        while self.rest.next_if(|&c| c != '\n' && (c.is_whitespace() || c == '\u{1a}')).is_some() {}
        let first = self.rest.next().filter(|&c| c != '\n')?;
        let others =
            std::iter::from_fn(|| self.rest.next_if(|&c| !c.is_whitespace() && Some(c) != end));
        Some(std::iter::once(first).chain(others).collect())
    }

    fn value(&mut self) -> Result<String, String> {
        let (quote, mut value) = (self.rest.next_if(|c| matches!(c, '"' | '\'')), String::new());
        while let Some(c) =
            self.rest.next_if(|&c| c != '\n' && (quote.is_some() || !c.is_whitespace()))
        {
            value.push(match c {
                '\\' => self.escaped(),
                c if Some(c) == quote => return Ok(value),
                c => c,
            });
        }
        quote.map_or(Ok(value), |quote| Err(format!("a {quote} is never closed")))
    }

    fn escaped(&mut self) -> char {
        match self.rest.next().unwrap_or('\\') {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            c => {
                self.line += u64::from(c == '\n');
                c
            }
        }
    }
}

/// Writes the sessions that `load` would start, and returns how many.
///
/// The format has no pause before a burst of several, so there the first request goes ahead alone.
pub fn write_wsesslog(load: &Load, out: impl Write) -> Result<u64> {
    Ok(write_wsesslog_with_doubts(load, out)?.0)
}

/// It also warns of what httperf would refuse in the file.
pub fn write_wsesslog_with_doubts(load: &Load, mut out: impl Write) -> Result<(u64, Vec<Warning>)> {
    if load.count.is_none() && load.rate.is_none() {
        return Err(Error::input(
            "give a count, or a rate and a duration, to say how much to write",
        ));
    }
    let Workload { script, requests, .. } =
        &Workload::new(&Load { http2: false, streams: None, ..load.clone() })?;
    let (mut sessions, mut longest, mut odd_method) = (0, 0, None);
    for session in Schedule::new(load, script, Share::WHOLE).filter(|session| session.id >= 0) {
        let mut bursts = script.bursts(session).peekable();
        while let Some(burst) = bursts.next() {
            for request in burst.next..burst.burst_end {
                let ask = script.ask(session.id, request);
                if ask.range.is_some() {
                    return Err(Error::input(
                        "a wsesslog cannot ask for ranges, and this workload does",
                    ));
                }
                let leads = request == burst.next;
                let mut bytes = Vec::new();
                requests.write(ask, &mut bytes);
                let (method, line) = line_for(&bytes)?;
                let think =
                    bursts.peek().filter(|_| leads).map(|next| (next.due - burst.due) as f64 / 1e9);
                let think = think.map_or(String::new(), |seconds| format!(" think={seconds}"));
                let line = format!("{}{line}{think}", if leads { "" } else { "\t" });
                writeln!(out, "{line}")?;
                longest = longest.max(line.len());
                if !HTTPERF_METHODS.contains(&method) {
                    odd_method = Some(method.to_owned());
                }
            }
        }
        writeln!(out)?;
        sessions += 1;
    }
    out.flush()?;
    Ok((sessions, httperfs_objections(sessions, longest, odd_method)))
}

fn httperfs_objections(
    sessions: u64,
    longest_line: usize,
    odd_method: Option<String>,
) -> Vec<Warning> {
    let objections = [
        (sessions > HTTPERF_SESSIONS).then(|| {
            let message = format!("httperf refuses over {HTTPERF_SESSIONS} sessions, and the file has {sessions}");
            (message, "write fewer, since httperf goes through them as often as it needs")
        }),
        (longest_line > HTTPERF_LINE_BYTES).then(|| {
            let message = format!("httperf misreads a line of over {HTTPERF_LINE_BYTES} bytes, and one has {longest_line}");
            (message, "use a shorter URL or body")
        }),
        odd_method.map(|method| (format!("httperf refuses the method {method}"), "use another")),
    ];
    let warning = |(message, remedy)| Warning::new(codes::TOO_MUCH_FOR_HTTPERF, message, remedy);
    objections.into_iter().flatten().map(warning).collect()
}

/// The request's method, and its line.
fn line_for(request: &[u8]) -> Result<(&str, String)> {
    let text = str::from_utf8(request).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| Error::input("a wsesslog can hold only bodies that are text"))?;
    let (head, body) = text.split_once("\r\n\r\n").unwrap_or((text, ""));
    let mut words = head.split(' ');
    let (method, mut line) =
        (words.next().unwrap_or_default(), words.next().unwrap_or_default().to_owned());
    if method != "GET" {
        line += &format!(" method={method}");
    }
    if !body.is_empty() {
        let escapes = [("\\", "\\\\"), ("\"", "\\\""), ("\n", "\\n"), ("\r", "\\r"), ("\t", "\\t")];
        let body = escapes
            .iter()
            .fold(body.to_owned(), |body, (plain, escape)| body.replace(plain, escape));
        line += &format!(" contents=\"{body}\"");
    }
    Ok((method, line))
}
