//! Making targets ready for trials: their kernels, their files and their labels.

use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use agent::spec::server::Server;
use analysis::Label;
use fileset::FileSet;
use machines::kernel::KernelChoice;
use machines::{Devices, Target, TargetSettings};
use trial::Result;

use super::{Context, Scheduler, labels};
use crate::bench;

const BUILD_NOTE_INTERVAL: Duration = Duration::from_secs(20);

pub(crate) struct Labelled<'a> {
    pub(super) target: Box<dyn Target + 'a>,
    pub(crate) label: Label,
    /// The place of its `[[target]]` among those that were added together.
    pub(crate) table: usize,
}

impl<'a> Scheduler<'a> {
    /// Makes the tables' targets ready, and returns their places among the subjects.
    pub(crate) fn add(&mut self, tables: &[TargetSettings]) -> Result<Vec<usize>> {
        let Context { experiment, provider, session } = self.context;
        let (mut targets, mut their_tables) = (Vec::new(), Vec::new());
        if self.subjects.is_empty() {
            self.note("preparing the targets");
        }
        let tables = self.with_disks_sized(tables)?;
        for (table, settings) in tables.iter().enumerate() {
            if let Some(KernelChoice::Git(source)) = &settings.kernel {
                let name = settings.label.as_ref().unwrap_or(&source.git);
                self.note(format!("building {name} from source, unless that was done before"));
            }
            let prepare = || provider.prepare(settings, &self.brief, &self.artifacts);
            targets.extend(self.showing_builds(prepare)?);
            their_tables.resize(targets.len(), table);
        }
        // Images are compared on the same devices, so if one lacks virtio, the others do without.
        if targets.iter().any(|target| target.identity().devices == Some(Devices::Ide)) {
            for (target, &table) in targets.iter_mut().zip(&their_tables) {
                let mut settings = tables[table].clone();
                if target.identity().devices == Some(Devices::Virtio) && settings.devices.is_none()
                {
                    settings.devices = Some(Devices::Ide);
                    *target = provider.prepare(&settings, &self.brief, &self.artifacts)?.remove(0);
                }
            }
        }
        for bench in experiment.planned_benches() {
            for target in &targets {
                bench::check_needs(&*bench, self.brief.catalog, target.outline())?;
            }
        }
        let identities: Vec<_> = targets.iter().map(|target| target.identity()).collect();
        let mut taken = self.store()?.labels()?;
        taken.extend(self.subjects.iter().map(|subject| subject.label.clone()));
        let claim = |name: &str| {
            let claim = self.store()?.claim_label(name)?;
            Ok(claim.map(|claim| self.claims.borrow_mut().push(claim)).is_some())
        };
        let labels = labels::choose(&identities, session.label.as_deref(), &taken, claim)?;
        for shortfall in identities.iter().flat_map(|identity| &identity.shortfalls) {
            if !self.shortfalls.contains(shortfall) {
                self.note(&shortfall.1);
                self.shortfalls.push(shortfall.clone());
            }
        }
        let first = self.subjects.len();
        for ((mut target, label), table) in targets.into_iter().zip(labels).zip(their_tables) {
            self.install(&mut *target)?;
            self.subjects.push(Labelled { target, label, table });
        }
        if !std::mem::replace(&mut self.are_servers_checked, true) {
            self.check_servers()?;
        }
        Ok((first..self.subjects.len()).collect())
    }

    /// Tells how far a kernel's build has got, for as long as `work` has one under way.
    fn showing_builds<T>(&self, work: impl FnOnce() -> T) -> T {
        let (session, compiled) = (self.context.session, &self.artifacts.files_compiled);
        let ((working, ended), start) = (mpsc::channel::<()>(), Instant::now());
        compiled.store(0, Ordering::Relaxed);
        let show = move || {
            while ended.recv_timeout(BUILD_NOTE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if let files @ 1.. = compiled.load(Ordering::Relaxed) {
                    session
                        .note(format!("compiled {files} files in {} s", start.elapsed().as_secs()));
                }
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(show);
            let _working = working;
            work()
        })
    }

    /// A table's targets, for trials that are not stored.
    pub(crate) fn ready(&mut self, table: &TargetSettings) -> Result<Vec<Box<dyn Target + 'a>>> {
        let mut targets = self.context.provider.prepare(table, &self.brief, &self.artifacts)?;
        targets.iter_mut().try_for_each(|target| self.install(&mut **target))?;
        Ok(targets)
    }

    /// Gives a target the file set, which is made for the first that needs it here.
    fn install(&mut self, target: &mut dyn Target) -> Result<()> {
        if self.files.is_none() && target.needs_files_here() {
            let folder = self.artifacts.root.join(self.brief.file_set_folder());
            // A coldserve that only counts may be making the same set.
            let _lock = self.artifacts.lock(folder.parent().unwrap_or(&folder))?;
            if !folder.exists() {
                self.note(format!("making the file set in {}", folder.display()));
            }
            FileSet::create(&folder, self.brief.catalog.recipe(), self.artifacts.stop)?;
            self.files = Some(FileSet::open(&folder)?);
        }
        self.files.as_ref().map_or(Ok(()), |files| target.install(files, &self.artifacts))
    }

    /// A target that takes a reboot to reach is left to its first trial, which checks the same.
    fn check_servers(&self) -> Result<()> {
        let workload = &self.context.experiment.workload;
        if !workload.servers.iter().any(Server::is_worth_checking) {
            return Ok(());
        }
        self.note("checking the servers");
        let near =
            (0..self.subjects.len()).filter(|&one| !self.subjects[one].target.is_slow_to_reach());
        near.into_iter().try_for_each(|subject| workload.check_servers(self.take_turn(subject)?))
    }

    /// Begins the subject's turn, unless it was the last to be measured.
    pub(super) fn take_turn(&self, subject: usize) -> Result<&dyn Target> {
        let target = &*self.subjects[subject].target;
        if self.turn.replace(Some(subject)) != Some(subject) {
            agent::wait::check_stop(self.artifacts.stop)?;
            target.begin_turn()?;
        }
        Ok(target)
    }
}
