//! Everything that an agent can be asked, each with the type of its reply.
//!
//! A request that starts something replies with an id, which the requests that follow must give.
//! So the compiler, and not the agent, keeps them in order.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use fileset::{Recipe, Url};
use loadgen::{Load, Portion, Report};
use probes::search::{OtherFileSystem, System, Tally};
use probes::{Counting, Outcome};
use serde::{Deserialize, Serialize};
use server_variants::Stats;
use trial::{Facts, Measurement, Profile, Result};

use super::Request;
use crate::spec::counters::Readings;
use crate::spec::server::{Observed, Provisions, Server};
use crate::spec::{
    Crossed, Crossing, Disk, FileSystem, Fill, GuestReady, GuestSetup, Limits, Place, Ran,
    ShellCommand, Writes,
};

/// Each entry reads: `Request { fields } -> Reply = the method of Service that answers it;`
/// It also defines `serve!`, with which the service routes a request to that method.
macro_rules! requests {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* } -> $reply:ty = $method:ident;)*) => {
        $(
            $(#[$doc])*
            #[derive(Debug, Serialize, Deserialize)]
            pub struct $name { $(pub $field: $type),* }

            impl Request for $name {
                type Reply = $reply;
            }

            impl From<$name> for AnyRequest {
                fn from(request: $name) -> Self {
                    Self::$name(request)
                }
            }
        )*

        /// A request as it travels.
        #[derive(Debug, Serialize, Deserialize)]
        pub enum AnyRequest {
            $($name($name),)*
            Confined(Box<Confined<AnyRequest>>),
        }

        macro_rules! serve {
            ($request:expr, $service:expr) => {
                match $request {
                    $(AnyRequest::$name(request) => request.answer(|request| $service.$method(request)),)*
                    AnyRequest::Confined(request) => $service.pass_on(*request),
                }
            };
        }
        pub(crate) use serve;
    };
}

