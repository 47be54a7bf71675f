//! The cost of a kernel's core operations: LEBench's set (Ren and others, SOSP 2019), four calls
//! that vendors' patches have slowed tenfold, and loopback TCP.

mod timer;

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::select::{FdSet, select};
use socket2::SockRef;
use trial::units::rounded_size;
use trial::{Better, Measurement, Metric, Result, Warning, codes};

use crate::sys::{self, Mapping};
use timer::Timer;

const PAGE: usize = 4096;
const PAGE_COUNTS: [usize; 4] = [1, 10, 1000, 10_000];
const FORK_PAGES: [usize; 3] = [0, 6000, 12_000];
const MESSAGE_BYTES: [usize; 2] = [1, 96_000];
const DESCRIPTOR_COUNTS: [usize; 2] = [10, 1000];
const STREAM_BYTES: usize = 64 << 10;
/// Pages are held in a file, and in the buffer that it is read into.
const COPIES: usize = 2;
/// For sockets' buffers, page tables and the kernel's reserve.
const SPARE_BYTES: u64 = 16 << 20;

/// The caller must be pinned to one CPU, so that a switch is a switch and not a wake-up elsewhere.
/// Sizes that would take more than `room` bytes of memory are left out; all need about 100 MiB.
/// `folder` is any that can be entered and opened. With `counts`, the clock counts instructions.
pub fn probe_ops(room: u64, folder: &Path, counts: bool, stop: &AtomicBool) -> Result<Measurement> {
    let most_pages =
        (room.saturating_sub(SPARE_BYTES) / PAGE as u64).try_into().unwrap_or(usize::MAX);
    let mut timer = Timer::new(counts, stop);
    timer.time("getpid", || Ok(nix::unistd::getpid()))?;
    // What `perf bench syscall` times.
    timer.time("getppid", || Ok(nix::unistd::getppid()))?;
    // Through the vDSO where there is one, as programs call it.
    timer.time("gettimeofday", sys::gettimeofday)?;
    timer.time("uname", || Ok(nix::sys::utsname::uname()?))?;
    timer.time("chdir", || std::env::set_current_dir(folder))?;
    timer.time_prepared("open", 256, || Ok(()), |()| File::open(folder))?;
    tasks(&mut timer, most_pages)?;
    memory(&mut timer, most_pages)?;
    messages(&mut timer)?;
    readiness(&mut timer)?;
    loopback(&mut timer)?;
    if most_pages < COPIES * PAGE_COUNTS[3] {
        timer.measurement.warn(Warning::new(
            codes::TOO_LITTLE_MEMORY,
            format!(
                "only {} of memory was free, so the largest sizes were left out",
                rounded_size(room)
            ),
            "give the system 256 MiB or more",
        ));
    }
    Ok(timer.finish())
}

/// Times sending a byte to a thread that sends it back.
fn round_trip(
    timer: &mut Timer,
    name: &str,
    near: (impl Read, impl Write),
    far: (impl Read + Send, impl Write + Send),
) -> Result<f64> {
    thread::scope(|scope| {
        let ((mut from_far, mut to_far), (mut from_near, mut to_near)) = (near, far);
        scope.spawn(move || {
            let mut byte = [0];
            while from_near.read_exact(&mut byte).and_then(|()| to_near.write_all(&byte)).is_ok() {}
        });
        timer.time(name, || to_far.write_all(&[0]).and_then(|()| from_far.read_exact(&mut [0])))
    })
}

fn tasks(timer: &mut Timer, most_pages: usize) -> Result<()> {
    let ((from_far, to_near), (from_near, to_far)) = (io::pipe()?, io::pipe()?);
    let both_ways = round_trip(timer, "pipe_round_trip", (from_far, to_far), (from_near, to_near))?;
    timer.record("context_switch", both_ways / 2.0, false);
    timer.time("thread_create", || {
        thread::Builder::new().spawn(|| ()).map(|thread| thread.join())
    })?;
    for pages in FORK_PAGES.into_iter().filter(|&pages| pages <= most_pages) {
        let _touched = (pages > 0).then(|| Mapping::written(pages * PAGE)).transpose()?;
        timer.time(&format!("fork_{pages}_pages"), sys::fork_and_wait)?;
    }
    Ok(())
}

