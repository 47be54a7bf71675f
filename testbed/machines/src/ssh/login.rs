//! Another machine, with a folder of coldserve's and perhaps an agent in it.

use std::path::Path;

use agent::Agent;
use agent::Stop;
use agent::spec::Digest;
use agent::sys::elf::loadable_part;
use trial::{Error, Result};

use super::freebsd_agent;
use super::link::{Link, quote};
use super::survey::Survey;

const DIR: &str = "coldserve-work";
const STARTED: &str = "coldserve: the agent starts";

#[derive(Clone, Debug)]
pub(crate) struct Login {
    pub link: Link,
    pub survey: Survey,
    /// Absolute, so that it is never taken for an option.
    pub dir: String,
    pub program: Option<String>,
}

impl Login {
    /// A relative `dir` is under the folder that a login starts in.
    pub(crate) fn reach(link: &Link, dir: Option<&str>, stop: Stop) -> Result<Self> {
        let survey = Survey::take(link, stop)?;
        Ok(Self::of(link, survey, dir.unwrap_or(DIR)))
    }

    pub(crate) fn of(link: &Link, survey: Survey, dir: &str) -> Self {
        let dir = Path::new(survey.get("home")).join(dir).display().to_string();
        Self { link: link.clone(), survey, dir, program: None }
    }

    /// Uploads `program`, or else the one that suits the machine, unless it is already there.
    pub(crate) fn upload_agent(&mut self, program: Option<&Path>, stop: Stop) -> Result<()> {
        if program.is_none() {
            self.survey.check_runs_an_agent()?;
        }
        let bytes = match program {
            Some(path) => loadable_part(path)?,
            None if self.survey.runs_our_program() => {
                loadable_part(&agent::process::own_program()?)?
            }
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
    pub(crate) fn adopt_agent(&mut self, path: String, stop: Stop) -> Result<()> {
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

    pub(crate) fn start_agent(&self, sets_limits: bool, stop: Stop) -> Result<Agent> {
        let program = quote(self.program.as_deref().unwrap_or("coldserve"));
        let limits = if sets_limits { "--limits" } else { "" };
        Agent::leased(
            self.link.open(&format!("exec {program} agent --leased {limits}"))?,
            &self.link.name,
            stop,
        )
    }
}
