//! Every server as a process: its limits, its system calls, other clients, and outside servers.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::guest::write_experiment;
use crate::load::count;
use crate::run::wait_until_gone;
use crate::support::{ON_TIME_OR_NOT, Running, Sandbox, process, wait_until};

const LARGEST: &str = "dir00000/class3_8";

/// The options of each valid pair that this kernel can run.
fn pairs(sandbox: &Sandbox) -> Vec<String> {
    sandbox.run("fileset create files --size 5M", &[0]);
    let tried = sandbox.run("serve files --arch uring --listen 0 --supervised", &[0, 3]);
    let list = sandbox.run("serve --list --json", &[0]).json();
    let can_run = |pair: &&serde_json::Value| {
        pair["valid"] == true
            && (pair["arch"] != "uring" || !tried.err.contains("gives no io_uring"))
    };
    let pairs = list["pairs"].as_array().unwrap().iter().filter(can_run);
    pairs.map(|pair| format!("--arch {} --send {}", pair["arch"], pair["send"])).collect()
}

fn architectures(sandbox: &Sandbox) -> impl Iterator<Item = String> {
    pairs(sandbox).into_iter().filter(|pair| pair.contains("read-write"))
}

fn connect(url: &str) -> TcpStream {
    let stream =
        TcpStream::connect(url.trim_start_matches("http://").trim_end_matches('/')).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream
}

fn cpu_ticks(server: &Running) -> u64 {
    server.family().into_iter().map(process::cpu_ticks).sum()
}

