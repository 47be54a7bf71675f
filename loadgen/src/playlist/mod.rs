//! Users' own requests: lists of URLs, httperf's files, and access logs.

mod rows;
#[cfg(test)]
mod tests;
mod urls;
mod wsesslog;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use fileset::{AccessLog, Fetch, Logs, Recipe, Visits};
use http::Method;
use percent_encoding::{CONTROLS, percent_encode};
use serde::{Deserialize, Serialize};
use trial::units::{Rate, Span};
use trial::{Error, Result, Understood};

pub use urls::UrlWeights;

use crate::Nanos;

const LARGEST_FILE: u64 = 256 << 20;
/// Eight times what common servers allow.
const LONGEST_URI: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Playlist(pub(crate) Arc<List>);

/// Numbers are places among the calls.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum List {
    Weighted {
        calls: Vec<Call>,
        weights: Vec<f64>,
    },
    InTurn {
        calls: Vec<Call>,
        order: Vec<u32>,
    },
    Sessions {
        calls: Vec<Call>,
        sessions: Vec<Vec<Step>>,
    },
    Log(Visits),
    /// A log's own requests. Its visits' files are calls.
    Paths {
        calls: Vec<Call>,
        visits: Visits,
    },
    /// Parts of a file set's files, in turn and without times.
    Fetches(Vec<Fetch>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) uri: String,
    pub(crate) method: Option<String>,
    pub(crate) body: Option<String>,
}

/// One request of a recorded session.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) call: u32,
    /// After the replies to all before it. `None` goes out together with the one before.
    pub(crate) pause: Option<Nanos>,
}

impl Playlist {
    /// A URL or a path on each line, with a weight after it or not.
    /// `weights` settles what a list may leave in doubt.
    pub fn read_urls(path: &Path, weights: Option<UrlWeights>) -> Result<(Self, Understood)> {
        let (list, understood) =
            input::parse_file(path, LARGEST_FILE, |text| urls::parse(text, weights))?;
        Ok((Self(list.into()), understood))
    }

    /// httperf's `--wsesslog`. `think` is the pause after a burst that names none.
    pub fn of_wsesslog(path: &Path, think: Span) -> Result<Self> {
        let parse = |text: &str| wsesslog::parse(text, crate::nanos(think));
        input::parse_file(path, LARGEST_FILE, parse).map(|list| Self(list.into()))
    }

