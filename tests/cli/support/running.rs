use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Printed;
use super::process::{arguments, children};

const PATIENCE: Duration = Duration::from_secs(600);

#[track_caller]
pub(crate) fn wait_until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(start.elapsed() < PATIENCE, "waited in vain");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub(crate) fn wait_until_gone(processes: &[Pid]) {
    wait_until(|| processes.iter().all(|&id| arguments(id).is_empty()).then_some(()));
}

/// A process that is killed when the test ends.
pub(crate) struct Running {
    child: Child,
    errors: Receiver<String>,
}

impl Running {
    pub(crate) fn start(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (lines, (sender, errors)) =
            (BufReader::new(child.stderr.take().unwrap()).lines(), channel());
        std::thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { child, errors }
    }

    #[track_caller]
    pub(crate) fn wait_for_line(&mut self, words: &str) -> String {
        let mut seen = String::new();
        loop {
            match self.errors.recv_timeout(PATIENCE) {
                Ok(line) if line.contains(words) => return line,
                Ok(line) => seen += &line,
                Err(error) => panic!("no {words:?} in {seen:?}: {error}"),
            }
        }
    }

    pub(crate) fn id(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(self.id(), signal).unwrap();
    }

    /// It and all its descendants, parents first.
    pub(crate) fn family(&self) -> Vec<Pid> {
        let (mut family, mut next) = (vec![self.id()], 0);
        while let Some(&parent) = family.get(next) {
            family.extend(children(parent));
            next += 1;
        }
        family
    }

    /// Waits for a descendant with `word` among its arguments, and returns it with its ancestors.
    #[track_caller]
    pub(crate) fn wait_for_descendant(&self, word: &str) -> Vec<Pid> {
        fn search(process: Pid, word: &str) -> Option<Vec<Pid>> {
            if arguments(process).iter().any(|argument| argument == word) {
                return Some(vec![process]);
            }
            let mut line = children(process).into_iter().find_map(|child| search(child, word))?;
            line.push(process);
            Some(line)
        }
        wait_until(|| search(self.id(), word))
    }

    #[track_caller]
    pub(crate) fn finish(mut self, codes: &[i32]) -> Printed {
        let mut stdout = Vec::new();
        self.child.stdout.take().unwrap().read_to_end(&mut stdout).unwrap();
        let status = self.child.wait().unwrap();
        let stderr = self.errors.iter().collect::<Vec<_>>().join("\n").into_bytes();
        Printed::expecting(Output { status, stdout, stderr }, codes)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