#[test]
fn running_out_of_descriptors_costs_requests_and_not_the_server() {
    let sandbox = Sandbox::launched_by(r#"sh -c 'ulimit -n 24; exec "$0" "$@"'"#);
    for options in architectures(&sandbox) {
        let one = if options.contains("symped") { "--workers 1" } else { "" };
        let (server, url) = sandbox.serve_files(&format!("{options} {one}"));
        let load = format!("load {url} --fileset files -n 300 -c 2 --json");
        // It would keep more files open than it may.
        assert_eq!(count(&sandbox.run(&load, ON_TIME_OR_NOT).json(), "ok"), 300, "{options}");
        let crowd: Vec<_> = (0..60).map(|_| connect(&url)).collect();
        let before = cpu_ticks(&server);
        std::thread::sleep(Duration::from_millis(400));
        assert!(cpu_ticks(&server) - before < 10, "{options} spins");
        drop(crowd);
        wait_until(|| {
            (count(&sandbox.run(&load, ON_TIME_OR_NOT).json(), "ok") == 300).then_some(())
        });
    }
}

#[test]
fn a_pair_that_makes_no_sense_is_refused_and_processes_end_together() {
    let sandbox = Sandbox::new();
    sandbox
        .run("serve . --arch tokio --send sendfile-blocking", &[2])
        .complains("hyper owns the socket");
    for victim in [0, 1] {
        let (server, _) = sandbox.serve("--arch symped --workers 3");
        let family = server.family();
        assert_eq!(family.len(), 4);
        kill(family[victim], Signal::SIGKILL).unwrap();
        server.finish(&[-1, 3]);
        wait_until_gone(&family);
    }
}

#[test]
#[ignore = "needs 10,000 descriptors"]
fn every_architecture_holds_ten_thousand_connections() {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).unwrap();
    let sandbox = Sandbox::new();
    for options in architectures(&sandbox) {
        let (server, url) = sandbox.serve_files(&options);
        let descriptors = || server.family().into_iter().map(process::descriptors).sum::<usize>();
        let ask = |mut stream: &TcpStream| {
            stream.write_all(b"HEAD /dir00000/class0_0 HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
            let mut reply = [0; 200];
            assert!(
                stream.read(&mut reply).unwrap() > 0 && reply.starts_with(b"HTTP/1.1 200"),
                "{options}"
            );
        };
        let streams: Vec<_> =
            (0..10_000).map(|_| connect(&url)).inspect(|stream| ask(stream)).collect();
        streams.iter().for_each(ask);
        assert!(descriptors() > 10_000);
        for stream in streams {
            // A reset frees the port at once.
            socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
        }
        wait_until(|| (descriptors() < 200).then_some(()));
    }
}

#[test]
#[ignore = "needs curl, wrk, h2load and httperf"]
fn other_clients_get_right_bytes_and_no_errors() {
    let sandbox = Sandbox::new();
    for options in pairs(&sandbox) {
        let (_server, url) = sandbox.serve_files(&options);
        let (port, file) =
            (url.rsplit(':').next().unwrap().trim_end_matches('/'), format!("{url}{LARGEST}"));
        let run = |line: String| {
            let words = shlex::split(&line).unwrap();
            let output = Command::new(&words[0]).args(&words[1..]).output().unwrap();
            assert!(output.status.success(), "{options}: {line}");
            output.stdout
        };
        let text = |line| String::from_utf8(run(line)).unwrap();
        let bytes = std::fs::read(sandbox.path("files").join(LARGEST)).unwrap();
        assert!(run(format!("curl --noproxy * -sf {file} {file}")) == bytes.repeat(2), "{options}");
        assert!(
            run(format!("curl --noproxy * -sf0 -r 1000- {file}")) == bytes[1000..],
            "{options}"
        );
        let wrk = text(format!("wrk -t1 -c4 -d1s --timeout 30s {file}"));
        assert!(
            wrk.contains("requests in") && !wrk.contains("errors") && !wrk.contains("Non-2xx"),
            "{options}: {wrk}"
        );
        let h2load = text(format!("h2load --h1 -c4 -m3 -n40 {file}"));
        assert!(
            h2load.contains("40 succeeded") && h2load.contains("(36864000) data"),
            "{options}: {h2load}"
        );
        let httperf = text(format!(
            "httperf --server 127.0.0.1 --port {port} --uri /{LARGEST} --num-conns 4 --num-calls 10"
        ));
        for expected in ["2xx=40", "content 921600.0", "Errors: total 0"] {
            assert!(httperf.contains(expected), "{options}: {httperf}");
        }
    }
}

#[test]
#[ignore = "needs strace"]
fn each_server_makes_the_calls_that_its_name_promises() {
    let sandbox = Sandbox::launched_by("strace -f -y -o calls");
    let calls = || std::fs::read_to_string(sandbox.path("calls")).unwrap();
    for options in pairs(&sandbox) {
        let (strace, url) = sandbox.serve_files(&format!("{options} --socket-buffer 32K"));
        let mut stream = connect(&url);
        write!(stream, "GET /{LARGEST} HTTP/1.0\r\n\r\n").unwrap();
        if options.contains("sendfile-nonblocking") {
            // A reader that kept up would let one call send the whole file, as if it had blocked.
            let has_returned = |line: &str| {
                (line.contains("sendfile(") || line.contains("sendfile resumed"))
                    && line.contains(" = ")
            };
            wait_until(|| calls().lines().any(has_returned).then_some(()));
        }
        assert!(std::io::copy(&mut stream, &mut std::io::sink()).unwrap() > 921_600);
        kill(strace.family()[1], Signal::SIGINT).unwrap();
        strace.finish(&[130]);
        let calls = calls();
        let on_the_file = |call: &str, mark: &str| {
            calls
                .lines()
                .filter(|line| [call, mark, LARGEST].iter().all(|part| line.contains(part)))
                .count()
        };
        // Offload maps a file only to ask what is cached.
        let made = [
            on_the_file("sendfile(", ""),
            on_the_file("pread64(", ""),
            on_the_file("mmap(", "").min(calls.matches("sendmsg(").count()),
        ];
        let is_as_named = match made {
            [1, 0, 0] => options.contains("sendfile-blocking"),
            [(2..), 0, 0] => options.contains("sendfile-nonblocking"),
            [0, (1..), 0] => options.contains("read-write") && !options.contains("uring"),
            [0, 0, 1] => options.contains("mmap"),
            [0, 0, 0] => options.contains("uring") && calls.contains("io_uring_enter("),
            _ => false,
        };
        assert!(is_as_named, "{options}: {made:?}");
    }
}

const OUTSIDE: &str = "[[server]]\narch = ['nginx', 'lighttpd', 'apache']\nworkers = 2\n";

#[test]
#[ignore = "needs root, nginx, lighttpd and Apache"]
fn outside_servers_run_under_the_same_limits_and_counters() {
    let sandbox = Sandbox::new();
    let own = env!("CARGO_BIN_EXE_coldserve");
    let servers = format!(
        "{OUTSIDE}send = ['sendfile-nonblocking', 'read-write']\n[[server]]\narch = 'symped'\nworkers = 2\n\
         [[server]]\nname = 'mine'\ncommand = '\"{own}\" serve {{folder}} --listen {{address}}:{{port}}'\n"
    );
    let load = "load = { rates = [1000], duration = '1s', timeout = '30s', connections = 8 }";
    let target = "[[target]]\nkind = 'local'\nmemory = '32M'";
    sandbox
        .write("e.toml", format!("repeats = 1\nfileset.size = '200M'\n{load}\n{servers}{target}"));
    let result = sandbox.run("run e.toml --work-dir 'a \"b;' --json", ON_TIME_OR_NOT).json();
    assert_eq!(result["trials"]["failed"], 0, "{result}");
    let samples = sandbox.run("export --json", &[0]).json();
    for (metric, range) in [
        ("failed_share", 0.0..=0.0),
        ("cache_mib", 4.0..=32.0),
        ("server_blocks_in_per_s", 100.0..=1e6),
    ] {
        let fitting = samples["samples"].as_array().unwrap().iter().filter(|sample| {
            sample["metric"] == metric && range.contains(&sample["value"].as_f64().unwrap())
        });
        assert_eq!(fitting.count(), 8, "{metric}: {result}");
    }

    sandbox.write(
        "e.toml",
        format!("fileset.size = '5M'\nload.rates = [9]\n{OUTSIDE}")
            .replace(", 'lighttpd', 'apache'", ""),
    );
    let run = sandbox.start("run e.toml");
    let is_worker = |id: &&Pid| process::arguments(**id).concat().starts_with("nginx: worker");
    let has_both_workers = |family: &Vec<Pid>| family.iter().filter(is_worker).count() == 2;
    let family = wait_until(|| Some(run.family()).filter(has_both_workers));
    run.signal(Signal::SIGKILL);
    wait_until_gone(&family);
}

#[test]
#[ignore = "needs QEMU, a kernel, nginx, lighttpd and Apache"]
fn outside_servers_come_along_into_a_guest() {
    let sandbox = Sandbox::new();
    write_experiment(
        &sandbox,
        "5M",
        "rates = [50], duration = '1s'",
        &[&format!("memory = '256M'; pressure = false\n{OUTSIDE}")],
    );
    let result = sandbox.run("run e.toml --json", ON_TIME_OR_NOT).json();
    assert_eq!(
        (&result["trials"]["failed"], result["results"].as_array().unwrap().len()),
        (&0.into(), 3),
        "{result}"
    );
}
