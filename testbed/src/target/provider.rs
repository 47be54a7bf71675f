//! From a `[[target]]` table to its targets.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use fileset::Catalog;
use trial::Result;

use super::settings::Kind;
use super::{Outline, Target, TargetSettings, local, queue, remote, vm};
use crate::guest::{Abilities, Artifacts, Image};
use crate::spec::{Bases, Digest, Equipment};

/// What a target must know of the experiment that it serves.
#[derive(Clone)]
pub(crate) struct Brief<'a> {
    pub(crate) bases: &'a Bases,
    pub(crate) catalog: &'a Catalog,
    pub(crate) equipment: Equipment,
    /// Whether to go on, with a notice, where a limit cannot be set.
    pub(crate) makes_do: bool,
    /// Whether kernels come and go, so that a table's label cannot stand for its only one.
    pub(crate) has_many_kernels: bool,
    /// Whether nothing is timed, so that targets need no CPUs of their own.
    pub(crate) only_counts: bool,
}

impl Brief<'_> {
    /// The file set's folder, under a work folder.
    pub(crate) fn file_set_folder(&self) -> String {
        file_set_folder(self.catalog)
    }
}

pub(crate) fn file_set_folder(catalog: &Catalog) -> String {
    let kind = catalog.recipe().preset().map_or("own".into(), |preset| preset.to_string());
    format!("filesets/{kind}-{}", Digest::of(catalog.recipe()))
}

/// Where a campaign gets its targets.
pub(crate) trait Provider {
    /// Makes one table's targets ready, and checks that they can give what the brief asks.
    fn prepare<'s>(
        &self,
        settings: &TargetSettings,
        brief: &Brief<'s>,
        artifacts: &Artifacts<'s>,
    ) -> Result<Vec<Box<dyn Target + 's>>>;
}

/// Provides real targets. No other coldserve measures on this machine until it is dropped.
pub(crate) struct ThisMachine {
    abilities: Abilities,
    _turn: File,
}

impl ThisMachine {
    /// Calls `on_wait` if another coldserve has the machine.
    pub(crate) fn take(on_wait: impl FnOnce(), stop: &AtomicBool) -> Result<Self> {
        Ok(Self { abilities: Abilities::default(), _turn: queue::take_the_machine(on_wait, stop)? })
    }
}

impl Provider for ThisMachine {
    fn prepare<'s>(
        &self,
        settings: &TargetSettings,
        brief: &Brief<'s>,
        artifacts: &Artifacts<'s>,
    ) -> Result<Vec<Box<dyn Target + 's>>> {
        Ok(match settings.kind {
            Kind::Local => {
                let folder = artifacts.root.join(brief.file_set_folder());
                vec![Box::new(local::Local::new(
                    settings,
                    &folder,
                    brief.makes_do,
                    artifacts.stop,
                )?)]
            }
            Kind::Vm if settings.image.is_none() => {
                let guests = vm::prepare(settings, brief, &self.abilities, artifacts)?;
                guests.into_iter().map(|guest| Box::new(guest) as _).collect()
            }
            Kind::Vm => {
                match remote::freebsd::prepare(settings, brief, &self.abilities, artifacts)? {
                    Some(guest) => vec![Box::new(guest)],
                    None => vec![Box::new(remote::Remote::new(settings, brief, artifacts)?)],
                }
            }
            Kind::Remote => vec![Box::new(remote::Remote::new(settings, brief, artifacts)?)],
        })
    }
}

/// What can be said of one table's targets without starting any.
pub(crate) fn outlines(settings: &TargetSettings, bases: &Bases) -> Result<Vec<Outline>> {
    match settings.kind {
        Kind::Local => Ok(vec![local::outline(settings)?]),
        Kind::Vm if settings.image.is_none() => vm::outlines(settings, bases),
        Kind::Vm if settings.needs_takeover() => {
            let image = Image::find(settings.image.as_deref().unwrap_or(Path::new("")), bases)?;
            Ok(vec![vm::outline(settings, &image.name())])
        }
        Kind::Vm | Kind::Remote => Ok(vec![remote::outline(settings)]),
    }
}
