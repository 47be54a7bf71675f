//! Is an upgrade safe? Each area gets a verdict from its figures, and the rest says why.

mod cause;
mod criteria;
mod figure;
#[cfg(test)]
mod simulations;
mod text;
mod weighing;

use serde::Serialize;
use trial::environment::DEVICES;
use trial::units::Share;
use trial::{Facts, LeftOut, Result, Warning, codes};

pub use criteria::{Area, Part};
pub use figure::Figure;
pub use text::Remark;
pub use weighing::{Measured, Weighing};

use crate::caveats::Caveats;
use crate::environment::ChangedSetting;
use crate::wording::{listed, percent};
use crate::{Conclusion, Cost, Results, Store, THRESHOLD};

/// The share of a log's requests for files, or of their bytes, that a safe verdict may leave out.
const MOST_LEFT_OUT: f64 = 0.05;
/// The same of its lines, of which every log has some for errors and other methods.
const MOST_SKIPPED: f64 = 1.0 / 3.0;

/// The shares of a log, from 0 to 1, that the trials stand for.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Coverage {
    /// Those that tell of a file that was sent.
    pub lines: f64,
    /// Of those.
    pub requests: f64,
    pub bytes: f64,
}

/// The server that the trials had, and the one that it stands for.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Model {
    pub cache_mib: u64,
    pub server_cache_mib: u64,
    pub disk: Option<String>,
    #[serde(skip)]
    pub disk_iops: Option<f64>,
    pub network: Option<String>,
    pub fill_bytes_per_request: Option<u64>,
    /// What was assumed.
    pub remarks: Vec<String>,
}

/// All that an upgrade is judged by.
pub struct Trials {
    /// There is at least one.
    pub parts: Vec<Measured>,
    /// The search for known faults on each side, if there was one.
    pub catalogue: Option<[Results; 2]>,
    pub model: Option<Model>,
    /// `None` without a log.
    pub left_out: Option<LeftOut>,
    /// What the caller knows that the trials left out.
    pub not_tested: Vec<String>,
    /// Whether the counts had writers. Without those, no figure of writes is due.
    pub has_writers: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct AreaVerdict {
    pub area: Area,
    pub conclusion: Conclusion,
    /// The cause of a regression, or why an area was not measured.
    pub reason: Option<String>,
}

/// The answer, with its reasons.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Upgrade {
    /// The answer in a sentence.
    pub summary: String,
    pub conclusion: Conclusion,
    pub areas: Vec<AreaVerdict>,
    pub figures: Vec<Figure>,
    /// The valid trials of the part and the side that have the fewest.
    pub rounds: usize,
    /// Why the new side's trials failed, if that decided.
    pub failure: Option<String>,
    /// The loss of capacity that matters.
    pub threshold: f64,
    /// The labels of the first part.
    pub old: String,
    pub new: String,
    pub changed_settings: Vec<ChangedSetting>,
    /// Those of them that the new system was not given, where it was tried with the old ones.
    pub unequal_settings: Vec<ChangedSetting>,
    /// The worst figure of such a trial, against the old system.
    pub with_equal_settings: Option<Figure>,
    /// The known faults that only the new system has, and that its server could meet.
    pub suspects: Vec<String>,
    /// Its other new faults.
    pub other_new_faults: Vec<String>,
    /// Of the worst count of instructions, the largest difference first.
    pub functions: Vec<Cost>,
    pub cause: Option<String>,
    /// Commands that take the cause away, as a trial has shown.
    #[serde(rename = "try")]
    pub remedies: Vec<String>,
    /// Where gains stand beside losses, the resource that runs out first.
    pub limit: Option<String>,
    pub model: Option<Model>,
    /// `None` without a log.
    pub coverage: Option<Coverage>,
    pub not_tested: Vec<String>,
    pub would_settle: Option<String>,
    /// All that is amiss with the trials.
    pub warnings: Vec<Warning>,
    /// Whether the sides are guests of different kernels, so that a commit may be to blame.
    #[serde(skip)]
    pub is_bisectable: bool,
}

