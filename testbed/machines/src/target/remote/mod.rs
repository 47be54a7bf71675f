//! The `remote` target: a machine that is reached by ssh, with an agent or without. A guest
//! of a disk image is one too.

mod equip;
mod fleet;
mod image;

use std::net::{IpAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agent::process::agent_command;
use agent::requests::Describe;
use agent::spec::Disk;
use agent::{Agent, Call, Peer, Stop};
use parking_lot::Mutex;
use trial::{Error, Measurement, Result, Warning, codes, environment};

use super::{AgentChoice, Brief, Identity, Outline, Start, Target, TargetSettings};
use crate::artifacts::Artifacts;
use crate::guest::Guest;
use crate::machine::{Host, Machine};
use crate::ssh::agentless::Agentless;
use crate::ssh::{Link, Login, Survey, quote, switch};
use fleet::Fleet;
use image::ImageGuest;

const REBOOT_TIMEOUT: Duration = Duration::from_secs(600);
/// The memory to plan with, where the experiment does not say. It makes the warm-up read most sets whole.
const UNKNOWN_MEMORY: u64 = 1 << 36;

pub(super) struct Remote<'r> {
    outline: Outline,
    identity: Identity,
    settings: TargetSettings,
    brief: Brief<'r>,
    link: Link,
    address: IpAddr,
    /// The machine, once its system is up and has the file set.
    server: Mutex<Option<Login>>,
    clients: OnceLock<Vec<Login>>,
    guest: Option<ImageGuest>,
    stop: Stop,
}

pub(super) fn outline(settings: &TargetSettings) -> Outline {
    let image = settings.image.as_ref().map(|path| path.display().to_string());
    let name = settings.label.clone().or(settings.host.clone()).or(image).unwrap_or_default();
    let memory =
        settings.memory.map_or("its own memory".into(), |memory| format!("{memory} of memory"));
    Outline {
        description: format!("{name} (over ssh, with {memory}; disk {})", settings.disk),
        cache_bytes: settings.memory.map_or(UNKNOWN_MEMORY, |memory| memory.0),
        disk: settings.disk,
        expects_pressure: settings.pressure.unwrap_or(settings.memory.is_some()),
        hooks: settings.hooks(),
        extra_disk_copies: 0,
        is_here: false,
        host_memory_bytes: 0,
        isolated_cpus: None,
        counts_instructions: false,
        typical_start: Duration::from_secs(2),
        typical_peak_rps: 5000.0,
        typical_bytes_per_s: 1e9,
    }
}

impl<'r> Remote<'r> {
    pub(super) fn new(
        settings: &TargetSettings,
        brief: &Brief<'r>,
        artifacts: &Artifacts,
    ) -> Result<Self> {
        let boot = |image| ImageGuest::boot(image, settings, brief.bases, artifacts);
        let (guest, stop) = (settings.image.as_deref().map(boot).transpose()?, artifacts.stop);
        let (link, address) = match &guest {
            Some(guest) => (guest.link.clone(), agent::spec::guest_layout::GUEST_ADDRESS.into()),
            None => {
                let link = ssh(settings.host.as_deref().unwrap_or_default(), settings);
                let address =
                    resolve(&settings.address.clone().map_or_else(|| link.real_host(stop), Ok)?)?;
                (link, address)
            }
        };
        let mut identity = identity(settings, &link, guest.as_ref(), stop)?;
        if settings.is_borrowed {
            identity.family = identity.label.take();
        }
        let (server, clients) = Default::default();
        Ok(Self {
            outline: outline(settings),
            identity,
            settings: settings.clone(),
            brief: brief.clone(),
            link,
            address,
            server,
            clients,
            guest,
            stop,
        })
    }

    fn start_generator(&self) -> Result<Agent> {
        let mut command = agent_command()?;
        if let Some(owner) = self.guest.as_ref().and_then(|image| image.guest.network()) {
            agent::sys::network::join(&mut command, owner)?;
        }
        Agent::spawn(command, self.stop)
    }

    /// Returns true if the partition was remounted. The point must be in fstab.
    fn remount(&self) -> Result<bool> {
        let Some(point) = self
            .settings
            .remount
            .as_deref()
            .map(|point| quote(&Path::new("/").join(point).to_string_lossy()))
        else {
            return Ok(false);
        };
        // The last trial's server may take a moment to let go.
        let script = format!(
            "cd / && {{ umount {point} || {{ sleep 3; umount {point}; }}; }} && mount {point}"
        );
        self.link.run(&script, self.stop).map(|_| true)
    }
}

impl Drop for Remote<'_> {
    fn drop(&mut self) {
        if let Some(dir) = self.settings.dir.as_ref().filter(|_| self.settings.is_borrowed) {
            // An interrupted run cleans up too. A machine that is lost cannot be helped.
            let _ = self.link.run(&format!("rm -rf -- {}", quote(dir)), &agent::NEVER);
        }
    }
}

fn ssh(host: &str, settings: &TargetSettings) -> Link {
    Link::ssh(host, settings.ssh_options.as_deref().unwrap_or_default())
}

