//! TLS and HTTP/2, between our programs and against others'.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use server_variants::Arch;
use strum::VariantArray;

use crate::guest::{ROOMY, debian_kernel, write_experiment};
use crate::servers::runnable_architectures;
use crate::support::nginx::{Nginx, make_certificate};
use crate::support::{Running, Sandbox, assert_has, wait_until};

const OWN_CERTIFICATE: &str = "--tls user --certificate certificate.pem --key key.pem";

fn site(size: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("fileset create files --size {size}"), &[0]);
    make_certificate(&sandbox.path(""));
    sandbox
}

fn nginx(sandbox: &Sandbox, protocols: &str, directives: &str) -> Nginx {
    Nginx::speaking(protocols, "user root;", Command::new("nginx"), &sandbox.path(""), directives)
}

/// Sends a load of which every request must succeed.
#[track_caller]
fn all_ok(sandbox: &Sandbox, arguments: &str) -> Value {
    let report = sandbox.load(&format!("--cacert certificate.pem {arguments}"));
    let requests = &report["requests"];
    assert_eq!(requests["ok"], requests["scheduled"], "{arguments}: {}", report["failures"]);
    report
}

#[test]
fn every_architecture_serves_right_bytes_over_both_versions_of_tls() {
    let sandbox = site("5M");
    for arch in runnable_architectures(&sandbox) {
        let options = format!("--arch {arch} --socket-buffer 16K {OWN_CERTIFICATE}");
        let (_server, url) = sandbox.serve_files(&options);
        for version in ["1.2", "1.3"] {
            let load =
                format!("{url} --fileset files --verify all -n 400 -c 2 --tls-version {version}");
            let report =
                all_ok(&sandbox, &format!("{load} --pipeline 4 --requests-per-connection 40"));
            assert_eq!(
                (&report["bodies_verified"], &report["handshakes"]),
                (&400.into(), &report["connections"])
            );
            assert!(report["handshakes_resumed"].as_u64() >= Some(8), "{arch}: {report}");
        }
    }
}

/// A server that does this with each connection, once the client has said something.
fn rogue(act: fn(TcpStream)) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            std::thread::spawn(move || stream.read(&mut [0; 4096]).map(|_| act(stream)));
        }
    });
    address
}

#[test]
fn each_mismatch_has_an_outcome_and_a_cause() {
    let sandbox = site("5M");
    let ((_plain, plain), (_secure, secure)) =
        (sandbox.serve_files(""), sandbox.serve_files(OWN_CERTIFICATE));
    sandbox.write("other.pem", tls::Identity::make(&["127.0.0.1".into()]).unwrap().certificate);
    let closes = rogue(drop);
    let says_nothing = rogue(|_stream| std::thread::sleep(Duration::from_secs(5)));
    let never_ends = rogue(|mut stream| {
        let _ = stream.write_all(&[22, 3, 3, 0, 4, 2, 0, 0xff, 0xff]);
        while stream.write_all(&[22, 3, 3, 0, 1, 0].repeat(1000)).is_ok() {}
    });
    for (arguments, outcome, cause) in [
        (format!("{secure} --cacert other.pem"), "handshake", "signed by no one trusted"),
        (
            format!("{secure} --cacert certificate.pem -H 'Host: a.example'"),
            "handshake",
            "is not for a.example",
        ),
        (format!("{secure} -k --http2"), "handshake", "does not offer this version of HTTP"),
        (format!("{} -k", plain.replace("http", "https")), "handshake", "answered in plain HTTP"),
        (secure.replace("https", "http"), "reset", "reset"),
        (format!("{plain} --http2"), "malformed", "speaks HTTP/1"),
        (format!("https://{closes}/ -k"), "handshake", "closed the connection"),
        (
            format!("https://{says_nothing}/ -k --timeout 300ms"),
            "timeout",
            "before their TLS handshake",
        ),
        (format!("https://{never_ends}/ -k"), "handshake", "too long"),
        (format!("http://{says_nothing}/ --http2 --timeout 300ms"), "timeout", "timed out"),
    ] {
        let report = sandbox.run(&format!("load {arguments} -n 3 --json"), &[1]).json();
        assert_eq!(report["requests"][outcome], 3, "{arguments}: {report}");
        assert_has(&report["failures"][0]["cause"], &[cause]);
    }
}

