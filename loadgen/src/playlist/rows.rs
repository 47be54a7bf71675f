//! The rows of a list's results by URL.

use super::{Call, List, Playlist};

/// Each row takes 60 kB on each thread.
const MOST_NAMED: usize = 100;

impl Playlist {
    /// The calls that get a row each, the most frequent first.
    fn named(&self) -> Vec<usize> {
        let mut weights = vec![0.0; self.variety().unwrap_or(0)];
        let mut count = |call: &u32| weights[*call as usize] += 1.0;
        match &*self.0 {
            List::Weighted { weights: given, .. } => weights.clone_from(given),
            List::InTurn { order, .. } => order.iter().for_each(count),
            List::Paths { visits, .. } => visits.files.iter().for_each(count),
            List::Sessions { sessions, .. } => {
                sessions.iter().flatten().for_each(|step| count(&step.call))
            }
            List::Log(_) | List::Fetches(_) => {}
        }
        let mut calls = Vec::from_iter(0..weights.len());
        calls.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
        calls.truncate(MOST_NAMED);
        calls
    }

    /// The row of each call.
    pub(crate) fn rows(&self) -> Vec<u8> {
        let mut rows = vec![MOST_NAMED as u8; self.variety().unwrap_or(0)];
        self.named().into_iter().zip(0..).for_each(|(call, row)| rows[call] = row);
        rows
    }

    pub(crate) fn row_names(&self) -> Vec<String> {
        let calls = self.calls().unwrap_or_default();
        let name = |Call { method, uri, .. }: &Call| {
            let uri = trial::redact::url(uri);
            method.as_ref().map_or(uri.clone(), |method| format!("{method} {uri}"))
        };
        let named = self.named().into_iter().map(|call| name(&calls[call]));
        named.chain(["all others".into()]).collect()
    }
}
