use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::nginx::Nginx;
use crate::support::{ON_TIME_OR_NOT, Running, Sandbox, codes, wait_until};

fn wait_until_sending(load: &Running) {
    let is_worker = |task: std::fs::DirEntry| {
        std::fs::read(task.path().join("comm")).is_ok_and(|name| name == b"load\n")
    };
    wait_until(|| {
        std::fs::read_dir(format!("/proc/{}/task", load.id()))
            .ok()?
            .flatten()
            .any(is_worker)
            .then_some(())
    });
}

fn count(report: &Value, outcome: &str) -> u64 {
    report["requests"][outcome].as_u64().unwrap()
}

#[test]
fn both_sides_count_the_same_and_the_bytes_are_right() {
    let sandbox = Sandbox::new();
    for server in ["--arch event --workers 2", "--arch thread --send read-write"] {
        let (server, url) = sandbox.serve(&format!("{server} --json"));
        for pace in [
            "-R 2k -d 500ms -t 3",
            "-n 1000 -c 7 -t 2",
            "-R 5k -n 1000 --sessions --short-pause 1ms --long-pause 5ms",
        ] {
            let report = sandbox
                .run(&format!("load {url} --fileset files {pace} --json"), ON_TIME_OR_NOT)
                .json();
            assert_eq!(
                (count(&report, "scheduled"), count(&report, "ok")),
                (1000, 1000),
                "{report}"
            );
            assert!(report["bodies_verified"].as_u64() > Some(0));
        }
        server.signal(Signal::SIGINT);
        assert_eq!(server.finish(&[130]).json()["stats"]["requests"], 3000);
    }
}

#[test]
fn another_seeds_files_are_corrupt() {
    let sandbox = Sandbox::new();
    let (_server, url) = sandbox.serve("");
    sandbox.run("fileset create other --size 5M --seed 2", &[0]);
    let report =
        sandbox.run(&format!("load {url} --fileset other -n 1000 --json"), ON_TIME_OR_NOT).json();
    assert!(count(&report, "corrupt") > 0 && report["bodies_verified"] == 0, "{report}");
}

#[test]
fn when_nothing_listens_it_says_so() {
    let sandbox = Sandbox::new();
    // Bound but not listening, it keeps other tests' servers off the port.
    let holder = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    holder.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = holder.local_addr().unwrap().as_socket().unwrap();
    let printed = sandbox.run(&format!("load http://{address}/ -R 100 -n 20"), &[1]);
    assert!(
        printed.out.contains("20 had their connection refused") && !printed.out.contains("NaN"),
        "{}",
        printed.out
    );
}

#[test]
fn a_stopped_generator_is_invalid_and_an_interrupted_one_reports() {
    let sandbox = Sandbox::new();
    let (_server, url) = sandbox.serve("");
    let load = sandbox.start(&format!("load {url} --fileset files -R 500 -d 60s --json"));
    wait_until_sending(&load);
    for (signal, millis) in [
        (Signal::SIGCONT, 500),
        (Signal::SIGSTOP, 1000),
        (Signal::SIGCONT, 200),
        (Signal::SIGINT, 0),
    ] {
        load.signal(signal);
        std::thread::sleep(std::time::Duration::from_millis(millis));
    }
    let report = load.finish(&[130]).json();
    assert_eq!((&report["interrupted"], &report["valid"]), (&true.into(), &false.into()));
    assert!(codes(&report["warnings"]).contains(&"generator-lag"));
}

#[test]
fn running_out_of_descriptors_names_the_limit() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = Sandbox::launched_by(r#"sh -c 'ulimit -n 30; exec "$0" "$@"'"#);
    let load =
        format!("load http://{}/ -R 1k -n 60 --timeout 2s --json", silent.local_addr().unwrap());
    let report = sandbox.run(&load, &[1]).json();
    assert!(count(&report, "client_limit") >= 30 && count(&report, "timeout") > 0, "{report}");
    assert!(report["warnings"][0]["message"].as_str().unwrap().contains("RLIMIT_NOFILE is 30"));
}

#[test]
fn bad_usage_exits_2_with_the_cause() {
    let sandbox = Sandbox::new();
    for (arguments, cause) in [
        ("load https://127.0.0.1:1/", "only plain http"),
        ("load http://127.0.0.1:1/ -R fast", "like 0.5, 4000 or 20k"),
        ("load http://127.0.0.1:1/ -c 0", "connections must be from 1"),
        ("load http://127.0.0.1:1/ --arrivals poisson", "--rate"),
        ("load http://127.0.0.1:1/ --fileset .", "not a file set"),
        ("serve missing --listen 0", "name a readable folder"),
        ("fileset create files --size 0", "above zero"),
        ("list", "no store"),
    ] {
        sandbox.run(arguments, &[2]).complains(cause);
    }
}

#[test]
#[ignore = "needs nginx"]
fn nginx_logs_exactly_the_requests_that_were_counted() {
    let sandbox = Sandbox::new();
    sandbox.run("fileset create files --size 20M", &[0]);
    let nginx = Nginx::start(Command::new("nginx"), &sandbox.path(""), "access.log");
    let (mut requests, mut bytes) = (0, 0);
    for pace in ["-R 5k -d 1s", "-d 500ms", "-R 2k -d 2s --arrivals poisson --sessions -t 2"] {
        let report = sandbox
            .run(&format!("load {} --fileset files {pace} --json", nginx.url), ON_TIME_OR_NOT)
            .json();
        assert_eq!(count(&report, "scheduled"), count(&report, "ok"));
        requests += count(&report, "ok");
        bytes += report["body_bytes"].as_u64().unwrap();
    }
    // nginx writes a line just after it sends the reply.
    let whole = |log: &String| log.lines().count() as u64 >= requests && log.ends_with('\n');
    let log = wait_until(|| std::fs::read_to_string(sandbox.path("access.log")).ok().filter(whole));
    let sizes: Vec<u64> =
        log.lines().map(|line| line.split(' ').nth(9).unwrap().parse().unwrap()).collect();
    assert_eq!((sizes.len() as u64, sizes.iter().sum::<u64>()), (requests, bytes));
}
