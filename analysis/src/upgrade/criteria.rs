//! What an upgrade is judged by: the areas, the parts of a run that measure them, and their figures.

use serde::Serialize;
use trial::metrics::{self, Description};

use crate::compare::TAIL_THRESHOLD;
use crate::{FEWEST_ROUNDS, THRESHOLD};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Area {
    Cpu,
    Disk,
    Network,
    Writes,
    Memory,
    Latency,
}

/// A kind of trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Part {
    /// A count of disk reads, without writers and then with them.
    Disk,
    Cpu,
    Network,
    Memory,
    /// Disk reads of a program that maps a large file.
    Mappings,
    /// Timed load from the cache.
    TimedCpu,
    /// Timed load that waits for the disk.
    TimedDisk,
}

/// One figure that is judged.
#[derive(Clone, Debug)]
pub(super) struct Criterion {
    pub(super) area: Area,
    pub(super) metric: &'static Description,
    /// The part of that metric, if it is not the whole.
    pub(super) suffix: Option<String>,
    pub(super) name: String,
    /// What turns a stored value into the unit that is shown, and that unit.
    pub(super) unit: (f64, &'static str),
    /// The loss that matters.
    pub(super) threshold: f64,
    /// Whether it is always shown, and its area cannot be safe without it.
    pub(super) is_main: bool,
}

/// One machine in fifty, and ten times what counts differ by between boots.
const INSTRUCTIONS: f64 = 0.02;
/// A download takes about ten round trips, and memory and writes are a smaller part of what a server costs.
const COARSE: f64 = 0.1;
/// A server need not map files at all, so only a loss that would stand out in one that does counts.
const MAPPED: f64 = 0.5;
/// One transfer under loss can gain or lose a tenth by where its recoveries fall.
const UNDER_LOSS: f64 = 0.25;
/// In virtual time a slow reply takes three or four round trips, so this is one more.
const VIRTUAL_TAIL: f64 = 0.2;

impl Area {
    pub const ALL: [Self; 6] =
        [Self::Cpu, Self::Disk, Self::Network, Self::Writes, Self::Memory, Self::Latency];

    pub fn title(self) -> &'static str {
        ["CPU", "Disk", "Network", "Writes", "Memory", "Latency"][self as usize]
    }

    /// Its name within a sentence.
    pub fn noun(self) -> &'static str {
        ["CPU", "disk", "network", "writes", "memory", "latency"][self as usize]
    }

    fn judges(self, metric: &'static Description, name: &str, threshold: f64) -> Criterion {
        Criterion {
            area: self,
            metric,
            suffix: None,
            name: name.into(),
            unit: (1.0, ""),
            threshold,
            is_main: true,
        }
    }
}

impl Criterion {
    fn of(self, suffix: impl Into<String>) -> Self {
        Self { suffix: Some(suffix.into()), ..self }
    }

    fn shown(self, scale: f64, unit: &'static str) -> Self {
        Self { unit: (scale, unit), ..self }
    }

    fn main_if(self, is_main: bool) -> Self {
        Self { is_main, ..self }
    }

    /// Its metric in the store. A count without writers has only the whole.
    pub(super) fn stored_names(&self) -> impl Iterator<Item = String> {
        let part = self.suffix.as_ref().map(|suffix| format!("{}/{suffix}", self.metric.name()));
        let takes_whole =
            self.suffix.as_deref().is_none_or(|suffix| suffix == metrics::WITHOUT_WRITERS);
        part.into_iter().chain(takes_whole.then(|| self.metric.name().into()))
    }

    /// Its metric in `vet`'s JSON, where the disk's figures have the same names whether counted or timed.
    pub(super) fn public_name(&self) -> String {
        let timed = [
            (metrics::WORKED_OUT_CAPACITY, metrics::CAPACITY),
            (metrics::REQUEST_READS, metrics::CAPACITY_READS),
            (metrics::REQUEST_READ_KIB, metrics::CAPACITY_READ_KIB),
        ];
        match timed.iter().find(|(counted, _)| counted == self.metric) {
            Some((_, timed)) => timed.name().into(),
            None => self.stored_names().next().unwrap_or_default(),
        }
    }
}

impl Part {
    pub(super) fn is_timed(self) -> bool {
        [Self::TimedCpu, Self::TimedDisk].contains(&self)
    }

    /// A count of disk reads takes minutes, and has an interval from its stretches.
    pub fn fewest_rounds(self) -> u32 {
        match self {
            Self::Disk => 1,
            Self::Cpu | Self::Network | Self::Memory | Self::Mappings => 2,
            Self::TimedCpu | Self::TimedDisk => FEWEST_ROUNDS as u32,
        }
    }

    /// Counts that are still in doubt after five rounds lie at their threshold, and more would not help.
    pub fn most_rounds(self) -> u32 {
        if self.is_timed() { 200 } else { 5 }
    }

    pub fn areas(self) -> Vec<Area> {
        self.criteria().iter().map(|criterion| criterion.area).collect()
    }

