//! Takes a pattern's steps.

use std::ops::Range;
use std::thread;

use parking_lot::Mutex;
use trial::{Context, Result};

use super::calls::Caller;
use super::cgroups::Cgroups;
use super::files::{Files, OwnFile};
use super::meter::Meter;
use super::sockets::Sink;
use super::{Deadline, Stage};
use crate::scenario::pattern::{Call, Pattern, Role};
use crate::scenario::walk::{Event, FileEvent, Thread};
use crate::sys::{self, Mapping};

/// What the threads of a run have in common.
struct Run<'a> {
    groups: Vec<Mutex<&'a mut Vec<OwnFile>>>,
    cgroups: Option<Cgroups<'a>>,
    memory: Mutex<Vec<Mapping>>,
    deadline: Deadline<'a>,
}

/// Runs a pattern once, in one role, and leaves the cost of its counted steps in `meter`.
pub(super) fn run(
    pattern: &Pattern,
    role: Role,
    cache: u64,
    files: &mut Files,
    meter: &mut Meter,
    stage: &Stage,
) -> Result<()> {
    let blocking = pattern.makes(Call::Sendfile).then(Sink::blocking).transpose()?;
    let caller = || Caller::new(pattern, blocking.as_ref());
    let mut own = caller()?;
    let mut others = (0..pattern.threads()).map(|_| caller()).collect::<Result<Vec<_>>>()?;
    let root = stage.cgroup_root.filter(|_| pattern.uses_cgroups());
    let run = Run {
        groups: files.0.iter_mut().map(Mutex::new).collect(),
        cgroups: root.map(|root| Cgroups::create(root, &pattern.cgroups, cache)).transpose()?,
        memory: Mutex::default(),
        deadline: stage.deadline,
    };
    pattern.walk(role, cache, &mut |event| match event {
        Event::Count => meter.toggle(),
        Event::Parallel(threads) => run.in_parallel(&threads, &mut others),
        event => run.take(event, &mut own).map(|cached| meter.saw_cached(cached)),
    })
}

impl Run<'_> {
    fn in_parallel(&self, threads: &[Thread], callers: &mut [Caller]) -> Result<()> {
        thread::scope(|scope| {
            let mut running = Vec::new();
            for (thread, caller) in threads.iter().zip(callers) {
                let work = || thread.walk(&mut |event| self.take(event, caller).map(drop));
                let started = thread::Builder::new().spawn_scoped(scope, work);
                running.push(started.context("cannot start a thread")?);
            }
            running.into_iter().try_for_each(|thread| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }

    /// Returns the bytes that the step saw in the cache, if it looked.
    fn take(&self, event: Event, caller: &mut Caller) -> Result<u64> {
        self.deadline.check()?;
        match event {
            Event::OnFile(file, event) => {
                return operate(event, &mut self.groups[file.group].lock()[file.index], caller);
            }
            Event::Enter(cgroup) => self.cgroups.iter().try_for_each(|all| all.enter(cgroup))?,
            Event::Reclaim(bytes) => self.cgroups.iter().try_for_each(|all| all.reclaim(bytes))?,
            Event::Allocate(bytes) => {
                let memory = Mapping::anonymous(bytes as usize).context("cannot allocate")?;
                self.memory.lock().push(memory);
            }
            Event::Release => self.memory.lock().clear(),
            // The parser keeps these out of threads.
            Event::Count | Event::Parallel(_) => {}
        }
        Ok(0)
    }
}

fn operate(event: FileEvent, file: &mut OwnFile, caller: &mut Caller) -> Result<u64> {
    // A mapping takes advice only from the start of a page.
    let paged = |range: Range<u64>| range.start - range.start % sys::page_bytes()..range.end;
    match event {
        FileEvent::Call(call, range) => caller.call(call, file, range)?,
        FileEvent::Fadvise(_, Some(range)) | FileEvent::Madvise(_, Some(range))
            if range.is_empty() => {}
        FileEvent::Fadvise(advice, range) => {
            sys::fadvise(file.descriptor()?, range.map_or(0..0, paged), advice)?
        }
        FileEvent::Madvise(advice, range) => {
            file.mapping()?.advise(range.map_or(0..u64::MAX, paged), advice)?
        }
        FileEvent::Evict => file.evict()?,
        FileEvent::Fsync => file.descriptor()?.sync_all()?,
        FileEvent::Stat => drop(nix::sys::stat::stat(&file.path).context("stat failed")?),
        FileEvent::Mincore => return Ok(file.cached_bytes()?),
        FileEvent::Close => file.close(),
    }
    Ok(0)
}
