//! The `remote` target and its clients, over real ssh.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::hosts::{Hosts, LOAD_ADDRESS};
use crate::support::process::is_sending;
use crate::support::{ON_TIME_OR_NOT, assert_has, codes, find, wait_until, wait_until_gone};

const CLIENTS: &str = "clients = ['client-1', 'client-2']";

fn target(keys: &str) -> String {
    format!(
        "[[target]]\nkind = 'remote'\nhost = 'server'\naddress = '{LOAD_ADDRESS}'\nssh_options = ['-F', 'ssh_config']\n\
         {CLIENTS}\ndir = \"-a 'b' $(c)\"\n{}\n",
        keys.replace("; ", "\n")
    )
}

fn assert_nothing_runs(hosts: &Hosts) {
    wait_until(|| hosts.daemons.iter().all(|daemon| daemon.family().len() == 1).then_some(()));
}

#[test]
#[ignore = "needs root, sshd, nginx and sysstat"]
fn two_clients_send_exactly_what_the_server_logs_with_an_agent_and_without() {
    let hosts = Hosts::new();
    let sandbox = &hosts.sandbox;
    let logs = format!("s|access_log off|access_log {}|", sandbox.path("access.log").display());
    let nginx = format!("sed -i '{logs}' server.conf 2>/dev/null\nexec /usr/sbin/nginx \"$@\"");
    sandbox.write_program("nginx", &nginx);
    let start = "repeats = 1\nfileset.size = '5M'\nload = { rates = [500], duration = '2s', timeout = '30s', warmup = 100, threads = 2 }";
    let server =
        format!("[[server]]\narch = 'nginx'\nprogram = '{}'", sandbox.path("nginx").display());
    let hook = format!("sleep 600 & echo $! >{} && wait", sandbox.path("child").display());
    let without = target(&format!("label = 'without'; agent = false; during_trial = '{hook}'"));
    sandbox.write("e.toml", format!("{start}\n{server}\n{}{without}", target("label = 'with'")));
    let result = sandbox.measure();
    assert!(codes(&result["notes"]).contains(&"not-known-cold"), "{result}");
    sandbox.assert_all_served(2);
    assert_eq!(sandbox.values("scheduled_rps"), [500.0; 2]);
    for metric in ["blocks_in_per_s", "disk_reads_per_s"] {
        assert_eq!(sandbox.values(metric).len(), 2, "{metric}");
    }

    let log = sandbox.read("access.log");
    let from = |client: &str| log.lines().filter(|line| line.starts_with(client)).count();
    // An attempt that was late is in the log too.
    let each = 550 * (2 + sandbox.values("invalid_attempts").iter().sum::<f64>() as usize);
    assert_eq!([from("203.0.113.6 "), from("203.0.113.10 "), from("")], [each, each, 2 * each]);
    let child = sandbox.read("child");
    wait_until_gone(&[Pid::from_raw(child.trim().parse().unwrap())]);
    assert_nothing_runs(&hosts);
}

#[test]
#[ignore = "needs root and sshd"]
fn a_stalled_or_lost_client_is_named_and_a_lost_server_can_be_resumed() {
    let hosts = Hosts::new();
    let sandbox = &hosts.sandbox;
    let start =
        "repeats = 2\nfileset.size = '5M'\nload = { rates = [200], duration = '3s', warmup = 0 }";
    sandbox.write("e.toml", format!("{start}\n{}", target("memory = '64M'; pressure = false")));
    let sending_agent =
        || wait_until(|| hosts.daemons[2].family().into_iter().find(|&id| is_sending(id)));
    let mut run = sandbox.start("run e.toml");
    let stall = || {
        let agent = sending_agent();
        std::thread::sleep(std::time::Duration::from_millis(200));
        kill(agent, Signal::SIGSTOP).unwrap();
        std::thread::sleep(std::time::Duration::from_secs(1));
        kill(agent, Signal::SIGCONT).unwrap();
    };
    // These spoil all three attempts at the first trial.
    stall();
    assert!(run.wait_for_line("repeat 1: invalid").contains("on the client client-"));
    kill(sending_agent(), Signal::SIGKILL).unwrap();
    run.wait_for_line("repeat 1: invalid: the client client-2 was lost");
    stall();
    run.wait_for_line("[1/2");

    sending_agent();
    let on_server = hosts.daemons[0].wait_for_descendant("--supervised");
    hosts.set_link(0, "down");
    run.finish(&[3]).complains("the agent on server");
    wait_until_gone(&on_server[..2]);
    sandbox.run("run e.toml --resume", &[3]).complains("ssh to server");
    hosts.set_link(0, "up");
    let result = sandbox.run("run e.toml --resume --json", &[1]).json();
    assert_eq!(result["run"], 1);
    assert_has(find(&result["notes"], "code", "generator-lag"), &["on the client"]);
    assert_eq!(sandbox.values("scheduled_rps").len(), 2);
}

