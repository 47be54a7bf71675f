//! Takes a pattern's steps. `c/steps.rs` prints the same calls, and a property test holds the two together.

use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use trial::{Context, Result};

use super::Stage;
use super::cgroups::Cgroups;
use super::files::{Files, OwnFile};
use super::meter::Meter;
use super::order::Dice;
use super::sockets::Sink;
use crate::scenario::pattern::{Action, Call, Case, Operation, Role, Selection, Step, Sweep};
use crate::sys;

/// How far a run has got with one group.
struct Progress {
    /// How many of its files have been picked.
    turn: u64,
    /// The file that the enclosing `each` is at.
    current: usize,
    keeps_descriptors: bool,
    dice: Dice,
}

/// One run of a pattern, in one role.
pub(super) struct Interpreter<'a> {
    role: Role,
    cache: u64,
    stage: &'a Stage<'a>,
    files: &'a mut Files,
    progress: Vec<Progress>,
    meter: Meter<'a>,
    caller: Caller,
    cgroups: Option<Cgroups<'a>>,
}

impl<'a> Interpreter<'a> {
    /// The run's count, or `None` if other reads of the disk spoilt it.
    pub(super) fn count(
        Case { pattern, rule, .. }: &Case,
        role: Role,
        cache: u64,
        files: &'a mut Files,
        stage: &'a Stage<'a>,
    ) -> Result<Option<f64>> {
        let progress = |place| {
            let dice = Dice(u64::from(pattern.seed) << 8 | place as u64);
            Progress { turn: 0, current: 0, keeps_descriptors: false, dice }
        };
        let caller = Caller {
            buffer: vec![0; pattern.longest_block() as usize],
            blocking: pattern.makes(Call::Sendfile).then(Sink::blocking).transpose()?,
            nonblocking: pattern
                .makes(Call::SendfileNonblocking)
                .then(Sink::nonblocking)
                .transpose()?,
        };
        let root = stage.cgroup_root.filter(|_| pattern.uses_cgroups());
        let mut run = Self {
            role,
            cache,
            stage,
            files,
            progress: (0..pattern.groups.len()).map(progress).collect(),
            meter: Meter::new(rule.counter, pattern.sends(), stage.gauges),
            caller,
            cgroups: root.map(|root| Cgroups::create(root, &pattern.cgroups, cache)).transpose()?,
        };
        run.take(&pattern.steps, 0)?;
        run.meter.total()
    }

    /// `round` is that of the nearest `repeat`.
    fn take(&mut self, steps: &[Step], round: u64) -> Result<()> {
        self.stage.check_time()?;
        let role = self.role;
        for step in steps.iter().filter(|step| step.is_for(role)) {
            if step.is_counted {
                self.meter.toggle()?;
            }
            self.act(&step.action, round)?;
            if step.is_counted {
                self.meter.toggle()?;
            }
        }
        Ok(())
    }

    fn act(&mut self, action: &Action, round: u64) -> Result<()> {
        match *action {
            Action::Repeat(rounds, ref body) => {
                (0..rounds).try_for_each(|round| self.take(body, round))?;
            }
            Action::Each(selection, ref body) => self.each(selection, body, round)?,
            Action::OnFile(group, operation) => self.operate(group, operation, round)?,
            Action::Keep(group) => self.progress[group].keeps_descriptors = true,
            Action::Reopen(group) => {
                self.progress[group].keeps_descriptors = false;
                self.files.0[group].iter_mut().for_each(OwnFile::close);
            }
            Action::Enter(cgroup) => self.cgroups.iter().try_for_each(|all| all.enter(cgroup))?,
            Action::Reclaim(amount) => {
                self.cgroups.iter().try_for_each(|all| all.reclaim(amount.bytes(self.cache)))?;
            }
        }
        Ok(())
    }

    fn each(&mut self, selection: Selection, body: &[Step], round: u64) -> Result<()> {
        let Selection { group, take, pick } = selection;
        let (count, size) = (self.files.0[group].len() as u64, self.files.0[group][0].size);
        for _ in 0..take.map_or(count, |take| take.files(size, self.cache)) {
            let progress = &mut self.progress[group];
            let file = pick.pick(progress.turn, count, &mut progress.dice) as usize;
            progress.current = file;
            progress.turn += 1;
            self.take(body, round)?;
            if !self.progress[group].keeps_descriptors {
                self.files.0[group][file].close();
            }
        }
        Ok(())
    }

    fn operate(&mut self, group: usize, operation: Operation, round: u64) -> Result<()> {
        let file = &mut self.files.0[group][self.progress[group].current];
        match operation {
            Operation::Sweep(call, sweep) => self.sweep(group, call, sweep, round)?,
            Operation::Fadvise(advice) => sys::fadvise(file.descriptor()?, advice)?,
            Operation::Madvise(advice) => file.mapping()?.advise(advice)?,
            Operation::Evict => file.evict()?,
            Operation::Fsync => file.descriptor()?.sync_all()?,
            Operation::Stat => drop(nix::sys::stat::stat(&file.path).context("stat failed")?),
            Operation::Mincore => self.meter.saw_cached(file.cached_bytes()?),
        }
        Ok(())
    }

    fn sweep(&mut self, group: usize, call: Call, sweep: Sweep, round: u64) -> Result<()> {
        let Progress { current, dice, .. } = &mut self.progress[group];
        let file = &mut self.files.0[group][*current];
        let places = sweep.places(file.size, round, self.cache);
        for turn in 0..places.calls {
            self.stage.check_time()?;
            let offset = places.from + places.stride * sweep.order.pick(turn, places.count, dice);
            let length = sweep.block.min(places.end - offset);
            self.caller.call(call, file, offset, length).context(format_args!("{call} failed"))?;
        }
        Ok(())
    }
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
