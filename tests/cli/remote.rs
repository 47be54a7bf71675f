//! The `remote` target and its clients, over real ssh.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::run::wait_until_gone;
use crate::support::hosts::{Hosts, LOAD_ADDRESS};
use crate::support::process::is_sending;
use crate::support::{ON_TIME_OR_NOT, Sandbox, codes, wait_until};

fn target(keys: &str) -> String {
    format!(
        "[[target]]\nkind = 'remote'\nhost = 'server'\naddress = '{LOAD_ADDRESS}'\nssh_options = ['-F', 'ssh_config']\n\
         clients = ['client-1', 'client-2']\ndir = \"-a 'b' $(c)\"\n{}\n",
        keys.replace("; ", "\n")
    )
}

fn values(sandbox: &Sandbox, metric: &str) -> Vec<f64> {
    let export = sandbox.run("export --json", &[0]).json();
    let samples =
        export["samples"].as_array().unwrap().iter().filter(|sample| sample["metric"] == metric);
    samples.map(|sample| sample["value"].as_f64().unwrap()).collect()
}

fn assert_nothing_runs(hosts: &Hosts) {
    wait_until(|| hosts.daemons.iter().all(|daemon| daemon.family().len() == 1).then_some(()));
}

fn note<'a>(result: &'a Value, code: &str) -> &'a str {
    result["notes"].as_array().unwrap().iter().find(|note| note["code"] == code).expect(code)["text"].as_str().unwrap()
}

#[test]
#[ignore = "needs root, sshd, nginx and sysstat"]
fn two_clients_send_exactly_what_the_server_logs_with_an_agent_and_without() {
    let hosts = Hosts::new();
    let sandbox = &hosts.sandbox;
    let nginx = format!(
        "#!/bin/sh\nsed -i 's|access_log off|access_log {}|' server.conf 2>/dev/null\nexec /usr/sbin/nginx \"$@\"",
        sandbox.path("access.log").display()
    );
    sandbox.write("nginx", nginx);
    std::fs::set_permissions(
        sandbox.path("nginx"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    let start = "repeats = 1\nfileset.size = '50M'\nload = { rates = [500], duration = '2s', timeout = '30s', warmup = 100, threads = 2 }";
    let server =
        format!("[[server]]\narch = 'nginx'\nprogram = '{}'", sandbox.path("nginx").display());
    let hook = format!("sleep 600 & echo $! >{} && wait", sandbox.path("child").display());
    sandbox.write(
        "e.toml",
        format!(
            "{start}\n{server}\n{}{}",
            target("label = 'with'"),
            target(&format!("label = 'without'; agent = false; during_trial = '{hook}'"))
        ),
    );
    let result = sandbox.run("run e.toml --json", ON_TIME_OR_NOT).json();
    assert!(
        result["trials"]["failed"] == 0 && codes(&result["notes"]).contains(&"not-known-cold"),
        "{result}"
    );
    assert_eq!(
        (values(sandbox, "scheduled_rps"), values(sandbox, "failed_share")),
        (vec![500.0; 2], vec![0.0; 2])
    );
    assert_eq!(
        (values(sandbox, "blocks_in_per_s").len(), values(sandbox, "disk_reads_per_s").len()),
        (2, 2)
    );

    let log = std::fs::read_to_string(sandbox.path("access.log")).unwrap();
    let from = |client: &str| log.lines().filter(|line| line.starts_with(client)).count();
    assert_eq!([from("203.0.113.6 "), from("203.0.113.10 "), from("")], [1100, 1100, 2200]);
    let child = std::fs::read_to_string(sandbox.path("child")).unwrap();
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
    assert!(
        result["run"] == 1 && note(&result, "generator-lag").contains("on the client"),
        "{result}"
    );
    assert_eq!(values(sandbox, "scheduled_rps").len(), 2);
}

#[test]
#[ignore = "needs root and sshd"]
fn each_label_is_switched_to_once_a_round_and_checked() {
    let hosts = Hosts::new();
    let sandbox = &hosts.sandbox;
    let start = "repeats = 2\nfileset.size = '5M'\nload = { rates = [50, 60], duration = '100ms', warmup = 0 }";
    // A boot is told by its id, which on this machine is a file of the test's.
    let boots = |label: &str, release: &str| {
        target(&format!(
            "label = '{label}'; release = '{release}'; switch = 'echo {label} >>../boots && echo $$ >../boot0'"
        ))
    };
    sandbox.write("e.toml", format!("{start}\n{}{}", boots("a", "*"), boots("b", "*.*")));
    sandbox.run("run e.toml", ON_TIME_OR_NOT);
    let order = std::fs::read_to_string(sandbox.path("boots")).unwrap().replace('\n', "");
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
        sandbox.write("e.toml", format!("{start}\n{keys}"));
        sandbox.run("run e.toml", &[3]).complains(cause);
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
    assert_eq!(values(&hosts.sandbox, "files"), [0.0]);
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
    let work = "repeats = 1\nfileset.size = '1'\nload = { rates = [50], duration = '2s', timeout = '30s', http2 = true }\n\
        [[server]]\narch = 'nginx'\nconfig = 'nginx.conf'\ntls = 'user'\n";
    // A configuration cannot name a folder as odd as the other tests'.
    let target = |keys| target(keys).replace("-a 'b' $(c)", "plain");
    let without = target("label = 'without'; agent = false");
    sandbox.write("e.toml", format!("{work}{without}"));
    sandbox.run("run e.toml", &[3]).complains("`sandbox = false`");
    sandbox.write("sites/b.conf", "server { listen 8088; }");
    sandbox.write("e.toml", format!("{work}{}", target("")));
    sandbox.run("run e.toml", &[2]).complains("also listens on 0.0.0.0:8088");
    std::fs::remove_file(sandbox.path("sites/b.conf")).unwrap();

    // Without a sandbox, a configuration must keep to its own folder.
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|of| format!("{of}_temp_path t;"));
    sandbox.write(
        "nginx.conf",
        format!(
            "events {{}} http {{ access_log logs/a; {} include sites/*; }}",
            temporary.concat()
        ),
    );
    let without = without + "sandbox = false\n";
    sandbox.write("e.toml", format!("{work}{}{without}", target("label = 'with'")));
    crate::configs::assert_all_served(&sandbox.run("run e.toml --json", ON_TIME_OR_NOT).json(), 2);
    let copies = || {
        let found = std::process::Command::new("find")
            .arg(sandbox.path(""))
            .args(["-name", "a.conf"])
            .output();
        String::from_utf8(found.unwrap().stdout).unwrap().lines().count()
    };
    assert_eq!(copies(), 1);

    sandbox.write("sites/a.conf", "nonsense {port};");
    sandbox.write("e.toml", format!("{work}{without}"));
    sandbox.run("run e.toml", &[2]).complains("unknown directive \"nonsense\" in sites/a.conf:1");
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
    let refusal = sandbox.run("run e.toml", &[3]);
    ["does not start on server", "GLIBC_9.17", "build-static"]
        .iter()
        .for_each(|words| refusal.complains(words));

    sandbox.write(
        "own",
        format!(
            "#!/bin/sh\necho \"$1\" >>{}\nexec '{own}' \"$@\"",
            sandbox.path("calls").display()
        ),
    );
    sandbox.run("run e.toml", ON_TIME_OR_NOT);
    assert_eq!(sandbox.shell("grep -c version calls"), "3");
}
