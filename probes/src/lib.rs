//! Small direct tests of a kernel. Each yields an ordinary measurement.

mod cache;
mod file_need;
mod gauges;
mod ops;
mod scenario;
mod sys;

pub use cache::{CacheProbe, FINDINGS};
pub use file_need::FileNeed;
pub use gauges::Gauges;
pub use ops::{probe_ops, probe_ops_within};
/// What the testbed explores with. It is no part of the public interface, and may change.
pub use scenario::search;
pub use scenario::{Outcome, Scenario, Stage};
