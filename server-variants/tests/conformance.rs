//! One suite, over every architecture and send method, on real sockets.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, SocketAddrV4, TcpStream};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use coldserve_server_variants::{Advice, Arch, Listeners, SendMethod, Server, Variant};
use strum::VariantArray;
use trial::units::Size;

const ANY_PORT: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0));
/// How long a client waits before its test fails.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Makes two tests of each case, since containers often forbid io_uring.
macro_rules! suite {
    ($($case:ident,)*) => {$(
        mod $case {
            #[test]
            fn without_io_uring() {
                super::on_each_variant(|arch| arch != super::Arch::Uring, super::$case);
            }

            #[test]
            #[cfg(target_os = "linux")]
            #[ignore = "needs io_uring"]
            fn with_io_uring() {
                super::on_each_variant(|arch| arch == super::Arch::Uring, super::$case);
            }
        }
    )*};
}

suite! {
    pipelined_replies_come_whole_and_in_order,
    a_request_in_pieces_and_then_a_half_close_is_answered,
    nothing_outside_the_folder_is_served,
    a_bad_request_gets_its_status_and_a_close,
    a_vanished_client_or_truncated_file_costs_only_that_request,
    a_port_is_not_shared_with_another_server,
    ranges_encoded_names_and_version_1_0_are_understood,
    at_the_cap_a_connection_waits_for_another_to_end,
    stalled_clients_are_dropped,
}

fn large() -> Vec<u8> {
    (0..3_000_000_u32).map(|index| (index % 251) as u8).collect()
}

/// Each variant has a folder and a thread of its own, whose name a failure shows.
fn on_each_variant(is_chosen: fn(Arch) -> bool, case: fn(Variant, &Path)) {
    let run = |arch, send| {
        let outside = tempfile::tempdir().unwrap();
        let folder = outside.path().join("site");
        fs::create_dir(&folder).unwrap();
        fs::write(outside.path().join("secret"), "secret").unwrap();
        fs::write(folder.join("small"), "hello").unwrap();
        fs::write(folder.join("empty"), "").unwrap();
        fs::write(folder.join("large"), large()).unwrap();
        let (socket_buffer, workers) = (Some(Size(32 << 10)), (arch != Arch::Thread).then_some(2));
        case(Variant { socket_buffer, workers, ..Variant::new(arch, send) }, &folder);
    };
    thread::scope(|scope| {
        for &arch in Arch::VARIANTS.iter().filter(|&&arch| is_chosen(arch)) {
            for &send in SendMethod::VARIANTS.iter().filter(|&&s| arch.refuses_here(s).is_none()) {
                let named = thread::Builder::new().name(format!("{arch} with {send}"));
                named.spawn_scoped(scope, move || run(arch, send)).unwrap();
            }
        }
    });
}

fn start(folder: &Path, variant: &Variant) -> Server {
    Server::start(folder, ANY_PORT, variant).unwrap()
}

struct Client(BufReader<TcpStream>);

impl Client {
    fn sending(server: &Server, text: &str) -> Self {
        let mut socket = TcpStream::connect(server.address()).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        socket.write_all(text.as_bytes()).unwrap();
        Self(BufReader::new(socket))
    }

    fn lines(&mut self) -> Vec<String> {
        self.0.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect()
    }

    fn head(&mut self) -> (u16, usize) {
        let lines = self.lines();
        let length = lines.iter().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap();
        (lines[0][9..12].parse().unwrap(), length.parse().unwrap())
    }

    fn reply(&mut self) -> (u16, Vec<u8>) {
        let (status, length) = self.head();
        let mut body = vec![0; length];
        self.0.read_exact(&mut body).unwrap();
        (status, body)
    }

    fn rest(mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        self.0.read_to_end(&mut rest).unwrap();
        rest
    }
}

fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n")
}

fn pipelined_replies_come_whole_and_in_order(variant: Variant, folder: &Path) {
    let server = &start(folder, &variant);
    let requests = ["/large", "/empty", "/missing"].map(get).concat() + &get("/small").repeat(200);
    let mut client = Client::sending(server, &(requests + "HEAD /large HTTP/1.0\r\n\r\n"));
    assert!(client.reply() == (200, large()));
    assert_eq!([client.reply(), client.reply()], [(200, vec![]), (404, vec![])]);
    (0..200).for_each(|_| assert_eq!(client.reply(), (200, b"hello".into())));
    assert_eq!(client.head(), (200, 3_000_000));
    assert_eq!(client.rest(), b"");

    let stats = server.stats().unwrap();
    assert_eq!((stats.requests, stats.descriptor_hits), (204, 200));
    match variant.send {
        SendMethod::SendfileBlocking => {
            assert_eq!((stats.sendfile_calls, stats.short_sends), (201, 0))
        }
        SendMethod::SendfileNonblocking => assert!(stats.short_sends > 0),
        _ => assert_eq!(stats.sendfile_calls, 0),
    }
}

fn a_request_in_pieces_and_then_a_half_close_is_answered(variant: Variant, folder: &Path) {
    let server = &start(folder, &Variant { open_files: Some(0), ..variant });
    let mut client = Client::sending(server, &(get("/small") + "GET /sm"));
    assert_eq!(client.reply().0, 200);
    client.0.get_mut().write_all(b"all HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
    client.0.get_ref().shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.reply(), (200, b"hello".into()));
    assert_eq!(client.rest(), b"");
    assert_eq!(server.stats().unwrap().descriptor_hits, 0);
}

