//! Logs that Debian's servers and proxies write of known requests.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use fileset::FileSet;

use crate::support::nginx::Nginx;
use crate::support::{Running, Sandbox, wait_until};

const FILES: [(&str, u64, usize); 3] = [("a.html", 1000, 3), ("b%20c.png", 70_000, 2), ("d", 5, 1)];

fn site() -> Sandbox {
    let sandbox = Sandbox::in_the_open();
    std::fs::create_dir(sandbox.path("files")).unwrap();
    for (name, size, _) in FILES {
        sandbox.write(&format!("files/{}", name.replace("%20", " ")), vec![b'x'; size as usize]);
    }
    sandbox
}

/// `PORT` and `HERE` are filled in. Standard output goes to `out.log`.
fn start(sandbox: &Sandbox, command: &str, configuration: &str) -> (Running, u16) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let here = sandbox.path("");
    let fill = |text: &str| {
        text.replace("PORT", &port.to_string()).replace("HERE/", here.to_str().unwrap())
    };
    sandbox.write("conf", fill(configuration));
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &format!("exec {} >out.log", fill(command))])
        .current_dir(&here)
        .env("HOME", &here);
    let server = Running::start(shell);
    wait_until(|| TcpStream::connect(("127.0.0.1", port)).ok());
    (server, port)
}

/// Asks for each file, and for one that is missing. Returns each file's longest whole reply.
fn visit(port: u16) -> Vec<u64> {
    let get = |name: &str| {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        write!(stream, "GET /{name} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
            .unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap() as u64
    };
    let replies = FILES.map(|(name, _, times)| (0..times).map(|_| get(name)).max().unwrap());
    get("missing");
    replies.into()
}

fn assert_files(sandbox: &Sandbox, log: &str, option: &str, sizes: &[u64]) {
    let text = || std::fs::read_to_string(sandbox.path(log)).unwrap_or_default();
    let requests =
        || text().lines().filter(|line| line.contains("200") || line.contains("404")).count();
    wait_until(|| (requests() >= 7 && text().contains("missing")).then_some(()));
    sandbox.run(&format!("fileset create set --from-log {log} {option}"), &[0]);
    let set = FileSet::open(&sandbox.path("set")).unwrap();
    let files =
        Vec::from_iter(set.catalog().files().iter().map(|file| (file.size, file.weight as usize)));
    let known = Vec::from_iter(sizes.iter().zip(FILES).map(|(&size, (.., times))| (size, times)));
    assert_eq!(files, known, "{}", text());
    let replay = format!(
        "load http://localhost/ --replay {log} {option} --fileset set --write-wsesslog sent --json"
    );
    assert_eq!(sandbox.run(&replay, &[0]).json()["sessions"], 6);
}

fn bodies() -> [u64; 3] {
    FILES.map(|(_, size, _)| size)
}

#[test]
#[ignore = "needs nginx"]
fn nginx_logs_give_the_files() {
    let sandbox = site();
    let own = "$msec|$status|$https|$host$uri$is_args$args|$body_bytes_sent";
    let json = r#"{"time":"$time_iso8601","request":"$request","status":$status,"body_bytes_sent":$body_bytes_sent}"#;
    let directives = format!(
        "log_format own '{own}'; log_format json escape=json '{json}';
         access_log usual.log; access_log own.log own; access_log json.log json;"
    );
    let nginx = Nginx::with(Command::new("nginx"), &sandbox.path(""), &directives);
    visit(nginx.port);
    assert_files(&sandbox, "usual.log", "", &bodies());
    assert_files(&sandbox, "json.log", "", &bodies());
    assert_files(&sandbox, "own.log", &format!("--log-format '{own}'"), &bodies());
}

#[test]
#[ignore = "needs Apache"]
fn apache_logs_give_the_files() {
    let sandbox = site();
    let own = r#"LogFormat "%{%F %T}t %D %B %m %U%q %>s \"%{User-Agent}i\"" own"#;
    let configuration = format!(
        r#"ServerName one.example
        Listen 127.0.0.1:PORT
        LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
        LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
        User nobody
        Group nogroup
        PidFile HERE/pid
        ErrorLog HERE/errors
        DocumentRoot HERE/files
        {own}
        CustomLog HERE/own.log own
        CustomLog HERE/common.log "%h %l %u %t \"%r\" %>s %b"
        CustomLog HERE/vhost.log "%v:%p %h %l %u %t \"%r\" %>s %O \"%{{Referer}}i\" \"%{{User-Agent}}i\""
        "#
    );
    let (_apache, port) = start(&sandbox, "apache2 -X -d HERE/ -f HERE/conf", &configuration);
    let with_headers = visit(port);
    assert_files(&sandbox, "common.log", "", &bodies());
    assert_files(&sandbox, "vhost.log", "", &with_headers);
    assert_files(&sandbox, "own.log", &format!("--log-format '{own}'"), &bodies());
}

#[test]
#[ignore = "needs Caddy"]
fn a_caddy_log_gives_the_files() {
    let sandbox = site();
    let configuration = "{\n admin off\n}\nhttp://:PORT {\n bind 127.0.0.1\n root * HERE/files\n file_server\n log {\n output stdout\n }\n}\n";
    let (_caddy, port) =
        start(&sandbox, "caddy run --adapter caddyfile --config conf", configuration);
    visit(port);
    assert_files(&sandbox, "out.log", "", &bodies());
}

/// A proxy logs whole replies, so their headers count.
#[test]
#[ignore = "needs nginx, HAProxy and Squid"]
fn proxies_logs_give_the_files_with_their_headers() {
    let sandbox = site();
    let origin = Nginx::start(Command::new("nginx"), &sandbox.path(""), "off");
    let configuration = format!(
        "global\n log stdout local0\n maxconn 50\ndefaults\n mode http\n log global\n option httplog\n timeout client 9s\n timeout server 9s\n timeout connect 9s
         listen web\n bind 127.0.0.1:PORT\n server origin 127.0.0.1:{}\n",
        origin.port
    );
    let (haproxy, port) = start(&sandbox, "haproxy -db -f conf", &configuration);
    // It counts the headers as it holds them, without the one that it adds, and not as they are sent.
    let with_headers = visit(port);
    let first: u64 = wait_until(|| {
        let log = std::fs::read_to_string(sandbox.path("out.log")).ok()?;
        log.split_once(" 200 ")?.1.split_once(' ')?.0.parse().ok()
    });
    let uncounted = with_headers[0] - first;
    assert!(uncounted < 64, "{uncounted}");
    let counted = Vec::from_iter(with_headers.iter().map(|bytes| bytes - uncounted));
    assert_files(&sandbox, "out.log", "", &counted);
    drop(haproxy);

    let configuration = format!(
        "http_port 127.0.0.1:PORT accel\ncache_peer 127.0.0.1 parent {} 0 no-query no-digest no-netdb-exchange originserver
         never_direct allow all\nhttp_access allow all\ncache deny all\naccess_log stdio:HERE/squid.log\ncache_log HERE/errors\npid_filename none
         visible_hostname localhost\ndns_nameservers 127.0.0.1\npinger_enable off\nnetdb_filename none\nshutdown_lifetime 0 seconds\nmax_filedescriptors 1024\n",
        origin.port
    );
    let (_squid, port) = start(&sandbox, "squid -N -f HERE/conf", &configuration);
    let with_headers = visit(port);
    assert_files(&sandbox, "squid.log", "", &with_headers);
}
