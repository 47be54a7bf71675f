//! Walks a load's schedule without sending anything.

use std::io::Write;

use fileset::Fetch;
use trial::{Error, Result, Warning, codes};

use crate::Load;
use crate::schedule::{Schedule, Share};
use crate::script::Ask;
use crate::workload::Workload;

/// httperf's own limits, from its source: it stops at more sessions or another method, and takes
/// the rest of a longer line for a new one.
const HTTPERF_SESSIONS: u64 = 1000;
const HTTPERF_LINE_BYTES: usize = 9998;
const HTTPERF_METHODS: [&str; 7] = ["DELETE", "GET", "HEAD", "OPTIONS", "POST", "PUT", "TRACE"];

/// Visits the requests that `load` makes if every reply is instant, until `visit` returns false.
/// It gets what each asks of the file set, if anything.
pub fn requested_files(load: &Load, mut visit: impl FnMut(Option<Fetch>) -> bool) -> Result<()> {
    let Workload { script, requests, catalog, .. } = &Workload::for_planning(load)?;
    let is_listed = load.playlist.as_ref().is_some_and(|list| list.calls().is_some());
    let file = |ask: Ask| match is_listed {
        true => requests.get(ask).file.map(|(file, size)| (file as usize, size)),
        false => catalog.as_ref().map(|catalog| (ask.request, catalog.sizes()[ask.request])),
    };
    Schedule::new(load, script, Share::WHOLE)
        .flat_map(|session| script.bursts(session).take_while(|burst| burst.due < load.end()))
        .flat_map(|burst| {
            (burst.next..burst.burst_end).map(move |position| script.ask(burst.id, position))
        })
        .all(|ask| visit(file(ask).map(|(file, size)| ask.fetch(file, size))));
    Ok(())
}

/// The first `count` requests for the load's file set, with so many sessions taking turns.
pub fn interleaved_requests(load: &Load, sessions: usize, count: usize) -> Result<Vec<Fetch>> {
    let Workload { script, catalog, .. } = &Workload::for_planning(load)?;
    let sizes = catalog.as_ref().ok_or_else(|| Error::input("give a file set"))?.sizes();
    let mut upcoming = (0..).map(|id| (id, 0..script.session(id, 0).length));
    let mut open = Vec::from_iter(upcoming.by_ref().take(sessions));
    let fetches = (0..sessions).cycle().take(count).filter_map(|turn| {
        if open[turn].1.is_empty() {
            open[turn] = upcoming.next()?;
        }
        let (id, positions) = &mut open[turn];
        let ask = script.ask(*id, positions.next()?);
        Some(ask.fetch(ask.request, sizes[ask.request]))
    });
    Ok(fetches.collect())
}

/// Writes the sessions that `load` would start, and returns how many, with warnings of what httperf
/// would refuse in the file.
///
/// The format has no pause before a burst of several, so there the first request goes ahead alone.
pub fn write_wsesslog(load: &Load, mut out: impl Write) -> Result<(u64, Vec<Warning>)> {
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

#[cfg(test)]
mod tests {
    use trial::units::{Rate, Span};

    use super::*;
    use crate::playlist::{Call, List};
    use crate::{Playlist, Sessions};

    #[test]
    fn a_written_session_log_reads_back() {
        let (file, body) = (tempfile::NamedTempFile::new().unwrap(), "\"a\\b\"\r\n");
        let load = Load {
            sessions: Some(Sessions::default()),
            count: Some(100),
            rate: Some(Rate(50.0)),
            body: Some(body.into()),
            ..Load::new("http://server/a?b")
        };
        let (written, _) = write_wsesslog(&load, &file).unwrap();
        let list = Playlist::of_wsesslog(file.path(), Span::from_millis(0)).unwrap();
        let List::Sessions { calls, sessions } = &*list.0 else { panic!() };
        let post =
            Call { uri: "/a?b".into(), method: Some("POST".into()), body: Some(body.into()) };
        assert_eq!((&calls[..], list.requests()), (&[post][..], Some(100)));
        assert_eq!((sessions.len() as u64, sessions[0][1].pause), (written, Some(343_000_000)));
    }
}
