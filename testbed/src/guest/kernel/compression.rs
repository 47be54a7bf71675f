use std::io::{self, Read};

/// Undoes the compression that `name` ends in, if any.
pub(super) fn decompressed<'a>(
    name: &str,
    stream: impl Read + 'a,
) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match name.rsplit('.').next() {
        Some("xz") => Box::new(liblzma::read::XzDecoder::new_multi_decoder(stream)),
        Some("gz") => Box::new(flate2::read::MultiGzDecoder::new(stream)),
        Some("zst") => {
            Box::new(ruzstd::decoding::StreamingDecoder::new(stream).map_err(io::Error::other)?)
        }
        _ => Box::new(stream),
    })
}