#[test]
fn a_body_without_a_length_is_whole_only_if_tls_says_goodbye() {
    for (says_goodbye, outcome, code) in [(true, "ok", 0), (false, "truncated", 1)] {
        let acceptor =
            tls::Acceptor::new(&tls::Identity::make(&["localhost".into()]).unwrap(), false)
                .unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let server = std::thread::spawn(move || {
            let (mut stream, mut channel) =
                (listener.accept().unwrap().0, acceptor.accept().unwrap());
            let (mut input, mut output, mut piece) = (Vec::new(), Vec::new(), [0; 4096]);
            loop {
                let count = stream.read(&mut piece).unwrap();
                input.extend(&piece[..count]);
                let opened = channel.open(&mut input, &mut output).unwrap();
                if opened.plaintext > 0 || count == 0 {
                    break;
                }
                input.drain(..opened.used);
                stream.write_all(&std::mem::take(&mut output)).unwrap();
            }
            channel.seal(b"HTTP/1.1 200 OK\r\n\r\nsome", &mut output).unwrap();
            if says_goodbye {
                channel.seal_goodbye(&mut output);
            }
            stream.write_all(&output).unwrap();
        });
        let report =
            Sandbox::new().run(&format!("load https://{address}/ -k -n 1 --json"), &[code]).json();
        assert_eq!(report["requests"][outcome], 1, "{report}");
        server.join().unwrap();
    }
}

#[test]
#[ignore = "needs root, OpenSSL and nginx"]
fn a_certificate_that_cannot_be_checked_is_named_for_what_it_is() {
    for (make, why) in [
        ("req -x509 -key key.pem -subj /CN=localhost", "has no subjectAltName"),
        (
            "req -new -key key.pem -subj /CN=localhost | openssl x509 -req -key key.pem",
            "X.509 version 1",
        ),
        ("req -x509 -key key.pem -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1", "P-521"),
    ] {
        let sandbox = site("5M");
        let curve = if why == "P-521" { "secp521r1" } else { "prime256v1" };
        sandbox.shell(&format!(
            "openssl ecparam -genkey -name {curve} >key.pem; openssl {make} >certificate.pem"
        ));
        let nginx = nginx(&sandbox, "ssl", "access_log off;");
        let url = &nginx.url;
        sandbox.run(&format!("load {url} -n 1 --fileset files -k"), &[0]);
        let told = sandbox.run(&format!("load {url} -n 1 --cacert certificate.pem"), &[1, 2]);
        assert!((told.out + &told.err).contains(why), "{why}");
    }
}

#[test]
fn mistakes_are_refused_before_any_load() {
    let sandbox = site("5M");
    for (arguments, complaint) in [
        ("load http://localhost:secret@localhost/", "has credentials in it"),
        ("load http://me:secret/1@localhost/", "cannot use the URL"),
        ("load https://localhost:1/ --cacert key.pem", "holds no certificate"),
        ("load https://localhost:1/ --cacert certificate.pem -k", "leave one out"),
        ("load http://localhost:1/ --tls-version 1.3", "need an https:// URL"),
        ("load http://localhost:1/ --streams 5", "add http2"),
        ("load http://localhost:1/ --http2 -H 'Connection: close'", "no place in HTTP/2"),
        ("load http://localhost:1/ -R 5 --drift 3s", "give a file set"),
        ("load http://localhost:1/ --fileset files -R 5 --drift 10s", "inside the window"),
        ("serve files --tls user --certificate key.pem --key key.pem", "a matching pair"),
        ("serve files --certificate certificate.pem --key key.pem", "is for TLS"),
    ] {
        let printed = sandbox.run(arguments, &[2]);
        printed.complains(complaint);
        assert!(!printed.err.contains("secret"));
    }
}