/// On a file in memory, so that no disk or file system of the host's takes part.
fn memory(timer: &mut Timer, most_pages: usize) -> Result<()> {
    for pages in PAGE_COUNTS.into_iter().filter(|&pages| COPIES * pages <= most_pages) {
        let (file, mut bytes) = (sys::memory_file(pages * PAGE)?, vec![1; pages * PAGE]);
        let map = || Mapping::of(&file, pages * PAGE);
        let touched = || map().inspect(Mapping::touch);
        let most = (1000 / pages).clamp(1, 256);
        timer.time(&format!("write_{pages}_pages"), || file.write_all_at(&bytes, 0))?;
        timer.time(&format!("read_{pages}_pages"), || file.read_exact_at(&mut bytes, 0))?;
        timer.time_prepared(&format!("mmap_{pages}_pages"), 256, || Ok(()), |()| map())?;
        if pages > sys::PAGES_MAPPED_AT_ONCE {
            timer.time_prepared(&format!("page_fault_{pages}_pages"), most, map, |mapping| {
                mapping.touch();
                Ok(mapping)
            })?;
        }
        timer.time_prepared(&format!("munmap_{pages}_pages"), most, touched, |mapping| {
            drop(mapping);
            Ok(())
        })?;
    }
    Ok(())
}

fn messages(timer: &mut Timer) -> Result<()> {
    for length in MESSAGE_BYTES {
        let (message, mut buffer) = (vec![1; length], vec![0; length]);
        let pair = || {
            let (near, far) = UnixStream::pair()?;
            // Linux bounds a message by the sender's buffer, and FreeBSD by the receiver's too.
            SockRef::from(&near).set_send_buffer_size(2 * length.max(PAGE))?;
            SockRef::from(&far).set_recv_buffer_size(2 * length.max(PAGE))?;
            // A buffer that is too small is then an error, not a wait for ever.
            near.set_nonblocking(true).map(|()| (near, far))
        };
        let send = |(mut near, far): (UnixStream, UnixStream)| {
            near.write_all(&message).map(|()| (near, far))
        };
        timer.time_prepared(&format!("send_{length}_bytes"), 64, pair, send)?;
        timer.time_prepared(
            &format!("recv_{length}_bytes"),
            64,
            || pair().and_then(send),
            |(near, mut far)| far.read_exact(&mut buffer).map(|()| (near, far)),
        )?;
    }
    Ok(())
}

/// Every descriptor is ready, as in LEBench.
fn readiness(timer: &mut Timer) -> Result<()> {
    for count in DESCRIPTOR_COUNTS {
        let sockets = (0..count)
            .map(|_| std::os::unix::net::UnixDatagram::unbound())
            .collect::<io::Result<Vec<_>>>()?;
        let mut polled: Vec<_> =
            sockets.iter().map(|socket| PollFd::new(socket.as_fd(), PollFlags::POLLOUT)).collect();
        timer.time(&format!("poll_{count}"), || Ok(poll(&mut polled, PollTimeout::ZERO)?))?;
        if sockets.iter().all(|socket| (socket.as_raw_fd() as usize) < libc::FD_SETSIZE) {
            let mut set = FdSet::new();
            sockets.iter().for_each(|socket| set.insert(socket.as_fd()));
            let highest = sockets.iter().map(|socket| socket.as_raw_fd() + 1).max();
            timer.time(&format!("select_{count}"), || {
                Ok(select(highest, None, &mut set.clone(), None, None)?)
            })?;
        }
        let mut epoll = sys::LevelPoll::of(&sockets)?;
        timer.time(&format!("{}_{count}", sys::LevelPoll::NAME), || epoll.wait())?;
    }
    Ok(())
}

fn connected() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let near = TcpStream::connect_timeout(&listener.local_addr()?, Duration::from_secs(10))?;
    let far = listener.accept()?.0;
    near.set_nodelay(true).and(far.set_nodelay(true)).map(|()| (near, far))
}

fn loopback(timer: &mut Timer) -> Result<()> {
    let (near, far) = connected()?;
    round_trip(timer, "tcp_round_trip", (near.try_clone()?, near), (far.try_clone()?, far))?;

    // Many buffers' worth at a time, or a sample might only fill one.
    const PIECES: usize = 128;
    let (near, mut far) = connected()?;
    let nanoseconds = thread::scope(|scope| {
        scope.spawn(move || {
            let mut buffer = vec![0; STREAM_BYTES];
            while let Ok(1..) = far.read(&mut buffer) {}
        });
        let (mut near, piece) = (near, vec![1; STREAM_BYTES]);
        timer.time("tcp_send_8_mib", || (0..PIECES).try_for_each(|_| near.write_all(&piece)))
    })?;
    let megabits = (PIECES * STREAM_BYTES * 8) as f64 / nanoseconds * 1e3;
    if !timer.counts {
        let throughput = Metric::explaining(megabits, "Mbit/s", Better::Higher);
        timer.measurement.record("tcp_throughput_mbps", throughput);
    }
    Ok(())
}
