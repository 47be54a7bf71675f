//! Small direct tests of a kernel. Each yields an ordinary measurement.

mod cache;
mod file_need;
mod gauges;
mod mappings;
mod ops;
mod profiler;
mod scenario;
mod sys;

pub use cache::{CacheProbe, FINDINGS};
pub use file_need::FileNeed;
pub use gauges::Gauges;
pub use mappings::MappingsProbe;
pub use ops::probe_ops;
pub use profiler::{Profiler, Sample};
pub use scenario::{Counting, Outcome, Scenario, Stage, search};
