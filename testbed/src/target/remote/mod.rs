//! The `remote` target: a machine that is reached by ssh, with an agent or without. A guest
//! of a disk image is one too.

mod agentless;
mod equip;
mod fleet;
pub(super) mod freebsd;
mod host;
mod image;
mod link;
mod machine;
mod survey;
mod switch;

use std::cell::{OnceCell, RefCell};
use std::net::{IpAddr, ToSocketAddrs};
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use trial::{Error, Measurement, Result, Warning, codes, environment};

use super::{AgentChoice, Brief, Identity, Outline, Target, TargetSettings, Work};
use crate::agent::requests::Describe;
use crate::agent::{self, Agent, Call, Peer};
use crate::guest::Artifacts;
use crate::spec::Disk;
use agentless::Agentless;
use fleet::Fleet;
use host::RemoteHost;
use image::ImageGuest;
use link::{Link, quote};
use machine::Machine;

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
    server: RefCell<Option<Machine>>,
    clients: OnceCell<Vec<Machine>>,
    guest: Option<ImageGuest<'r>>,
    stop: &'r AtomicBool,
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
        typical_start: Duration::from_secs(2),
        typical_peak_rps: 5000.0,
        typical_bytes_per_s: 1e9,
    }
}

impl<'r> Remote<'r> {
    pub(super) fn new(
        settings: &TargetSettings,
        brief: &Brief<'r>,
        artifacts: &Artifacts<'r>,
    ) -> Result<Self> {
        let boot = |image| ImageGuest::boot(image, settings, brief.bases, artifacts);
        let (guest, stop) = (settings.image.as_deref().map(boot).transpose()?, artifacts.stop);
        let (link, address) = match &guest {
            Some(guest) => (guest.link.clone(), crate::spec::guest_layout::GUEST_ADDRESS.into()),
            None => {
                let link = ssh(settings.host.as_deref().unwrap_or_default(), settings);
                let address =
                    resolve(&settings.address.clone().map_or_else(|| link.real_host(stop), Ok)?)?;
                (link, address)
            }
        };
        let identity = identity(settings, &link, guest.as_ref(), stop)?;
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

    fn start_generator<'s>(&self, stop: &'s AtomicBool) -> Result<Agent<'s>> {
        let mut command = agent::command(&agent::own_program()?);
        if let Some(owner) = self.guest.as_ref().and_then(ImageGuest::network) {
            crate::sys::network::join(&mut command, owner)?;
        }
        Agent::spawn(command, stop)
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
    stop: &AtomicBool,
) -> Result<Identity> {
    let (release, kernel) = match (&settings.switch, &settings.release) {
        (Some(script), Some(release)) => {
            let stem = release.trim_end_matches(['*', '-', '.']);
            let name = if stem.is_empty() { &link.name } else { stem };
            (name.to_owned(), format!("{release} after {script}"))
        }
        _ => {
            let survey = survey::Survey::take(link, stop)?;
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
        if let Some(script) = &self.settings.switch {
            self.server.take();
            switch::switch(script, &self.link, &self.settings, self.stop)?;
        }
        let machine = self.server.take().map_or_else(|| self.equip(), Ok)?;
        self.server.replace(Some(machine));
        Ok(())
    }

    fn with_host<'s>(
        &self,
        stop: &'s AtomicBool,
        measurement: &mut Measurement,
        work: &mut Work<'_, 's>,
    ) -> Result<()> {
        let machine = self
            .server
            .borrow()
            .clone()
            .ok_or_else(|| Error::environment("the target's turn has not begun"))?;
        let (place, is_remounted) = (self.place(&machine)?, self.remount()?);
        let clients = self.clients.get().filter(|clients| !clients.is_empty());
        let fleet = clients.map(|clients| Fleet::start(clients, stop).map(Rc::new)).transpose()?;
        let generator: Rc<dyn Peer> = match &fleet {
            Some(fleet) => fleet.clone(),
            None => Rc::new(self.start_generator(stop)?),
        };
        let server: Rc<dyn Peer> = match machine.program {
            Some(_) => Rc::new(machine.start_agent(place.limits.any(), stop)?),
            None => Rc::new(Agentless::new(machine.clone(), generator.clone(), stop)),
        };
        if !is_remounted {
            super::evict(&*server, &place, measurement)?;
        }
        let facts = &mut measurement.environment;
        *facts = machine.survey.environment();
        facts.extend(server.call(Describe { folder: place.folder.clone() })?);
        facts.extend([
            (
                environment::EMULATED.into(),
                self.identity.fingerprint.get("emulated").cloned().unwrap_or("no".into()),
            ),
            (environment::CACHE.into(), self.identity.fingerprint["memory"].clone()),
            (environment::DISK.into(), self.settings.disk.to_string()),
        ]);
        facts.extend(fleet.iter().flat_map(|fleet| fleet.environment()));
        measurement
            .attachments
            .extend(fleet.iter().map(|fleet| ("clock_offsets".into(), fleet.clock_offsets())));

        let outcome = work(
            &mut RemoteHost { cpu_wait: None, target: self, server, generator, place },
            measurement,
        );
        self.guest.iter().try_for_each(|guest| guest.throttle(Disk::default()))?;
        match fleet.and_then(|fleet| fleet.loss.take()) {
            Some(loss) => measurement.warn(Warning::invalidating(
                codes::CLIENT_LOST,
                loss,
                "mend that machine, or take it out of `clients`",
            )),
            None => outcome?,
        }
        Ok(())
    }
}
