//! The HTTP core: bytes to requests, and replies to bytes. It owns no socket, file or clock.

mod reply;
mod request;

pub(crate) use reply::{Head, Status};
pub(crate) use request::{Afterwards, LONGEST_HEAD, Request, parse};
