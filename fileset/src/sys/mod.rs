//! What differs by operating system.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod linux;

#[cfg(target_os = "linux")]
pub(crate) use linux::{drop_from_cache, release_sent_pages, residency, sync_file_system};
