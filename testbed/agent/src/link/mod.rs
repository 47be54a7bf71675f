//! A distant network inside one guest. Both ends use the guest's TCP, and their packets go through a
//! TUN device and a [`Path`].
//!
//! netem would need no code, but it loses whole batches of segments, by a draw for each batch. Two
//! kernels that batch differently would then meet different losses.

mod brake;
mod bulk;
mod packet;
mod path;

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpListener};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use loadgen::Generator;
use nix::time::ClockId;
use trial::{Context, Result};

pub(crate) use brake::Brake;

use crate::spec::{Crossed, Crossing, Traffic};
use crate::sys::{self, network};
use path::Path;

/// A batch of segments, with its headers.
const LARGEST_PACKET: usize = (64 << 10) + 128;
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// Waiting is free, so the last crossing's sockets and the boot's work get ample time to end.
const REST_S: u64 = 3;
/// Each end deals with a packet before the link brings the next, and none waits for the scheduler.
/// Otherwise a tick could change a window, and with it the number of round trips.
const ENDS_RANK: u8 = 2;
const LINK_RANK: u8 = 1;

/// Readies a guest's agent for crossings. Its threads and its servers inherit its priority.
pub(crate) fn prepare() -> Result<Brake> {
    sys::run_before_all_others(ENDS_RANK).context("cannot take a real-time priority")?;
    Brake::new()
}

/// The inner error names the option that the kernel lacks.
pub(crate) fn cross(crossing: &Crossing, stop: &AtomicBool) -> Result<Result<Crossed, String>> {
    let clock = ClockId::CLOCK_MONOTONIC;
    if clock.res().map_or(true, |tick| Duration::from(tick) > Duration::from_micros(1)) {
        return Ok(Err("CONFIG_HIGH_RES_TIMERS".into()));
    }
    let far = Crossing::far_address(crossing.number);
    let device = match network::make_tun(path::near_address(far), crossing.mtu) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Err("CONFIG_TUN".into())),
        device => device.context("cannot make a TUN device")?,
    };
    // TCP's timers ring on the kernel's ticks, so every boot starts at the same point between two.
    let now = Duration::from(clock.now().context("cannot read the clock")?);
    thread::sleep(Duration::from_secs(now.as_secs() + REST_S) - now);
    match &crossing.traffic {
        Traffic::Requests { load, server } => {
            let generator = Generator::new(load)?;
            carry_during(crossing, &device, *server.ip(), || {
                let report = generator.run(stop)?;
                Ok(Crossed { times: report.times, failures: report.failures, ..Crossed::default() })
            })
        }
        Traffic::Bulk(transfer) => {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let address = SocketAddr::V4(SocketAddrV4::new(far, listener.local_addr()?.port()));
            carry_during(crossing, &device, Ipv4Addr::LOCALHOST, || {
                Ok(Crossed {
                    times: vec![bulk::time(*transfer, listener, address)?],
                    ..Crossed::default()
                })
            })
        }
    }
    .map(Ok)
}

fn carry_during(
    crossing: &Crossing,
    device: &File,
    server: Ipv4Addr,
    work: impl FnOnce() -> Result<Crossed>,
) -> Result<Crossed> {
    let (mut path, has_ended) = (Path::new(crossing, server), AtomicBool::new(false));
    let start = Instant::now();
    let crossed = thread::scope(|scope| {
        let carrier =
            thread::Builder::new().spawn_scoped(scope, || carry(device, &mut path, &has_ended))?;
        let crossed = work();
        // The connections get time to close.
        thread::sleep(2 * crossing.network.rtt.0);
        has_ended.store(true, Ordering::Relaxed);
        let carried = carrier.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        carried.context("the link failed").and(crossed)
    })?;
    Ok(Crossed { retransmissions: path.retransmissions, took: start.elapsed(), ..crossed })
}

fn carry(mut device: &File, path: &mut Path, has_ended: &AtomicBool) -> io::Result<()> {
    sys::run_before_all_others(LINK_RANK)?;
    let (start, mut buffer) = (Instant::now(), vec![0; LARGEST_PACKET]);
    while !has_ended.load(Ordering::Relaxed) {
        match device.read(&mut buffer) {
            Ok(length) => path.send(&buffer[..length], start.elapsed()),
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            Err(_) => match path.take_arrived(start.elapsed()) {
                Some(packet) => device.write_all(&packet)?,
                None => {
                    let next = path.next_arrival().map(|at| at.saturating_sub(start.elapsed()));
                    network::await_packet(device, next.unwrap_or(LONGEST_WAIT))?;
                }
            },
        }
    }
    Ok(())
}
