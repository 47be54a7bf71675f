mod agent;
mod bisect;
mod check;
mod ci;
mod compare;
mod completions;
mod doctor;
mod explore;
mod export;
mod fileset;
mod forget;
mod freebsd_agent;
mod history;
mod import;
mod init;
mod list;
mod load;
mod manual;
mod probe;
mod report;
mod run;
mod serve;
mod track;
mod vet;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use analysis::{Conclusion, Results, Store};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use trial::units::Share;
use trial::{Error, Result};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Tell whether a kernel upgrade is safe, and if not, why
    Vet(Box<vet::Arguments>),
    /// Write a commented experiment file to start from
    Init(init::Arguments),
    /// Run an experiment; without a file, the built-in one
    Run(run::Arguments),
    /// Test a kernel directly: its page cache, or its core operations
    Probe(probe::Arguments),
    /// Search for access patterns that two systems treat differently
    Explore(explore::Arguments),
    /// Test the kernels that are new, and confirm any change
    Track(track::Arguments),
    /// Find the commit, kernel or option to blame
    Bisect(Box<bisect::Arguments>),
    /// Tell what this machine can do, and what would add noise
    Doctor(doctor::Arguments),
    /// Build the agent that FreeBSD guests and machines need
    FreebsdAgent(freebsd_agent::Arguments),
    /// Send load to any HTTP server
    Load(Box<load::Arguments>),
    /// Serve a folder with one server variant
    Serve(serve::Arguments),
    /// Create, show or verify a file set
    #[command(subcommand)]
    Fileset(fileset::Command),
    /// Tell whether a label's identical runs agree
    Check(check::Arguments),
    /// Tell whether B changed from A, and which counters changed with it
    Compare(compare::Arguments),
    /// Find lasting changes across all labels, and give each an index
    History(history::Arguments),
    /// Write verdicts and charts as one HTML page
    Report(report::Arguments),
    /// List the store's runs and labels
    List(list::Arguments),
    /// Remove a run from the store
    Forget(forget::Arguments),
    /// Add results from CSV, hyperfine or the Phoronix Test Suite to the store
    Import(import::Arguments),
    /// Write every sample in the store as CSV, or a label's profiles as folded stacks
    Export(export::Arguments),
    /// Print a shell's completions
    Completions(completions::Arguments),
    /// Write the manual pages
    Manual(manual::Arguments),
    #[command(hide = true)]
    Agent(agent::Arguments),
}

/// How a command that did its job ends.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Exit {
    Fine,
    /// A regression, a finding or an invalid measurement.
    Finding,
    CannotTell,
}

impl Exit {
    fn fine_if(fine: bool) -> Self {
        if fine { Self::Fine } else { Self::Finding }
    }
}

impl From<Conclusion> for Exit {
    fn from(conclusion: Conclusion) -> Self {
        match conclusion {
            Conclusion::Regression | Conclusion::Unstable => Self::Finding,
            Conclusion::CannotTell => Self::CannotTell,
            Conclusion::Improvement
            | Conclusion::NoChange
            | Conclusion::Stable
            | Conclusion::Safe => Self::Fine,
        }
    }
}

impl Command {
    pub(crate) fn run(self) -> Result<Exit> {
        match self {
            Self::Vet(arguments) => vet::run(&arguments),
            Self::Init(arguments) => init::run(&arguments),
            Self::Run(arguments) => run::run(&arguments),
            Self::Probe(arguments) => probe::run(&arguments),
            Self::Explore(arguments) => explore::run(&arguments),
            Self::Track(arguments) => track::run(&arguments),
            Self::Bisect(arguments) => bisect::run(&arguments),
            Self::Doctor(arguments) => doctor::run(&arguments),
            Self::FreebsdAgent(arguments) => freebsd_agent::run(&arguments),
            Self::Load(arguments) => load::run(&arguments),
            Self::Serve(arguments) => serve::run(&arguments),
            Self::Fileset(command) => fileset::run(command),
            Self::Check(arguments) => check::run(&arguments),
            Self::Compare(arguments) => compare::run(&arguments),
            Self::History(arguments) => history::run(&arguments),
            Self::Report(arguments) => report::run(&arguments),
            Self::Import(arguments) => import::run(&arguments),
            Self::List(arguments) => list::run(&arguments),
            Self::Forget(arguments) => forget::run(&arguments),
            Self::Export(arguments) => export::run(&arguments),
            Self::Completions(arguments) => completions::run(&arguments),
            Self::Manual(arguments) => manual::run(&arguments),
            Self::Agent(arguments) => agent::run(&arguments),
        }
    }
}

#[derive(clap::Args)]
struct StorePath {
    /// The result store
    #[arg(long = "store", value_name = "FILE", default_value = "coldserve.db")]
    path: PathBuf,
}

impl StorePath {
    fn open(&self) -> Result<Store> {
        Store::open(&self.path)
    }
}

const LOG_FORMAT_HELP: &str = campaign::Traffic::LOG_FORMAT_HELP;
const WORK_DIR: &str = "coldserve-work";

#[derive(clap::Args)]
struct Threshold {
    /// The smallest change, or variation between repeats, that matters; for instructions alone it is 0.5% [default: 5%]
    #[arg(long = "threshold", value_name = "SHARE")]
    share: Option<Share>,
}

#[derive(clap::Args)]
struct Headlines {
    /// Let this metric decide verdicts too, such as p99; may be repeated
    #[arg(long = "headline", value_name = "METRIC")]
    metrics: Vec<String>,
}

impl Headlines {
    fn apply(&self, all: &mut [Results]) -> Result<()> {
        self.metrics.iter().try_for_each(|metric| Results::make_headline(all, metric))
    }
}

#[derive(clap::Args)]
struct Count {
    /// Count instructions in emulated guests, as `clock = "instructions"` does
    #[arg(long)]
    count: bool,
}

#[derive(clap::Args)]
struct Strict {
    /// Exit 1, and not 4, if it cannot tell
    #[arg(long)]
    strict: bool,
}

impl Strict {
    fn exit(&self, exit: impl Into<Exit>) -> Exit {
        match exit.into() {
            Exit::CannotTell if self.strict => Exit::Finding,
            exit => exit,
        }
    }
}

/// Parses a library's enum, and lists its values in help and errors.
fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: strum::VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}

/// The command that does the same again.
fn command_line() -> String {
    let arguments =
        std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    let words: Vec<_> = ["coldserve".to_owned()]
        .into_iter()
        .chain(arguments.filter(|word| word != "--resume"))
        .collect();
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}

/// Creates a file for results, unless that would destroy one of the command's own inputs.
fn create_output<'a>(
    path: &Path,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<fs_err::File> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    if inputs.into_iter().any(|input| identity(path).is_some() && identity(input) == identity(path))
    {
        return Err(Error::input(format!(
            "that would overwrite {}, which is read; name another file",
            path.display()
        )));
    }
    fs_err::File::create(path).map_err(Error::input)
}