    /// httperf's `--wlog`: URIs with a NUL after each, asked for in turn.
    pub fn of_wlog(path: &Path) -> Result<Self> {
        let refuse =
            |why: &dyn std::fmt::Display| Error::input(format!("{}, {why}", path.display()));
        let bytes = input::read_bytes(path, LARGEST_FILE)?;
        let (mut calls, mut order) = (Calls::default(), Vec::new());
        let uris =
            bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).split(|&byte| byte == 0);
        for (number, entry) in (1..).zip(uris).filter(|(_, entry)| !entry.trim_ascii().is_empty()) {
            let uri = target(entry.trim_ascii()).map_err(|why| {
                refuse(&format_args!("entry {number}: {why}; a wlog has a NUL after each URI"))
            })?;
            order.push(calls.number(Call { uri, ..Call::default() }));
        }
        if order.is_empty() {
            return Err(refuse(&"which has no URI"));
        }
        Ok(Self(List::InTurn { calls: calls.into_list(), order }.into()))
    }

    /// The order and timing of access logs: on the file set that was made from them, or else with
    /// the paths of their own GETs and HEADs.
    pub fn read_logs(logs: &Logs, recipe: Option<&Recipe>) -> Result<(Self, Understood)> {
        if let Some(recipe) = recipe {
            let (visits, understood) = AccessLog::replay(logs, recipe)?;
            return Ok((Self(List::Log(visits).into()), understood));
        }
        let mut calls = Calls::default();
        let (visits, understood) = AccessLog::requests(logs, |method, uri| {
            let method = (method != "GET").then(|| method.into());
            Some(calls.number(Call { uri: target(uri).ok()?, method, body: None }))
        })?;
        Ok((Self(List::Paths { calls: calls.into_list(), visits }.into()), understood))
    }

    /// These requests of the load's file set, in turn. There must be one.
    pub fn of_fetches(fetches: Vec<Fetch>) -> Self {
        Self(List::Fetches(fetches).into())
    }

    /// How many requests go through it once, if it has an order.
    pub fn requests(&self) -> Option<u64> {
        match &*self.0 {
            List::Weighted { .. } => None,
            List::Fetches(fetches) => Some(fetches.len() as u64),
            List::InTurn { order, .. } => Some(order.len() as u64),
            List::Sessions { sessions, .. } => {
                Some(sessions.iter().map(|steps| steps.len() as u64).sum())
            }
            List::Log(visits) | List::Paths { visits, .. } => Some(visits.files.len() as u64),
        }
    }

    /// A log's mean rate, at which a replay takes as long as the log did.
    pub fn own_rate(&self) -> Option<Rate> {
        let (List::Log(visits) | List::Paths { visits, .. }) = &*self.0 else { return None };
        visits.rate().map(Rate)
    }

    /// The number of different requests, unless they are a file set's.
    pub fn variety(&self) -> Option<usize> {
        self.calls().map(<[Call]>::len)
    }

    pub(crate) fn calls(&self) -> Option<&[Call]> {
        match &*self.0 {
            List::Weighted { calls, .. }
            | List::InTurn { calls, .. }
            | List::Paths { calls, .. }
            | List::Sessions { calls, .. } => Some(calls),
            List::Log(_) | List::Fetches(_) => None,
        }
    }

    pub(crate) fn has_sessions(&self) -> bool {
        matches!(*self.0, List::Sessions { .. })
    }

    pub(crate) fn is_unordered(&self) -> bool {
        self.requests().is_none()
    }
}

/// Numbers each different call once.
#[derive(Default)]
struct Calls(HashMap<Call, u32>);

impl Calls {
    fn number(&mut self, call: Call) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(call).or_insert(next)
    }

    fn into_list(self) -> Vec<Call> {
        let mut numbered = Vec::from_iter(self.0);
        numbered.sort_unstable_by_key(|&(_, number)| number);
        numbered.into_iter().map(|(call, _)| call).collect()
    }
}

/// The path and query, fit for a request line. A host in a file is data, and never gets load.
fn target(url: &[u8]) -> Result<String, String> {
    let shown = || format!("{:.60?}", String::from_utf8_lossy(url));
    if url.len() > LONGEST_URI {
        return Err(format!("{} is longer than the limit of 64 KiB", shown()));
    }
    if url.iter().any(|&byte| byte == b' ' || byte.is_ascii_control()) {
        return Err(format!(
            "{} has a space or a control character; write a space as %20",
            shown()
        ));
    }
    let encoded = percent_encode(url, CONTROLS).to_string();
    let url = encoded.split('#').next().unwrap_or_default();
    match url.split_once("://") {
        _ if url.starts_with('/') => Ok(url.to_owned()),
        Some((scheme, rest)) if ["http", "https"].contains(&scheme.to_lowercase().as_str()) => {
            let rest = &rest[rest.find(['/', '?']).unwrap_or(rest.len())..];
            Ok(format!("/{}", rest.strip_prefix('/').unwrap_or(rest)))
        }
        _ => Err(format!("{} starts with neither / nor http://", shown())),
    }
}

pub(crate) fn check_method(method: &str) -> Result<()> {
    match Method::from_bytes(method.as_bytes()) {
        Ok(method) if method != Method::CONNECT => Ok(()),
        _ => {
            Err(Error::input(format!("{method:.40?} is not a method; write it like HEAD or POST")))
        }
    }
}
