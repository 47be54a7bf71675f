//! Makes a pattern's calls.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use trial::{Context, Result};

use super::Stage;
use super::cgroups::Cgroups;
use super::files::{Files, OwnFile};
use super::meter::Meter;
use super::sockets::Sink;
use crate::scenario::pattern::{Call, Pattern, Role};
use crate::scenario::walk::{Event, FileEvent};
use crate::sys;

/// Runs a pattern once, in one role, and leaves the cost of its counted steps in `meter`.
pub(super) fn run(
    pattern: &Pattern,
    role: Role,
    cache: u64,
    files: &mut Files,
    meter: &mut Meter,
    stage: &Stage,
) -> Result<()> {
    let mut caller = Caller {
        buffer: vec![0; pattern.longest_block() as usize],
        blocking: pattern.makes(Call::Sendfile).then(Sink::blocking).transpose()?,
        nonblocking: pattern
            .makes(Call::SendfileNonblocking)
            .then(Sink::nonblocking)
            .transpose()?,
    };
    let root = stage.cgroup_root.filter(|_| pattern.uses_cgroups());
    let cgroups = root.map(|root| Cgroups::create(root, &pattern.cgroups, cache)).transpose()?;
    pattern.walk(role, cache, |event| {
        stage.check_time()?;
        match event {
            Event::Count => meter.toggle(),
            Event::OnFile(file, event) => {
                operate(event, &mut files.0[file.group][file.index], &mut caller, meter)
            }
            Event::Enter(cgroup) => cgroups.iter().try_for_each(|all| all.enter(cgroup)),
            Event::Reclaim(bytes) => cgroups.iter().try_for_each(|all| all.reclaim(bytes)),
        }
    })
}

fn operate(
    event: FileEvent,
    file: &mut OwnFile,
    caller: &mut Caller,
    meter: &mut Meter,
) -> Result<()> {
    // A mapping takes advice only from the start of a page.
    let paged = |range: Range<u64>| range.start - range.start % sys::page_bytes()..range.end;
    match event {
        FileEvent::Call(call, range) => {
            let length = range.end - range.start;
            caller.call(call, file, range.start, length).context(format_args!("{call} failed"))?;
        }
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
        FileEvent::Mincore => meter.saw_cached(file.cached_bytes()?),
        FileEvent::Close => file.close(),
    }
    Ok(())
}

/// What single calls need. A sink is there if the pattern sends to it.
struct Caller {
    buffer: Vec<u8>,
    blocking: Option<Sink>,
    nonblocking: Option<Sink>,
}

impl Caller {
    fn call(&mut self, call: Call, file: &mut OwnFile, offset: u64, length: u64) -> io::Result<()> {
        let (start, bytes) = (offset as usize, length as usize);
        let mut send = |sink: &Option<Sink>| {
            sink.iter().try_for_each(|sink| sink.send(file.descriptor()?, offset, length))
        };
        match call {
            Call::Sendfile => send(&self.blocking),
            Call::SendfileNonblocking => send(&self.nonblocking),
            Call::Read => {
                let mut descriptor = file.descriptor()?;
                descriptor.seek(SeekFrom::Start(offset))?;
                descriptor.read_exact(&mut self.buffer[..bytes])
            }
            Call::Pread => file.descriptor()?.read_exact_at(&mut self.buffer[..bytes], offset),
            Call::Write => file.descriptor()?.write_all_at(&self.buffer[..bytes], offset),
            Call::Touch => file.mapping().map(|mapping| mapping.touch_within(start..start + bytes)),
        }
    }
}
