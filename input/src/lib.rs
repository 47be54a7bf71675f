//! Reads users' text files, tables and compressed streams, and points at the mistakes in them.

mod choices;
mod compression;
mod mistake;
pub mod sheet;
mod text;

pub use compression::decompressed;
pub use mistake::{point_at, point_in_line, unknown_word};
pub use text::{parse_file, read_bytes, read_text};