fn resolve(name: &str) -> Result<IpAddr> {
    let found = (name, 0).to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    found.map(|address| address.ip()).ok_or_else(|| {
        Error::environment(format!(
            "cannot resolve {name:?}; give the `address` that takes the load"
        ))
    })
}

/// With a switch, the system may not be up yet, so its command stands for it.
fn identity(
    settings: &TargetSettings,
    link: &Link,
    guest: Option<&ImageGuest>,
    stop: Stop,
) -> Result<Identity> {
    let (release, kernel) = match (&settings.switch, &settings.release) {
        (Some(script), Some(release)) => {
            let stem = release.trim_end_matches(['*', '-', '.']);
            let name = if stem.is_empty() { &link.name } else { stem };
            (name.to_owned(), format!("{release} after {script}"))
        }
        _ => {
            let survey = Survey::take(link, stop)?;
            (
                survey.get("osrelease").to_owned(),
                ["osrelease", "version", "arguments"].map(|key| survey.get(key)).join(" "),
            )
        }
    };
    let mut fingerprint = super::machine_fingerprint(kernel, settings);
    fingerprint.insert("host".into(), link.name.clone());
    fingerprint.extend(
        (settings.agent == Some(AgentChoice::Without)).then(|| ("agent".into(), "none".into())),
    );
    let mut identity =
        Identity { label: settings.label.clone(), release, fingerprint, ..Identity::default() };
    if let Some(guest) = guest {
        guest.add_to(&mut identity);
    }
    Ok(identity)
}

impl Target for Remote<'_> {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn needs_files_here(&self) -> bool {
        false
    }

    fn is_slow_to_reach(&self) -> bool {
        self.settings.switch.is_some()
    }

    fn begin_turn(&self) -> Result<()> {
        if self.clients.get().is_none() {
            let clients =
                self.settings.clients.iter().flatten().map(|name| self.equip_client(name));
            let clients = clients.collect::<Result<_>>()?;
            self.clients.get_or_init(|| clients);
        }
        let mut server = self.server.lock();
        if let Some(script) = &self.settings.switch {
            *server = None;
            let others =
                self.settings.switch_from.iter().flatten().map(|host| ssh(host, &self.settings));
            let timeout = self.settings.boot_timeout.map_or(REBOOT_TIMEOUT, |span| span.0);
            switch(script, &self.link, others, timeout, self.stop)?;
        }
        *server = Some(server.take().map_or_else(|| self.equip(), Ok)?);
        Ok(())
    }

    fn boot(&self, _: Start, measurement: &mut Measurement) -> Result<Machine> {
        let login = self.server.lock().clone();
        let login = login.ok_or_else(|| Error::environment("the target's turn has not begun"))?;
        let (place, is_remounted) = (self.place(&login)?, self.remount()?);
        let clients = self.clients.get().filter(|clients| !clients.is_empty());
        let fleet =
            clients.map(|clients| Fleet::start(clients, self.stop).map(Arc::new)).transpose()?;
        let generator: Arc<dyn Peer> = match &fleet {
            Some(fleet) => fleet.clone(),
            None => Arc::new(self.start_generator()?),
        };
        let server: Arc<dyn Peer> = match login.program {
            Some(_) => Arc::new(login.start_agent(place.limits.any(), self.stop)?),
            None => Arc::new(Agentless::new(login.clone(), generator.clone(), self.stop)),
        };
        let (facts, fingerprint) = (&mut measurement.environment, &self.identity.fingerprint);
        *facts = login.survey.environment();
        facts.extend(server.call(Describe { folder: place.folder.clone() })?);
        facts.extend([
            (
                environment::EMULATED.into(),
                fingerprint.get("emulated").cloned().unwrap_or("no".into()),
            ),
            (environment::CACHE.into(), fingerprint["memory"].clone()),
            (environment::DISK.into(), self.settings.disk.to_string()),
        ]);
        if let Some(fleet) = &fleet {
            facts.extend(fleet.environment());
            measurement.attachments.insert("clock_offsets".into(), fleet.clock_offsets());
        }
        let guest = self.guest.as_ref().map(|image| Arc::clone(&image.guest));
        let host = Box::new(RemoteHost { guest, disk: self.settings.disk, fleet });
        let machine = Machine { server, generator, generator_threads: 1, place, host };
        if !is_remounted {
            machine.evict(measurement)?;
        }
        Ok(machine)
    }
}

struct RemoteHost {
    /// A guest of an image outlasts the trial.
    guest: Option<Arc<Guest>>,
    disk: Disk,
    fleet: Option<Arc<Fleet>>,
}

impl Host for RemoteHost {
    fn guest(&self) -> Option<(&Guest, Disk)> {
        Some((self.guest.as_ref()?, self.disk))
    }

    fn shut_down(&self, outcome: Result<()>, measurement: &mut Measurement) -> Result<()> {
        self.guest.iter().try_for_each(|guest| guest.throttle(Disk::default()))?;
        let Some(loss) = self.fleet.as_ref().and_then(|fleet| fleet.loss.lock().take()) else {
            return outcome;
        };
        let remedy = "mend that machine, or take it out of `clients`";
        measurement.warn(Warning::invalidating(codes::CLIENT_LOST, loss, remedy));
        Ok(())
    }
}
