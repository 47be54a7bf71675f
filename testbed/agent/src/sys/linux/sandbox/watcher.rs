//! Holds up each system call of a sandbox that names a file, so that the file can be put there first.
//!
//! It uses seccomp's notifications, which came whole with Linux 5.5. Unlike ptrace, they follow
//! children by themselves, and stop for no other call.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::channel;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use trial::{Error, Result};

use crate::spec::sandbox::{Intent, Lookup};

/// How long the watcher takes to notice that it is done.
const POLL_MS: u16 = 20;

#[derive(Clone, Copy)]
enum Kind {
    Always(Intent),
    /// The argument after the path has the flags of `open`.
    Open,
    /// The path is in a socket's address.
    Bind,
}

/// Each call, with the place of its path among its arguments. In the second place, a path is
/// relative to the descriptor before it.
const CALLS: &[(libc::c_long, usize, Kind)] = &[
    (libc::SYS_openat, 1, Kind::Open),
    (libc::SYS_openat2, 1, Kind::Always(Intent::Read)),
    (libc::SYS_newfstatat, 1, Kind::Always(Intent::Look)),
    (libc::SYS_statx, 1, Kind::Always(Intent::Look)),
    (libc::SYS_faccessat, 1, Kind::Always(Intent::Look)),
    (libc::SYS_faccessat2, 1, Kind::Always(Intent::Look)),
    (libc::SYS_readlinkat, 1, Kind::Always(Intent::Look)),
    (libc::SYS_mkdirat, 1, Kind::Always(Intent::Make)),
    (libc::SYS_chdir, 0, Kind::Always(Intent::Look)),
    (libc::SYS_chroot, 0, Kind::Always(Intent::Look)),
    (libc::SYS_execve, 0, Kind::Always(Intent::Run)),
    (libc::SYS_bind, 1, Kind::Bind),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 0, Kind::Open),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, 0, Kind::Always(Intent::Look)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lstat, 0, Kind::Always(Intent::Look)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, 0, Kind::Always(Intent::Look)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_readlink, 0, Kind::Always(Intent::Look)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, 0, Kind::Always(Intent::Make)),
];

/// `start` starts the sandbox at `root`, and `work` uses it and ends it. Meanwhile, `on_lookup` hears
/// of each path that is used in it.
pub fn watch_lookups<T: Send>(
    root: &Path,
    mut on_lookup: impl FnMut(Lookup),
    start: impl FnOnce() -> Result<T> + Send,
    work: impl FnOnce(T) -> Result<()> + Send,
) -> Result<()> {
    let (root, is_done) = (fs_err::metadata(root)?, &AtomicBool::new(false));
    let ((to_watcher, listener), (to_worker, started)) = (channel(), channel());
    let (keep_parent, parent_may_end) = channel::<()>();
    std::thread::scope(|scope| {
        // Only this thread and its children are filtered. It stays, since they die with it.
        scope.spawn(move || {
            let filter = install_filter();
            let is_filtered = filter.is_ok();
            let _ = to_watcher.send(filter);
            let _ = is_filtered.then(|| to_worker.send(start()));
            drop(to_worker);
            let _ = parent_may_end.recv();
        });
        let worker = scope.spawn(move || {
            let outcome = started.recv().map_or(Ok(()), |started| started.and_then(work));
            is_done.store(true, Ordering::Relaxed);
            drop(keep_parent);
            outcome
        });
        let listener = listener.recv().map_err(Error::environment)?;
        let listener = listener.map_err(|error| super::refusal(&format!("seccomp: {error}")))?;
        let mut has_entered = false;
        while !is_done.load(Ordering::Relaxed) {
            let Some(call) = receive(&listener) else { continue };
            let is_inside =
                |own: std::fs::Metadata| (own.dev(), own.ino()) == (root.dev(), root.ino());
            has_entered = has_entered
                || std::fs::metadata(format!("/proc/{}/root", call.pid)).is_ok_and(is_inside);
            has_entered.then(|| lookup_of(&call)).flatten().map(&mut on_lookup);
            let_pass(&listener, &call)
                .map_err(|error| super::refusal(&format!("seccomp needs Linux 5.5: {error}")))?;
        }
        worker.join().map_err(|_| Error::environment("trying the server failed"))?
    })
}

