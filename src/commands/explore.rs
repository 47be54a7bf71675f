use std::path::{Path, PathBuf};

use campaign::{Difference, Experiment, Exploration, Explored, Guests};
use clap::ArgGroup;
use serde::Serialize;
use serde_json::Value;
use trial::units::{Span, figure};
use trial::{Context, Error, Result};

use super::run::{Workplace, path_for_run};
use super::{Count, Exit, Strict};
use crate::output::{Format, paragraph};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("targets").required(true).multiple(true).args(["experiment", "kernel", "image"]))]
#[command(
    after_help = "Exits 1 on a difference, and 4 on a doubt. After an interruption, the same command goes on.

Examples:
  coldserve explore --kernel old.deb --kernel new.deb --time 10m
  coldserve explore --kernel new.deb
  coldserve explore experiments/ext4-against-xfs.toml --report differences"
)]
pub(crate) struct Arguments {
    /// An experiment file, of which only the targets are used
    #[arg(conflicts_with = "guest")]
    experiment: Option<PathBuf>,
    #[command(flatten)]
    guests: Guests,
    #[command(flatten)]
    count: Count,
    /// How long to search, boots included; patterns under eviction need 4m
    #[arg(long, value_name = "T", default_value_t = Span(Exploration::default().time))]
    time: Span,
    /// Chooses the patterns [default: the experiment's, or 1]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The least factor between two counts that is a difference
    #[arg(long, value_name = "R", default_value_t = Exploration::default().ratio)]
    ratio: f64,
    /// Leave each guest its kernel's own read-ahead, and the cache that the same memory gives it
    #[arg(long)]
    own_defaults: bool,
    /// Run no built-in scenario to see whether it covers a difference
    #[arg(long)]
    no_catalogue: bool,
    /// Write each difference's scenario, C program and mail into this folder [default: beside the store]
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
    #[command(flatten)]
    workplace: Workplace,
    #[command(flatten)]
    strict: Strict,
    #[command(flatten)]
    format: Format,
}

/// An exploration whose differences have been written to a folder.
pub(super) struct Written<'a> {
    explored: &'a Explored,
    files: Vec<Files>,
}

#[derive(Serialize)]
struct Files {
    scenario: PathBuf,
    reproducer: PathBuf,
    mail: PathBuf,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let experiment = match &arguments.experiment {
        Some(path) => Experiment::to_explore(path, arguments.own_defaults)?,
        None => Experiment::to_explore_guests(&arguments.guests, arguments.own_defaults)?,
    };
    let experiment = experiment.counting_if(arguments.count.count)?;
    let Arguments { time: Span(time), seed, ratio, no_catalogue, .. } = *arguments;
    let exploration = Exploration { time, seed, ratio, uses_catalogue: !no_catalogue };
    // A folder that cannot be made is found out now, and not after the search.
    arguments
        .report
        .iter()
        .try_for_each(|folder| fs_err::create_dir_all(folder).map_err(Error::input))?;
    let explored = arguments.workplace.show(Some("the same command"), |session| {
        campaign::explore(&experiment, &exploration, &session)
    })?;
    let written = Written::new(&explored, arguments.report.as_deref(), &arguments.workplace)?;
    arguments.format.print(&written.document()?, || written.text())?;
    Ok(arguments.strict.exit(match (&explored.differences[..], &explored.doubts[..]) {
        ([], []) => Exit::Fine,
        ([], _) => Exit::CannotTell,
        _ => Exit::Finding,
    }))
}

impl<'a> Written<'a> {
    /// Without a `folder`, the files go into one beside the store.
    pub(super) fn new(
        explored: &'a Explored,
        folder: Option<&Path>,
        workplace: &Workplace,
    ) -> Result<Self> {
        let folder = folder
            .map_or_else(|| path_for_run(&workplace.store.path, explored.run, ""), Into::into);
        let write_files = |difference: &Difference| {
            fs_err::create_dir_all(&folder)?;
            let write = |extension, text: &str| {
                let path = folder.join(&difference.code).with_extension(extension);
                fs_err::write(&path, text).map(|()| path)
            };
            Ok(Files {
                scenario: write("scenario", &difference.scenario)?,
                reproducer: write("c", &difference.program)?,
                mail: write("txt", &difference.mail)?,
            })
        };
        Ok(Self {
            explored,
            files: explored.differences.iter().map(write_files).collect::<Result<_>>()?,
        })
    }

    pub(super) fn document(&self) -> Result<Value> {
        #[derive(Serialize)]
        struct WithFiles<'a> {
            #[serde(flatten)]
            difference: &'a Difference,
            #[serde(flatten)]
            files: &'a Files,
        }
        let differences =
            self.differences().map(|(difference, files)| WithFiles { difference, files });
        let mut document = serde_json::to_value(self.explored).context("cannot encode JSON")?;
        document["differences"] =
            serde_json::to_value(Vec::from_iter(differences)).context("cannot encode JSON")?;
        Ok(document)
    }

    fn differences(&self) -> impl Iterator<Item = (&Difference, &Files)> {
        self.explored.differences.iter().zip(&self.files)
    }

    pub(super) fn text(&self) -> String {
        let Explored { run, sides, seconds, patterns, eviction_patterns, notices, doubts, .. } =
            self.explored;
        let found = match self.files.len() {
            0 if doubts.is_empty() => "No difference".into(),
            0 => "Cannot tell: no difference was confirmed".into(),
            1 => "1 difference".into(),
            count => format!("{count} differences"),
        };
        let summary = format!(
            "{found} between {} in {} patterns, {eviction_patterns} of them under eviction. That took {seconds:.0} s, and is run {run}.",
            sides.join(" and "),
            figure(*patterns as f64),
        );
        let entries = (1..)
            .zip(self.differences())
            .map(|(rank, (difference, files))| entry(rank, difference, files));
        let notices: String =
            notices.iter().chain(doubts).map(|notice| paragraph("", notice)).collect();
        format!("{notices}\n{}{}", entries.collect::<String>(), paragraph("", &summary))
    }
}

fn entry(rank: usize, difference: &Difference, files: &Files) -> String {
    let Difference { worse, metric, ratio, description, covered_by, also_with, .. } = difference;
    let cost = ratio.map_or(metric.clone(), |ratio| format!("{}x {metric}", figure(ratio)));
    let known = covered_by.as_ref().map_or(String::new(), |fault| format!(" (covered by {fault})"));
    let ways = match &also_with[..] {
        [] => String::new(),
        ways => format!(" It shows with {}.", ways.join(" and with ")),
    };
    format!(
        "{rank}. {cost} on {worse}{known}\n{}   {}, .c and .txt\n\n",
        paragraph("   ", &format!("{description}{ways}")),
        files.scenario.display()
    )
}
