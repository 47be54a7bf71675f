//! What a release promised still holds: its flags, its JSON keys, and the names in its stores.
//!
//! Each test describes the binary from outside, one promise a line, and fails if a line of a
//! release's listing is missing. "What must not break" in ARCHITECTURE.md says how to record one.

mod flags;
mod going_on;
mod json_keys;
mod json_of_tools;
mod json_of_trials;
mod json_of_verdicts;
mod listing;
mod rig;
mod stored;

pub(crate) use json_keys::assert_keys_kept;
