//! From a `[[target]]` table to its targets.

use std::path::Path;
use std::time::{Duration, Instant};

use agent::spec::{Bases, Digest, Equipment};
use agent::{Stop, sys};
use fileset::Catalog;
use parking_lot::Mutex;
use trial::Result;

use super::lock::Lock;
use super::{Kind, Outline, Target, TargetSettings, freebsd, guest_host, linux, local, remote};
use crate::artifacts::Artifacts;
use crate::guest::{Abilities, Image};

/// What a target must know of the experiment that it serves.
#[derive(Clone)]
pub struct Brief<'a> {
    pub bases: &'a Bases,
    pub catalog: &'a Catalog,
    pub equipment: Equipment,
    /// Whether to go on, with a notice, where a limit cannot be set.
    pub makes_do: bool,
    /// Whether kernels come and go, so that a table's label cannot stand for its only one.
    pub has_many_kernels: bool,
    /// Whether trials only count disk reads, so that guests may have the hardware that is fastest to emulate.
    pub only_counts_reads: bool,
}

impl Brief<'_> {
    /// The file set's folder, under a work folder.
    pub fn file_set_folder(&self) -> String {
        file_set_folder(self.catalog)
    }
}

pub fn file_set_folder(catalog: &Catalog) -> String {
    let kind = catalog.recipe().preset().map_or("own".into(), |preset| preset.to_string());
    format!("filesets/{kind}-{}", Digest::of(catalog.recipe()))
}

/// What guests may have of the machine.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub cores: usize,
    pub memory_bytes: u64,
}

/// The world of a campaign: its targets, its room and its clock.
pub trait Provider: Sync {
    /// Makes one table's targets ready, and checks that they can give what the brief asks.
    fn prepare<'a>(
        &self,
        settings: &TargetSettings,
        brief: &Brief<'a>,
        artifacts: &Artifacts,
    ) -> Result<Vec<Box<dyn Target + 'a>>>;

    fn capacity(&self) -> Capacity;

    /// The time that the campaign has had the machine, which leaves out waits for other coldserves.
    fn elapsed(&self) -> Duration;

    /// Whether no other coldserve is counting.
    fn is_quiet(&self) -> bool;

    /// Waits until that is so, and calls `on_wait` if it has to.
    fn await_quiet(&self, on_wait: &dyn Fn()) -> Result<()>;
}

/// Provides real targets.
pub struct ThisMachine {
    abilities: Abilities,
    lock: Lock,
    /// Moved on by each wait for another coldserve.
    start: Mutex<Instant>,
    stop: Stop,
}

impl ThisMachine {
    /// A campaign that `is_timed` waits for any other such, and then calls `on_wait`.
    pub fn take(is_timed: bool, on_wait: impl FnOnce(), stop: Stop) -> Result<Self> {
        let lock = Lock::take(is_timed, on_wait, stop)?;
        Ok(Self { abilities: Abilities::default(), lock, start: Instant::now().into(), stop })
    }
}

impl Provider for ThisMachine {
    fn capacity(&self) -> Capacity {
        Capacity {
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            memory_bytes: sys::available_bytes().unwrap_or(0),
        }
    }

    fn elapsed(&self) -> Duration {
        self.start.lock().elapsed()
    }

    fn is_quiet(&self) -> bool {
        self.lock.is_quiet()
    }

    fn await_quiet(&self, on_wait: &dyn Fn()) -> Result<()> {
        let since = Instant::now();
        self.lock.await_quiet(on_wait, self.stop)?;
        *self.start.lock() += since.elapsed();
        Ok(())
    }

    fn prepare<'a>(
        &self,
        settings: &TargetSettings,
        brief: &Brief<'a>,
        artifacts: &Artifacts,
    ) -> Result<Vec<Box<dyn Target + 'a>>> {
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
                let guests = linux::prepare(settings, brief, &self.abilities, artifacts)?;
                guests.into_iter().map(|guest| Box::new(guest) as _).collect()
            }
            Kind::Vm => match freebsd::prepare(settings, brief, &self.abilities, artifacts)? {
                Some(guest) => vec![Box::new(guest)],
                None => vec![Box::new(remote::Remote::new(settings, brief, artifacts)?)],
            },
            Kind::Remote => vec![Box::new(remote::Remote::new(settings, brief, artifacts)?)],
        })
    }
}

/// What can be said of one table's targets without starting any.
pub fn outlines(settings: &TargetSettings, bases: &Bases) -> Result<Vec<Outline>> {
    match settings.kind {
        Kind::Local => Ok(vec![local::outline(settings)?]),
        Kind::Vm if settings.image.is_none() => linux::outlines(settings, bases),
        Kind::Vm if settings.is_isolated() => {
            let image = Image::find(settings.image.as_deref().unwrap_or(Path::new("")), bases)?;
            Ok(vec![guest_host::outline(settings, &image.name())])
        }
        Kind::Vm | Kind::Remote => Ok(vec![remote::outline(settings)]),
    }
}
