//! Scenarios: access patterns as data. One interpreter runs them, and one printer turns them into C.

mod amount;
mod c;
mod describe;
mod limits;
mod mail;
mod order;
mod outcome;
mod parse;
mod pattern;
mod run;
pub mod search;
#[cfg(test)]
mod tests;
mod walk;

use std::path::Path;
use std::sync::LazyLock;

use trial::{Error, Facts, Finding, Result, environment};

pub use outcome::Outcome;
pub(crate) use pattern::Advice;
pub use run::{Counting, Stage};

use parse::IdleSteps;
use pattern::{Case, Habitat};

/// The text of each file in `scenarios/`, as `build.rs` lists them.
const BUILT_IN: &[&str] = include!(concat!(env!("OUT_DIR"), "/scenarios.rs"));
/// A verdict needs this many more tries for it than against it, within so many tries.
const LEAD: usize = 2;
const MOST_TRIES: usize = 6;

/// A scenario file that has been read and found sound.
#[derive(Clone, Debug)]
pub struct Scenario {
    code: String,
    text: String,
    cases: Vec<Case>,
}

impl Scenario {
    /// The built-in scenarios, in the order of their names.
    pub fn catalogue() -> &'static [Self] {
        static CATALOGUE: LazyLock<Vec<Scenario>> = LazyLock::new(|| {
            let parse = |text: &&str| Scenario::parse_users(Path::new("a built-in scenario"), text);
            BUILT_IN.iter().map(parse).collect::<Result<_>>().expect("a test reads them all")
        });
        &CATALOGUE
    }

    pub fn built_in(code: &str) -> Option<&'static Self> {
        Self::catalogue().iter().find(|scenario| scenario.code == code)
    }

    /// The built-in scenario of that name, or else the one in that file.
    pub fn named(name: &Path) -> Result<Self> {
        let text = name.to_string_lossy();
        if let Some(scenario) = Self::built_in(&text) {
            return Ok(scenario.clone());
        } else if !name.exists() && !text.contains(['/', '.']) {
            let codes: Vec<_> = Self::catalogue().iter().map(Self::code).collect();
            let complaint = input::unknown_word("scenario", &text, &codes);
            return Err(Error::input(format!("{complaint}; or give a scenario's file")));
        }
        Self::parse_users(name, &input::read_text(name, limits::MOST_TEXT_BYTES)?)
    }

    /// `origin` is what errors call the text.
    pub fn parse(origin: &Path, text: &str) -> Result<Self> {
        parse::parse(origin, text, IdleSteps::Allowed)
    }

    /// The same, but it refuses a step that can have no effect.
    fn parse_users(origin: &Path, text: &str) -> Result<Self> {
        parse::parse(origin, text, IdleSteps::Refused)
    }

    /// The scenario's name, which is also the code of its findings.
    pub fn code(&self) -> &str {
        &self.code
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// What its finding means, in a sentence or two.
    pub fn meaning(&self) -> &str {
        &self.cases[0].notes.means
    }

    /// What it showed with a server's cache, if it says.
    pub fn at_full_size(&self) -> Option<&str> {
        Some(&*self.cases[0].notes.full_size).filter(|note| !note.is_empty())
    }

    /// Whether its fault can be in a system with this environment.
    pub fn is_for(&self, environment: &Facts) -> bool {
        let has =
            |key: &str, wanted: &str| environment.get(key).is_some_and(|value| value == wanted);
        match self.cases[0].notes.only_on {
            None => true,
            Some(Habitat::Linux) => !has(environment::SYSTEM, environment::FREEBSD),
            Some(Habitat::FreeBsd) => has(environment::SYSTEM, environment::FREEBSD),
            Some(Habitat::Zfs) => has("file_system", "zfs"),
        }
    }

    /// The text without what is only for people, so that equal essences give equal counts.
    pub fn essence(&self) -> String {
        parse::essence(&self.text)
    }

    /// What it assesses: its code, or `CODE/CASE` for each of its cases.
    pub fn faults(&self) -> impl Iterator<Item = String> {
        self.cases.iter().map(|case| self.fault(case))
    }

    /// Fails if a cache of this size would take the scenario beyond its limits.
    pub fn check_limits(&self, cache_bytes: u64) -> Result<()> {
        let cache = cache_bytes.clamp(limits::LEAST_CACHE_BYTES, limits::CHECKED_CACHE_BYTES);
        let checked = self.cases.iter().try_for_each(|case| case.pattern.check_limits(cache));
        checked.map_err(|error| Error::input(format!("in the scenario {}, {error}", self.code)))
    }

    /// Tells who is hit and where to look, for a finding of this code that was made another way.
    pub(crate) fn describe(&self, finding: &mut Finding) {
        let notes = self.as_told_on(outcome::System::THIS, &self.cases[0]).notes;
        notes.describe(finding);
        // The scenario's words are about its own way of sending.
        if let Some((own, send)) =
            notes.about.get(Finding::SEND).zip(finding.about.get(Finding::SEND))
            && own != send
        {
            finding.hits = Some(format!("servers that send with {send}"));
        }
    }

    fn fault(&self, case: &Case) -> String {
        Finding::fault_name(&self.code, case.name.as_deref())
    }
}
