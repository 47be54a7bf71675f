use std::io::Write;
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::sync::mpsc::channel;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::mock::{self, EMPTY_REPLY};
use crate::support::process::{self, is_sending};
use crate::support::{ON_TIME_OR_NOT, Running, Sandbox, codes, wait_until};

pub(crate) fn count(report: &Value, outcome: &str) -> u64 {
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
            let report = sandbox.load(&format!("{url} --fileset files {pace}"));
            assert_eq!(["scheduled", "ok"].map(|key| count(&report, key)), [1000; 2], "{report}");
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
    let report = sandbox.run(&format!("load {url} --fileset other -n 1000 --json"), &[1]).json();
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
    printed.says("20 had their connection refused");
    assert!(!printed.out.contains("NaN"), "{}", printed.out);
}

#[test]
fn a_stopped_generator_is_invalid_and_an_interrupted_one_reports() {
    let sandbox = Sandbox::new();
    let (_server, url) = sandbox.serve("");
    let load = sandbox.start(&format!("load {url} --fileset files -R 500 -d 60s --json"));
    wait_until(|| is_sending(load.id()).then_some(()));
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
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = Sandbox::launched_by(r#"sh -c 'ulimit -n 30; exec "$0" "$@"'"#);
    let load =
        format!("load http://{}/ -R 1k -n 60 --timeout 2s --json", silent.local_addr().unwrap());
    let report = sandbox.run(&load, &[1]).json();
    assert!(count(&report, "client_limit") >= 30 && count(&report, "timeout") > 0, "{report}");
    assert!(report["warnings"][0]["message"].as_str().unwrap().contains("RLIMIT_NOFILE is 30"));
}

#[test]
fn a_name_reaches_a_server_on_either_ip_version() {
    let mut resolved = Vec::from_iter(("localhost", 0).to_socket_addrs().unwrap());
    // A container may have a name for ::1, and no IPv6.
    resolved.retain(|address| address.is_ipv4() || TcpListener::bind(address).is_ok());
    assert!(!resolved.is_empty());
    for mut address in resolved {
        let reply = |_: &str, stream: &mut TcpStream| stream.write_all(EMPTY_REPLY).unwrap();
        address.set_port(mock::serve(&address.ip().to_string(), reply));
        for host in [format!("localhost:{}", address.port()), address.to_string()] {
            assert_eq!(count(&Sandbox::new().load(&format!("http://{host}/ -n 5")), "ok"), 5);
        }
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs 127.0.0.2 and 127.0.0.3")]
fn bodies_go_out_whole_from_each_source_address_in_turn() {
    let (sender, seen) = channel();
    let port = mock::serve("127.0.0.1", move |request, stream| {
        sender.send((stream.peer_addr().unwrap().ip().to_string(), request.to_owned())).unwrap();
        stream.write_all(EMPTY_REPLY).unwrap();
    });
    let (sandbox, body) = (Sandbox::new(), "0123456789".repeat(500_000));
    sandbox.write("body", &body);
    let options = "-n 4 -c 1 -X PUT --body-file body --requests-per-connection 2 --source 127.0.0.2,127.0.0.3";
    sandbox.run(&format!("load http://127.0.0.1:{port}/x {options}"), ON_TIME_OR_NOT);
    let (sources, requests): (Vec<_>, Vec<_>) = seen.try_iter().unzip();
    assert_eq!(sources, ["127.0.0.2", "127.0.0.2", "127.0.0.3", "127.0.0.3"]);
    assert!(
        requests.iter().all(|request| request.starts_with("PUT /x ") && request.ends_with(&body))
    );
}

#[test]
fn memory_does_not_grow_with_requests_or_with_a_body_of_5_gib() {
    let peak_kib = |load: &Running| process::peak_kib(load.id());
    // The server waits at each mark, so the generator's memory is read at the same point each time.
    let (requests, (reached, marks)) =
        (std::sync::atomic::AtomicU64::new(0), std::sync::mpsc::sync_channel(0));
    let port = mock::serve("127.0.0.1", move |_, stream| {
        let number = 1 + requests.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        if number == 1000 || number == 200_000 {
            (0..2).for_each(|_| reached.send(()).unwrap());
        }
        if number != 2000 {
            return stream.write_all(EMPTY_REPLY).unwrap();
        }
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", 5_u64 << 30).unwrap();
        let mebibyte = vec![0; 1 << 20];
        (0..5 << 10).for_each(|_| stream.write_all(&mebibyte).unwrap());
    });
    let sandbox = Sandbox::new();
    let load = sandbox.start(&format!(
        "load http://127.0.0.1:{port}/ -n 200000 -c 1 --pipeline 500 --timeout 200s --json"
    ));
    let [early, late] = [(); 2].map(|()| (marks.recv(), peak_kib(&load), marks.recv()).1);
    assert!(late < early + 512, "{early} KiB grew to {late}");
    let report = load.finish(ON_TIME_OR_NOT).json();
    assert_eq!((count(&report, "ok"), report["body_bytes"].as_u64()), (200_000, Some(5 << 30)));
}

#[test]
fn each_second_is_shown_and_logged_and_requirements_set_the_exit_code() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use hdrhistogram::serialization::Deserializer;
    use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};

    let sandbox = Sandbox::new();
    let (_server, url) = sandbox.serve("");
    let options = "--steps 100:1s,100..500:1s -t 2 --live --hdr-log l.hlog --require 'goodput>1k' --require failed<=0";
    let printed = sandbox.run(&format!("load {url} --fileset files {options} --json"), &[1]);
    printed.complains("   2 s ");
    let report = printed.json();
    assert_eq!(
        codes(&report["warnings"]).iter().filter(|code| **code == "requirement-missed").count(),
        1
    );
    assert_eq!(report["by_step"][1]["requests"]["ok"], 300);
    let log = std::fs::read(sandbox.path("l.hlog")).unwrap();
    let samples = IntervalLogIterator::new(&log).map(|entry| match entry.unwrap() {
        LogEntry::Interval(second) => {
            let bytes = BASE64_STANDARD.decode(second.encoded_histogram()).unwrap();
            Deserializer::new().deserialize::<u64, _>(&mut &bytes[..]).unwrap().len()
        }
        _ => 0,
    });
    assert_eq!(samples.sum::<u64>(), 400);
}

#[test]
fn bad_usage_exits_2_with_the_cause() {
    let sandbox = Sandbox::new();
    for (arguments, cause) in [
        ("load ftp://127.0.0.1:1/", "http:// or https://"),
        ("load http://127.0.0.1:1/ -R fast", "like 0.5, 4000, 20k"),
        ("load http://127.0.0.1:1/ -c 0", "connections must be from 1"),
        ("load http://127.0.0.1:1/ --arrivals poisson", "--rate"),
        ("load http://127.0.0.1:1/ --fileset .", "not a file set"),
        ("load http://127.0.0.1:1/ --steps 5", "one has no length"),
        ("load http://127.0.0.1:1/ --require p99<10", "like p99<10ms"),
        ("load http://127.0.0.1:1/ --search --require failed<1%", "needs a latency target"),
        ("load http://127.0.0.1:1/ --pipeline 4 --sessions", "bursts and connections of their own"),
        ("fileset create files --sizes pareto:min=1K", "`alpha` is missing"),
        ("fileset create files --popularity uniform", "give `sizes` too"),
        ("serve missing --listen 0", "name a readable folder"),
        ("fileset create files --size 0", "above zero"),
        ("list", "no store"),
    ] {
        sandbox.run(arguments, &[2]).complains(cause);
    }
}
