use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use fileset::Recipe;
use loadgen::Load;
use serde::{Deserialize, Serialize};
use trial::units::Size;
use trial::{Facts, Result};

use crate::Probe;
use crate::command::CommandBenchmark;
use crate::experiment::{Disk, FileSystem, Limits};
use crate::server::Server;

/// Raised whenever a message changes.
pub(super) const VERSION: u32 = 1;
/// A remote agent that hears nothing for this long takes its connection for lost.
pub(super) const LEASE: Duration = Duration::from_secs(30);
pub(super) const HEARTBEAT: Duration = Duration::from_secs(1);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct GuestSetup {
    pub(crate) file_system: FileSystem,
    pub(crate) has_network: bool,
    pub(crate) has_scratch: bool,
    /// Whether the server will be in a control group. Controllers cost a little even when idle.
    pub(crate) has_cgroup: bool,
    pub(crate) tunables: Facts,
    pub(crate) cache: Option<Size>,
    pub(crate) programs: Vec<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct GuestReady {
    pub(crate) unknown_arguments: Vec<String>,
}

/// Where a server runs, as its agent sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) folder: PathBuf,
    pub(crate) address: IpAddr,
    /// 0 for any that is free.
    pub(crate) port: u16,
    /// Empty for all.
    pub(crate) cpus: Vec<usize>,
    pub(crate) limits: Limits,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Started {
    pub(crate) address: SocketAddr,
    /// Of an outside server.
    pub(crate) version: Option<String>,
}

/// Each gets one [`Message::Reply`], of `()` unless it says otherwise.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Pin(Vec<usize>),
    MakeTap,
    /// Replies with the time since 1970.
    Clock,
    /// Replies with whether it takes a connection from here.
    Knock(SocketAddr),
    CreateFileSet {
        folder: PathBuf,
        recipe: Recipe,
    },
    /// Replies with [`GuestReady`].
    SetUpGuest(GuestSetup),
    /// Replies with the environment's facts.
    Describe {
        folder: PathBuf,
    },
    TryLimits {
        limits: Limits,
        folder: PathBuf,
    },
    /// Replies with whether the cache is then known to be cold.
    Evict {
        folder: PathBuf,
    },
    /// Replies with [`Started`]. The memory limit holds at once; the disk's waits for `Throttle`.
    StartServer {
        server: Server,
        place: Place,
    },
    PrepareCommand {
        command: CommandBenchmark,
        place: Place,
    },
    /// Replies with what became of it.
    RunCommand,
    Throttle(Disk),
    /// Replies with its counts if it keeps any, or with why it is gone.
    ServerStats,
    StartSampling(Duration),
    /// Replies with the readings, once the window has passed.
    FinishSampling,
    PrepareLoad(Box<Load>),
    /// Replies with the generator's report.
    SendLoad,
    /// Replies with its portion. `start` is by the agent's own clock.
    SendPortion {
        index: usize,
        machines: usize,
        start: Duration,
    },
    /// Replies with a measurement: the cache model's, of the loads sent so far. The last is counted.
    ReplayServed {
        cache_mib: f64,
        seconds: f64,
    },
    /// Replies with a measurement.
    WhatIsCached {
        folder: PathBuf,
    },
    StartTracing {
        folder: PathBuf,
    },
    /// Replies with a measurement.
    FinishTracing,
    /// Replies with its output.
    RunHook(String),
    StartHook(String),
    /// Replies with its output.
    InterruptHook,
    /// Passes `request` on to a fresh agent under the place's memory limit.
    Confined {
        place: Place,
        request: Box<Request>,
    },
    /// Replies with a measurement. It leaves the agent unfit for more.
    Probe {
        probe: Probe,
        folder: PathBuf,
        cache_bytes: u64,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Message {
    Hello {
        protocol: u32,
    },
    /// Sent every [`HEARTBEAT`], to tell a long task from a hung machine.
    Alive,
    Reply(Result<serde_json::Value>),
}
