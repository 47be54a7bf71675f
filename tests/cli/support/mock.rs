//! A server that does whatever a test says, on a thread for each connection.

use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

pub(crate) const EMPTY_REPLY: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

/// `answer` gets each request, with its body. Returns the port.
pub(crate) fn serve(
    host: &str,
    answer: impl Fn(&str, &mut TcpStream) + Send + Sync + 'static,
) -> u16 {
    let (listener, answer) = (TcpListener::bind((host, 0)).unwrap(), Arc::new(answer));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            stream.set_nodelay(true).unwrap();
            let (mut stream, answer) = (BufReader::new(stream), Arc::clone(&answer));
            std::thread::spawn(move || {
                while let Some(request) = read_request(&mut stream) {
                    answer(&request, stream.get_mut());
                }
            });
        }
    });
    port
}

fn read_request(stream: &mut BufReader<TcpStream>) -> Option<String> {
    let mut request = String::new();
    while !request.ends_with("\r\n\r\n") {
        stream.read_line(&mut request).ok().filter(|&length| length > 0)?;
    }
    let length =
        request.lines().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    stream.take(length.unwrap_or(0)).read_to_string(&mut request).ok()?;
    Some(request)
}
