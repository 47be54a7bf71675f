//! New files and a log, written through the page cache: at a steady rate, or by the amount.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use fileset::Random;
use fs_err::File;
use nix::sys::resource::{UsageWho, getrusage};
use trial::{Context, Result};

use crate::spec::{Fill, Writes};
use crate::sys;
use crate::wait::check_stop;

/// As a proxy would get them from its origin.
const PIECE_BYTES: u64 = 64 << 10;
/// As a server with a small buffer writes its log.
const LOG_PIECE_BYTES: u64 = 4 << 10;
const FILES_PER_FOLDER: usize = 1000;
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// Files of these sizes, one after another.
struct NewFiles {
    folder: PathBuf,
    sizes: Vec<u64>,
    made: usize,
    /// The last one, and the bytes that it lacks.
    open: Option<(File, u64)>,
}

impl NewFiles {
    fn new(folder: &Path, sizes: Vec<u64>) -> Self {
        Self { folder: folder.into(), sizes, made: 0, open: None }
    }

    /// The file that the next piece goes to, and that piece's length, which is at most `most`.
    fn next_piece(&mut self, most: u64) -> Result<(&mut File, u64)> {
        let open = match self.open.take().filter(|&(_, lacking)| lacking > 0) {
            Some(open) => open,
            None => self.create()?,
        };
        let (file, lacking) = self.open.insert(open);
        let length = PIECE_BYTES.min(most).min(*lacking);
        *lacking -= length;
        Ok((file, length))
    }

    fn create(&mut self) -> Result<(File, u64)> {
        let number = self.made;
        self.made += 1;
        let folder = self.folder.join(format!("fill-{}", number / FILES_PER_FOLDER));
        if number.is_multiple_of(FILES_PER_FOLDER) {
            fs_err::create_dir(&folder)?;
        }
        Ok((File::create(folder.join(number.to_string()))?, self.sizes[number % self.sizes.len()]))
    }
}

/// Returns how many bytes it wrote inside the window. If it is held up, it catches up. With
/// `writes_through`, it waits for each piece to reach the disk.
pub(crate) fn write(
    fill: &Fill,
    folder: &Path,
    writes_through: bool,
    stop: &AtomicBool,
) -> Result<u64> {
    let (start, mut written, mut piece) = (Instant::now(), 0, vec![0; PIECE_BYTES as usize]);
    let mut files = NewFiles::new(folder, fill.sizes.clone());
    loop {
        let due = Duration::from_secs_f64(written as f64 / fill.rate.0 as f64);
        while let Some(early) = due.min(fill.window).checked_sub(start.elapsed()) {
            check_stop(stop)?;
            std::thread::sleep(early.min(LONGEST_SLEEP));
        }
        if written == fill.bytes() || start.elapsed() >= fill.window {
            return Ok(written);
        }
        let (file, length) = files.next_piece(fill.bytes() - written)?;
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

/// What writes beside a count. It writes zeros, which take no room on a guest's host.
pub(crate) struct Writers {
    files: NewFiles,
    log: File,
}

impl Writers {
    pub(crate) fn new(folder: &Path, sizes: Vec<u64>) -> Result<Self> {
        Ok(Self { files: NewFiles::new(folder, sizes), log: File::create(folder.join("log"))? })
    }

    pub(crate) fn sync(&self) -> Result<()> {
        Ok(sys::sync_file_system(&self.files.folder)?)
    }

    /// Returns how often the kernel put them to sleep.
    pub(crate) fn write(&mut self, mut left: Writes, stop: &AtomicBool) -> Result<u64> {
        let sleeps = || {
            let usage = getrusage(UsageWho::RUSAGE_SELF).context("cannot read the usage")?;
            Ok::<_, trial::Error>(usage.voluntary_context_switches() as u64)
        };
        let (zeros, before) = (vec![0; PIECE_BYTES as usize], sleeps()?);
        while left.total() > 0 {
            check_stop(stop)?;
            if left.fill.0 > 0 {
                let (file, length) = self.files.next_piece(left.fill.0)?;
                file.write_all(&zeros[..length as usize])?;
                left.fill.0 -= length;
            }
            let length = LOG_PIECE_BYTES.min(left.log.0);
            self.log.write_all(&zeros[..length as usize])?;
            left.log.0 -= length;
        }
        Ok(sleeps()? - before)
    }
}
