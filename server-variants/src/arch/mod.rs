//! The architectures: which thread drives a connection, and when.

pub(crate) mod event;
pub(crate) mod thread;
