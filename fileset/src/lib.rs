//! Which files exist and how popular each is; creating, checking and evicting them.
//!
//! A [`Recipe`] determines a [`Catalog`] of files and every byte in them, so a load generator can
//! check a reply, and another machine can make the same set, without a copy of the files.

mod access_log;
mod catalog;
mod content;
mod design;
mod folder;
mod lru;
mod manifest;
mod model;
mod random;
mod recipe;
mod residency;
mod sampler;
mod scaled;
mod sequence;
mod sys;
mod url;

pub use access_log::{AccessLog, Logs, Visits};
pub use catalog::{Catalog, File, SIZE_CLASSES, size_class};
pub use content::Content;
pub use design::{Design, Survey};
pub use folder::{Creation, Damage, FileSet, require_space};
pub use lru::{Fetch, Misses, lru_misses};
pub use manifest::NAME as MANIFEST;
pub use model::{Policy, Replay};
pub use random::Random;
pub use recipe::{Contents, Favour, Lines, Popularity, Preset, Recipe, Sizes};
pub use residency::Residency;
pub use sampler::Sampler;
pub use scaled::Scale;
pub use sequence::Sequence;
pub use sys::drop_from_cache;
pub use url::Url;
