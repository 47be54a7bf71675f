//! A client's end of HTTP/2 (RFC 9113). It owns no socket.

mod connection;
pub(crate) mod frames;
mod stream;

pub(crate) use connection::Connection;
pub(crate) use stream::End;

/// How a server broke the protocol, in words.
pub(crate) type Violation = &'static str;

/// The name of an error's code.
pub(crate) fn error_name(code: u32) -> &'static str {
    const NAMES: &str = "NO_ERROR PROTOCOL_ERROR INTERNAL_ERROR FLOW_CONTROL_ERROR SETTINGS_TIMEOUT \
        STREAM_CLOSED FRAME_SIZE_ERROR REFUSED_STREAM CANCEL COMPRESSION_ERROR CONNECT_ERROR \
        ENHANCE_YOUR_CALM INADEQUATE_SECURITY HTTP_1_1_REQUIRED";
    NAMES.split(' ').nth(code as usize).unwrap_or("an unknown error")
}
