mod text;

use std::path::{Path, PathBuf};

use campaign::{Candidate, Proposal, Site, Traffic, Vetted};
use serde::Serialize;
use trial::Result;
use trial::units::{Share, Span};

use super::ci::{Outputs, Verdict};
use super::run::{Workplace, path_for_run};
use super::{Exit, Strict};
use crate::output::tell;

const USUAL_TIME: Span = Span::from_millis(600_000);

#[derive(clap::Args)]
#[command(after_help = "Ends with safe, regression or cannot-tell, and exits 0, 1 or 4.

Examples:
  coldserve vet 'kernels/linux-image-6.1.*.deb' 'kernels/linux-image-6.12.*.deb'
  coldserve vet old/vmlinuz new/vmlinuz --log access.log --config /etc/nginx/nginx.conf --cache 64GiB
  coldserve vet vmlinuz vmlinuz --new-set /sys/kernel/mm/lru_gen/enabled=y --tune
  coldserve vet freebsd-9.3.img freebsd-15.1.img --server nginx
  coldserve vet ssh://web1 ssh://web2")]
pub(crate) struct Arguments {
    /// The kernel that runs now: running, an image, a build tree, a package or apt:PACKAGE; a FreeBSD disk image; or ssh://HOST
    old: String,
    /// The one to move to
    new: String,
    /// With --log: more logs, as a shell gives them for access.log*
    #[arg(value_name = "LOG", requires = "logs")]
    more_logs: Vec<PathBuf>,
    /// Fit the model to this time, and begin no further round after it [default: 10m, or 20m with --tune]
    #[arg(long, value_name = "T")]
    time: Option<Span>,
    /// Also search for the settings that serve the new kernel best
    #[arg(long)]
    tune: bool,
    /// The old kernel's boot arguments
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    old_append: Option<String>,
    /// The new kernel's boot arguments
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    new_append: Option<String>,
    /// A sysctl, sysfs value or loader tunable for the old side; may be repeated
    #[arg(long, value_name = "PATH=VALUE")]
    old_set: Vec<String>,
    /// The same for the new side
    #[arg(long, value_name = "PATH=VALUE")]
    new_set: Vec<String>,
    /// A FreeBSD program or package, such as nginx, to install in the old image; may be repeated
    #[arg(long, value_name = "FILE")]
    old_program: Vec<String>,
    /// The same for the new image
    #[arg(long, value_name = "FILE")]
    new_program: Vec<String>,
    /// The loss that matters in every area; otherwise instructions have 2%, and network, writes and memory 10% [default: 5%]
    #[arg(long, value_name = "SHARE")]
    threshold: Option<Share>,
    /// Measure the old side even if the work folder has its counts from an earlier run
    #[arg(long)]
    fresh: bool,
    #[command(flatten)]
    workplace: Workplace,
    #[command(flatten)]
    strict: Strict,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    traffic: Traffic,
    #[command(flatten)]
    site: Site,
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    vetted: &'a Vetted,
    /// The first part's, and each part's in their order.
    experiment: &'a Path,
    experiments: &'a [PathBuf],
    /// The command that would find the commit.
    next: Option<String>,
    page: &'a Path,
}

impl Arguments {
    fn proposal(&self) -> Proposal {
        let mut traffic = self.traffic.clone();
        traffic.logs.extend_from_slice(&self.more_logs);
        Proposal {
            old: Candidate {
                system: self.old.clone(),
                append: self.old_append.clone(),
                set: self.old_set.clone(),
                programs: self.old_program.clone(),
            },
            new: Candidate {
                system: self.new.clone(),
                append: self.new_append.clone(),
                set: self.new_set.clone(),
                programs: self.new_program.clone(),
            },
            traffic,
            time: self.time.map_or(USUAL_TIME.0 * if self.tune { 2 } else { 1 }, |time| time.0),
            tune: self.tune,
            site: self.site.clone(),
            is_fresh: self.fresh,
            threshold: self.threshold,
        }
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let (Arguments { workplace, outputs, .. }, proposal) = (arguments, arguments.proposal());
    let sides = [&arguments.old, &arguments.new].map(PathBuf::from);
    let Traffic { logs, config, .. } = &proposal.traffic;
    outputs.prepare(&workplace.store, sides.iter().chain(logs).chain(config))?;
    let vetted = workplace.show(None, |session| campaign::vet(&proposal, &session))?;
    tell(text::times(&vetted.parts));

    let path = |ending: &str| path_for_run(&workplace.store.path, vetted.run, ending);
    let endings = vetted.parts.iter().skip(1).map(|one| format!("-{}.toml", one.part));
    let experiments = Vec::from_iter(
        [".toml".into()].into_iter().chain(endings).map(|ending: String| path(&ending)),
    );
    let (upgrade, page, next) =
        (&vetted.upgrade, path(".html"), text::bisect_command(&vetted, &experiments));
    let remarks =
        [upgrade.remarks(next.as_deref()), vetted.tuning.iter().flat_map(text::advice).collect()]
            .concat();
    let tried = vetted.tuning.as_ref().map(text::tried).unwrap_or_default();
    let answer = Answer {
        vetted: &vetted,
        experiment: &experiments[0],
        experiments: &experiments,
        next,
        page: &page,
    };
    let mut report = upgrade.ci_report(remarks.clone());
    report
        .more_tables
        .extend((!tried.rows.is_empty()).then(|| ("Settings tried".into(), tried.clone())));
    let verdict =
        Verdict { command: "vet", conclusion: upgrade.conclusion, document: &answer, report };
    outputs.give(verdict, || text::answer(upgrade, &remarks, &tried, &page))?;

    for (path, part) in experiments.iter().zip(&vetted.parts) {
        fs_err::write(path, &part.experiment)?;
    }
    let html = analysis::report_of_upgrade(
        &workplace.store.open()?,
        vetted.run,
        upgrade,
        &remarks,
        &tried,
    )?;
    fs_err::write(&page, html)?;
    Ok(arguments.strict.exit(upgrade.conclusion))
}
