//! The `event` server's CPU time per request against nginx's, lighttpd's and a bare loop's, and how every
//! architecture comes out of a minute's overload.
//!
//! `cargo bench --bench servers [-- ROUNDS 1KiB 1MiB specweb99 tls overload]`. Needs nginx, lighttpd,
//! taskset and two idle CPUs. With a kernel in `COLDSERVE_KERNEL`, the part `counts` sets its
//! instructions beside this machine's CPU time.

mod bare;
#[path = "../support/mod.rs"]
mod support;

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;
use serde_json::Value;
use server_variants::Arch;
use strum::VariantArray;

use support::nginx::Nginx;
use support::{Choice, SERVER_CPU, SINGLE_FILES, load, pinned};

struct Server {
    process: Child,
    url: String,
}

impl Server {
    /// `line` gets a free port.
    fn start(folder: &Path, line: impl Fn(u16) -> String) -> Self {
        let address = TcpListener::bind("127.0.0.1:0")
            .and_then(|free| free.local_addr())
            .expect("a port is free");
        let process =
            pinned(SERVER_CPU, folder, &line(address.port())).stderr(Stdio::null()).spawn();
        let server = Self {
            process: process.expect("taskset is installed"),
            url: format!("http://{address}/"),
        };
        let mut attempts = (0..500).inspect(|_| std::thread::sleep(Duration::from_millis(10)));
        assert!(
            attempts.any(|_| TcpStream::connect(address).is_ok()),
            "{} does not listen",
            line(0)
        );
        server
    }

    fn own(folder: &Path, options: &str) -> Self {
        Self::start(folder, |port| format!("coldserve serve files --listen {port} {options}"))
    }

    fn bare(folder: &Path, way: &str) -> Self {
        Self::start(folder, |port| format!("{} --bare {port} {way}", support::own_program()))
    }

    fn lighttpd(folder: &Path) -> Self {
        Self::start(folder, |port| {
            let configuration = format!(
                "server.document-root = var.CWD + \"/files\"\nserver.bind = \"127.0.0.1\"\nserver.port = {port}\n\
                 server.max-keep-alive-requests = 65535\nmimetype.assign = (\"\" => \"text/plain\")"
            );
            std::fs::write(folder.join("lighttpd.conf"), configuration).expect("there is room");
            "lighttpd -D -f lighttpd.conf".into()
        })
    }

