//! A private network between the generator and one guest. It lives in a namespace of its own, so
//! the host's devices and routes are untouched, and it ends with its last process.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::socket::SockaddrIn;
use nix::sys::stat::Mode;
use nix::unistd::{getegid, geteuid};
use trial::{Context, Result};

use crate::spec::guest_layout::TAP;

const HOST_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
/// Each session takes a port, and holds it for a minute after it ends unless it may be reused.
const PORT_SETTINGS: [(&str, &str); 2] =
    [("tcp_tw_reuse", "1"), ("ip_local_port_range", "1024 65535")];

/// Settings that keep users from a namespace: each with the value that does, and one that does not.
const BANS: [(&str, &str, &str); 3] = [
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "1000"),
];

/// The setting that makes [`isolate`] fail for this user, with the remedy. The error itself says
/// only that permission was denied.
pub(crate) fn ban_on_user_namespaces() -> Option<String> {
    let sysctl = |name: &str| super::read(format!("/proc/sys/{}", name.replace('.', "/")));
    ban_in(sysctl).filter(|_| !geteuid().is_root())
}

fn ban_in(sysctl: impl Fn(&str) -> Option<String>) -> Option<String> {
    let is_set = |(name, banning, _): &(&str, &str, &str)| sysctl(name).as_deref() == Some(banning);
    let (name, banning, allowing) = BANS.into_iter().find(is_set)?;
    Some(format!(
        "{name} is {banning}, which denies user namespaces; run as root, or `sudo sysctl {name}={allowing}`"
    ))
}

/// Starts the child in a new network namespace; inside a new user namespace if that takes one.
pub(crate) fn isolate(command: &mut Command) {
    let (users, groups) = (format!("0 {} 1", geteuid()), format!("0 {} 1", getegid()));
    let write = |path: &CStr, text: &str| {
        File::from(open(path, OFlag::O_WRONLY, Mode::empty())?).write_all(text.as_bytes())
    };
    let enter = move || {
        if unshare(CloneFlags::CLONE_NEWNET).is_ok() {
            return Ok(());
        }
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)?;
        // Only root of the namespace keeps its capabilities through exec.
        write(c"/proc/self/setgroups", "deny")?;
        write(c"/proc/self/gid_map", &groups)?;
        write(c"/proc/self/uid_map", &users)
    };
    // SAFETY: between fork and exec, `enter` makes only system calls and allocates nothing.
    unsafe { command.pre_exec(enter) };
}

/// Starts the child in the namespaces that [`isolate`] gave to the process `owner`.
pub(crate) fn join(command: &mut Command, owner: u32) -> io::Result<()> {
    // SAFETY: between fork and exec, an entrance makes only system calls and allocates nothing.
    unsafe { command.pre_exec(entrance(owner)?) };
    Ok(())
}

/// Moves this process there. It must have one thread.
pub(crate) fn enter(owner: u32) -> io::Result<()> {
    entrance(owner)?()
}

fn entrance(owner: u32) -> io::Result<impl Fn() -> io::Result<()>> {
    let mut namespaces = Vec::new();
    for kind in ["user", "net"] {
        let Ok(own) = std::fs::metadata(format!("/proc/self/ns/{kind}")) else { continue };
        let theirs = fs_err::File::open(format!("/proc/{owner}/ns/{kind}"))?.into_file();
        if theirs.metadata()?.ino() != own.ino() {
            namespaces.push(theirs);
        }
    }
    Ok(move || {
        Ok(namespaces.iter().try_for_each(|namespace| setns(namespace, CloneFlags::empty()))?)
    })
}

/// For a process that [`isolate`] started.
pub(crate) fn make_tap() -> Result<()> {
    let tun = fs_err::File::options().read(true).write(true).open("/dev/net/tun")?;
    let mut request = interface(TAP);
    request.ifr_ifru.ifru_flags = (libc::IFF_TAP | libc::IFF_NO_PI) as libc::c_short;
    control(&tun, libc::TUNSETIFF, &mut request).context("cannot make a tap device")?;
    // SAFETY: this request takes its argument by value. It lets the device outlive `tun`, for QEMU.
    Errno::result(unsafe { libc::ioctl(tun.as_raw_fd(), libc::TUNSETPERSIST, 1) })
        .context("cannot keep the tap device")?;
    bring_up(TAP, HOST_ADDRESS).context("cannot bring up the tap device")?;
    bring_up("lo", Ipv4Addr::LOCALHOST).context("cannot bring up loopback")?;
    spare_ports();
    Ok(())
}

/// These settings belong to the caller's network namespace. Without them, running out of ports
/// comes sooner, and is reported.
pub(super) fn spare_ports() {
    for (name, value) in PORT_SETTINGS {
        let _ = std::fs::write(format!("/proc/sys/net/ipv4/{name}"), value);
    }
}

/// The address's class gives the netmask.
pub(super) fn bring_up(name: &str, address: Ipv4Addr) -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    let mut request = interface(name);
    let address: libc::sockaddr_in = *SockaddrIn::from(SocketAddrV4::new(address, 0)).as_ref();
    // SAFETY: both are 16 bytes of plain data, and the kernel reads the one as the other.
    request.ifr_ifru.ifru_addr =
        unsafe { std::mem::transmute::<libc::sockaddr_in, libc::sockaddr>(address) };
    control(&socket, libc::SIOCSIFADDR as libc::Ioctl, &mut request)?;
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    control(&socket, libc::SIOCSIFFLAGS as libc::Ioctl, &mut request)
}

fn interface(name: &str) -> libc::ifreq {
    // SAFETY: `ifreq` is plain data, for which all zeros is a valid value.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    for (slot, byte) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(name.bytes()) {
        *slot = byte as libc::c_char;
    }
    request
}

fn control(
    descriptor: &impl AsRawFd,
    operation: libc::Ioctl,
    request: &mut libc::ifreq,
) -> io::Result<()> {
    // SAFETY: each operation used in this file reads or writes one `ifreq` and nothing else.
    Errno::result(unsafe {
        libc::ioctl(descriptor.as_raw_fd(), operation, std::ptr::from_mut(request))
    })?;
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn ubuntus_ban_is_named() {
        let ban_with = |restricted: &str| {
            super::ban_in(|name| {
                Some(if name.contains("apparmor") { restricted } else { "1" }.into())
            })
        };
        assert!(
            ban_with("1")
                .unwrap()
                .contains("sysctl kernel.apparmor_restrict_unprivileged_userns=0")
        );
        assert_eq!(ban_with("0"), None);
    }
}
