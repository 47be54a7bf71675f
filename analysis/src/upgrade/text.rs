//! An upgrade's answer in words: a sentence, a table, and remarks.

use trial::metrics::{CAPACITY, CAPACITY_READS, Description, REQUEST_INSTRUCTIONS};
use trial::units::{figure, rounded_size};

use super::{Area, AreaVerdict, Figure, Model, Part, Upgrade};
use crate::caveats::qualified;
use crate::labels::short_names;
use crate::wording::{listed, percent, signed_percent};
use crate::{Conclusion, Table, row};

/// An area has its main figures in the table, and others that stand out up to this many rows.
const MOST_ROWS: usize = 3;

/// A line beneath the table.
#[derive(Clone, Debug)]
pub struct Remark {
    pub lead: &'static str,
    pub text: String,
    /// Whether it is to be copied to a shell.
    pub is_command: bool,
}

impl Remark {
    pub fn new(lead: &'static str, text: impl Into<String>) -> Self {
        Self { lead, text: text.into(), is_command: false }
    }

    pub fn command(lead: &'static str, text: impl Into<String>) -> Self {
        Self { is_command: true, ..Self::new(lead, text) }
    }
}

impl Figure {
    /// Its change, with the interval.
    pub fn change_in_words(&self) -> String {
        let interval = self
            .interval
            .map(|bounds| format!(", 95% interval {}", bounds.map(signed_percent).join(" to ")));
        self.change.map_or("no change can be given".into(), signed_percent)
            + &interval.unwrap_or_default()
    }

    fn values(&self) -> [String; 2] {
        let (scale, unit) = self.criterion.unit;
        [self.old, self.new].map(|value| format!("{}{unit}", figure(value * scale)))
    }

    pub fn in_words(&self) -> String {
        let [old, new] = self.values();
        format!("{}: from {old} to {new} ({})", self.name, self.change_in_words())
    }

    fn cells(&self) -> Vec<String> {
        let reach = self
            .change
            .zip(self.interval)
            .map(|(change, [low, high])| (change - low).max(high - change));
        let verdict = match self.conclusion {
            Conclusion::Regression => "WORSE",
            Conclusion::CannotTell => "unsure",
            _ if self.is_gain => "better",
            _ => "fine",
        };
        let [old, new] = self.values();
        let reach = reach.map_or(String::new(), |reach| format!("±{:.1}", 100.0 * reach));
        row![self.name, old, new, self.change.map_or(String::new(), signed_percent), reach, verdict]
    }
}

impl Upgrade {
    /// Each side's release, or where those are alike, its label.
    pub fn names(&self) -> [String; 2] {
        let labels = short_names(
            [&self.old, &self.new].map(|label| label.split('~').next().unwrap_or(label)),
        );
        let releases =
            [0, 1].map(|side| labels[side].rsplit('/').next().unwrap_or_default().to_owned());
        if releases[0] == releases[1] { [0, 1].map(|side| labels[side].clone()) } else { releases }
    }

    fn areas_that(&self, conclusion: Conclusion) -> String {
        let areas = self.areas.iter().filter(|one| one.conclusion == conclusion);
        listed(areas.map(|one| one.area.noun().into()), usize::MAX)
    }

    /// `caveats` are what is amiss with the trials.
    pub(super) fn sentence(&self, caveats: &[String]) -> String {
        let [old, new] = self.names();
        let is_fine = |area| {
            self.areas.iter().any(|one| one.area == area && one.conclusion == Conclusion::Safe)
        };
        let has_gained = |&area: &Area| {
            is_fine(area) && self.figures.iter().any(|one| one.area == area && one.is_gain)
        };
        let gains = listed(
            Area::ALL.into_iter().filter(has_gained).map(|area| area.noun().into()),
            usize::MAX,
        );
        let with_gains = |link: &str| {
            if gains.is_empty() { String::new() } else { format!(", {link} better in {gains}") }
        };
        let areas = self.areas_that(self.conclusion);
        let verdict = match self.conclusion {
            Conclusion::Regression if self.failure.is_some() => {
                format!("Regression: {new} fails where {old} works")
            }
            Conclusion::Regression => {
                format!("Regression: {new} is worse than {old} in {areas}{}", with_gains("and"))
            }
            Conclusion::Safe => {
                format!("Safe: {new} is no worse than {old} in {areas}{}", with_gains("and"))
            }
            _ if areas.is_empty() => format!("Cannot tell whether {new} is as good as {old}"),
            _ => format!("Cannot tell whether {new} is as good as {old} in {areas}"),
        };
        qualified(&verdict, "; but", caveats) + "."
    }