requests! {
    Pin { cpus: Vec<usize> } -> () = pin;
    MakeTap {} -> () = make_tap;
    /// For a guest, or an agent in a network of its own: a user's server will be reached at this
    /// address. The network also takes on these settings of TCP.
    WelcomeServer { address: IpAddr, settings: Facts } -> () = welcome_server;
    /// For the owner of a tap device.
    RouteToGuest { address: Ipv4Addr } -> () = route_to_guest;
    /// Asks for the time since 1970.
    ReadClock {} -> Duration = read_clock;
    /// Asks whether the address takes a connection from the agent.
    TryConnect { address: SocketAddr } -> bool = try_connect;
    CreateFileSet { folder: PathBuf, recipe: Recipe } -> () = create_file_set;
    /// For a guest whose disk is empty: writes the files to it as zeros, and unmounts it.
    AllocateFiles { recipe: Recipe, file_system: FileSystem } -> () = allocate_files;
    SetUpGuest { setup: GuestSetup } -> GuestReady = set_up_guest;
    /// Sets what it can of these in a guest, and asks for those that took.
    TryTunables { tunables: Facts } -> Facts = try_tunables;
    /// Gives a guest back the memory that was withheld to size its cache.
    ReleaseMemory {} -> () = release_memory;
    Describe { folder: PathBuf } -> Facts = describe;
    TryLimits { limits: Limits, folder: PathBuf } -> () = try_limits;
    /// Evicts the file set, and asks whether the cache is then known to be cold.
    Evict { folder: PathBuf } -> bool = evict;
    /// Runs a user's command to its end, and asks for its output.
    RunHook { script: String } -> String = run_hook;
    StartHook { script: String, subject_pid: Option<u32> } -> HookId = start_hook;
    /// Ends a user's command as Ctrl-C would, and asks for its output.
    InterruptHook { hook: HookId } -> String = interrupt_hook;

    /// The memory limit holds at once; the disk's waits for [`Throttle`].
    StartServer { server: Server, place: Place, provisions: Provisions } -> Started = start_server;
    /// Finds out what it can of whether the server would start, without starting it.
    CheckServer { server: Server, place: Place, provisions: Provisions } -> () = check_server;
    /// For an agent in a network of its own: runs the server in an empty sandbox, and asks it for the
    /// URLs, of which `sample` are the first to try. `load` has the headers and the protocol.
    TryServer { server: Server, provisions: Provisions, load: Box<Load>, urls: Vec<Url>, sample: Vec<usize>, port: Option<u16>, has_logs_urls: bool, changes_files: bool } -> Observed = try_server;
    /// Asks how many connections the kernel has ever sealed TLS records for, if it counts them.
    CountKernelTls {} -> Option<u64> = count_kernel_tls;
    PrepareFill { server: ServerId } -> () = prepare_fill;
    StartFill { fill: Fill } -> () = start_fill;
    /// Asks for the bytes that were written in the window.
    FinishFill {} -> u64 = finish_fill;
    WriteFiles { fill: Fill, folder: PathBuf, writes_through: bool } -> u64 = write_files;
    /// After [`PrepareFill`], these write by the amount, where the three above write by the clock.
    PrepareWriters { sizes: Vec<u64> } -> () = prepare_writers;
    StartWriters { writes: Writes, syncs: bool } -> () = start_writers;
    /// Asks how often they had to wait.
    FinishWriters {} -> u64 = finish_writers;
    OpenWriters { sizes: Vec<u64>, folder: PathBuf } -> () = open_writers;
    RunWriters { writes: Writes, syncs: bool } -> u64 = run_writers;
    PrepareCommand { command: ShellCommand, place: Place } -> Prepared = prepare_command;
    RunCommand { command: CommandId } -> Ran = run_command;
    /// Applies to the server or the command, whichever the trial has.
    Throttle { disk: Disk } -> () = throttle;
    /// Leaves the server's control group only so much cache. It answers false if there is no group.
    LimitCache { server: ServerId, bytes: u64 } -> bool = limit_cache;
    /// Has the kernel reclaim that group's cache, as it would under pressure. It answers in the same way.
    EvictCache { server: ServerId } -> bool = evict_cache;
    /// Asks for the server's counts, if it keeps any. It fails with the cause if the server is gone.
    ServerStats { server: ServerId } -> Option<Stats> = server_stats;
    /// Hooks that are running end with the window.
    StartSampling { server: ServerId, window: Duration } -> SamplerId = start_sampling;
    /// The reply comes once the window has passed.
    FinishSampling { sampler: SamplerId } -> Readings = finish_sampling;
    StartTracing { server: ServerId } -> TracerId = start_tracing;
    FinishTracing { tracer: TracerId } -> Measurement = finish_tracing;
    WhatIsCached { folder: PathBuf } -> Measurement = what_is_cached;

    PrepareLoad { load: Box<Load> } -> LoadId = prepare_load;
    SendLoad { load: LoadId } -> Report = send_load;
    /// Opens or closes idle connections until it has made so many, and asks how many are still open.
    HoldConnections { address: SocketAddr, count: usize } -> usize = hold_connections;
    /// For a guest that skips idle time: sends traffic over a simulated link. The reply may be the
    /// option that its kernel lacks.
    CrossLink { crossing: Box<Crossing> } -> Result<Crossed, String> = cross_link;
    /// `start` is by the agent's own clock.
    SendPortion { load: LoadId, index: usize, machines: usize, start: Duration } -> Portion = send_portion;
    /// Asks what model caches would have read for the last load sent, after all those before it.
    /// With the count of its replies in `each_second`, it asks for LRU's series too.
    ReplayServed { recipe: Recipe, cache_mib: f64, seconds: f64, each_second: Vec<usize> } -> Measurement = replay_served;

    // These are for a guest whose clock counts instructions.
    /// Sends a load from beside the server. The report has the outcomes, and no latencies.
    CountLoad { load: LoadId } -> Report = count_load;
    /// Sleeps, and then asks for the agent's own instructions so far, which no count is to include.
    OwnInstructions { after: Duration } -> u64 = own_instructions;
    /// Takes about so many samples of so many instructions. It asks whether the kernel can.
    StartProfile { instructions: u64, samples: u32 } -> bool = start_profile;
    /// Keeps the samples as the profile of a metric with that value.
    EndProfile { metric: String, value: f64 } -> () = end_profile;
    TakeProfiles {} -> BTreeMap<String, Profile> = take_profiles;

    /// Runs a scenario file's text in a folder of its own, by a fresh agent under the place's limits.
    /// It also asks for the settings of the disk that was used.
    StageScenario { text: String, place: Place, counting: Counting } -> (Outcome, Facts) = stage_scenario;

    /// Starts an agent under the place's limits that keeps its files from one pattern to the next.
    /// It asks for the system, its disk's settings and its other file systems. `side` parts targets that share a folder.
    StartTallying { place: Place, side: usize } -> (System, Facts, Vec<OtherFileSystem>) = start_tallying;
    /// Has that agent run a pattern once, within so many seconds. The reply is the counts,
    /// or why there are none.
    TallyPattern { text: String, file_system: Option<OtherFileSystem>, seconds: u64, counting: Counting } -> Result<Tally, String> = tally_pattern;

    // Each of these leaves the agent unfit for more, so it is asked as [`Confined`].
    ProbeCache { folder: PathBuf, cache_bytes: u64 } -> Measurement = probe_cache;
    ProbeMappings { folder: PathBuf, cache_bytes: u64 } -> Measurement = probe_mappings;
    ProbeOps { folder: PathBuf, counts: bool } -> Measurement = probe_ops;
    RunScenario { text: String, folder: PathBuf, cgroup_root: Option<PathBuf>, cache_bytes: Option<u64>, counting: Counting } -> Outcome = run_scenario;
    RunPattern { text: String, seconds: u64, folder: PathBuf, counting: Counting } -> Result<Tally, String> = run_pattern;
}

/// Passes `request` on to a fresh agent under the place's limits.
#[derive(Debug, Serialize, Deserialize)]
pub struct Confined<R> {
    pub place: Place,
    pub request: R,
}

impl<R: Request> Request for Confined<R> {
    type Reply = R::Reply;
}

impl<R: Request> From<Confined<R>> for AnyRequest {
    fn from(Confined { place, request }: Confined<R>) -> Self {
        Self::Confined(Box::new(Confined { place, request: request.into() }))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Started {
    pub server: ServerId,
    pub address: SocketAddr,
    /// The server's process, where an agent knows it.
    pub pid: Option<u32>,
    /// What an outside server gives as its version.
    pub version: Option<String>,
    /// Whether the trial writes, and its throttle cannot hold writeback.
    pub lets_writeback_pass: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Prepared {
    pub command: CommandId,
    /// The command's shell, where an agent knows it.
    pub pid: Option<u32>,
}

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, Serialize, Deserialize)]
        pub struct $name(u32);

        impl From<u32> for $name {
            fn from(number: u32) -> Self {
                Self(number)
            }
        }

        impl From<$name> for u32 {
            fn from(id: $name) -> Self {
                id.0
            }
        }
    )*};
}

ids!(CommandId, HookId, LoadId, SamplerId, ServerId, TracerId);
