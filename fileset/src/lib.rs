//! Which files exist and how popular each is; creating, checking and evicting them.
//!
//! A [`Recipe`] determines a [`Catalog`] of files and every byte in them, so a load generator can
//! check a reply, and another machine can make the same set, without a copy of the files.

mod catalog;
mod content;
mod folder;
mod manifest;
mod model;
mod random;
mod residency;
mod sampler;
mod specweb99;
mod sys;

pub use catalog::{Catalog, File, Preset, Recipe, SIZE_CLASSES, size_class};
pub use content::Content;
pub use folder::{Creation, Damage, FileSet, require_space};
pub use manifest::NAME as MANIFEST;
pub use model::{Policy, Replay};
pub use random::Random;
pub use residency::Residency;
pub use sampler::Sampler;
