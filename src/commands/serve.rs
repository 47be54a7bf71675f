use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::json;
use server_variants::{Arch, SendMethod, Server, Variant};
use trial::units::Size;
use trial::{Error, Result};

use super::{Exit, one_of};
use crate::output::{Format, tell};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  coldserve serve files --arch thread --send sendfile-blocking --listen 127.0.0.1:8080"
)]
pub(crate) struct Arguments {
    /// The folder to serve
    dir: PathBuf,
    #[arg(long, default_value_t, value_parser = one_of::<Arch>())]
    arch: Arch,
    #[arg(long, default_value_t, value_parser = one_of::<SendMethod>())]
    send: SendMethod,
    /// An address and port, or a port alone for loopback; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,
    /// Event loops [default: 1, or 16 with blocking sendfile]
    #[arg(long, value_name = "N")]
    workers: Option<usize>,
    /// Descriptors kept open between requests; 0 opens each file anew [default: 1000]
    #[arg(long, value_name = "N")]
    open_files: Option<usize>,
    /// Each connection's send buffer [default: tuned by the kernel]
    #[arg(long, value_name = "BYTES")]
    socket_buffer: Option<Size>,
    /// Answer to an agent on standard input and output
    #[arg(long, hide = true)]
    supervised: bool,
    #[command(flatten)]
    format: Format,
}

fn address(text: &str) -> Result<SocketAddr> {
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(text);
    let on_loopback = port.parse().map(|port: u16| ([127, 0, 0, 1], port).into());
    on_loopback
        .or(text.parse())
        .map_err(|_| Error::input("write it like 8080, 127.0.0.1:8080 or [::1]:8080"))
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let mut variant = Variant::new(arguments.arch, arguments.send);
    variant.workers = arguments.workers;
    variant.open_files = arguments.open_files;
    variant.socket_buffer = arguments.socket_buffer;
    if arguments.supervised {
        testbed::supervise(&Server::start(&arguments.dir, arguments.listen, &variant)?)?;
        return Ok(Exit::Fine);
    }

    let stop = crate::stop_flag()?;
    let server = Server::start(&arguments.dir, arguments.listen, &variant)?;
    tell(format_args!(
        "serving {} on http://{}/ ({}, {})",
        arguments.dir.display(),
        server.address(),
        variant.arch,
        variant.send
    ));
    while !stop.load(Ordering::Relaxed) {
        server.stats()?;
        std::thread::sleep(Duration::from_millis(100));
    }
    let stats = server.stats()?;
    arguments.format.print(&json!({ "address": server.address(), "stats": stats }), || {
        format!(
            "{} requests, {} sendfile calls, {} short sends",
            stats.requests, stats.sendfile_calls, stats.short_sends
        )
    })?;
    Err(Error::interrupted())
}