    /// Its open descriptors and its anonymous memory in KiB, with those of its children.
    fn holdings(&self) -> [u64; 2] {
        let id = self.process.id();
        let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap_or_default();
        let list = |path: String| std::fs::read_dir(path).expect("it is alive").flatten();
        let children: String = list(format!("/proc/{id}/task"))
            .map(|task| read(task.path().join("children")))
            .collect();
        format!("{id} {children}").split_whitespace().fold([0, 0], |[descriptors, kib], id| {
            let status = read(format!("/proc/{id}/status").into());
            let anonymous = status
                .split_once("RssAnon:")
                .and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
            [
                descriptors + list(format!("/proc/{id}/fd")).count() as u64,
                kib + anonymous.unwrap_or(0),
            ]
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn number(report: &Value, pointer: &str) -> f64 {
    report.pointer(pointer).and_then(Value::as_f64).expect("the report has it")
}

fn cpu_us(process: &Child) -> f64 {
    let time = ClockId::pid_cpu_clock_id(Pid::from_raw(process.id() as i32)).and_then(ClockId::now);
    Duration::from(time.expect("it is alive")).as_secs_f64() * 1e6
}

/// A server's CPU time for each request of a second's load.
fn cost(folder: &Path, process: &Child, arguments: &str) -> f64 {
    let before = cpu_us(process);
    let report = load(folder, &format!("{arguments} -d1s"));
    assert_eq!(report["requests"]["ok"], report["requests"]["scheduled"]);
    (cpu_us(process) - before) / number(&report, "/requests/ok")
}

fn costs(choice: &Choice, folder: &Path) {
    let [sendfile, copying] = ["sendfile-nonblocking", "read-write"]
        .map(|send| Server::own(folder, &format!("--send {send}")));
    let [nginx, plain_nginx] = ["sendfile on; tcp_nopush on;", "sendfile off;"].map(|way| {
        Nginx::with(pinned(SERVER_CPU, folder, "nginx"), folder, &format!("access_log off; {way}"))
    });
    let lighttpd = Server::lighttpd(folder);
    let [bare, bare_copying] = ["sendfile", "memory"].map(|way| Server::bare(folder, way));
    let servers = [
        (&bare.process, &bare.url),
        (&bare_copying.process, &bare_copying.url),
        (&sendfile.process, &sendfile.url),
        (&copying.process, &copying.url),
        (&nginx.process, &nginx.url),
        (&plain_nginx.process, &plain_nginx.url),
        (&lighttpd.process, &lighttpd.url),
    ];
    let workloads = [("1KiB", "1KiB"), ("1MiB", "1MiB"), ("specweb99", " --fileset files")];
    for (name, what) in workloads.into_iter().filter(|(name, _)| choice.has(name)) {
        let costs = choice
            .medians(&servers, |&(process, url)| cost(folder, process, &format!("{url}{what}")));
        let [bare, bare_copying, sendfile, copying, nginx, plain_nginx, lighttpd] = costs[..]
        else {
            unreachable!()
        };
        let best = nginx.min(plain_nginx).min(lighttpd);
        println!(
            "{name}: CPU µs per request: sendfile {sendfile:.2}, read-write {copying:.2}, nginx {nginx:.2}, nginx without \
             sendfile {plain_nginx:.2}, lighttpd {lighttpd:.2}, bare loop {bare:.2}, bare loop from memory {bare_copying:.2}; \
             sendfile is {:.2} of the bare loop, {:.2} of nginx and {:.2} of the best peer; \
             read-write {:.2} of the bare loop from memory and {:.2} of the best peer",
            sendfile / bare,
            sendfile / nginx,
            sendfile / best,
            copying / bare_copying,
            copying / best
        );
    }
}

/// The instructions for each request in a guest of `kernel`, for each server.
fn instructions(folder: &Path, kernel: &str, files: &str, servers: &[[&str; 2]]) -> Vec<f64> {
    let table = |[arch, send]: &[&str; 2]| {
        let like_the_hosts = if *arch == "nginx" { "open_files = 0" } else { "" };
        format!("[[server]]\narch = '{arch}'\nsend = '{send}'\n{like_the_hosts}\n")
    };
    let tables: String = servers.iter().map(table).collect();
    let target = format!("[[target]]\nkind = 'vm'\nmemory = '384M'\nkernel = {kernel:?}");
    let experiment = format!("repeats = 1\nfileset = {{ {files} }}\n{tables}{target}");
    std::fs::write(folder.join("counts.toml"), experiment).expect("there is room");
    let run = support::run(folder, "coldserve run counts.toml --count --json");
    let run: Value = serde_json::from_str(&run).expect("it prints JSON");
    let count = |&[arch, send]: &[&str; 2]| {
        let is_its =
            |one: &&Value| one["parameters"]["arch"] == arch && one["parameters"]["send"] == send;
        let result = run["results"].as_array().into_iter().flatten().find(is_its);
        number(result.expect("it ran"), "/metrics/instructions_per_request/mean")
    };
    servers.iter().map(count).collect()
}

/// How well the ratio of two counts tells the ratio of two busy servers' CPU times.
fn against_counts(choice: &Choice, folder: &Path, kernel: &str) {
    let names = [
        ["event", "sendfile-nonblocking"],
        ["event", "read-write"],
        ["thread", "sendfile-blocking"],
        ["thread", "read-write"],
        ["nginx", "sendfile-nonblocking"],
        ["nginx", "read-write"],
    ];
    let own =
        |[arch, send]: &[&str; 2]| Server::own(folder, &format!("--arch {arch} --send {send}"));
    let own = Vec::from_iter(names[..4].iter().map(own));
    let nginx = ["sendfile on; tcp_nopush on;", "sendfile off;"].map(|way| {
        Nginx::with(pinned(SERVER_CPU, folder, "nginx"), folder, &format!("access_log off; {way}"))
    });
    let servers = own.iter().map(|own| (&own.process, &own.url));
    let servers = Vec::from_iter(servers.chain(nginx.iter().map(|one| (&one.process, &one.url))));
    for (name, what, files) in [
        ("1KiB", "1KiB", "size = '4K', sizes = 'fixed:size=1KiB'"),
        ("specweb99", " --fileset files", "size = '100M'"),
        ("1MiB", "1MiB", "size = '4M', sizes = 'fixed:size=1MiB'"),
    ] {
        let times = choice
            .medians(&servers, |&(process, url)| cost(folder, process, &format!("{url}{what}")));
        let both =
            Vec::from_iter(instructions(folder, kernel, files, &names).into_iter().zip(times));
        for ([arch, send], (count, time)) in names.iter().zip(&both) {
            println!("{name}, {arch}, {send}: {count:.0} instructions, {time:.2} µs");
        }
        let pairs = (0..both.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
        let ratios =
            Vec::from_iter(pairs.map(|(a, b)| (both[a].0 / both[b].0, both[a].1 / both[b].1)));
        let agreeing =
            ratios.iter().filter(|&&(count, time)| (count > 1.0) == (time > 1.0)).count();
        let errors =
            Vec::from_iter(ratios.iter().map(|(count, time)| (count / time).max(time / count)));
        println!(
            "{name}: {agreeing} of {} pairs agree on the cheaper; the ratios differ by {:.2} at the median, and {:.2} at worst",
            ratios.len(),
            support::median(errors.clone()),
            errors.into_iter().fold(1.0, f64::max)
        );
    }
}

/// nginx reads files for TLS too. It is also tried with buffers as large as ours.
fn costs_over_tls(choice: &Choice, folder: &Path) {
    let [usual, tuned] = ["", "output_buffers 1 64k; ssl_buffer_size 64k;"].map(|more| {
        let directives = format!("access_log off; keepalive_requests 1000000000; {more}");
        Nginx::speaking(
            "ssl",
            "master_process off;",
            pinned(SERVER_CPU, folder, "nginx"),
            folder,
            &directives,
        )
    });
    let own = Server::own(folder, "--tls user --certificate certificate.pem --key key.pem");
    let bare = Server::bare(folder, "tls");
    let [url, bare_url] = [&own, &bare].map(|server| server.url.replace("http", "https"));
    let servers = [
        (&own.process, &url),
        (&bare.process, &bare_url),
        (&usual.process, &usual.url),
        (&tuned.process, &tuned.url),
    ];
    for (file, _) in SINGLE_FILES {
        let costs = choice
            .medians(&servers, |&(process, url)| cost(folder, process, &format!("{url}{file} -k")));
        let [own, bare, usual, tuned] = costs[..] else { unreachable!() };
        println!(
            "{file} over TLS: CPU µs per request: event {own:.2}, bare loop {bare:.2}, nginx {usual:.2}, with large buffers {tuned:.2}; \
             {:.2} of the bare loop, {:.2} of nginx's best",
            own / bare,
            own / usual.min(tuned)
        );
    }
}

/// A short overload comes first, since an allocator keeps what it once needed.
fn overload(folder: &Path, arch: Arch) {
    let server = Server::own(folder, &format!("--arch {arch}"));
    let second = |_| number(&load(folder, &format!("{}1MiB -d1s", server.url)), "/goodput_rps");
    let capacity = || support::median((0..5).map(second).collect());
    let (before, idle) = (capacity(), server.holdings());
    let overload = |seconds| {
        let report = load(
            folder,
            &format!("{}1MiB -R {} -d {seconds} --timeout 200ms", server.url, 2.0 * before),
        );
        std::thread::sleep(Duration::from_secs(2));
        (
            number(&report, "/requests/ok") / number(&report, "/requests/scheduled"),
            server.holdings(),
        )
    };
    let ((_, early), (served, late)) = (overload(5), overload(60));
    println!(
        "{arch}: served {:.0}% of twice {before:.0}/s; descriptors {} before, {} after; KiB {} after 5 s, {} after 60 more; \
         then {:.2} of its capacity",
        100.0 * served,
        idle[0],
        late[0],
        early[1],
        late[1],
        capacity() / before
    );
}

fn main() {
    if let [part, port, way] = &Vec::from_iter(std::env::args().skip(1))[..]
        && part == "--bare"
    {
        return bare::run(port, way).expect("the bare loop runs");
    }
    let (choice, site) = (Choice::read(), support::site());
    costs(&choice, site.path());
    if choice.has("tls") {
        costs_over_tls(&choice, site.path());
    }
    if let Some(kernel) = std::env::var("COLDSERVE_KERNEL").ok().filter(|_| choice.has("counts")) {
        against_counts(&choice, site.path(), &kernel);
    }
    Arch::VARIANTS
        .iter()
        .filter(|_| choice.has("overload"))
        .for_each(|&arch| overload(site.path(), arch));
}
