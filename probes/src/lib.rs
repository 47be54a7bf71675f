//! Small direct tests of a kernel. Each yields an ordinary measurement.

mod cache;
mod file_need;
mod ops;
mod sys;

pub use cache::{CacheProbe, FINDINGS};
pub use file_need::FileNeed;
pub use ops::probe_ops;