fn install_filter() -> nix::Result<OwnedFd> {
    let step = |code: u32, jump: usize, k| libc::sock_filter {
        code: code as u16,
        jt: jump as u8,
        jf: 0,
        k,
    };
    // The call's number comes first in what a filter is given.
    let mut steps = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for (place, (number, ..)) in CALLS.iter().enumerate() {
        steps.push(step(libc::BPF_JMP | libc::BPF_JEQ, CALLS.len() - place, *number as u32));
    }
    steps.extend(
        [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_USER_NOTIF]
            .map(|verdict| step(libc::BPF_RET, 0, verdict)),
    );
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    nix::sys::prctl::set_no_new_privs()?;
    let (operation, flags) =
        (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    // SAFETY: `program` and its steps outlive the call, which returns a new descriptor.
    unsafe {
        let descriptor =
            Errno::result(libc::syscall(libc::SYS_seccomp, operation, flags, &raw const program))?;
        Ok(OwnedFd::from_raw_fd(descriptor as i32))
    }
}

fn receive(listener: &OwnedFd) -> Option<libc::seccomp_notif> {
    let mut waits = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
    poll(&mut waits, POLL_MS).ok()?;
    waits[0].revents().filter(|events| events.contains(PollFlags::POLLIN))?;
    let request = nix::request_code_readwrite!(b'!', 0, size_of::<libc::seccomp_notif>());
    // SAFETY: the notification is plain data, which the kernel wants zeroed and then fills.
    unsafe {
        let mut call: libc::seccomp_notif = std::mem::zeroed();
        (libc::ioctl(listener.as_raw_fd(), request, &raw mut call) == 0).then_some(call)
    }
}

fn let_pass(listener: &OwnedFd, call: &libc::seccomp_notif) -> nix::Result<()> {
    let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
    let reply = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
    let request = nix::request_code_readwrite!(b'!', 1, size_of::<libc::seccomp_notif_resp>());
    // SAFETY: this request reads one reply and nothing else.
    match Errno::result(unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw const reply) }) {
        // The caller has died, or a signal has interrupted it.
        Ok(_) | Err(Errno::ENOENT) => Ok(()),
        Err(error) => Err(error),
    }
}

fn lookup_of(call: &libc::seccomp_notif) -> Option<Lookup> {
    let &(_, place, kind) =
        CALLS.iter().find(|(number, ..)| *number == libc::c_long::from(call.data.nr))?;
    let (arguments, process) = (call.data.args, PathBuf::from(format!("/proc/{}", call.pid)));
    let mut bytes = [0; libc::PATH_MAX as usize];
    let length =
        File::open(process.join("mem")).ok()?.read_at(&mut bytes, arguments[place]).ok()?;
    let (mut bytes, flags) = (&bytes[..length], arguments[place + 1] as i32);
    let intent = match kind {
        Kind::Always(intent) => intent,
        Kind::Open if flags & libc::O_APPEND != 0 => Intent::Append,
        Kind::Open if flags & (libc::O_CREAT | libc::O_TRUNC) != 0 => Intent::Make,
        Kind::Open => Intent::Read,
        Kind::Bind => {
            bytes = bytes.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes())?;
            Intent::Make
        }
    };
    let named = bytes.split(|&byte| byte == 0).next().filter(|named| !named.is_empty())?;
    let named = Path::new(OsStr::from_bytes(named));
    let base = match (kind, place, arguments[0] as i32) {
        // A server may have changed its root again.
        _ if named.is_absolute() => "root".into(),
        (Kind::Always(_) | Kind::Open, 1, folder @ 0..) => format!("fd/{folder}"),
        _ => "cwd".into(),
    };
    let base = std::fs::read_link(process.join(base)).ok().filter(|base| base.is_absolute())?;
    Some(Lookup { path: base.join(named.strip_prefix("/").unwrap_or(named)), intent })
}
