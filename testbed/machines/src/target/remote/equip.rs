//! Giving a machine what its trials need, and checking that it is the one that was asked for.

use std::path::Path;

use agent::Call;
use agent::requests::{CreateFileSet, TryLimits};
use agent::spec::{Isolation, Limits, Place};
use trial::{Error, ErrorKind, Result};

use super::{Remote, ssh};
use crate::ssh::{Link, Login, agentless, time_to_write};
use crate::target::settings::{AgentChoice, Launcher};

impl Remote<'_> {
    /// A user's own is uploaded if it is here, and otherwise must be there.
    fn give_agent(&self, machine: &mut Login) -> Result<()> {
        let Some(AgentChoice::Program(path)) = &self.settings.agent else {
            return machine.upload_agent(None, self.stop);
        };
        match self.brief.bases.find(Path::new(path)) {
            Some(here) => machine.upload_agent(Some(&here), self.stop),
            None => machine.adopt_agent(path.clone(), self.stop),
        }
    }

    /// Checks the system that is up, and gives it the agent and the file set.
    pub(super) fn equip(&self) -> Result<Login> {
        let mut machine = Login::reach(&self.link, self.settings.dir.as_deref(), self.stop)?;
        let release = machine.survey.get("osrelease");
        let is_it = |wanted: &&String| {
            *wanted == release
                || glob::Pattern::new(wanted).is_ok_and(|pattern| pattern.matches(release))
        };
        if let Some(wanted) = self.settings.release.as_ref().filter(|wanted| !is_it(wanted)) {
            return Err(Error::environment(format!(
                "{} runs {release}, not {wanted}; mend `switch` or `release`",
                self.link.name
            )));
        }
        if self.settings.agent == Some(AgentChoice::Without) {
            let Place { folder, .. } = self.place(&machine)?;
            return agentless::send_file_set(&machine, self.brief.catalog, &folder, self.stop)
                .map(|()| machine);
        }
        self.give_agent(&mut machine)?;
        let (catalog, Place { folder, limits, .. }) = (self.brief.catalog, self.place(&machine)?);
        let agent = machine.start_agent(limits.any(), self.stop)?;
        let create = CreateFileSet { folder: folder.clone(), recipe: catalog.recipe().clone() };
        agent.call_watching(create, time_to_write(catalog.footprint_bytes()), None)?;
        agent.call(TryLimits { limits, folder }).map(|()| machine)
    }

    /// What a control group must add to the machine's own limits.
    fn limits(&self, machine: &Login) -> Result<Limits> {
        let (None, memory) = (&self.guest, self.settings.memory) else {
            return Ok(Limits::default());
        };
        let has_just = memory.map_or(Ok(true), |asked| machine.survey.has_just(asked))?;
        if !has_just
            && (!machine.survey.is_linux() || self.settings.agent == Some(AgentChoice::Without))
        {
            return Err(Error::environment(format!(
                "{} has {}, more than `memory`; limit it at boot, with hw.physmem in FreeBSD's loader.conf or mem= on Linux",
                self.link.name,
                trial::units::rounded_size(machine.survey.memory_bytes())
            )));
        }
        Ok(Limits { memory: memory.filter(|_| !has_just), disk: self.settings.disk })
    }

    pub(super) fn place(&self, machine: &Login) -> Result<Place> {
        let folder = Path::new(&machine.dir).join(self.brief.file_set_folder());
        Ok(Place {
            folder,
            address: self.address,
            port: self.settings.port.unwrap_or(0),
            cpus: Vec::new(),
            limits: self.limits(machine)?,
            isolation: match machine.survey.is_linux() && machine.program.is_some() {
                // What is written to an image goes to a snapshot.
                false if self.guest.is_some() => Isolation::None,
                _ => self.settings.isolation(),
            },
        })
    }

    pub(super) fn equip_client(&self, name: &str) -> Result<Login> {
        let link = match self.settings.launcher.unwrap_or_default() {
            Launcher::Ssh => ssh(name, &self.settings),
            Launcher::Srun => {
                Link::srun(name, &self.settings.srun_options.clone().unwrap_or_default())
            }
        };
        let mut machine = Login::reach(&link, None, self.stop)?;
        let is_users_own = matches!(self.settings.agent, Some(AgentChoice::Program(_)));
        match self.give_agent(&mut machine) {
            // The user's may be for the server's system alone.
            Err(error) if is_users_own && error.kind() == ErrorKind::Environment => machine
                .upload_agent(None, self.stop)
                .map_err(|own| own.if_of(ErrorKind::Environment, |_| error)),
            given => given,
        }
        .map(|()| machine)
    }
}
