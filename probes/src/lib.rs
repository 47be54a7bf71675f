//! Small direct tests of a kernel. Each yields an ordinary measurement.

mod cache;
mod ops;
mod sys;

pub use cache::{CacheProbe, FINDINGS};
pub use ops::probe_ops;
