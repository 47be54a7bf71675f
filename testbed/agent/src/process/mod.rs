//! A child process that is spoken to through pipes, and does not outlive its owner.

mod distribution;
mod tether;
pub mod tool;

use std::collections::VecDeque;
use std::io::{self, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;
use trial::{Context, Error, Result};

pub use distribution::Distribution;
pub use tether::{Scratch, Tether};

use crate::sys;
use crate::wait::{check_stop, poll_until};

/// How long a child has to end by itself, and then to die once killed.
const GRACE: Duration = Duration::from_secs(15);
/// A guest's console comes this way, and one report of the kernel's can take 10 KiB.
pub const ERROR_BYTES_KEPT: usize = 64 << 10;
const ERROR_LINES_TOLD: usize = 5;

pub type Spawned = (Process, ChildStdin, ChildStdout);

pub fn own_program() -> Result<PathBuf> {
    let path = std::env::current_exe().context("cannot find coldserve's own program")?;
    // A rebuild or an upgrade may have replaced the file in the middle of a run.
    Ok(if path.exists() { path } else { sys::running_program() })
}

/// The command that starts an agent on this machine.
pub fn agent_command() -> Result<Command> {
    let mut command = Command::new(own_program()?);
    command.arg("agent");
    Ok(command)
}

pub struct Process {
    child: Child,
    errors: Tail,
}

impl Process {
    pub fn spawn(mut command: Command) -> Result<Spawned> {
        // In a group of its own, it is spared the terminal's Ctrl-C and is shut down in order.
        command.process_group(0);
        Self::start(command)
    }

    /// For a confined child that other threads may come to own. Linux kills one when the thread that
    /// forked it ends, so it is forked by a thread that lasts as long as this process.
    pub fn spawn_lasting(command: Command) -> Result<Spawned> {
        static PARENT: LazyLock<Sender<(Command, Sender<Result<Spawned>>)>> = LazyLock::new(|| {
            let (sender, orders) = channel::<(Command, Sender<_>)>();
            // Without the thread, every order goes unanswered, which is reported below.
            let _ = thread::Builder::new().name("parent".into()).spawn(|| {
                orders
                    .into_iter()
                    .for_each(|(command, reply)| _ = reply.send(Process::spawn(command)));
            });
            sender
        });
        let (reply, spawned) = channel();
        drop(PARENT.send((command, reply)));
        spawned.recv().context("cannot start a thread")?
    }

    /// Linux's autogroups share a CPU out by session. In one with the generator, an overloaded
    /// server's thousand threads would leave it a thousandth.
    pub fn spawn_in_session(mut command: Command) -> Result<Spawned> {
        sys::start_session(&mut command);
        Self::start(command)
    }

    fn start(mut command: Command) -> Result<Spawned> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .context(format_args!("cannot start {}", command.get_program().display()))?;
        let (Some(input), Some(output), Some(errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Error::environment("a child process has no pipes"));
        };
        Ok((Self { child, errors: Tail::follow(errors, ERROR_BYTES_KEPT)? }, input, output))
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn kill(&mut self) {
        // It fails only if the process has already ended.
        let _ = self.child.kill();
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once it has been waited for, its id may be another's.
        if self.wait(Duration::ZERO).is_none() {
            let _ = kill(Pid::from_raw(self.id() as i32), signal);
        }
    }

    /// Signals the process and its own children.
    pub fn signal_group(&self, signal: Signal) {
        // It fails only if the whole group has already ended.
        let _ = killpg(Pid::from_raw(self.id() as i32), signal);
    }

    pub fn wait(&mut self, longest: Duration) -> Option<ExitStatus> {
        poll_until(longest, || self.child.try_wait().ok().flatten())
    }

    /// As `wait`, but it gives up when asked to stop.
    pub fn wait_unless(
        &mut self,
        stop: &AtomicBool,
        longest: Duration,
    ) -> Result<Option<ExitStatus>> {
        poll_until(longest, || check_stop(stop).map(|()| self.wait(Duration::ZERO)).transpose())
            .transpose()
    }

    /// Completes "the server …", once its output has closed.
    pub fn how_it_ended(&mut self) -> String {
        let how = match self.wait(GRACE).map(|status| (status.code(), status.signal())) {
            Some((Some(code), _)) => format!("exited with status {code}"),
            Some((_, Some(signal))) => format!(
                "was killed by {}",
                Signal::try_from(signal).map_or("a signal", Signal::as_str)
            ),
            _ => "stopped answering".into(),
        };
        let errors = self.final_errors();
        let lines: Vec<_> = errors.trim().lines().collect();
        match &lines[lines.len().saturating_sub(ERROR_LINES_TOLD)..] {
            [] => how,
            last => format!("{how}: {}", last.join("; ")),
        }
    }

    pub fn errors_so_far(&self) -> String {
        self.errors.text()
    }

    /// The end of its standard error, once it has ended.
    pub fn final_errors(&self) -> String {
        self.errors.final_text()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.wait(GRACE).is_none() {
            self.kill();
            self.wait(GRACE);
        }
    }
}

/// The end of a stream, kept in bounded memory.
pub struct Tail {
    bytes: Arc<Mutex<VecDeque<u8>>>,
    reader: JoinHandle<()>,
}

impl Tail {
    pub fn follow(mut stream: impl Read + Send + 'static, most: usize) -> io::Result<Self> {
        let bytes = Arc::new(Mutex::new(VecDeque::new()));
        let shared = Arc::clone(&bytes);
        let reader = thread::Builder::new().name("tail".into()).spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(length @ 1..) = stream.read(&mut piece) {
                let mut bytes = shared.lock();
                bytes.extend(&piece[..length]);
                let excess = bytes.len().saturating_sub(most);
                bytes.drain(..excess);
            }
        })?;
        Ok(Self { bytes, reader })
    }

    /// The text, after a moment for the stream's last bytes to arrive.
    pub fn final_text(&self) -> String {
        poll_until(Duration::from_secs(1), || self.reader.is_finished().then_some(()));
        self.text()
    }

    pub fn text(&self) -> String {
        let mut bytes = self.bytes.lock();
        String::from_utf8_lossy(bytes.make_contiguous())
            .replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "")
    }
}