#[test]
fn kernel_tls_is_served_or_refused_and_never_faked() {
    let sandbox = site("5M");
    if tls::kernel::check().is_err() {
        sandbox
            .run("serve files --tls kernel --listen 0", &[3])
            .complains("this kernel has no TLS");
        sandbox.write("e.toml", "fileset.size = '5M'\n[[server]]\narch = 'event'\ntls = 'kernel'");
        return sandbox.run("run e.toml", &[3]).complains("this kernel has no TLS");
    }
    let (_server, url) = sandbox.serve_files(&OWN_CERTIFICATE.replace("user", "kernel"));
    for version in ["1.2", "1.3"] {
        let before = tls::kernel::connections().unwrap();
        all_ok(
            &sandbox,
            &format!("{url} --fileset files --verify all -n 200 -c 2 --tls-version {version}"),
        );
        assert!(tls::kernel::connections().unwrap() >= before + 2);
    }
}

#[test]
#[ignore = "needs curl, h2load and io_uring"]
fn curl_and_h2load_get_right_bytes_from_every_architecture() {
    let sandbox = site("5M");
    let large = Vec::from_iter((0..3_000_001_u32).map(|index| (index % 251) as u8));
    sandbox.write("files/large", &large);
    sandbox.write("twice", large.repeat(2));
    for arch in Arch::VARIANTS {
        let (_server, url) = sandbox.serve_files(&format!("--arch {arch} {OWN_CERTIFICATE}"));
        for options in [
            "--tls13-ciphers TLS_AES_128_GCM_SHA256",
            "--tls13-ciphers TLS_CHACHA20_POLY1305_SHA256 --http1.0",
            "--tls-max 1.2 --ignore-content-length -H 'Connection: close'",
            "--tls-max 1.2 --ciphers ECDHE-ECDSA-CHACHA20-POLY1305",
        ] {
            println!("{arch} {options}");
            let curl = format!("curl -sS --noproxy '*' --cacert certificate.pem {options}");
            sandbox.shell(&format!("{curl} {url}large {url}large >got; cmp got twice"));
        }
        let summary = sandbox.shell(&format!("h2load --h1 -n 20 -c 2 -m 2 {url}large"));
        assert_has(&summary, &["20 succeeded", "(60000020) data"]);
    }
}

#[test]
#[ignore = "needs nginx and root"]
fn nginx_logs_what_was_counted_under_every_protocol_across_its_cap_and_reloads() {
    let sandbox = site("20M");
    // HTTP/2 meets the cap and reloads apart. A reload makes nginx close a connection that is over its
    // cap at once, and requests still on their way then reset it, which really does cut replies short.
    for (protocols, option, cap, reloads) in [
        ("", "", 37, true),
        ("ssl", "", 37, true),
        ("ssl", "--tls-version 1.2", 37, true),
        ("http2", "--http2", 37, false),
        ("http2", "--http2", u32::MAX, true),
        ("ssl http2", "--http2", 37, false),
        ("ssl http2", "--http2", u32::MAX, true),
    ] {
        sandbox.write("access.log", "");
        let directives = format!(
            "access_log access.log; keepalive_requests {cap}; http2_max_concurrent_streams 8;"
        );
        let nginx = nginx(&sandbox, protocols, &directives);
        let (mut requests, mut bytes) = (0, 0);
        // The kernel discards bodies that are not verified, and their bytes must count too.
        for pace in [
            "-R 2k -d 600ms --verify all",
            "-n 3000 -c 4 --verify all",
            "-R 500 -d 600ms --arrivals poisson --sessions -t 2 --verify all",
            "-d 400ms",
        ] {
            let pace =
                if option == "--http2" { format!("{pace} --streams 20") } else { pace.into() };
            let report = std::thread::scope(|scope| {
                if reloads {
                    scope.spawn(|| {
                        std::thread::sleep(Duration::from_millis(300));
                        kill(Pid::from_raw(nginx.process.id() as i32), Signal::SIGHUP).unwrap();
                    });
                }
                all_ok(&sandbox, &format!("{} --fileset files {option} {pace}", nginx.url))
            });
            requests += report["requests"]["ok"].as_u64().unwrap();
            bytes += report["body_bytes"].as_u64().unwrap();
        }
        let whole = |log: &String| log.lines().count() as u64 >= requests && log.ends_with('\n');
        let log =
            wait_until(|| std::fs::read_to_string(sandbox.path("access.log")).ok().filter(whole));
        let sizes = Vec::from_iter(
            log.lines().map(|line| line.split(' ').nth(9).unwrap().parse::<u64>().unwrap()),
        );
        assert_eq!(sizes.len() as u64, requests, "{protocols}");
        // In HTTP/2, nginx counts the frames' headers too.
        assert!(sizes.iter().sum::<u64>() == bytes || option == "--http2", "{protocols}");
    }
}