#[test]
#[ignore = "needs root and sshd"]
fn each_label_is_switched_to_once_a_round_and_checked() {
    let hosts = Hosts::new();
    let sandbox = &hosts.sandbox;
    let start = "repeats = 2\nfileset.size = '5M'\nload = { rates = [50, 60], duration = '100ms', warmup = 0 }";
    // Clients have no part in a switch, and each would cost a login for every trial.
    let target = |keys: &str| target(keys).replace(CLIENTS, "").replace(LOAD_ADDRESS, "192.0.2.2");
    // A boot is told by its id, which on this machine is a file of the test's.
    let boots = |label: &str, release: &str| {
        target(&format!(
            "label = '{label}'; release = '{release}'; switch = 'echo {label} >>../boots && echo $$ >../boot0'"
        ))
    };
    sandbox.attempt(format!("{start}\n{}{}", boots("a", "*"), boots("b", "*.*")), ON_TIME_OR_NOT);
    let order = sandbox.read("boots").replace('\n', "");
    assert!(["abab", "abba", "baab", "baba"].contains(&order.as_str()), "{order}");

    for (keys, cause) in [
        (boots("c", "9.3-*"), "not 9.3-*; mend `switch`"),
        (
            target("release = '*'; switch = 'true'; boot_timeout = '1s'"),
            "did not come up in 1 s: it has not rebooted",
        ),
        (target("release = '*'; switch = 'echo no such entry && false'"), "no such entry"),
        (target("agent = false; memory = '64M'") + "[[server]]\narch = 'nginx'", "hw.physmem"),
        (target("").replace("'server'", "'-oProxyCommand=touch hit'"), "ssh"),
    ] {
        sandbox.attempt(format!("{start}\n{keys}"), &[3]).complains(cause);
    }
    assert!(!sandbox.path("hit").exists());
    assert_nothing_runs(&hosts);
}

#[test]
#[ignore = "needs root and sshd"]
fn a_command_without_an_agent_has_an_empty_folder_and_leaves_no_child() {
    let hosts = Hosts::new();
    let commands = [("counts", "sleep 600 & ls | wc -l"), ("fails", "exit 255"), ("hangs", "sleep 600; true")].map(|(name, run)| {
        format!("[[command]]\nname = '{name}'\nrun = '{run}'\ntimeout = '3s'\nmetrics.files = {{ pattern = '^(\\d+)$', better = 'none' }}\n")
    });
    hosts
        .sandbox
        .write("e.toml", format!("repeats = 1\n{}{}", commands.concat(), target("agent = false")));
    let notes = hosts.sandbox.run("run e.toml --json", &[1]).json()["notes"].to_string();
    assert!(notes.contains("status 255") && notes.contains("did not end in 3 s"), "{notes}");
    assert_eq!(hosts.sandbox.values("files"), [0.0]);
    assert_nothing_runs(&hosts);
}

#[test]
#[ignore = "needs root, sshd and nginx"]
fn a_configuration_will_come_along_with_an_agent_and_without_and_leave_no_copy() {
    let hosts = Hosts::new();
    let sandbox = &hosts.sandbox;
    std::fs::create_dir(sandbox.path("sites")).unwrap();
    sandbox.write("nginx.conf", crate::configs::NGINX);
    let site = "server { listen {address}:{port} ssl http2; root {folder}; ssl_certificate {certificate}; ssl_certificate_key {key}; }";
    sandbox.write("sites/a.conf", site);
    let work = "repeats = 1\nfileset.size = '1'\nload = { rates = [50], duration = '2s', timeout = '30s', warmup = 10, http2 = true }\n\
        [[server]]\narch = 'nginx'\nconfig = 'nginx.conf'\ntls = 'user'\n";
    // A configuration cannot name a folder as odd as the other tests'.
    let target = |keys| target(keys).replace("-a 'b' $(c)", "plain");
    let without = target("label = 'without'; agent = false");
    sandbox.attempt(format!("{work}{without}"), &[3]).complains("`sandbox = false`");
    sandbox.write("sites/b.conf", "server { listen 8088; }");
    sandbox
        .attempt(format!("{work}{}", target("")), &[2])
        .complains("also listens on 0.0.0.0:8088");
    std::fs::remove_file(sandbox.path("sites/b.conf")).unwrap();

    // Without a sandbox, a configuration must keep to its own folder.
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|of| format!("{of}_temp_path t;"));
    let temporary = temporary.concat();
    let nginx = format!("events {{}} http {{ access_log logs/a; {temporary} include sites/*; }}");
    sandbox.write("nginx.conf", nginx);
    let without = without + "sandbox = false\n";
    sandbox.write("e.toml", format!("{work}{}{without}", target("label = 'with'")));
    sandbox.measure();
    sandbox.assert_all_served(2);
    let copies = || sandbox.shell("find . -name a.conf").lines().count();
    assert_eq!(copies(), 1);

    sandbox.write("sites/a.conf", "nonsense {port};");
    sandbox
        .attempt(format!("{work}{without}"), &[2])
        .complains("unknown directive \"nonsense\" in sites/a.conf:1");
    assert_eq!(copies(), 1);
    assert_nothing_runs(&hosts);
}

#[test]
#[ignore = "needs root and sshd"]
fn a_users_agent_serves_the_clients_too_and_one_that_cannot_start_is_found_first() {
    let hosts = Hosts::new();
    let sandbox = &hosts.sandbox;
    let start = "repeats = 1\nfileset.size = '5M'\nload = { rates = [100], duration = '1s' }";
    sandbox.write("e.toml", format!("{start}\n{}", target("agent = 'own'")));
    // A C library that lacks a version is, to the loader, an older one.
    let own = env!("CARGO_BIN_EXE_coldserve");
    sandbox.shell(&format!("LC_ALL=C sed 's/GLIBC_2.17/GLIBC_9.17/g' '{own}' >own"));
    let refusal = sandbox.run("run e.toml", &[3]).err;
    assert_has(&refusal, &["does not start on server", "GLIBC_9.17", "build-static"]);

    let calls = sandbox.path("calls");
    sandbox.write_program("own", &format!("echo \"$1\" >>{calls:?}\nexec '{own}' \"$@\""));
    sandbox.run("run e.toml", ON_TIME_OR_NOT);
    assert_eq!(sandbox.shell("grep -c version calls"), "3");
}
