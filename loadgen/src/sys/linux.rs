use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use mio::net::TcpStream;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use nix::errno::Errno;
use nix::sys::socket::{setsockopt, sockopt};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

pub(crate) const LARGEST_DISCARD: usize = 16 << 20;

pub(crate) const PORT_RANGE_SETTING: &str = "net.ipv4.ip_local_port_range";

/// Wakes a poll loop to the nanosecond. Unlike a poll timeout, it has no timer slack.
pub(crate) struct Timer(TimerFd);

impl Timer {
    pub(crate) fn new(registry: &Registry, token: Token) -> io::Result<Self> {
        let flags = TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC;
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)?;
        registry.register(&mut SourceFd(&timer.as_fd().as_raw_fd()), token, Interest::READABLE)?;
        Ok(Self(timer))
    }

    /// Setting the timer also clears it, so it is never read.
    pub(crate) fn set(&self, delay: Duration) -> io::Result<()> {
        Ok(self.0.set(Expiration::OneShot(delay.into()), TimerSetTimeFlags::empty())?)
    }
}

/// Where bodies go. With `MSG_TRUNC`, TCP drops bytes without writing them, so this buffer is
/// address space and no memory.
pub(crate) struct Sink(Vec<u8>);

impl Sink {
    pub(crate) fn new() -> io::Result<Self> {
        let mut buffer = Vec::new();
        buffer.try_reserve_exact(LARGEST_DISCARD)?;
        Ok(Self(buffer))
    }

    #[inline]
    pub(crate) fn discard(&mut self, stream: &TcpStream, most: usize) -> io::Result<usize> {
        let (buffer, length) = (self.0.as_mut_ptr().cast(), most.min(self.0.capacity()));
        // SAFETY: `buffer` is valid for writes of `length` bytes, and is never read.
        let dropped = unsafe { libc::recv(stream.as_raw_fd(), buffer, length, libc::MSG_TRUNC) };
        Ok(Errno::result(dropped)? as usize)
    }
}

/// A port chosen by `bind` is taken for all destinations, and finding one gets slow as they fill.
pub(crate) fn choose_port_on_connecting(socket: &impl AsFd) -> io::Result<()> {
    Ok(setsockopt(socket, sockopt::IpBindAddressNoPort, &true)?)
}

/// `connect` tries every even port before any odd one, so past 14,000 connections, as under
/// overload, each call scans them all. Since Linux 6.8, a socket with a range of its own is spared
/// that. The widest range leaves the system's in force.
pub(crate) fn draw_on_all_ports(socket: &impl AsRawFd) {
    const IP_LOCAL_PORT_RANGE: libc::c_int = 51;
    let range: u32 = u32::from(u16::MAX) << 16 | 1;
    let (value, length) = (std::ptr::from_ref(&range).cast(), size_of::<u32>() as libc::socklen_t);
    // SAFETY: `value` points to `length` bytes that outlive the call. An older kernel refuses, and
    // is only slower.
    unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::IPPROTO_IP, IP_LOCAL_PORT_RANGE, value, length)
    };
}

/// How long this thread has been ready to run while a CPU did other work. The kernel needs
/// CONFIG_SCHED_INFO to tell.
pub(crate) fn thread_cpu_wait() -> Option<Duration> {
    let schedstat = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    schedstat.split(' ').nth(1)?.parse().ok().map(Duration::from_nanos)
}

/// The error is already the right one.
pub(crate) fn cause_of_failed_send(_: &TcpStream, error: io::Error) -> io::Error {
    error
}

/// For the calling thread, and those that it starts.
pub(crate) fn run_only_when_idle() -> io::Result<()> {
    // SAFETY: `sched_param` is plain data, and all zeros is the priority that this policy takes.
    let priority = unsafe { std::mem::zeroed() };
    // SAFETY: the call only reads `priority`.
    let result = unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &raw const priority) };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}
