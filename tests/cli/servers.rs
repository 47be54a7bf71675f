//! Every server as a process: its limits, its system calls, other clients, and outside servers.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use server_variants::Arch;
use strum::VariantArray;

use crate::guest::{BRIEFLY, ROOMY, write_experiment};
use crate::load::count;
use crate::support::{
    ON_TIME_OR_NOT, Running, Sandbox, assert_has, items, process, wait_until, wait_until_gone,
};

const LARGEST: &str = "dir00000/class3_8";

/// Makes a file set, and returns the options of each valid pair.
fn pairs(sandbox: &Sandbox) -> Vec<String> {
    sandbox.run("fileset create files --size 5M", &[0]);
    let list = sandbox.run("serve --list --json", &[0]).json();
    let pairs = items(&list["pairs"]).filter(|pair| pair["valid"] == true);
    pairs.map(|pair| format!("--arch {} --send {}", pair["arch"], pair["send"])).collect()
}

/// Containers often forbid io_uring, and only the ignored tests may demand it.
pub(crate) fn runnable_architectures(sandbox: &Sandbox) -> impl Iterator<Item = &Arch> {
    let tried = sandbox.run("serve . --arch uring --listen 0 --supervised", &[0, 3]);
    let has_ring = cfg!(target_os = "linux") && !tried.err.contains("gives no io_uring");
    Arch::VARIANTS.iter().filter(move |&&arch| arch != Arch::Uring || has_ring)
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
    for &arch in runnable_architectures(&sandbox) {
        let one = if arch == Arch::Symped { "--workers 1" } else { "" };
        let options = format!("--arch {arch} --send read-write {one}");
        let (server, url) = sandbox.serve(&options);
        let load = format!("load {url} --fileset files -n 300 -c 2 --json");
        // It would keep more files open than it may.
        assert_eq!(count(&sandbox.run(&load, ON_TIME_OR_NOT).json(), "ok"), 300, "{options}");
        let crowd: Vec<_> = (0..60).map(|_| connect(&url)).collect();
        let before = cpu_ticks(&server);
        std::thread::sleep(Duration::from_millis(400));
        assert!(cpu_ticks(&server) - before < 10, "{options} spins");
        drop(crowd);
        // Until the server has seen the crowd go, it may serve nothing.
        wait_until(|| (count(&sandbox.run(&load, &[0, 1]).json(), "ok") == 300).then_some(()));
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
#[ignore = "needs 10,000 descriptors and io_uring"]
fn every_architecture_holds_ten_thousand_connections() {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).unwrap();
    let sandbox = Sandbox::new();
    for options in pairs(&sandbox).into_iter().filter(|pair| pair.contains("read-write")) {
        let (server, url) = sandbox.serve_files(&options);
        let descriptors = || server.family().into_iter().map(process::descriptors).sum::<usize>();
        // One request at a time would wait for the scheduler 20,000 times.
        let ask = |batch: &[TcpStream]| {
            for mut stream in batch {
                stream.write_all(b"HEAD /dir00000/class0_0 HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
            }
            for mut stream in batch {
                let mut reply = [0; 200];
                let length = stream.read(&mut reply).unwrap();
                assert!(reply[..length].starts_with(b"HTTP/1.1 200"), "{options}");
            }
        };
        let batches = (0..100).map(|_| Vec::from_iter((0..100).map(|_| connect(&url))));
        let streams: Vec<_> = batches.inspect(|batch| ask(batch)).flatten().collect();
        streams.chunks(100).for_each(ask);
        assert!(descriptors() > 10_000);
        for stream in streams {
            // A reset frees the port at once.
            socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
        }
        wait_until(|| (descriptors() < 200).then_some(()));
    }
}

#[test]
#[ignore = "needs curl, wrk, h2load, httperf and io_uring"]
fn other_clients_get_right_bytes_and_no_errors() {
    let sandbox = Sandbox::new();
    for options in pairs(&sandbox) {
        let (_server, url) = sandbox.serve_files(&options);
        let (port, file) =
            (url.rsplit(':').next().unwrap().trim_end_matches('/'), format!("{url}{LARGEST}"));
        println!("{options}");
        sandbox.shell(&format!(
            "cat files/{LARGEST} files/{LARGEST} >twice; tail -c +1001 files/{LARGEST} >rest
            curl --noproxy '*' -sf {file} {file} >got; cmp got twice
            curl --noproxy '*' -sf0 -r 1000- {file} >got; cmp got rest"
        ));
        // wrk runs for a second at least, so h2load alone loads the other send methods.
        if options.contains("read-write") {
            let wrk = sandbox.shell(&format!("wrk -t1 -c4 -d1s --timeout 30s {file}"));
            assert_has(&wrk, &["requests in"]);
            assert!(!wrk.contains("errors") && !wrk.contains("Non-2xx"), "{wrk}");
        }
        let h2load = sandbox.shell(&format!("h2load --h1 -c4 -m3 -n40 {file}"));
        assert_has(&h2load, &["40 succeeded", "(36864000) data"]);
        let httperf = format!("httperf --server 127.0.0.1 --port {port} --uri /{LARGEST}");
        let httperf = sandbox.shell(&format!("{httperf} --num-conns 4 --num-calls 10"));
        assert_has(&httperf, &["2xx=40", "content 921600.0", "Errors: total 0"]);
    }
}

#[test]
#[ignore = "needs strace and io_uring"]
fn each_server_makes_the_calls_that_its_name_promises() {
    let sandbox = Sandbox::launched_by("strace -f -y -o calls");
    let calls = || sandbox.read("calls");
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

#[test]
#[ignore = "needs root, nginx, lighttpd and Apache"]
fn outside_servers_run_under_the_same_limits_and_counters() {
    let sandbox = Sandbox::new();
    let own = env!("CARGO_BIN_EXE_coldserve");
    let servers = format!(
        "[[server]]\narch = ['nginx', 'lighttpd', 'apache']\nworkers = 2\n\
         send = ['sendfile-nonblocking', 'read-write']\n[[server]]\narch = 'symped'\nworkers = 2\n\
         [[server]]\nname = 'mine'\ncommand = '\"{own}\" serve {{folder}} --listen {{address}}:{{port}}'\n"
    );
    let load = "load = { rates = [1000], duration = '1s', timeout = '30s', connections = 8 }";
    let target = "[[target]]\nkind = 'local'\nmemory = '32M'";
    sandbox
        .write("e.toml", format!("repeats = 1\nfileset.size = '200M'\n{load}\n{servers}{target}"));
    sandbox.run("run e.toml --work-dir 'a \"b;'", ON_TIME_OR_NOT);
    sandbox.assert_all_served(8);
    for (metric, range) in [("cache_mib", 4.0..=32.0), ("server_blocks_in_per_s", 100.0..=1e6)] {
        let values = sandbox.values(metric);
        assert_eq!(values.iter().filter(|value| range.contains(*value)).count(), 8, "{values:?}");
    }

    let nginx = "[[server]]\narch = 'nginx'\nworkers = 2";
    sandbox.write("e.toml", format!("fileset.size = '5M'\nload.rates = [9]\n{nginx}"));
    let run = sandbox.start("run e.toml");
    let is_worker = |id: &&Pid| process::arguments(**id).concat().starts_with("nginx: worker");
    let has_both_workers = |family: &Vec<Pid>| family.iter().filter(is_worker).count() == 2;
    let family = wait_until(|| Some(run.family()).filter(has_both_workers));
    run.signal(Signal::SIGKILL);
    wait_until_gone(&family);
}

/// The test of kernel TLS boots nginx.
#[test]
#[ignore = "needs QEMU, a kernel, lighttpd and Apache"]
fn outside_servers_come_along_into_a_guest() {
    let sandbox = Sandbox::new();
    let servers = "[[server]]\narch = ['lighttpd', 'apache']\nworkers = 2";
    write_experiment(&sandbox, "5M", BRIEFLY, &[&format!("{ROOMY}\n{servers}")]);
    sandbox.measure();
    sandbox.assert_all_served(2);
}
