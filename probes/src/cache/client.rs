use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::time::Duration;

use fileset::{File, Url};
use server_variants::{Arch, SendMethod, Server, Variant};
use socket2::{Domain, Socket, Type};
use trial::units::Size;
use trial::{Error, Result};

/// Well under the 64 KiB that sendfile reads at a time, so that non-blocking sends are cut short.
const BUFFER_BYTES: usize = 16 << 10;
const SOCKET_TIMEOUT: Duration = Duration::from_secs(30);

/// A server in this process, and one connection to it.
pub(super) struct Client {
    address: SocketAddr,
    connection: Option<BufReader<TcpStream>>,
}

impl Client {
    pub(super) fn start(folder: &Path, send: SendMethod, keeps_descriptors: bool) -> Result<Self> {
        let variant = Variant {
            workers: Some(1),
            open_files: (!keeps_descriptors).then_some(0),
            socket_buffer: Some(Size(BUFFER_BYTES as u64)),
            ..Variant::new(Arch::Event, send)
        };
        let server = Server::start(folder, ([127, 0, 0, 1], 0).into(), &variant)?;
        Ok(Self { address: server.address(), connection: None })
    }

    /// Asks for a file, and hangs up if it is longer than `most` bytes.
    pub(super) fn fetch(&mut self, file: &File, most: u64) -> Result<()> {
        self.exchange(file, most).map_err(|error| {
            Error::subject(format!("the probe's server did not send {}: {error}", file.path))
        })
    }

    fn exchange(&mut self, file: &File, most: u64) -> io::Result<()> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        connection.get_mut().write_all(
            format!("GET /{} HTTP/1.1\r\nHost: probe\r\n\r\n", Url::new("", &file.path).target())
                .as_bytes(),
        )?;
        let head: Vec<String> = (&mut connection)
            .lines()
            .take_while(|line| !matches!(line.as_deref(), Ok("")))
            .take(100)
            .collect::<io::Result<_>>()?;
        let wanted = file.size.min(most);
        if !head.first().is_some_and(|status| status.contains(" 200 "))
            || io::copy(&mut (&mut connection).take(wanted), &mut io::sink())? < wanted
        {
            return Err(io::Error::other(head.first().map_or("no reply", String::as_str)));
        }
        self.connection = (wanted == file.size).then_some(connection);
        Ok(())
    }

    fn connect(&self) -> io::Result<BufReader<TcpStream>> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_recv_buffer_size(BUFFER_BYTES)?;
        socket.set_read_timeout(Some(SOCKET_TIMEOUT))?;
        socket.connect_timeout(&self.address.into(), SOCKET_TIMEOUT)?;
        Ok(BufReader::with_capacity(4 * BUFFER_BYTES, socket.into()))
    }
}
