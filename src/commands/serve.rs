use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use analysis::{Table, row};
use serde_json::json;
use server_variants::{Advice, Arch, Listeners, SendMethod, Server, Tls, Variant};
use strum::VariantArray;
use trial::units::Size;
use trial::{Error, Result};

use super::{Exit, one_of};
use crate::output::{Format, table, tell};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  coldserve serve --list
  coldserve serve files --arch thread --send sendfile-blocking --listen 127.0.0.1:8080
  coldserve serve files --tls kernel --certificate cert.pem --key key.pem --listen 8443")]
pub(crate) struct Arguments {
    /// The folder to serve
    #[arg(required_unless_present = "list")]
    dir: Option<PathBuf>,
    /// Print which architectures go with which send methods
    #[arg(long, conflicts_with = "dir")]
    list: bool,
    #[arg(long, default_value_t, value_parser = one_of::<Arch>())]
    arch: Arch,
    /// [default: sendfile-nonblocking, or read-write where there is no other]
    #[arg(long, value_parser = one_of::<SendMethod>())]
    send: Option<SendMethod>,
    /// An address and port, or a port alone for loopback; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,
    /// Loops, processes, writers or helpers [default: 1; 16 for symped or blocking loops; 32 in a pool]
    #[arg(long, value_name = "N")]
    workers: Option<usize>,
    /// Threads of staged that read requests [default: 1]
    #[arg(long, value_name = "N")]
    readers: Option<usize>,
    /// A listening socket for each worker, or one for all [default: each; shared for symped]
    #[arg(long, value_parser = one_of::<Listeners>())]
    listeners: Option<Listeners>,
    /// Accept no more while this many are open [default: no cap]
    #[arg(long, value_name = "N")]
    connections: Option<usize>,
    /// Connections that a loop accepts in one turn [default: 64]
    #[arg(long, value_name = "N")]
    accept_batch: Option<usize>,
    /// Connections that may wait to be accepted [default: the kernel's limit]
    #[arg(long, value_name = "N")]
    backlog: Option<u16>,
    /// Descriptors kept open between requests; 0 opens each file anew [default: 1000]
    #[arg(long, value_name = "N")]
    open_files: Option<usize>,
    /// Each connection's send buffer [default: tuned by the kernel]
    #[arg(long, value_name = "BYTES")]
    socket_buffer: Option<Size>,
    /// Read-ahead advice for each file [default: normal]
    #[arg(long, value_parser = one_of::<Advice>())]
    advice: Option<Advice>,
    /// On FreeBSD, what sendfile reads ahead [default: its own guess]
    #[arg(long, value_name = "BYTES")]
    read_ahead: Option<Size>,
    /// Who seals the records; in user space, that turns sendfile into read-write
    #[arg(long, default_value_t, value_parser = one_of::<Tls>())]
    tls: Tls,
    /// With --tls: a certificate chain, in PEM [default: one that it signs itself]
    #[arg(long, value_name = "FILE", requires = "key")]
    certificate: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "certificate")]
    key: Option<PathBuf>,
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

impl Arguments {
    fn variant(&self) -> Variant {
        let send = self.tls.turns(self.send.unwrap_or(self.arch.usual_send()));
        let mut variant = Variant::new(self.arch, send);
        (variant.workers, variant.readers, variant.listeners) =
            (self.workers, self.readers, self.listeners);
        (variant.connections, variant.accept_batch, variant.backlog) =
            (self.connections, self.accept_batch, self.backlog);
        (variant.open_files, variant.socket_buffer, variant.advice) =
            (self.open_files, self.socket_buffer, self.advice);
        (variant.read_ahead, variant.tls) = (self.read_ahead, self.tls);
        variant
    }
}

fn list(format: Format) -> Result<Exit> {
    let pairs = || {
        Arch::VARIANTS
            .iter()
            .flat_map(|&arch| SendMethod::VARIANTS.iter().map(move |&send| (arch, send)))
    };
    let document = pairs().map(|(arch, send)| {
        json!({ "arch": arch, "send": send, "valid": arch.refuses_here(send).is_none(), "reason": arch.refuses_here(send) })
    });
    format.print(&json!({ "pairs": document.collect::<Vec<_>>() }), || {
        let header = SendMethod::VARIANTS.iter().map(ToString::to_string).collect();
        let row = |&arch: &Arch| {
            let cells = SendMethod::VARIANTS
                .iter()
                .map(|&send| arch.refuses_here(send).map_or("yes", |_| "–").to_owned());
            [row![arch], cells.collect()].concat()
        };
        let reasons = pairs().filter_map(|(arch, send)| {
            Some(format!("{arch} with {send}: {}\n", arch.refuses_here(send)?))
        });
        let grid = Table::new([row!["arch"], header].concat(), 5, Arch::VARIANTS.iter().map(row));
        format!("{}\n{}", table(&grid), reasons.collect::<String>())
    })?;
    Ok(Exit::Fine)
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let (Some(dir), variant) = (&arguments.dir, arguments.variant()) else {
        return list(arguments.format);
    };
    let start = || match arguments.certificate.as_ref().zip(arguments.key.as_ref()) {
        Some((certificate, key)) => {
            Server::start_with_certificate(dir, arguments.listen, &variant, certificate, key)
        }
        None => Server::start(dir, arguments.listen, &variant),
    };
    if arguments.supervised {
        agent::supervise(&start()?)?;
        return Ok(Exit::Fine);
    }

    let stop = crate::stop_flag()?;
    let server = start()?;
    tell(format_args!(
        "serving {} on {}://{}/ ({}, {})",
        dir.display(),
        if variant.tls.is_off() { "http" } else { "https" },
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
            "{} requests, {} sendfile calls, {} short sends, {} descriptor hits, {} ms blocked",
            stats.requests,
            stats.sendfile_calls,
            stats.short_sends,
            stats.descriptor_hits,
            stats.blocked_us / 1000
        )
    })?;
    Err(Error::interrupted())
}