    /// With `is_whole`, it has every figure. Each area's gravest row comes first.
    pub fn table(&self, is_whole: bool) -> Table {
        let rows_of = |AreaVerdict { area, .. }: &AreaVerdict| {
            let mut figures = Vec::from_iter(self.figures.iter().filter(|one| one.area == *area));
            let stands_out = |one: &Figure| one.conclusion != Conclusion::Safe || one.is_gain;
            figures.retain(|one| is_whole || one.criterion.is_main || stands_out(one));
            figures.sort_by_key(|one| {
                (
                    one.conclusion != Conclusion::Regression,
                    one.conclusion == Conclusion::Safe,
                    !one.criterion.is_main,
                )
            });
            figures.truncate(if is_whole { usize::MAX } else { MOST_ROWS });
            let mut rows = Vec::from_iter(figures.into_iter().map(Figure::cells));
            rows.extend(rows.is_empty().then(|| row!["not measured", "", "", "", "", "unsure"]));
            let titles = [area.title()].into_iter().chain(std::iter::repeat(""));
            Vec::from_iter(titles.zip(rows).map(|(title, cells)| [row![title], cells].concat()))
        };
        let [old, new] = self.names();
        Table::new(
            row!["", "", old, new, "change", "95%", ""],
            2,
            self.areas.iter().flat_map(rows_of),
        )
    }

    /// `next` is the command that would find the commit.
    pub fn remarks(&self, next: Option<&str>) -> Vec<Remark> {
        let sentence =
            |lead, text: String| (!text.is_empty()).then(|| Remark::new(lead, text + "."));
        let is_told = |text: &String| self.cause.as_ref().is_some_and(|cause| cause.contains(text));
        let untold =
            |all: Vec<String>| listed(all.into_iter().filter(|one| !is_told(one)), usize::MAX);
        let before = [
            self.cause.as_ref().map(|cause| Remark::new("Cause", cause)),
            self.would_settle.clone().and_then(|remedy| sentence("To settle", remedy)),
        ];
        let after = [
            next.map(|command| Remark::command("Next", command)),
            self.limit.clone().and_then(|limit| sentence("Limit", limit)),
            sentence(
                "Settings",
                untold(self.changed_settings.iter().map(ToString::to_string).collect()),
            ),
            sentence("New faults", untold([&self.suspects[..], &self.other_new_faults].concat())),
            sentence("Model", self.model_in_words()),
            sentence("Not tested", self.not_tested.join("; ")),
        ];
        let remedies = self.remedies.iter().map(|line| Remark::command("Try", line));
        before.into_iter().flatten().chain(remedies).chain(after.into_iter().flatten()).collect()
    }

    fn model_in_words(&self) -> String {
        let of_model = self.model.iter().flat_map(
            |Model { cache_mib, server_cache_mib, disk, network, remarks, .. }| {
                let [cache, server] =
                    [cache_mib, server_cache_mib].map(|mib| rounded_size(mib << 20));
                let scale = match *server_cache_mib as f64 / *cache_mib as f64 {
                    ..=1.0 => format!("{cache} of cache"),
                    ratio => format!(
                        "{cache} of cache for a server's {server}, at a scale of 1 to {}",
                        figure(ratio)
                    ),
                };
                let disk = disk.as_ref().map(|disk| format!("a disk of {disk}"));
                let network = network.as_ref().map(|network| format!("clients at {network}"));
                [scale].into_iter().chain(disk).chain(network).chain(remarks.clone())
            },
        );
        let coverage = self.coverage.map(|covered| {
            format!(
                "{} of the log's requests and {} of their bytes",
                percent(covered.requests),
                percent(covered.bytes)
            )
        });
        Vec::from_iter(coverage.into_iter().chain(of_model)).join("; ")
    }

    /// Where a gain stands beside a loss, what limits the new side. Instructions are no time, so for the
    /// CPU it gives the speed at which that would be the limit.
    pub(super) fn first_limit(&self) -> Option<String> {
        let of = |part, metric: Description| {
            self.figures.iter().find(|one| one.part == part && one.metric == metric.name())
        };
        let (capacity, reads) = (of(Part::Disk, CAPACITY)?, of(Part::Disk, CAPACITY_READS)?);
        let iops = self.model.as_ref()?.disk_iops;
        let is_by_requests = iops.is_some_and(|iops| capacity.new * reads.new > 0.99 * iops);
        let limit = if is_by_requests { "IOPS run" } else { "bandwidth runs" };
        let [old, new] = [capacity.old, capacity.new].map(figure);
        let cpu = of(Part::Cpu, REQUEST_INSTRUCTIONS).map_or(String::new(), |cpu| {
            format!(
                ", unless the CPUs execute fewer than {} billion instructions a second",
                figure(capacity.new * cpu.new / 1e9)
            )
        });
        let is_mixed =
            self.conclusion == Conclusion::Regression && self.figures.iter().any(|one| one.is_gain);
        is_mixed.then(|| {
            format!("the disk's {limit} out first, at {new} requests a second ({old} before){cpu}")
        })
    }
}
