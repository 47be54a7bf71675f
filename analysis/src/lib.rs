//! The result store, and all that is worked out from it: statistics, verdicts and reports.
//!
//! Everything here reads stored trials, so it works the same for every kind of benchmark.

mod bisection;
mod caveats;
mod check;
mod ci;
mod compare;
mod conclusion;
mod counters;
mod csv;
mod doubts;
mod environment;
mod history;
mod import;
mod index;
mod labels;
mod profile;
mod ranking;
mod report;
mod results;
mod scorecard;
mod stats;
mod store;
mod summary;
mod sweep;
mod table;
mod unit;
mod upgrade;
mod wording;

pub use self::csv::{Sample, export};
pub use bisection::{Bisection, Culprit, bisect_counts};
pub use check::{Check, CheckResult, Stability};
pub use ci::{Case, CiReport};
pub use compare::{Comparison, Judgement, Side};
pub use conclusion::Conclusion;
pub use counters::{Correlation, Evidence};
pub use environment::{ChangedSetting, Difference};
pub use history::{Change, History, Outlier, Standing};
pub use import::{Import, ImportOptions, Imported};
pub use profile::{Cost, ProfileDifference};
pub use ranking::Rank;
pub use report::{failed_requests, report, report_of_upgrade};
pub use results::{Counts, INSTRUCTIONS_THRESHOLD, Results, THRESHOLD};
pub use scorecard::{Score, Scorecard};
pub use stats::{Estimate, FEWEST_ROUNDS, Spread, Verdict};
pub use store::{Claim, Label, NewRun, Purpose, Run, RunId, Store};
pub use summary::{Note, Summary, SummaryRow};
pub use sweep::Sweep;
pub use table::Table;
pub use upgrade::{Area, Figure, Measured, Model, Part, Remark, Trials, Upgrade, Weighing};

/// Not a stored metric: the row in a verdict that tells of failed trials.
const FAILED_TRIALS: &str = "failed_trials";
