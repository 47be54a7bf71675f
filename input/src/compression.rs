use std::io::{self, BufReader, Read};

/// Undoes gzip, zstd, xz or bzip2, each known by its first bytes. Streams may follow one another,
/// as `cat` leaves them. Other bytes pass as they are.
pub fn decompressed<'a>(mut stream: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    (&mut stream).take(4).read_to_end(&mut magic)?;
    let whole = io::Cursor::new(magic.clone()).chain(stream);
    let buffered = |whole| BufReader::with_capacity(1 << 16, whole);
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(whole))),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            Box::new(zstd::Decoder::new(whole)?)
        }
        [0xfd, b'7', b'z', b'X'] => Box::new(liblzma::read::XzDecoder::new_multi_decoder(whole)),
        [b'B', b'Z', b'h', b'1'..=b'9'] => {
            Box::new(bzip2::bufread::MultiBzDecoder::new(buffered(whole)))
        }
        _ => Box::new(whole),
    })
}
