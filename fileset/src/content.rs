use crate::Random;

/// The bytes of one file: incompressible, and computable at any offset.
#[derive(Clone, Copy, Debug)]
pub struct Content(Random);

impl Content {
    pub(crate) fn new(seed: u64, file: usize) -> Self {
        Self(Random::new(seed).branch(0).branch(file as u64))
    }

    /// Writes the bytes from `offset` on into `buffer`.
    pub fn fill(self, offset: u64, buffer: &mut [u8]) {
        let word = |index| self.0.bits(index).to_le_bytes();
        let skip = (offset % 8) as usize;
        let (unaligned, aligned) = buffer.split_at_mut(((8 - skip) % 8).min(buffer.len()));
        unaligned.copy_from_slice(&word(offset / 8)[skip..skip + unaligned.len()]);

        let first = offset.div_ceil(8);
        let (words, tail) = aligned.as_chunks_mut::<8>();
        for (index, bytes) in words.iter_mut().enumerate() {
            *bytes = word(first + index as u64);
        }
        tail.copy_from_slice(&word(first + words.len() as u64)[..tail.len()]);
    }

    /// Whether `bytes` are what the file holds from `offset` on.
    pub fn matches(self, offset: u64, bytes: &[u8]) -> bool {
        // Small enough to stay in the first-level cache.
        const BLOCK: usize = 2048;
        let mut expected = [0; BLOCK];
        bytes.chunks(BLOCK).zip((offset..).step_by(BLOCK)).all(|(block, offset)| {
            let expected = &mut expected[..block.len()];
            self.fill(offset, expected);
            expected == block
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn bytes(content: Content, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        content.fill(0, &mut bytes);
        bytes
    }

    #[test]
    fn any_slice_matches_at_its_own_offset_only() {
        let content = Content::new(1, 7);
        let whole = bytes(content, 5000);
        for start in 0..20 {
            for end in (start..start + 20).chain([5000]) {
                assert!(content.matches(start as u64, &whole[start..end]), "{start}..{end}");
            }
            assert!(!content.matches(start as u64 + 1, &whole[start..]));
        }
        assert!(!Content::new(1, 8).matches(0, &whole));
        assert!(!Content::new(2, 7).matches(0, &whole));
    }

    #[test]
    fn does_not_compress() {
        let mut encoder = flate2::write::DeflateEncoder::new(vec![], flate2::Compression::best());
        encoder.write_all(&bytes(Content::new(0, 0), 100_000)).unwrap();
        assert!(encoder.finish().unwrap().len() >= 100_000);
    }
}
