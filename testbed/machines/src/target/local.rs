//! The `local` target: this machine's own kernel, with the server in a control group.

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agent::requests::{Describe, Pin, TryLimits, WelcomeServer};
use agent::spec::{Disk, Isolation, Limits, OWN_MEMORY_SHARE, Place};
use agent::sys::{self, CpuSplit};
use agent::{Agent, Call, Peer, Stop};
use trial::units::Size;
use trial::{Error, ErrorKind, Measurement, Result, Shortfall, environment};

use super::{Identity, MOST_GENERATOR_THREADS, Outline, Start, Target, TargetSettings};
use crate::machine::{Host, Machine};

pub(super) struct Local {
    outline: Outline,
    identity: Identity,
    place: Place,
    host: LocalHost,
}

#[derive(Clone)]
struct LocalHost {
    cpus: CpuSplit,
    stop: Stop,
}

pub(super) fn outline(settings: &TargetSettings) -> Result<Outline> {
    let memory =
        settings.memory.map_or("no memory limit".into(), |memory| format!("{memory} of memory"));
    Ok(Outline {
        description: format!(
            "{} ({memory}; disk {})",
            settings.label.as_deref().unwrap_or("this machine"),
            settings.disk
        ),
        cache_bytes: settings.memory.map_or_else(sys::memory_bytes, |memory| Ok(memory.0))?,
        disk: settings.disk,
        expects_pressure: settings.pressure.unwrap_or(settings.memory.is_some()),
        hooks: settings.hooks(),
        extra_disk_copies: 0,
        is_here: true,
        host_memory_bytes: settings.memory.map_or(0, |memory| memory.0),
        isolated_cpus: None,
        counts_instructions: false,
        typical_start: Duration::from_millis(200),
        typical_peak_rps: 30_000.0,
        typical_bytes_per_s: 2e9,
    })
}

impl Local {
    pub(super) fn new(
        settings: &TargetSettings,
        folder: &Path,
        makes_do: bool,
        stop: Stop,
    ) -> Result<Self> {
        let mut settings = settings.clone();
        let mut shortfalls = Vec::new();
        let mut can_set =
            |limits: Limits, shortfall, what: &str, consequence: &str| match try_limits(
                limits, folder, stop,
            ) {
                Ok(()) => Ok(true),
                Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
                Err(error) if makes_do => {
                    shortfalls.push((
                        shortfall,
                        format!("NO {}: {consequence} ({error}).", what.to_uppercase()),
                    ));
                    Ok(false)
                }
                Err(error) => Err(Error::environment(format!("cannot set a {what}: {error}"))),
            };
        // Without control groups, the one limit that there can be is the machine's own memory.
        let total = sys::memory_bytes()? as f64;
        let needs_group =
            |asked: &Size| sys::IS_LINUX || !OWN_MEMORY_SHARE.contains(&(total / asked.0 as f64));
        let memory_alone =
            Limits { memory: settings.memory.filter(needs_group), disk: Disk::default() };
        let no_pressure =
            "every file stays cached, so these results say nothing about the page cache";
        if memory_alone.any()
            && !can_set(memory_alone, Shortfall::NoMemoryLimit, "memory limit", no_pressure)?
        {
            settings.memory = None;
            settings.disk = Disk::default();
        }
        let limits = Limits { disk: settings.disk, ..memory_alone };
        if settings.disk.is_throttled()
            && !can_set(
                limits,
                Shortfall::NoDiskThrottle,
                "disk throttle",
                "a fast disk may hide cache misses",
            )?
        {
            settings.disk = Disk::default();
        }

        let cpus = sys::split_cpus()?;
        let kernel = sys::kernel()?;
        let mut fingerprint =
            super::machine_fingerprint(format!("{} {}", kernel.release, kernel.build), &settings);
        fingerprint.insert("boot arguments".into(), kernel.arguments);
        fingerprint.extend(settings.address.clone().map(|address| ("address".into(), address)));
        Ok(Self {
            outline: outline(&settings)?,
            place: Place {
                folder: folder.to_owned(),
                address: settings
                    .address
                    .as_deref()
                    .and_then(|address| address.parse().ok())
                    .unwrap_or(Ipv4Addr::LOCALHOST.into()),
                port: 0,
                cpus: cpus.subject.clone(),
                limits: Limits { memory: settings.memory.filter(needs_group), disk: settings.disk },
                isolation: settings.isolation(),
            },
            identity: Identity {
                probe_options: super::probe_options::of_local(&settings),
                label: settings.label,
                release: kernel.release,
                fingerprint,
                shortfalls,
                ..Identity::default()
            },
            host: LocalHost { cpus, stop },
        })
    }
}

pub fn try_limits(limits: Limits, folder: &Path, stop: Stop) -> Result<()> {
    start_server_agent(limits, stop)?.call(TryLimits { limits, folder: folder.to_owned() })
}

/// An agent in a network namespace that is to hold a sandbox.
pub fn start_private_network(stop: Stop) -> Result<Agent> {
    let started = sys::require_linux("namespaces").and_then(|()| Agent::start_isolated(stop));
    started
        .map_err(|error| error.if_of(ErrorKind::Environment, |error| sys::sandbox::refusal(&error)))
}

fn start_server_agent(limits: Limits, stop: Stop) -> Result<Agent> {
    let program = agent::process::own_program()?;
    let through_systemd = limits.any().then(|| sys::delegated_agent_command(&program)).flatten();
    match through_systemd {
        Some(command) => Agent::spawn(command, stop).map_err(|error| match error.kind() {
            ErrorKind::Interrupted => error,
            _ => Error::environment(format!(
                "systemd gave no control group ({error}); run from a login session or as root"
            )),
        }),
        None => Agent::start(stop),
    }
}

impl Target for Local {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn boot(&self, _: Start, measurement: &mut Measurement) -> Result<Machine> {
        let LocalHost { cpus, stop } = &self.host;
        let machine = Machine {
            server: Arc::new(start_server_agent(self.place.limits, stop)?),
            generator: Arc::new(Agent::start(stop)?),
            generator_threads: cpus.instrument.len().min(MOST_GENERATOR_THREADS),
            place: self.place.clone(),
            host: Box::new(self.host.clone()),
        };
        // Sampling is light, and must be on time however busy the server's CPUs are.
        for agent in [&machine.server, &machine.generator] {
            agent.call(Pin { cpus: cpus.instrument.clone() })?;
        }
        cpus.warn_if_shared(measurement);
        machine.evict(measurement)?;
        measurement.environment =
            machine.server.call(Describe { folder: self.place.folder.clone() })?;
        measurement.environment.extend([
            (environment::EMULATED.into(), "no".into()),
            (environment::CACHE.into(), self.identity.fingerprint["memory"].clone()),
            (environment::DISK.into(), self.place.limits.disk.to_string()),
        ]);
        Ok(machine)
    }
}

impl Host for LocalHost {
    /// The generator moves to a network namespace, which the server will join.
    fn welcome_server(
        &self,
        own: Option<Ipv4Addr>,
        place: &mut Place,
    ) -> Result<Option<Arc<dyn Peer>>> {
        if place.isolation == Isolation::None {
            return Ok(None);
        }
        let generator = start_private_network(self.stop)?;
        generator.call(Pin { cpus: self.cpus.instrument.clone() })?;
        let address = own.map_or(place.address, Into::into);
        generator.call(WelcomeServer { address, settings: sys::network::tcp_settings() })?;
        place.isolation =
            generator.process_id().map_or(Isolation::Sandbox, Isolation::SandboxBeside);
        Ok(Some(Arc::new(generator)))
    }
}
