//! Follows disk reads and the page cache in a tracefs instance of its own, and samples wchan.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fileset::FileSet;
use procfs::process::Process;
use trial::{Error, Measurement, Result, Warning, codes};

use super::disk::{Storage, mount_of};
use super::family::Family;
use super::trace::{Event, Trace};
use super::{own_name, read, remove_leftovers};

pub(super) const INSTANCES: &str = "/sys/kernel/tracing/instances";
const INTERVAL: Duration = Duration::from_millis(50);
/// For each CPU. It holds an interval's events at 100,000 a second.
const BUFFER_KIB: &str = "512";
const MOST_THREADS_SAMPLED: usize = 64;

struct Instance(PathBuf);

impl Instance {
    fn create(set: &FileSet) -> std::io::Result<(Self, BufReader<fs::File>)> {
        remove_leftovers(Path::new(INSTANCES));
        let folder = Path::new(INSTANCES).join(own_name());
        fs::create_dir(&folder)?;
        let instance = Self(folder);
        let write = |file: &str, value: &str| fs_err::write(instance.0.join(file), value);
        write("buffer_size_kb", BUFFER_KIB)?;
        // The kernel's own device numbers keep the major above bit 20.
        let filter = |field: &str, number: &str| {
            let (major, minor) = number.split_once(':')?;
            let [major, minor] = [major.parse::<u64>().ok()?, minor.parse().ok()?];
            Some(format!("{field} == {}", major << 20 | minor))
        };
        // The mount's number, since btrfs gives its files another.
        let files = mount_of(set.folder()).and_then(|mount| filter("s_dev", &mount.majmin));
        let files = files.ok_or(std::io::ErrorKind::NotFound)?;
        let disk = Storage::holding(set.folder()).and_then(|storage| {
            let each = storage.numbers()?.into_iter().map(|number| filter("dev", &number));
            Some(each.collect::<Option<Vec<_>>>()?.join(" || "))
        });
        let cache =
            ["filemap/mm_filemap_add_to_page_cache", "filemap/mm_filemap_delete_from_page_cache"];
        for (event, filter) in cache
            .map(|event| (event, &files))
            .into_iter()
            .chain(disk.iter().map(|disk| ("block/block_rq_issue", disk)))
        {
            write(&format!("events/{event}/filter"), filter)?;
            write(&format!("events/{event}/enable"), "1")?;
        }
        let pipe = fs::File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(instance.0.join("trace_pipe"))?;
        Ok((instance, BufReader::new(pipe)))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // If this fails, the next tracer removes it.
        let _ = fs::remove_dir(&self.0);
    }
}

pub struct Tracer {
    keep_going: Option<Sender<()>>,
    thread: Option<JoinHandle<Measurement>>,
}

impl Tracer {
    pub fn start(set: &FileSet, server: u32) -> Result<Self> {
        let inode = |file: &fileset::File| {
            Some((set.folder().join(&file.path).metadata().ok()?.ino(), file.path.clone()))
        };
        let mut trace = Trace::of(set.catalog().files().iter().filter_map(inode).collect());
        let mut instance = Instance::create(set);
        let (keep_going, stopped) = channel();
        let thread = thread::Builder::new().name("tracer".into()).spawn(move || {
            let (mut line, mut lost, mut family) = (String::new(), false, Family::of(server));
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                sample_waits(server, &mut family, &mut trace);
                while instance
                    .as_mut()
                    .is_ok_and(|(_, pipe)| pipe.read_line(&mut line).is_ok_and(|length| length > 0))
                {
                    lost |= line.contains("LOST");
                    parse(&std::mem::take(&mut line))
                        .into_iter()
                        .for_each(|event| trace.add(event));
                }
            }
            let mut measurement = trace.measurement();
            match instance {
                // An instance cannot be removed while its pipe is open.
                Ok((_instance, pipe)) => drop(pipe),
                Err(error) => measurement.warn(Warning::new(
                    codes::NO_TRACEFS,
                    format!("disk reads and evictions were not traced: {INSTANCES}: {error}"),
                    "run as root with tracefs mounted there, or in a guest whose kernel has it",
                )),
            }
            if lost {
                measurement.warn(Warning::new(
                    codes::TRACE_LOST,
                    "the kernel dropped some trace events",
                    "trace at a lower rate",
                ));
            }
            measurement
        })?;
        Ok(Self { keep_going: Some(keep_going), thread: Some(thread) })
    }

    pub fn finish(&mut self) -> Result<Measurement> {
        self.keep_going = None;
        self.thread
            .take()
            .and_then(|thread| thread.join().ok())
            .ok_or_else(|| Error::environment("the tracer failed"))
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

fn sample_waits(server: u32, family: &mut Family, trace: &mut Trace) {
    let tasks = |process: Process| fs::read_dir(format!("/proc/{}/task", process.pid)).ok();
    let threads = family.members().into_iter().filter_map(tasks).flatten().flatten();
    let threads: Vec<_> = threads.take(MOST_THREADS_SAMPLED).collect();
    // Where there are others, the first thread only watches over them.
    let works =
        |thread: &&fs::DirEntry| threads.len() == 1 || thread.file_name() != *server.to_string();
    for place in threads.iter().filter(works).filter_map(|thread| read(thread.path().join("wchan")))
    {
        *trace
            .waits
            .entry(if place == "0" { "running, or hidden".into() } else { place })
            .or_default() += 1;
    }
}

fn parse(line: &str) -> Option<Event> {
    if let Some((_, fields)) = line.split_once(" block_rq_issue: ") {
        let words: Vec<&str> = fields.split_whitespace().collect();
        let plus = words
            .iter()
            .position(|&word| word == "+")
            .filter(|_| words.get(1).is_some_and(|kind| kind.starts_with('R')))?;
        return Some(Event::DiskRead {
            sector: words.get(plus.checked_sub(1)?)?.parse().ok()?,
            sectors: words.get(plus + 1)?.parse().ok()?,
        });
    }
    let (event, fields) = line.split_once(" mm_filemap_")?.1.split_once(": ")?;
    let field = |name: &str| fields.split_once(name)?.1.split_whitespace().next();
    let inode = u64::from_str_radix(field(" ino ")?, 16).ok()?;
    let page = field(" ofs=")?.parse::<u64>().ok()? / 4096;
    // Before folios, there was no order.
    let pages =
        1_u64.checked_shl(field(" order=").and_then(|order| order.parse().ok()).unwrap_or(0))?;
    Some(if event.starts_with("add") {
        Event::Cached { inode, page, pages }
    } else {
        Event::Evicted { inode, page, pages }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_old_and_new_kernels_are_read() {
        for (line, event) in [
            (
                "a-1 [0] 1.0: block_rq_issue: 254,0 RA 8192 () 800 + 16 [a]",
                Some(Event::DiskRead { sector: 800, sectors: 16 }),
            ),
            ("a-1 [0] 1.0: block_rq_issue: 254,0 WS 8192 () 800 + 16 be,0,4 [a]", None),
            (
                "a-1 [0] 1.0: mm_filemap_add_to_page_cache: dev 254:0 ino 1f page=0 pfn=9 ofs=8192",
                Some(Event::Cached { inode: 31, page: 2, pages: 1 }),
            ),
            (
                "a-1 [0] 1.0: mm_filemap_delete_from_page_cache: dev 254:0 ino a pfn=0x9 ofs=0 order=2",
                Some(Event::Evicted { inode: 10, page: 0, pages: 4 }),
            ),
        ] {
            assert_eq!(parse(line), event, "{line}");
        }
    }
}
