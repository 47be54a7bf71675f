//! `tokio`: a task for each connection under hyper, with files read on tokio's blocking pool.

mod socket;

use std::convert::Infallible;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

use futures_util::{Stream, stream};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::{CONNECTION, CONTENT_LENGTH};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, Version};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::dialogue::LINGER;
use crate::files::OpenFile;
use crate::http::{Head, LONGEST_HEAD, Request, Status};
use crate::site::{Seat, Site, WAIT_FOR_SEAT};
use crate::stats::Stopwatch;
use crate::transfer::COPY_BYTES;
use socket::Socket;

pub(super) fn start(
    site: &'static Site,
    listener: std::net::TcpListener,
    _: usize,
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(site.variant.worker_count())
        .enable_all()
        .build()?;
    listener.set_nonblocking(true)?;
    site.spawn("accept", move || {
        runtime
            .block_on(async { accept(site, TcpListener::from_std(listener)?).await })
            .map_or_else(|error| error, |never| match never {})
    })
}

async fn accept(site: &'static Site, listener: TcpListener) -> io::Result<Infallible> {
    loop {
        let Some(seat) = site.take_seat() else {
            sleep(WAIT_FOR_SEAT).await;
            continue;
        };
        match listener.accept().await {
            Ok((stream, _)) => {
                site.keep_send_buffer(&stream);
                tokio::spawn(serve(site, Socket::new(stream, site), seat));
            }
            Err(error) => sleep(site.pause_after(&error)).await,
        }
    }
}

async fn serve(site: &'static Site, socket: Socket, _seat: Seat) {
    let Some(acceptor) = &site.acceptor else { return converse(site, socket).await };
    let handshake = TlsAcceptor::from(acceptor.config()).accept(socket);
    if let Ok(Ok(channel)) = timeout(site.patience, handshake).await {
        converse(site, channel).await;
    }
}

async fn converse(site: &'static Site, mut socket: impl AsyncRead + AsyncWrite + Unpin) {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(site.patience).max_buf_size(LONGEST_HEAD);
    builder.half_close(true).title_case_headers(true);
    let served = builder
        .serve_connection(TokioIo::new(&mut socket), service_fn(|request| answer(site, request)));
    // However it ended, only this client is concerned.
    let _ = served.await;
    let _ = socket.shutdown().await;
    let _ = timeout(LINGER, tokio::io::copy(&mut socket, &mut tokio::io::sink())).await;
}

async fn answer(
    site: &'static Site,
    incoming: hyper::Request<Incoming>,
) -> hyper::http::Result<Response<StreamBody<impl Stream<Item = io::Result<Frame<Bytes>>>>>> {
    site.counters(0).requests.add(1);
    let headers = incoming.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
    let request = Request::new(
        incoming.method().as_str(),
        incoming.uri().path(),
        incoming.version() == Version::HTTP_10,
        headers,
    );
    let mut response = Response::builder();
    let (found, range) = match request {
        Ok(request) => (find(site, &request.path).await, request.range),
        Err(status) => {
            response = response.header(CONNECTION, "close");
            (Err(status), None)
        }
    };
    let head = Head::new(found.as_ref().map(|file| file.size).map_err(|&status| status), range);
    if let Some((name, value)) = head.extra_header() {
        response = response.header(name, value);
    }
    let response = response.status(head.status as u16).header(CONTENT_LENGTH, head.length());
    response.body(StreamBody::new(pieces(site, found.ok(), head.bytes)))
}

async fn find(site: &'static Site, path: &[u8]) -> Result<Arc<OpenFile>, Status> {
    let get = |path: &[u8], may_wait| {
        site.files.get(path, may_wait, Instant::now(), &mut Stopwatch::new(site.counters(1)))
    };
    if let Some(found) = get(path, false) {
        return found;
    }
    let path = path.to_vec();
    spawn_blocking(move || get(&path, true))
        .await
        .ok()
        .flatten()
        .unwrap_or(Err(Status::Unavailable))
}

/// As `tokio::fs` reads, but at an offset, since the descriptor is shared.
fn pieces(
    site: &'static Site,
    file: Option<Arc<OpenFile>>,
    bytes: Range<u64>,
) -> impl Stream<Item = io::Result<Frame<Bytes>>> {
    stream::try_unfold(bytes, move |left| {
        let file = file.clone().filter(|_| !left.is_empty());
        async move {
            let Some(open) = file else { return Ok(None) };
            let (offset, length) = (left.start, (left.end - left.start).min(COPY_BYTES));
            site.counters(0).handoffs.add(1);
            let read = move || {
                let mut piece = vec![0; length as usize];
                Stopwatch::new(site.counters(1))
                    .time(length, || open.file.read_exact_at(&mut piece, offset))
                    .map(|()| piece)
            };
            let piece = spawn_blocking(read).await??;
            Ok(Some((Frame::data(piece.into()), offset + length..left.end)))
        }
    })
}
