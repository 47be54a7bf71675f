//! A private network between the generator and one guest or sandbox. It lives in a namespace of its own, so
//! the host's devices and routes are untouched, and it ends with its last process.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl, open};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::socket::SockaddrIn;
use nix::sys::stat::Mode;
use nix::unistd::{getegid, geteuid};
use trial::{Context, Facts, Result};

use crate::spec::guest_layout::{GUEST_ADDRESS, TAP};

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
pub fn ban_on_user_namespaces() -> Option<String> {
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
pub fn isolate(command: &mut Command) {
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
pub fn join(command: &mut Command, owner: u32) -> io::Result<()> {
    // SAFETY: between fork and exec, an entrance makes only system calls and allocates nothing.
    unsafe { command.pre_exec(entrance(owner)?) };
    Ok(())
}

/// Moves this process there. It must have one thread.
pub fn enter(owner: u32) -> io::Result<()> {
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
pub fn make_tap() -> Result<()> {
    let tun = make_device(TAP, libc::IFF_TAP).context("cannot make a tap device")?;
    // SAFETY: this request takes its argument by value. It lets the device outlive `tun`, for QEMU.
    Errno::result(unsafe { libc::ioctl(tun.as_raw_fd(), libc::TUNSETPERSIST, 1) })
        .context("cannot keep the tap device")?;
    bring_up(TAP, HOST_ADDRESS).context("cannot bring up the tap device")?;
    bring_up("lo", Ipv4Addr::LOCALHOST).context("cannot bring up loopback")?;
    spare_ports();
    Ok(())
}

fn make_device(name: &str, flags: libc::c_int) -> io::Result<File> {
    let tun = fs_err::File::options().read(true).write(true).open("/dev/net/tun")?.into_file();
    let mut request = interface(name);
    request.ifr_ifru.ifru_flags = (flags | libc::IFF_NO_PI) as libc::c_short;
    control(&tun, libc::TUNSETIFF, &mut request).map(|()| tun)
}

/// For a guest: a device with the 256 addresses around `address`, which ends when it is closed. Like a
/// network card, it takes and gives batches of segments. It never blocks.
pub fn make_tun(address: Ipv4Addr, mtu: u16) -> io::Result<File> {
    const NAME: &str = "link0";
    let tun = make_device(NAME, libc::IFF_TUN | libc::IFF_VNET_HDR)?;
    let offloads = libc::c_ulong::from(libc::TUN_F_CSUM | libc::TUN_F_TSO4);
    // SAFETY: this request takes its argument by value.
    Errno::result(unsafe { libc::ioctl(tun.as_raw_fd(), libc::TUNSETOFFLOAD, offloads) })?;
    fcntl(&tun, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    let mut request = interface(NAME);
    request.ifr_ifru.ifru_mtu = mtu.into();
    configure(libc::SIOCSIFMTU as libc::Ioctl, request)?;
    bring_up(NAME, address)?;
    set_netmask(NAME, Ipv4Addr::new(255, 255, 255, 0))?;
    let_loopback_be_routed().map(|()| tun)
}

/// Waits until the device has one, or for that long.
pub fn await_packet(device: &File, time: Duration) -> io::Result<()> {
    let watched = &mut [PollFd::new(device.as_fd(), PollFlags::POLLIN)];
    match ppoll(watched, Some(time.into()), None) {
        Ok(_) | Err(Errno::EINTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Sends what is meant for `address` through the tap device, even if that is on loopback.
pub fn route_to_guest(address: Ipv4Addr) -> io::Result<()> {
    if address.is_loopback() {
        bring_up("lo", Ipv4Addr::UNSPECIFIED)?;
        let_loopback_be_routed()?;
    }
    // SAFETY: `rtentry` is plain data, for which all zeros is a valid value.
    let mut route: libc::rtentry = unsafe { std::mem::zeroed() };
    [route.rt_dst, route.rt_gateway, route.rt_genmask] =
        [address, GUEST_ADDRESS, Ipv4Addr::BROADCAST].map(socket_address);
    route.rt_flags = libc::RTF_UP | libc::RTF_HOST | libc::RTF_GATEWAY;
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    // SAFETY: this request reads one `rtentry`, whose only pointer is null.
    Errno::result(unsafe {
        libc::ioctl(socket.as_raw_fd(), libc::SIOCADDRT as libc::Ioctl, &raw const route)
    })?;
    Ok(())
}

fn let_loopback_be_routed() -> io::Result<()> {
    fs_err::write("/proc/sys/net/ipv4/conf/all/route_localnet", "1")
}

/// Lets a server in this private network listen wherever its configuration says, and be reached at `address`.
pub fn welcome_server(address: IpAddr) -> io::Result<()> {
    bring_up("lo", Ipv4Addr::LOCALHOST)?;
    if let IpAddr::V4(address) = address
        && !address.is_loopback()
        && address != GUEST_ADDRESS
    {
        bring_up("lo:1", address)?;
        // On loopback, all of an address's network would be this machine's, the generator perhaps among it.
        set_netmask("lo:1", Ipv4Addr::BROADCAST)?;
    }
    // A kernel may lack IPv6, and the first came with Linux 4.11. The server says so if it needs one.
    for (name, value) in [
        ("ipv4/ip_unprivileged_port_start", "0"),
        ("ipv4/ip_nonlocal_bind", "1"),
        ("ipv6/ip_nonlocal_bind", "1"),
    ] {
        let _ = std::fs::write(format!("/proc/sys/net/{name}"), value);
    }
    let_loopback_be_routed()
}

/// This network namespace's settings of TCP, by their paths. A new namespace has the kernel's defaults.
pub fn tcp_settings() -> Facts {
    let paths = ["ipv4/tcp_*", "ipv4/ip_local_port_range", "core/somaxconn"].into_iter();
    let paths = paths.flat_map(|name| {
        glob::glob(&format!("/proc/sys/net/{name}")).into_iter().flatten().flatten()
    });
    paths.filter_map(|path| Some((path.to_str()?.to_owned(), super::read(&path)?))).collect()
}

/// Takes on those that a namespace may have of its own. The others hold for the whole machine.
pub fn adopt_tcp_settings(settings: &Facts) {
    let own = tcp_settings();
    for (path, value) in
        settings.iter().filter(|&(path, value)| own.get(path).is_some_and(|own| own != value))
    {
        let _ = std::fs::write(path, value);
    }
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
    let mut request = interface(name);
    request.ifr_ifru.ifru_addr = socket_address(address);
    configure(libc::SIOCSIFADDR as libc::Ioctl, request)?;
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    configure(libc::SIOCSIFFLAGS as libc::Ioctl, request)
}

fn set_netmask(name: &str, mask: Ipv4Addr) -> io::Result<()> {
    let mut request = interface(name);
    request.ifr_ifru.ifru_netmask = socket_address(mask);
    configure(libc::SIOCSIFNETMASK as libc::Ioctl, request)
}

fn configure(operation: libc::Ioctl, mut request: libc::ifreq) -> io::Result<()> {
    control(&UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?, operation, &mut request)
}

fn socket_address(address: Ipv4Addr) -> libc::sockaddr {
    let address: libc::sockaddr_in = *SockaddrIn::from(SocketAddrV4::new(address, 0)).as_ref();
    // SAFETY: both are 16 bytes of plain data, and the kernel reads the one as the other.
    unsafe { std::mem::transmute::<libc::sockaddr_in, libc::sockaddr>(address) }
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
