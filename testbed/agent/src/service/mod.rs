//! What an agent does for each request. Here are those about the machine itself.

mod fill;
mod instructions;
mod load;
mod probes;
mod relay;
mod scenarios;
mod stream;
mod subject;
mod tallies;

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use fileset::FileSet;
use loadgen::Generator;
use trial::{Context, Facts, Result};

pub use stream::{AgentMode, run_agent};

use crate::link::{self, Brake};
use crate::protocol::Table;
use crate::protocol::requests::*;
use crate::spec::{GuestReady, GuestSetup};
use crate::subject::command_process::CommandProcess;
use crate::subject::fill::Writers;
use crate::subject::hook::{Hook, WindowHook};
use crate::subject::sampler::Sampler;
use crate::subject::server_process::ServerProcess;
use crate::sys::guest::Ballast;
use crate::sys::{self, Hierarchy, Tracer};
use crate::wait::Stop;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

struct Service {
    /// It comes before the server, whose control group it is in.
    filler: Option<fill::Filler>,
    /// The agent that writes has these.
    writers: Option<Writers>,
    running: Running,
    idle_connections: Vec<TcpStream>,
    /// In a guest that skips idle time, what keeps it from that.
    brake: Option<Brake>,
    /// An agent has the first of these if it passes patterns on, and the second if it runs them.
    tallying: Option<tallies::Tallying>,
    tallier: Option<(::probes::search::Tallier, BTreeMap<PathBuf, sys::Gauges>)>,
    /// The files that each load sent so far got, if it listed them.
    served: Vec<Option<Vec<u32>>>,
    instructions: instructions::Instructions,
    /// In a guest whose cache has a stated size, what holds it to that.
    ballast: Ballast,
    /// How this system was set up, if it is a guest of coldserve's.
    guest: Option<GuestSetup>,
    /// The size of the cache, once a scenario of this trial has measured it.
    cache_bytes: Option<u64>,
    hierarchy: Hierarchy,
    stop: Stop,
}

/// What requests have started. Watchers come first, so that they are dropped before their subjects.
#[derive(Default)]
struct Running {
    hooks: Table<HookId, WindowHook>,
    tracers: Table<TracerId, Tracer>,
    samplers: Table<SamplerId, Sampler>,
    servers: Table<ServerId, ServerProcess>,
    commands: Table<CommandId, CommandProcess>,
    loads: Table<LoadId, Generator>,
}

fn clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Service {
    fn new(hierarchy: Hierarchy, stop: Stop) -> Self {
        Self {
            filler: None,
            writers: None,
            running: Running::default(),
            idle_connections: Vec::new(),
            brake: None,
            tallying: None,
            tallier: None,
            served: Vec::new(),
            instructions: Default::default(),
            ballast: Ballast::default(),
            guest: None,
            cache_bytes: None,
            hierarchy,
            stop,
        }
    }

    fn pin(&self, Pin { cpus }: Pin) -> Result<()> {
        sys::pin(&cpus).context("cannot pin the agent")
    }

    fn make_tap(&self, _: MakeTap) -> Result<()> {
        sys::network::make_tap()
    }

    fn welcome_server(&self, request: WelcomeServer) -> Result<()> {
        sys::network::adopt_tcp_settings(&request.settings);
        sys::network::welcome_server(request.address).context("cannot set up the server's network")
    }

    fn route_to_guest(&self, RouteToGuest { address }: RouteToGuest) -> Result<()> {
        sys::network::route_to_guest(address)
            .context(format_args!("cannot route {address} to the guest"))
    }

    fn read_clock(&self, _: ReadClock) -> Result<Duration> {
        Ok(clock())
    }

    fn try_connect(&self, TryConnect { address }: TryConnect) -> Result<bool> {
        Ok(TcpStream::connect_timeout(&address, CONNECT_TIMEOUT).is_ok())
    }

    fn create_file_set(&self, request: CreateFileSet) -> Result<()> {
        FileSet::create(&request.folder, &request.recipe, self.stop).map(drop)
    }

    fn allocate_files(&self, AllocateFiles { recipe, file_system }: AllocateFiles) -> Result<()> {
        sys::guest::allocate_files(&recipe, file_system)
    }

    fn set_up_guest(&mut self, SetUpGuest { setup }: SetUpGuest) -> Result<GuestReady> {
        self.brake = setup.skips_idle_time.then(link::prepare).transpose()?;
        let (ready, ballast) = sys::guest::set_up(&setup)?;
        self.ballast = ballast;
        self.guest = Some(setup);
        Ok(ready)
    }

    fn try_tunables(&self, TryTunables { mut tunables }: TryTunables) -> Result<Facts> {
        tunables.retain(|path, value| self.guest.is_some() && sys::guest::takes(path, value));
        Ok(tunables)
    }

    fn release_memory(&mut self, _: ReleaseMemory) -> Result<()> {
        self.ballast.remove()
    }

    fn describe(&self, Describe { folder }: Describe) -> Result<Facts> {
        sys::describe(&folder)
    }

    fn try_limits(&self, TryLimits { limits, folder }: TryLimits) -> Result<()> {
        self.hierarchy.create(limits, &folder)?.throttle(limits.disk)
    }

    fn evict(&self, Evict { folder }: Evict) -> Result<bool> {
        FileSet::open(&folder)?.evict()?;
        Ok(!sys::hides_its_cache(&folder))
    }

    fn run_hook(&self, RunHook { script }: RunHook) -> Result<String> {
        Hook::start(&script, None)?.finish(self.stop)
    }

    fn start_hook(&mut self, request: StartHook) -> Result<HookId> {
        let hook = Hook::start(&request.script, request.subject_pid)?;
        Ok(self.running.hooks.add(WindowHook::new(hook)?))
    }

    fn interrupt_hook(&mut self, InterruptHook { hook }: InterruptHook) -> Result<String> {
        Ok(self.running.hooks.take(hook)?.finish())
    }
}