    pub(super) fn criteria(self) -> Vec<Criterion> {
        use Area::{Cpu, Disk, Latency, Memory, Writes};
        let reads = |[reads, kib]: [&'static Description; 2]| {
            [
                Disk.judges(reads, "reads per 1,000 requests", THRESHOLD.0).shown(1000.0, ""),
                Disk.judges(kib, "read per request", THRESHOLD.0).shown(1.0, " KiB"),
            ]
        };
        let capacity = |area: Area| {
            area.judges(&metrics::CAPACITY, "requests a second, flat out", THRESHOLD.0)
        };
        let tail = |name, threshold| {
            Latency.judges(&metrics::LATENCY_P99, name, threshold).shown(1e-3, " ms")
        };
        match self {
            Self::Disk => [Disk
                .judges(&metrics::WORKED_OUT_CAPACITY, "requests a second it allows", THRESHOLD.0)
                .main_if(false)]
            .into_iter()
            .chain(reads([&metrics::REQUEST_READS, &metrics::REQUEST_READ_KIB]))
            .map(|criterion| criterion.of(metrics::WITHOUT_WRITERS))
            .chain([
                Writes.judges(
                    &metrics::WRITERS_READ_COST,
                    "reads with writers, over without",
                    COARSE,
                ),
                Writes
                    .judges(&metrics::WRITE_AMPLIFICATION, "bytes dirtied per byte written", COARSE)
                    .main_if(false),
            ])
            .collect(),
            Self::Cpu => vec![
                Cpu.judges(
                    &metrics::REQUEST_INSTRUCTIONS,
                    "instructions per cached request",
                    INSTRUCTIONS,
                ),
                Cpu.judges(
                    &metrics::CONNECTION_INSTRUCTIONS,
                    "instructions per connection",
                    INSTRUCTIONS,
                )
                .main_if(false),
                // What a system call costs weighs most in the smallest reply.
                Cpu.judges(
                    &metrics::SMALL_REQUEST_INSTRUCTIONS,
                    "instructions per small request",
                    INSTRUCTIONS,
                )
                .main_if(false),
                Cpu.judges(
                    &metrics::REFAULT_INSTRUCTIONS,
                    "instructions per evicted request",
                    COARSE,
                )
                .main_if(false),
                // Its waits for the disk let the host's timing in.
                Cpu.judges(
                    &metrics::COLD_REQUEST_INSTRUCTIONS,
                    "instructions per cold request",
                    THRESHOLD.0,
                )
                .main_if(false),
                Writes
                    .judges(&metrics::WRITE_INSTRUCTIONS, "instructions per KiB written", COARSE)
                    .shown(1.0 / 1024.0, "")
                    .main_if(false),
                Writes
                    .judges(
                        &metrics::FULL_WRITE_INSTRUCTIONS,
                        "instructions per KiB, container full",
                        COARSE,
                    )
                    .shown(1.0 / 1024.0, "")
                    .main_if(false),
            ],
            Self::Network => {
                transfers().chain([tail("p99 of small replies under loss", VIRTUAL_TAIL)]).collect()
            }
            Self::Memory => vec![
                Memory
                    .judges(&metrics::CONNECTION_MEMORY, "per idle connection", COARSE)
                    .shown(1.0, " KiB"),
                Memory
                    .judges(&metrics::FILE_MEMORY, "per cached file", COARSE)
                    .shown(1.0, " KiB")
                    .main_if(false),
            ],
            Self::Mappings => {
                let lookup =
                    |name| Disk.judges(&metrics::LOOKUP_READ_KIB, name, MAPPED).shown(1.0, " KiB");
                let all = [
                    lookup("read per lookup in a mapping").of("plain"),
                    lookup("read per lookup, MADV_RANDOM").of("random"),
                    Disk.judges(&metrics::SCAN_READS, "reads per MiB of a mapped scan", MAPPED),
                ];
                all.map(|criterion| criterion.main_if(false)).into()
            }
            Self::TimedCpu => vec![
                capacity(Cpu),
                tail("p99 at half load", TAIL_THRESHOLD),
                Cpu.judges(
                    &metrics::CAPACITY_CPU_TIME,
                    "server's CPU time per request",
                    THRESHOLD.0,
                )
                .shown(1.0, " µs")
                .main_if(false),
            ],
            Self::TimedDisk => [
                capacity(Disk),
                tail("p99 at half of the disk's load", TAIL_THRESHOLD).main_if(false),
            ]
            .into_iter()
            .chain(
                reads([&metrics::CAPACITY_READS, &metrics::CAPACITY_READ_KIB])
                    .map(|one| one.main_if(false)),
            )
            .collect(),
        }
    }
}

fn transfers() -> impl Iterator<Item = Criterion> {
    let time = |metric, name: String| Area::Network.judges(metric, &name, COARSE).shown(1.0, " ms");
    let downloads = [("large", "new"), ("large", "used"), ("small", "new"), ("small", "used")].map(
        |(size, age)| {
            time(&metrics::LAST_BYTE, format!("{size} download, {age} connection"))
                .of(format!("{size}-{age}"))
                .main_if((size, age) == ("large", "new"))
        },
    );
    let buffers = [("", ""), ("-rcvbuf", ", SO_RCVBUF")];
    let mtus = [("-mtu1500", ""), ("-mtu9000", ", MTU 9000")];
    let ways = mtus.into_iter().flat_map(move |mtu| buffers.map(|buffer| (buffer, mtu)));
    let ways = ways.chain([(buffers[0], ("-mtu1500-to-9000", ", MTU 1500 to 9000"))]);
    let receives = ways.flat_map(move |(buffer, mtu)| {
        ["upload", "fetch"].map(|way| {
            time(&metrics::RECEIVE_TIME, format!("{way} of 4 MB{}{}", buffer.1, mtu.1))
                .of(format!("{way}{}{}", buffer.0, mtu.0))
                .main_if(false)
        })
    });
    let sends = [("lossy", ""), ("lossy-sndbuf", ", SO_SNDBUF")].map(|(suffix, buffer)| {
        let send = time(&metrics::SEND_TIME, format!("2 MB under loss{buffer}"));
        Criterion { threshold: UNDER_LOSS, ..send.of(suffix).main_if(false) }
    });
    downloads.into_iter().chain(receives).chain(sends)
}
