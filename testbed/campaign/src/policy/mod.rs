//! The commands that run trials. Each tells the scheduler which it needs, and judges the results.

pub(crate) mod bisect;
pub(crate) mod explore;
mod precision;
pub(crate) mod run;
pub(crate) mod track;
pub(crate) mod vet;