#[test]
#[ignore = "needs nghttpd"]
fn nghttpd_finds_no_fault_with_the_client() {
    let sandbox = site("20M");
    // More than a stream's window, and often enough for more than half the connection's.
    sandbox.write("files/large", vec![7; 40 << 20]);
    sandbox.write("body", vec![7; 300_000]);
    for (scheme, keys) in [("http", &["--no-tls"][..]), ("https", &["key.pem", "certificate.pem"])]
    {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new("nghttpd");
        command.args(
            "-a 127.0.0.1 -d files -m 5 -b 9 -c 0 -w 10 --echo-upload --trailer a:b".split(' '),
        );
        command.arg(port.to_string()).args(keys).current_dir(sandbox.path(""));
        let _server = Running::start(command);
        wait_until(|| TcpStream::connect(("127.0.0.1", port)).ok());
        let url = format!("{scheme}://127.0.0.1:{port}/");
        all_ok(&sandbox, &format!("{url} --http2 --fileset files --verify all -n 2000 -c 2 -m 50"));
        all_ok(&sandbox, &format!("{url} --http2 --fileset files -X HEAD -R 500 -d 1s --sessions"));
        for (what, bytes) in [
            ("large -n 30 -c 1", 30 * (40_u64 << 20)),
            (" --body-file body -n 8 -c 1 -m 4", 2_400_000),
        ] {
            let report = all_ok(&sandbox, &format!("{url}{what} --http2 --timeout 60s"));
            assert_eq!(report["body_bytes"], bytes);
        }
    }
}

#[test]
#[ignore = "needs QEMU, a kernel, nginx and root"]
fn in_a_guest_kernel_tls_is_used_and_a_server_that_does_without_is_caught() {
    let sandbox = Sandbox::new();
    let load = "rates = [10], duration = '1s', warmup = 20, verify = 'all', timeout = '20s'";
    let servers = "[[server]]\narch = ['event', 'nginx']\ntls = 'kernel'\n\
        [[server]]\narch = 'nginx'\nconfig = 'n.conf'\ntls = 'kernel'";
    let target = format!("kernel = '{}'; {ROOMY}\n{servers}", debian_kernel("6.12"));
    write_experiment(&sandbox, "1", load, &[&target]);
    sandbox.write(
        "n.conf",
        "events {} http { ssl_certificate {certificate}; ssl_certificate_key {key}; server { listen {port} ssl; root {folder}; } }",
    );
    let result = sandbox.run("run e.toml --json", &[1]).json();
    assert_eq!(result["trials"]["failed"], 1, "{result}");
    assert_has(&result["notes"], &["the server did not use kernel TLS: the kernel took 0 of"]);
    let used = sandbox.values("kernel_tls_connections");
    assert_eq!(used.iter().filter(|&&count| count >= 1.0).count(), 2, "{result}");
}
