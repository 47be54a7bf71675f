//! The result store, and all that is worked out from it: statistics, verdicts and reports.
//!
//! Everything here reads stored trials, so it works the same for every kind of benchmark.

mod csv;
mod report;
mod results;
mod stats;
mod store;
mod summary;

pub use self::csv::{Sample, export};
pub use report::Report;
pub use results::{Counts, Results};
pub use stats::Estimate;
pub use store::{Label, NewRun, Run, RunId, Store};
pub use summary::{Note, Summary, SummaryRow};
