//! HTTP/2's header compression, by nghttp2.

use std::ptr::null_mut;
use std::slice::from_raw_parts;

use libnghttp2_sys::*;

const NO_MEMORY: &str = "there is memory for HPACK";

/// Uses no dynamic table, so that a block can be made once and sent on any connection.
pub(crate) struct Encoder(*mut nghttp2_hd_deflater);

impl Encoder {
    /// What a connection's first block must begin with: that the table's size is zero.
    pub(crate) const NO_TABLE: u8 = 0x20;

    pub(crate) fn new() -> Self {
        let mut encoder = Self(null_mut());
        // SAFETY: it only writes the pointer.
        assert!(unsafe { nghttp2_hd_deflate_new(&raw mut encoder.0, 0) } == 0, "{NO_MEMORY}");
        // Its first block is the one that has `NO_TABLE`.
        encoder.encode(&[], &mut Vec::new());
        encoder
    }

    /// Adds the block of these names and values to `output`.
    pub(crate) fn encode(&mut self, fields: &[(&str, &str)], output: &mut Vec<u8>) {
        let field = |(name, value): &(&str, &str)| nghttp2_nv {
            name: name.as_ptr().cast_mut(),
            value: value.as_ptr().cast_mut(),
            namelen: name.len(),
            valuelen: value.len(),
            flags: 0,
        };
        let (fields, start) = (Vec::from_iter(fields.iter().map(field)), output.len());
        // SAFETY: it only reads the fields, which outlive the calls, and writes at most `room` bytes.
        let length = unsafe {
            let room = nghttp2_hd_deflate_bound(self.0, fields.as_ptr(), fields.len());
            output.resize(start + room, 0);
            let block = output[start..].as_mut_ptr();
            nghttp2_hd_deflate_hd(self.0, block, room, fields.as_ptr(), fields.len())
        };
        output.truncate(start + usize::try_from(length).expect(NO_MEMORY));
    }
}

impl Drop for Encoder {
    fn drop(&mut self) {
        // SAFETY: this owns it.
        unsafe { nghttp2_hd_deflate_del(self.0) };
    }
}

/// It holds a table of 4 KiB, and one field of up to 64 KiB.
pub(crate) struct Decoder(*mut nghttp2_hd_inflater);

// SAFETY: nghttp2 ties it to no thread.
unsafe impl Send for Decoder {}

impl Decoder {
    pub(crate) fn new() -> Self {
        let mut decoder = Self(null_mut());
        // SAFETY: it only writes the pointer.
        assert!(unsafe { nghttp2_hd_inflate_new(&raw mut decoder.0) } == 0, "{NO_MEMORY}");
        decoder
    }

    /// Gives `on_field` each name and value that this part of a block completes. Returns whether
    /// the block is sound so far.
    pub(crate) fn decode(
        &mut self,
        mut part: &[u8],
        is_last: bool,
        mut on_field: impl FnMut(&[u8], &[u8]),
    ) -> bool {
        loop {
            let (name, value) = (null_mut(), null_mut());
            let mut field = nghttp2_nv { name, value, namelen: 0, valuelen: 0, flags: 0 };
            let (mut flags, input, is_last) = (0, part.as_ptr(), is_last.into());
            // SAFETY: it reads only `part`, and writes only `field` and `flags`.
            let used = unsafe {
                nghttp2_hd_inflate_hd2(self.0, &mut field, &mut flags, input, part.len(), is_last)
            };
            let Ok(used) = usize::try_from(used) else { return false };
            part = &part[used..];
            let has = |flag| flags as nghttp2_hd_inflate_flag & flag != 0;
            if has(NGHTTP2_HD_INFLATE_EMIT) {
                // SAFETY: an emitted field is never null, and lasts until the next call.
                let (name, value) = unsafe {
                    (
                        from_raw_parts(field.name, field.namelen),
                        from_raw_parts(field.value, field.valuelen),
                    )
                };
                on_field(name, value);
            }
            if has(NGHTTP2_HD_INFLATE_FINAL) {
                // SAFETY: this owns it, and no field is borrowed any more.
                return unsafe { nghttp2_hd_inflate_end_headers(self.0) } == 0;
            } else if !has(NGHTTP2_HD_INFLATE_EMIT) && part.is_empty() {
                return true;
            }
        }
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        // SAFETY: this owns it.
        unsafe { nghttp2_hd_inflate_del(self.0) };
    }
}
