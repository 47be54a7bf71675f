//! Another machine, with a folder of coldserve's and perhaps an agent in it.

use std::path::Path;
use std::sync::atomic::AtomicBool;

use trial::{Error, Result};

use super::link::{Link, quote};
use super::survey::Survey;
use crate::agent::{self, Agent};
use crate::spec::Digest;
use crate::sys::elf::loadable_part;
use crate::target::freebsd_agent;

const DIR: &str = "coldserve-work";
const STARTED: &str = "coldserve: the agent starts";

#[derive(Clone, Debug)]
pub(super) struct Machine {
    pub(super) link: Link,
    pub(super) survey: Survey,
    /// Absolute, so that it is never taken for an option.
    pub(super) dir: String,
    pub(super) program: Option<String>,
}

impl Machine {
    /// A relative `dir` is under the folder that a login starts in.
    pub(super) fn reach(link: &Link, dir: Option<&str>, stop: &AtomicBool) -> Result<Self> {
        let survey = Survey::take(link, stop)?;
        Ok(Self::of(link, survey, dir.unwrap_or(DIR)))
    }

    pub(super) fn of(link: &Link, survey: Survey, dir: &str) -> Self {
        let dir = Path::new(survey.get("home")).join(dir).display().to_string();
        Self { link: link.clone(), survey, dir, program: None }
    }

    /// Uploads `program`, or else the one that suits the machine, unless it is already there.
    pub(super) fn upload_agent(&mut self, program: Option<&Path>, stop: &AtomicBool) -> Result<()> {
        if program.is_none() {
            self.survey.check_runs_an_agent()?;
        }
        let bytes = match program {
            Some(path) => loadable_part(path)?,
            None if self.survey.runs_our_program() => loadable_part(&agent::own_program()?)?,
            None if !self.survey.is_linux() && self.survey.get("arch") == "amd64" => {
                loadable_part(&freebsd_agent::find()?)?
            }
            None => {
                return Err(Error::environment(format!(
                    "{} runs {} on {}, which this coldserve does not; give one that does as `agent`, or set `agent = false`",
                    self.link.name,
                    self.survey.get("ostype"),
                    self.survey.get("arch")
                )));
            }
        };
        let name = format!("agent-{}", Digest::default().add(&bytes).key());
        let (dir, length) = (quote(&self.dir), bytes.len());
        if !self.link.run(&format!("[ ! -x {dir}/{name} ] || echo {name}"), stop)?.contains(&name) {
            let script = format!(
                "mkdir -p {dir} && cd {dir} && cat >part$$ && [ $(wc -c <part$$) -eq {length} ] && chmod +x part$$ && mv part$$ {name}"
            );
            self.link.feed(&script, stop, |input| input.write_all(&bytes))?;
        }
        self.adopt_agent(format!("{}/{name}", self.dir), stop)
    }

    /// Takes the program at that path of the machine's, once it has been seen to start. One that
    /// needs a newer C library would otherwise die in the loader, in the first trial.
    pub(super) fn adopt_agent(&mut self, path: String, stop: &AtomicBool) -> Result<()> {
        let said = self
            .link
            .run(&format!("{} --version 2>&1 && echo {STARTED}; true", quote(&path)), stop)?;
        if !said.contains(STARTED) {
            let remedy = match self.survey.is_linux() {
                true => {
                    "name as `agent` one that was built there, or a static one from scripts/build-static"
                }
                false => "name as `agent` one that was built for it",
            };
            let cause = said.lines().next_back().unwrap_or("it said nothing");
            return Err(Error::environment(format!(
                "the agent does not start on {} ({cause:.300}); {remedy}",
                self.link.name
            )));
        }
        self.program = Some(path);
        Ok(())
    }

    pub(super) fn start_agent<'s>(
        &self,
        sets_limits: bool,
        stop: &'s AtomicBool,
    ) -> Result<Agent<'s>> {
        let program = quote(self.program.as_deref().unwrap_or("coldserve"));
        let limits = if sets_limits { "--limits" } else { "" };
        Agent::leased(
            self.link.open(&format!("exec {program} agent --leased {limits}"))?,
            &self.link.name,
            stop,
        )
    }
}
