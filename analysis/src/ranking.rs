//! Labels from best to worst, as a sweep of settings needs them.

use serde::Serialize;
use trial::units::Share;
use trial::{ErrorKind, Result};

use crate::index::Index;
use crate::table::or_dash;
use crate::{Comparison, Conclusion, Results, Store, Table, row};

#[derive(Clone, Debug, Serialize)]
pub struct Rank {
    pub label: String,
    /// Over all headline metrics, where the best has 1. `None` if some trials gave no figure.
    pub index: Option<f64>,
    /// What `compare` concludes from the best to this label; `None` for the best.
    pub against_best: Option<Conclusion>,
}

impl Rank {
    pub fn all_of(store: &Store, all: &[Results], threshold: Option<Share>) -> Result<Vec<Self>> {
        // A baseline that failed would leave no label an index.
        let baseline = all.iter().rev().max_by_key(|results| results.counts().valid);
        let index = baseline.map(|baseline| Index::new(baseline, all));
        let mut indexed = Vec::from_iter(
            all.iter().map(|one| (one, index.as_ref().and_then(|index| index.of(one)))),
        );
        indexed.sort_by(|(_, a), (_, b)| b.unwrap_or(0.0).total_cmp(&a.unwrap_or(0.0)));
        let Some(&(best, top)) = indexed.first() else { return Ok(Vec::new()) };
        let rank = |&(results, index): &(&Results, Option<f64>)| {
            let against_best = match Comparison::new(store, best, results, threshold) {
                _ if std::ptr::eq(results, best) => None,
                Err(error) if error.kind() == ErrorKind::Input => Some(Conclusion::CannotTell),
                comparison => Some(comparison?.conclusion),
            };
            Ok(Self {
                label: results.label.clone(),
                index: index.zip(top).map(|(own, top)| own / top),
                against_best,
            })
        };
        indexed.iter().map(rank).collect()
    }

    pub fn table(ranks: &[Self]) -> Table {
        let cells = |(place, rank): (usize, &Self)| {
            let verdict = match rank.against_best {
                None if rank.index.is_none() => "nothing could be ranked",
                None => "the best",
                Some(Conclusion::Regression) => "worse than the best",
                Some(Conclusion::NoChange) => "level with the best",
                Some(Conclusion::Improvement) => "better in some results",
                Some(_) => "not told apart from the best",
            };
            row![
                place + 1,
                rank.label,
                verdict,
                or_dash(rank.index.map(|index| format!("{index:.3}")))
            ]
        };
        Table::new(
            row!["rank", "label", "verdict", "index"],
            3,
            ranks.iter().enumerate().map(cells),
        )
    }
}
