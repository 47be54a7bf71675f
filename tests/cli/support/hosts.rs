//! Machines that are network namespaces, each with Debian's sshd, on networks of their own.

use std::process::Command;

use super::{Printed, Running, Sandbox, wait_until};

/// The first is the server.
pub(crate) const NAMES: [&str; 3] = ["server", "client-1", "client-2"];
/// The server's, on a network that only the clients are on.
pub(crate) const LOAD_ADDRESS: &str = "198.51.100.1";

pub(crate) struct Hosts {
    /// Its commands run in the controller's namespace.
    pub(crate) sandbox: Sandbox,
    pub(crate) daemons: Vec<Running>,
    hub: Running,
}

fn start(script: &str) -> Running {
    let mut command = Command::new("unshare");
    command.args(["--net", "--mount", "sh", "-c", &format!("echo ready >&2; {script}")]);
    let mut running = Running::start(command);
    running.wait_for_line("ready");
    running
}

fn succeeds_inside(owner: &Running, script: &str) -> bool {
    let arguments = ["-n", "-t", &owner.id().to_string(), "sh", "-ec", script];
    Command::new("nsenter").args(arguments).status().unwrap().success()
}

#[track_caller]
fn inside(owner: &Running, script: &str) {
    assert!(succeeds_inside(owner, script), "{script}");
}

impl Hosts {
    pub(crate) fn new() -> Self {
        let hub = start("exec sleep 900");
        let sandbox = Sandbox::launched_by(&format!("nsenter -n -t {}", hub.id()));
        let folder = sandbox.path("").display().to_string();
        sandbox.shell("ssh-keygen -q -t ed25519 -N '' -f key; echo \"* $(cat key.pub)\" >known_hosts; mkdir home");
        let mut configuration = format!(
            "IdentityFile {folder}key\nUserKnownHostsFile {folder}known_hosts\nStrictHostKeyChecking yes\n\
             KexAlgorithms curve25519-sha256\n"
        );
        let mut daemons: Vec<Running> = Vec::new();
        for (number, name) in NAMES.iter().enumerate() {
            // Its own /run and home, so that nothing of the machine's is touched.
            let daemon = start(&format!(
                "mount -t tmpfs run /run; mkdir /run/sshd; cd '{folder}'; echo {number} >boot{number}; \
                 mount --bind boot{number} /proc/sys/kernel/random/boot_id; \
                 exec /usr/sbin/sshd -D -f /dev/null -h \"$PWD/key\" -o AuthorizedKeysFile=\"$PWD/key.pub\" -o StrictModes=no \
                 -o UsePAM=no -o ForceCommand=\"cd '$PWD/home' && eval \\\"\\$SSH_ORIGINAL_COMMAND\\\"\""
            ));
            let (far, near_end, far_end) = (daemon.id(), 4 * number + 1, 4 * number + 2);
            let link = |near: &Running, network: &str, device: &str| {
                let up = |end, device: &str| {
                    format!(
                        "ip address add {network}.{end}/30 dev {device}; ip link set {device} up"
                    )
                };
                let own = format!("far{number}");
                inside(
                    near,
                    &format!("ip link add {own} type veth peer name {device} netns {far}"),
                );
                inside(near, &up(near_end, &own));
                inside(&daemon, &up(far_end, device));
            };
            link(&hub, "192.0.2", "login");
            if let Some(server) = daemons.first() {
                link(server, "203.0.113", "load");
                inside(&daemon, &format!("ip route add {LOAD_ADDRESS} via 203.0.113.{near_end}"));
            } else {
                inside(
                    &daemon,
                    &format!("ip link set lo up; ip address add {LOAD_ADDRESS} dev lo"),
                );
            }
            configuration += &format!("Host {name}\nHostName 192.0.2.{far_end}\n");
            daemons.push(daemon);
        }
        sandbox.write("ssh_config", configuration);
        for name in NAMES {
            let login = format!("ssh -qn -F '{folder}ssh_config' {name} true");
            wait_until(|| succeeds_inside(&hub, &login).then_some(()));
        }
        Self { sandbox, daemons, hub }
    }

    /// For a command that takes no options for ssh.
    pub(crate) fn run_with_own_ssh(&self, arguments: &str, codes: &[i32]) -> Printed {
        let configuration = self.sandbox.path("ssh_config");
        self.sandbox.write_program(
            "ssh",
            &format!("exec /usr/bin/ssh -F '{}' \"$@\"", configuration.display()),
        );
        let mut command = self.sandbox.command(arguments);
        command.env("PATH", format!("{}:{}", self.sandbox.path("").display(), env!("PATH")));
        Running::start(command).finish(codes)
    }

    /// Slows what a machine sends to the controller.
    pub(crate) fn limit_bandwidth(&self, number: usize, rate: &str) {
        inside(
            &self.daemons[number],
            &format!("tc qdisc add dev login root tbf rate {rate} burst 256k latency 50ms"),
        );
    }

    /// Takes a machine off the network without a word to either side, or puts it back.
    pub(crate) fn set_link(&self, number: usize, state: &str) {
        inside(&self.hub, &format!("ip link set far{number} {state}"));
    }
}
