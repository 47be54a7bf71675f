//! How true the generator's times are.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::support::{Choice, SERVER_CPU, load, median, pinned};

const DELAY: Duration = Duration::from_millis(1);

pub(super) fn send_lag(choice: &Choice, folder: &Path, url: &str) {
    let lag = |_| {
        let report = load(folder, &format!("{url} -R20k -d2s"));
        assert_eq!(report["requests"]["ok"], 40_000);
        ["p50", "p99"].map(|quantile| report["send_lag_us"][quantile].as_f64().expect("it sent"))
    };
    let (p50, p99): (Vec<_>, Vec<_>) = (0..choice.rounds).map(lag).map(<(f64, f64)>::from).unzip();
    let worst = p99.iter().copied().fold(0.0, f64::max);
    println!(
        "send lag at 20,000/s: p50 {:.0} µs, p99 {:.0} µs (worst round {worst:.0})",
        median(p50),
        median(p99)
    );
}

pub(super) fn known_delay(choice: &Choice, folder: &Path, own_program: &str) {
    let error = |_| {
        let mut command = pinned(SERVER_CPU, folder, &format!("{own_program} --delay"));
        let mut server = command.stdout(Stdio::piped()).spawn().expect("it starts");
        let mut lines = BufReader::new(server.stdout.take().expect("it is piped"))
            .lines()
            .map_while(Result::ok);
        let report = load(
            folder,
            &format!("http://{}/ -R500 -d500ms -c1", lines.next().expect("it listens")),
        );
        let real: f64 = lines.next().and_then(|line| line.parse().ok()).expect("it tells its time");
        server.wait().expect("it ends");
        report["latency_us"]["p50"].as_f64().expect("it answered") - real
    };
    println!(
        "a delay of 1 ms is reported {:.0} µs longer than it took",
        median((0..choice.rounds).map(error).collect())
    );
}

/// Serves one connection without ever sleeping, and prints its median time from request to reply.
pub(super) fn serve_with_delay() -> std::io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?);
    let (mut stream, mut times) = (listener.accept()?.0, Vec::new());
    stream.set_nonblocking(true)?;
    loop {
        match stream.read(&mut [0; 1024]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
            Ok(1..) => {}
            _ => break,
        }
        let start = Instant::now();
        while start.elapsed() < DELAY {}
        times.push(start.elapsed().as_secs_f64() * 1e6);
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")?;
    }
    println!("{}", median(times));
    Ok(())
}
