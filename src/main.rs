//! The `coldserve` command: parses arguments, calls the libraries, prints, and picks the exit code.

mod commands;
#[cfg(test)]
mod examples;
mod output;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use clap::Parser;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use trial::{ErrorKind, Result};

use commands::{Command, Exit};

/// Shows what a kernel does to a web server whose files don't fit in memory.
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

const EXIT_CODES: &str = "Exit codes: 0 measured and fine; 1 a regression, a finding or an invalid measurement; \
                          2 bad usage or input; 3 the environment failed; 4 cannot tell; 130 interrupted.";

fn main() -> ExitCode {
    machines::run_if_guest_init();
    let command = Arguments::parse().command;
    agent::sys::make_room_for_descriptors();
    let code = match command.run() {
        Ok(Exit::Fine) => 0,
        Ok(Exit::Finding) => 1,
        Ok(Exit::CannotTell) => 4,
        Err(error) => {
            output::tell(format_args!("coldserve: {error}"));
            match error.kind() {
                ErrorKind::Input => 2,
                ErrorKind::Interrupted => 130,
                _ => 3,
            }
        }
    };
    ExitCode::from(code)
}

/// A flag that Ctrl-C sets, for the commands that have something to finish or undo first.
fn stop_flag() -> Result<&'static Arc<AtomicBool>> {
    let stop = &*Box::leak(Box::new(Arc::new(AtomicBool::new(false))));
    for signal in [SIGINT, SIGTERM] {
        flag::register(signal, Arc::clone(stop))?;
    }
    Ok(stop)
}