/// A regression outweighs a doubt, and a doubt a pass.
fn gravest(all: impl IntoIterator<Item = Conclusion>) -> Conclusion {
    let order = [Conclusion::Safe, Conclusion::CannotTell, Conclusion::Regression];
    all.into_iter()
        .max_by_key(|one| order.iter().position(|known| known == one))
        .unwrap_or_default()
}

/// What a log's model leaves out, each with whether that rules out `safe`.
fn omissions(LeftOut { lines, requests, bytes }: LeftOut) -> Vec<(String, bool)> {
    let of_files = format!(
        "{} of the log's requests for files, with {} of their bytes, which are too large or not served",
        percent(requests),
        percent(bytes)
    );
    let of_lines = format!("{} of the log's lines, in which no file was sent", percent(lines));
    let all = [(of_files, requests.max(bytes), MOST_LEFT_OUT), (of_lines, lines, MOST_SKIPPED)];
    let some = all.into_iter().filter(|&(_, share, _)| share > 0.0);
    some.map(|(words, share, most)| (words, share > most)).collect()
}

fn different_devices(environments: &[Facts; 2]) -> Option<Warning> {
    let [Some(old), Some(new)] = environments.each_ref().map(|facts| facts.get(DEVICES)) else {
        return None;
    };
    let message = format!("the two had different devices ({old} against {new})");
    let remedy = "a system without virtio gets the same devices only as other FreeBSD images";
    (old != new).then(|| Warning::new(codes::DIFFERENT_DEVICES, message, remedy))
}

/// `None` if no part is about the area.
fn verdict_on(area: Area, weighings: &[Weighing]) -> Option<AreaVerdict> {
    let figures =
        weighings.iter().flat_map(|one| &one.figures).filter(|figure| figure.area == area);
    let lacking = weighings.iter().find(|one| {
        one.missing.iter().any(|criterion| criterion.is_main && criterion.area == area)
    });
    let of_lack = lacking
        .map(|one| one.failure.as_ref().map_or(Conclusion::CannotTell, |_| Conclusion::Regression));
    let conclusions = Vec::from_iter(figures.map(|figure| figure.conclusion).chain(of_lack));
    let reason =
        lacking.map(|one| one.trouble.clone().unwrap_or("its trials gave no figure".into()));
    (!conclusions.is_empty()).then(|| AreaVerdict {
        area,
        conclusion: gravest(conclusions),
        reason,
    })
}

