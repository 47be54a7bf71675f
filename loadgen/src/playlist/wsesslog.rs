//! httperf's session logs.
//!
//! An unindented URI goes out alone. The indented ones under it go out together once its reply is
//! in, and its `think` is the pause after their replies.

use std::iter::Peekable;
use std::str::Chars;

use trial::units::Span;
use trial::{Error, Result};

use super::{Call, Calls, List, Step, check_method, target};
use crate::{Nanos, nanos};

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