fn nothing_outside_the_folder_is_served(variant: Variant, folder: &Path) {
    let server = &start(folder, &variant);
    let secret = folder.with_file_name("secret");
    symlink(&secret, folder.join("absolute")).unwrap();
    symlink("..", folder.join("up")).unwrap();
    nix::unistd::mkfifo(&folder.join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let doubled_slash = format!("/{}", secret.display());
    for path in
        ["/../secret", "/%2e%2e/secret", "/absolute", "/up/secret", "/pipe", "/.", &doubled_slash]
    {
        let (status, body) = Client::sending(server, &get(path)).reply();
        assert!((400..500).contains(&status) && body.is_empty(), "{path}: {status}");
    }
}

fn a_bad_request_gets_its_status_and_a_close(variant: Variant, folder: &Path) {
    let server = &start(folder, &variant);
    for (request, status) in [
        ("\x01nonsense\r\n\r\n".to_owned(), 400),
        ("POST /small HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi".to_owned(), 405),
        ("GET /small HTTP/1.1\r\n\r\n".to_owned(), 400),
        (format!("GET /small HTTP/1.1\r\nA: {}", "x".repeat(50_000)), 431),
    ] {
        let mut client = Client::sending(server, &request);
        assert_eq!((client.head(), client.rest()), ((status, 0), vec![]));
    }
}

fn a_vanished_client_or_truncated_file_costs_only_that_request(variant: Variant, folder: &Path) {
    let server = &start(folder, &variant);
    Client::sending(server, &get("/large")).head();

    let huge = fs::File::create(folder.join("huge")).unwrap();
    huge.set_len(1 << 30).unwrap();
    let mut client = Client::sending(server, &get("/huge"));
    assert_eq!(client.head(), (200, 1 << 30));
    huge.set_len(0).unwrap();
    assert!(client.rest().len() < 1 << 30);

    assert_eq!(Client::sending(server, &get("/small")).reply().0, 200);
}

fn a_port_is_not_shared_with_another_server(variant: Variant, folder: &Path) {
    let server = &start(folder, &variant);
    let error = Server::start(folder, server.address(), &variant).err().unwrap();
    assert!(error.to_string().contains("in use"), "{error}");
}

fn ranges_encoded_names_and_version_1_0_are_understood(variant: Variant, folder: &Path) {
    let server = &start(folder, &Variant { advice: Some(Advice::Random), ..variant });
    fs::write(folder.join("a b"), "0123456789").unwrap();
    let ask = |path, range| {
        format!("GET {path} HTTP/1.0\r\nConnection: keep-alive\r\nRange: {range}\r\n\r\n")
    };
    let cases = [
        ("bytes=2-4", 206, "234"),
        ("bytes=7-", 206, "789"),
        ("bytes=-2", 206, "89"),
        ("bytes=8-99999999999999999999999", 206, "89"),
        ("bytes=10-", 416, ""),
        ("bytes=-0", 416, ""),
        ("bytes=0-1,4-5", 200, "0123456789"),
        ("bytes=4-2", 200, "0123456789"),
        ("bytes=2-4\r\nIf-Range: \"old\"", 200, "0123456789"),
    ];
    let requests = cases.map(|(range, ..)| ask("/a%20b?c", range)).concat();
    let mut client =
        Client::sending(server, &(requests + &ask("/large", "bytes=5000-2000000").repeat(2)));
    for (range, status, body) in cases {
        assert_eq!(client.reply(), (status, body.into()), "{range}");
    }
    assert!(client.reply() == (206, large()[5000..=2_000_000].into()));
    let lines = client.lines();
    for line in ["Content-Range: bytes 5000-2000000/3000000", "Connection: keep-alive"] {
        assert!(lines.iter().any(|found| found == line), "{lines:?}");
    }
}

fn at_the_cap_a_connection_waits_for_another_to_end(variant: Variant, folder: &Path) {
    let listeners = matches!(variant.arch, Arch::Event | Arch::Uring).then_some(Listeners::Shared);
    let server = &start(folder, &Variant { connections: Some(1), listeners, ..variant });
    let mut first = Client::sending(server, &get("/small"));
    assert_eq!(first.reply().0, 200);
    let mut second = Client::sending(server, &get("/small"));
    thread::sleep(Duration::from_millis(30));
    assert_eq!(server.stats().unwrap().requests, 1);
    drop(first);
    assert_eq!(second.reply().0, 200);
}

fn stalled_clients_are_dropped(variant: Variant, folder: &Path) {
    let patience = Duration::from_millis(500);
    let server = &Server::start_with_patience(folder, ANY_PORT, &variant, patience).unwrap();
    let mut unread = Client::sending(server, &get("/large").repeat(9));
    unread.head();
    let (silent, began) = (Client::sending(server, "GET /sm"), Instant::now());
    silent.rest();
    // Reading would end the stall, but a write fails once the server has closed its end.
    while unread.0.get_mut().write_all(b"\n").is_ok() {
        assert!(began.elapsed() < TIMEOUT, "a client that reads nothing was kept");
        thread::sleep(Duration::from_millis(20));
    }
}
