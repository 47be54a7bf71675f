//! New files, written at a steady rate through the page cache.

use std::io::Write;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use fileset::Random;
use trial::Result;

use crate::spec::Fill;
use crate::sys;
use crate::wait::check_stop;

/// As a proxy would get them from its origin.
const PIECE_BYTES: u64 = 64 << 10;
const FILES_PER_FOLDER: usize = 1000;
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// Returns how many bytes it wrote inside the window. If it is held up, it catches up. With
/// `writes_through`, it waits for each piece to reach the disk.
pub(crate) fn write(
    fill: &Fill,
    folder: &Path,
    writes_through: bool,
    stop: &AtomicBool,
) -> Result<u64> {
    let (start, mut written, mut piece) = (Instant::now(), 0, vec![0; PIECE_BYTES as usize]);
    for (number, &size) in fill.sizes.iter().cycle().enumerate() {
        let folder = folder.join(format!("fill-{}", number / FILES_PER_FOLDER));
        if number.is_multiple_of(FILES_PER_FOLDER) {
            fs_err::create_dir(&folder)?;
        }
        let mut file = fs_err::File::create(folder.join(number.to_string()))?;
        for offset in (0..size).step_by(PIECE_BYTES as usize) {
            let due = Duration::from_secs_f64(written as f64 / fill.rate.0 as f64);
            while let Some(early) = due.min(fill.window).checked_sub(start.elapsed()) {
                check_stop(stop)?;
                std::thread::sleep(early.min(LONGEST_SLEEP));
            }
            let length = PIECE_BYTES.min(size - offset).min(fill.bytes() - written);
            if length == 0 || start.elapsed() >= fill.window {
                return Ok(written);
            }
            // No file system can compress these.
            let words = piece[..length as usize].as_chunks_mut().0.iter_mut().zip(0..);
            words.for_each(|(word, place)| *word = Random::new(written).bits(place).to_le_bytes());
            file.write_all(&piece[..length as usize])?;
            if writes_through {
                sys::write_through(file.file())?;
            }
            written += if start.elapsed() <= fill.window { length } else { 0 };
        }
    }
    Ok(written)
}