impl Upgrade {
    /// `threshold` takes the place of each area's own.
    pub fn new(store: &Store, trials: Trials, threshold: Option<Share>) -> Result<Self> {
        let Trials { parts, catalogue, model, left_out, mut not_tested, has_writers } = trials;
        let mut weighings =
            parts.iter().map(|part| part.weigh(store, threshold)).collect::<Result<Vec<_>>>()?;
        for weighing in &mut weighings {
            weighing.missing.retain(|criterion| has_writers || criterion.area != Area::Writes);
        }
        let sides = parts.iter().flat_map(|part| [&part.old, &part.new]);
        let mut caveats = Caveats::of(&Vec::from_iter(sides.map(|side| (&*side.label, side))));
        let environments = parts[0].environments(store)?;
        if let Some(warning) = different_devices(&environments) {
            caveats.add(false, warning);
        }
        let (grave, others) = caveats.warnings_and_remarks(&[]);
        let omissions = left_out.map_or(Vec::new(), omissions);
        not_tested.extend(omissions.iter().map(|(words, _)| words.clone()));
        // A part without any figure is told of by its areas.
        let lacking =
            weighings.iter().filter(|one| !one.figures.is_empty()).flat_map(|one| &one.missing);
        not_tested.extend(
            lacking.map(|one| format!("{} ({}), which gave no figure", one.area.noun(), one.name)),
        );
        let changed_settings = ChangedSetting::all_between(environments.each_ref());
        let mut upgrade = Self {
            areas: Area::ALL.into_iter().filter_map(|area| verdict_on(area, &weighings)).collect(),
            figures: weighings.iter().flat_map(|one| one.figures.clone()).collect(),
            rounds: weighings.iter().map(|one| one.rounds).min().unwrap_or(0),
            failure: weighings.iter().find_map(|one| one.failure.clone()),
            threshold: threshold.unwrap_or(THRESHOLD).0,
            old: parts[0].old.label.clone(),
            new: parts[0].new.label.clone(),
            unequal_settings: changed_settings.clone(),
            changed_settings,
            model,
            coverage: left_out.map(|LeftOut { lines, requests, bytes }| Coverage {
                lines: 1.0 - lines,
                requests: 1.0 - requests,
                bytes: 1.0 - bytes,
            }),
            not_tested,
            warnings: [&grave[..], &others].concat(),
            is_bisectable: cause::are_other_kernels(&environments),
            ..Self::default()
        };
        let gaps = [
            weighings
                .iter()
                .find_map(|one| one.worry.as_ref())
                .map(|worry| format!("knowing why {worry}")),
            upgrade.remedy_for_doubt(),
            (omissions.iter().any(|&(_, is_too_much)| is_too_much))
                .then(|| "trials that leave out less of the log, or a log of only the rest".into()),
            grave.first().map(|warning| format!("knowing why {}", warning.message)),
        ];
        let gap = gaps.into_iter().flatten().next();
        let others = [
            upgrade.failure.as_ref().map(|_| Conclusion::Regression),
            gap.as_ref().map(|_| Conclusion::CannotTell),
        ];
        upgrade.conclusion = gravest(
            upgrade.areas.iter().map(|area| area.conclusion).chain(others.into_iter().flatten()),
        );
        upgrade.would_settle = gap.filter(|_| upgrade.conclusion == Conclusion::CannotTell);
        upgrade.explain(store, &parts, catalogue.as_ref(), threshold)?;
        upgrade.functions =
            upgrade.profiled().first().map_or(Vec::new(), |(_, profile)| profile.functions.clone());
        upgrade.limit = upgrade.first_limit();
        upgrade.summary = upgrade.sentence(&caveats.clauses());
        Ok(upgrade)
    }

    /// The losses, the gravest first.
    pub fn losses(&self) -> Vec<&Figure> {
        let mut all = Vec::from_iter(
            self.figures.iter().filter(|one| one.conclusion == Conclusion::Regression),
        );
        // Capacity that is worked out only restates the disk's reads.
        let restates =
            |one: &Figure| one.part == Part::Disk && one.metric == trial::metrics::CAPACITY.name();
        all.sort_by(|a, b| {
            restates(a).cmp(&restates(b)).then(b.severity().total_cmp(&a.severity()))
        });
        all
    }

    /// The counts of instructions that have profiles: the losses first, and otherwise a cached request's.
    pub(crate) fn profiled(&self) -> Vec<(&Figure, &crate::ProfileDifference)> {
        let others = self.figures.iter().filter(|one| one.conclusion != Conclusion::Regression);
        let all = self.losses().into_iter().chain(others);
        all.filter_map(|figure| Some((figure, figure.profile.as_ref()?))).collect()
    }

    /// What would give a verdict to the areas that have none.
    fn remedy_for_doubt(&self) -> Option<String> {
        let open = self.areas.iter().find(|one| one.conclusion == Conclusion::CannotTell)?;
        let figures = || self.figures.iter().filter(|one| one.conclusion == Conclusion::CannotTell);
        let mut doubts = Vec::from_iter(figures().flat_map(|one| one.doubts.clone()));
        doubts.sort();
        doubts.dedup();
        Some(match (&open.reason, &doubts[..]) {
            (Some(reason), _) => format!("measuring {}, where {reason}", open.area.noun()),
            (_, [only]) if only == trial::codes::COPY_ROUTINE => {
                "timing both on real CPUs, since the kernels copy memory with routines that count differently".into()
            }
            (_, [_, ..]) => format!("trials without the warning {}", listed(doubts, usize::MAX)),
            _ if figures().all(|one| (0.8..1.2).contains(&one.severity())) => {
                "a --threshold of your own, since the change is about as large as the usual one".into()
            }
            _ => "more rounds, with a longer --time".into(),
        })
    }
}
