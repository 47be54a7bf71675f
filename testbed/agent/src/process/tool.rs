//! Other programs that coldserve runs to completion.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use nix::sys::signal::Signal;
use trial::{Error, Result};

use super::{Distribution, Process, Tail};
use crate::sys;

/// Enough to download a kernel on a slow line, or to fill a large disk image.
const LONGEST: Duration = Duration::from_secs(2 * 3600);
pub const OUTPUT_BYTES_KEPT: usize = 1 << 20;
/// Debian's name for a program, and what others call it.
const OTHER_NAMES: [(&str, &str); 2] =
    [("apache2", "httpd"), ("qemu-system-x86_64", "/usr/libexec/qemu-kvm")];

/// Looks in PATH, and where administrators' programs are, which ordinary users' PATH leaves out.
pub fn locate(name: &str) -> Option<PathBuf> {
    let others = OTHER_NAMES.iter().filter(|(debians, _)| *debians == name);
    [name].into_iter().chain(others.map(|&(_, other)| other)).find_map(locate_as)
}

fn locate_as(name: &str) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    if name.contains('/') {
        return std::path::absolute(name).ok().filter(is_program);
    }
    let search = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&search).chain(["/usr/sbin", "/sbin"].map(Into::into));
    folders
        .filter(|folder| Path::is_absolute(folder))
        .map(|folder| folder.join(name))
        .find(is_program)
}

pub fn missing(name: &str, package: &str) -> Error {
    missing_on(Distribution::here(), name, package)
}

pub fn missing_on(system: Distribution, name: &str, package: &str) -> Error {
    Error::environment(format!("{name} is not installed; {}", system.remedy(&[package])))
}

/// `package` is Debian's name for the package that has it.
pub fn command(name: &str, package: &str) -> Result<Command> {
    let program = locate(name).ok_or_else(|| missing(name, package))?;
    let mut command = Command::new(program);
    command.env("LC_ALL", "C");
    Ok(command)
}

/// Returns its standard output, or an error with the end of its complaints.
pub fn run(command: Command, stop: &AtomicBool) -> Result<String> {
    run_for_both(command, stop).map(|[output, _]| output)
}

/// Returns its standard error too.
pub fn run_for_both(command: Command, stop: &AtomicBool) -> Result<[String; 2]> {
    let (process, output, name) = start(command)?;
    finish(process, &output, &name, LONGEST, stop)
}

/// Returns how it ended, well or not, and its standard error.
pub fn run_to_its_end(command: Command, stop: &AtomicBool) -> Result<(ExitStatus, String)> {
    let (mut process, _output, name) = start(command)?;
    Ok((await_end(&mut process, &name, LONGEST, stop)?, process.final_errors()))
}

/// Shows `watch` each line of its output as it comes, and returns how it ended.
pub fn run_following(
    mut command: Command,
    stop: &AtomicBool,
    mut watch: impl FnMut(&str) + Send + 'static,
) -> Result<ExitStatus> {
    let name = name_of(&command);
    sys::confine(&mut command, Vec::new(), &[]);
    let (mut process, _, output) = Process::spawn(command)?;
    let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
    let follow = move || lines.for_each(|line| watch(&String::from_utf8_lossy(&line)));
    std::thread::Builder::new().name("output".into()).spawn(follow)?;
    await_end(&mut process, &name, LONGEST, stop)
}

/// Waits for a process to succeed, and returns its output and its errors.
pub fn finish(
    mut process: Process,
    output: &Tail,
    name: &str,
    longest: Duration,
    stop: &AtomicBool,
) -> Result<[String; 2]> {
    match await_end(&mut process, name, longest, stop)?.success() {
        true => Ok([output.final_text(), process.final_errors()]),
        false => Err(Error::environment(format!("{name} {}", process.how_it_ended()))),
    }
}

fn name_of(command: &Command) -> String {
    Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string()
}

/// Returns its output and its name too.
fn start(mut command: Command) -> Result<(Process, Tail, String)> {
    let name = name_of(&command);
    sys::confine(&mut command, Vec::new(), &[]);
    let (process, _, output) = Process::spawn(command)?;
    Ok((process, Tail::follow(output, OUTPUT_BYTES_KEPT)?, name))
}

fn await_end(
    process: &mut Process,
    name: &str,
    longest: Duration,
    stop: &AtomicBool,
) -> Result<ExitStatus> {
    let ended = process.wait_unless(stop, longest);
    process.signal_group(Signal::SIGKILL);
    ended?.ok_or_else(|| {
        Error::environment(format!("{name} did not finish in {} s", longest.as_secs()))
    })
}
