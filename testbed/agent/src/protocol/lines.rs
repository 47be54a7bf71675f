//! JSON lines on a byte stream.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::mpsc::{Receiver, channel};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Holds the readings of a window of days.
const LONGEST_LINE: u64 = 256 << 20;

pub fn send(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line)?;
    stream.flush()
}

/// Reads messages on a thread, so that the caller can wait with a timeout. The channel closes, and
/// `on_end` runs, when the stream does. Lines that are not messages, such as a login's banner, are
/// skipped.
pub(crate) fn receive<T: DeserializeOwned + Send + 'static>(
    stream: impl Read + Send + 'static,
    on_end: impl FnOnce() + Send + 'static,
) -> io::Result<Receiver<T>> {
    let (sender, receiver) = channel();
    std::thread::Builder::new().name("lines".into()).spawn(move || {
        let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
        while stream
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)
            .is_ok_and(|length| length > 0)
        {
            if serde_json::from_slice(&line).is_ok_and(|message| sender.send(message).is_err()) {
                break;
            }
            line.clear();
        }
        on_end();
    })?;
    Ok(receiver)
}
