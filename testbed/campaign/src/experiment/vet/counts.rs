//! The stages that count, and the model of the user's server that they share.

use agent::spec::{Disk, Limits, Writes};
use analysis::{Model, Part};
use fileset::{Contents, Design, Favour, Popularity, Sizes, Survey};
use machines::{Clock, TargetSettings};
use trial::units::{Bandwidth, Share, Size, rounded_size};
use trial::{Error, Result};

use super::{Proposal, Stage};
use crate::bench::{LoadSettings, Probe, Rates};
use crate::experiment::probe::{CACHE_FOR_MAPPINGS, files_to_map};
use crate::experiment::server::ServerTable;
use crate::experiment::{Experiment, Repeats, Settings};

/// From this size, a kernel has huge pages and a server's limits for TCP, and its read-ahead and
/// its watermarks are a small part of the cache. A count's time grows with the cache.
const FULL_SIZE: u64 = 1 << 30;
/// A model is halved to fit the time, but no further than this.
const LEAST_MODEL: u64 = 256 << 20;
/// The count of disk reads may take this share of the time. Writers take over half as long again,
/// and an explanation as long again.
const TIME_SHARE: f64 = 0.3;
const TURNOVERS: u32 = 3;
/// A server is taken to have this many times its cache in files, unless the user says otherwise.
const FILES_OVER_CACHE: u64 = 8;
/// A log that asks for less than this many times the cache hardly turns it over.
const LEAST_FILES_OVER_CACHE: u64 = 2;
/// A file of over this share of the cache would be much of a stretch's reads on its own.
const LARGEST_SHARE: u64 = 32;
/// The guest of a container has this much cache beside it, so that the container's limit is what binds.
const BESIDE_CONTAINER: u64 = 128 << 20;
/// This much of what a server reads from disk, it also writes. It is enough to keep writeback busy.
const USUAL_FILL_SHARE: f64 = 0.25;
const LOG_LINE: Size = Size(200);
/// Memory is measured with the first 3,000 files of this much specweb99.
const MEMORY_FILES: Size = Size(512 << 20);

pub(crate) struct Counts {
    /// The disk's comes first.
    pub(crate) stages: Vec<Stage>,
    pub(crate) model: Model,
}

/// The files of a model, with the cache that is run and the one that it stands for.
struct Scaled {
    design: Design,
    cache: u64,
    server_cache: u64,
    /// What was assumed.
    remark: Option<String>,
}

impl Counts {
    pub(crate) fn new(proposal: &Proposal) -> Result<Self> {
        let server = proposal.traffic.server()?.unwrap_or_else(ServerTable::usual);
        let survey = proposal.traffic.design().map(|logs| logs.survey_logs()).transpose()?;
        let (scaled, reads) = fitted(proposal, survey, &server)?;
        let (disk, Scaled { cache, server_cache, .. }) = (reads.settings.targets[0].disk, &scaled);
        let mut model = Model {
            cache_mib: cache >> 20,
            server_cache_mib: server_cache >> 20,
            disk: Some(disk.to_string()),
            disk_iops: disk.iops.map(|iops| iops.get().into()),
            remarks: Vec::from_iter(scaled.remark.clone()),
            ..Model::default()
        };
        // The other stages need what only a guest of Linux has.
        let all = if proposal.has_image() {
            let cpu = instructions(proposal, &reads, *cache)?;
            vec![(Part::Disk, reads), (Part::Cpu, cpu)]
        } else {
            let missed_bytes = reads.workload.sequence(*cache, 1)?.typical_misses()[1];
            let rate = survey.and_then(|survey| survey.requests_per_s);
            let fill = fill_per_request(proposal.site.fill, rate, missed_bytes, disk)?;
            let writers = Some(Writes { fill, log: LOG_LINE });
            let writes = reads.variant(|settings| settings.load.writers = writers)?;
            let (cpu, network) =
                (instructions(proposal, &writes, *cache)?, network(proposal, &reads)?);
            model.network = network.settings.load.network.map(|network| network.to_string());
            model.fill_bytes_per_request = Some(fill.0);
            let mut all = vec![
                (Part::Disk, writes),
                (Part::Cpu, cpu),
                (Part::Network, network),
                (Part::Memory, memory(proposal, *cache)?),
            ];
            // An outside server shows for itself how it reads.
            if proposal.traffic.has_no_server() {
                all.push((Part::Mappings, mappings(proposal, *cache)?));
            }
            all
        };
        let stages =
            all.into_iter().map(|(part, experiment)| Stage::new(part, experiment, proposal));
        Ok(Self { stages: stages.collect::<Result<_>>()?, model })
    }
}

/// The largest model whose count of disk reads should fit in the time. That goes by a fixed guess, so
/// that the same question gets the same model on every host.
fn fitted(
    proposal: &Proposal,
    survey: Option<Survey>,
    server: &ServerTable,
) -> Result<(Scaled, Experiment)> {
    let build = |most| {
        let scaled = scaled(proposal, survey, most);
        let mut load = LoadSettings::default();
        (load.rates, load.turnovers, load.headers) =
            (Rates::Count, Some(TURNOVERS), proposal.traffic.headers());
        let disk = proposal.site.disk.map_or_else(|| "ssd".parse(), Ok)?;
        let settings = Settings {
            name: Some("vet".into()),
            repeats: Repeats::exactly(3),
            fileset: scaled.design.clone(),
            load,
            server_tables: vec![server.clone()],
            targets: proposal
                .targets("", &TargetSettings { disk, ..guest(proposal, scaled.cache) })?,
            ..Settings::default()
        };
        Ok::<_, Error>((scaled, Experiment::of(settings)?))
    };
    let (full, experiment) = build(full_size(proposal))?;
    let outline = machines::outlines(&experiment.settings.targets[0], &experiment.bases)?.remove(0);
    let time = experiment.planned_benches()[0].typical_time(&outline)?;
    let excess = time.div_duration_f64(proposal.time_to_answer()) / TIME_SHARE;
    if excess <= 1.0 || full.cache <= LEAST_MODEL {
        return Ok((full, experiment));
    }
    let (mut smaller, experiment) =
        build((full.cache / if excess <= 2.0 { 2 } else { 4 }).max(LEAST_MODEL))?;
    let minutes = (excess * proposal.time.as_secs_f64() / 60.0).ceil();
    let remark =
        format!("with --time {minutes}m, the model would have {}", rounded_size(full.cache));
    smaller.remark = Some(Vec::from_iter(smaller.remark.into_iter().chain([remark])).join("; "));
    Ok((smaller, experiment))
}

/// An image's guest has to write each of its files, which takes most of the time at the least size already.
fn full_size(proposal: &Proposal) -> u64 {
    if proposal.has_image() { LEAST_MODEL } else { FULL_SIZE }
}

/// The model has a cache of at most `most`.
fn scaled(proposal: &Proposal, survey: Option<Survey>, most: u64) -> Scaled {
    let given = proposal.site.cache_limit().map(|size| size.0);
    let whole_mib = |bytes: u64| bytes >> 20 << 20;
    let Some((logs, Survey { touched_bytes, filled_share, .. })) =
        proposal.traffic.design().zip(survey)
    else {
        let server_cache = given.unwrap_or(full_size(proposal));
        let cache = server_cache.min(most);
        return Scaled { design: built_in(cache, server_cache), cache, server_cache, remark: None };
    };
    let (asked, largest) =
        (rounded_size(touched_bytes), whole_mib(touched_bytes / LEAST_FILES_OVER_CACHE));
    let (sampled, least) = (
        |bytes: u64| whole_mib((bytes as f64 * logs.sampled_share()) as u64),
        given.unwrap_or(u64::MAX).min(LEAST_MODEL),
    );
    if sampled(largest) < least {
        let size =
            Size(whole_mib(((FILES_OVER_CACHE * least) as f64 * filled_share) as u64).max(1 << 20));
        let remark = format!(
            "the log asks for only {asked}, so requests are drawn from copies of its files"
        );
        let design = Design { size: Some(size), ..logs };
        return Scaled { design, cache: least, server_cache: least, remark: Some(remark) };
    }
    let wanted = given.unwrap_or(
        whole_mib(touched_bytes / FILES_OVER_CACHE)
            .max((FULL_SIZE as f64 / logs.sampled_share()) as u64),
    );
    let server_cache = wanted.min(largest);
    let remark = match given {
        None => Some(format!("the log asks for {asked}; give your server's cache with --cache")),
        Some(given) if given > server_cache => Some(format!(
            "the log asks for only {asked}, too little to turn {} over; give a longer one",
            rounded_size(given)
        )),
        Some(_) => None,
    };
    let cache = sampled(server_cache).min(most);
    Scaled {
        design: Design { server_cache: Some(Size(server_cache)), ..logs },
        cache,
        server_cache,
        remark,
    }
}

/// Pages, images and downloads. The small files are the popular ones, and a kernel has to keep them while the
/// large ones stream through. Those turn the cache over in a twentieth of the requests that specweb99 takes.
fn built_in(cache: u64, server_cache: u64) -> Design {
    Design {
        sizes: Some(Sizes::LogNormal { median: Size(32 << 10), sigma: 2.0 }),
        popularity: Some(Popularity::Hot { files: Share(0.1), requests: Share(0.75) }),
        favour: Some(Favour::Small),
        largest: Some(Size(cache / LARGEST_SHARE)),
        size: Some(Size(server_cache.saturating_mul(FILES_OVER_CACHE))),
        server_cache: Some(Size(server_cache)),
        ..Design::default()
    }
}

fn guest(proposal: &Proposal, cache: u64) -> TargetSettings {
    let cgroup =
        proposal.site.container.map(|_| Limits { memory: Some(Size(cache)), ..Limits::default() });
    let cache = Size(cache + cgroup.map_or(0, |_| BESIDE_CONTAINER));
    TargetSettings { cache: Some(cache), cgroup, ..TargetSettings::default() }
}

/// Without the rate of a log, the server is taken to run at the limit of its disk's bandwidth.
fn fill_per_request(
    fill: Option<Bandwidth>,
    requests_per_s: Option<f64>,
    missed_bytes: f64,
    disk: Disk,
) -> Result<Size> {
    let bytes = match (fill, requests_per_s, disk.bandwidth) {
        (None, ..) => USUAL_FILL_SHARE * missed_bytes,
        (Some(fill), Some(rate), _) => fill.0 as f64 / rate,
        (Some(fill), None, Some(all)) if fill.0 < all.0 => {
            missed_bytes * fill.0 as f64 / (all.0 - fill.0) as f64
        }
        _ => {
            return Err(Error::input(
                "without a log that has times, --fill must be less than the bandwidth of --disk",
            ));
        }
    };
    Ok(Size(bytes as u64))
}

/// The requests of the disk's stage, in guests that count instructions.
fn instructions(proposal: &Proposal, disk: &Experiment, cache: u64) -> Result<Experiment> {
    let mut counting =
        TargetSettings { clock: Some(Clock::Instructions), ..guest(proposal, cache) };
    if !proposal.has_image() {
        // systemd gives every service a control group, and its accounting is part of a request's cost.
        counting.cgroup.get_or_insert_default();
    }
    let targets = proposal.targets("cpu/", &counting)?;
    disk.variant(|settings| (settings.name, settings.targets) = (Some("vet-cpu".into()), targets))
}

/// Replies come from the cache, so it needs neither the model's scale nor the user's file system.
fn network(proposal: &Proposal, reads: &Experiment) -> Result<Experiment> {
    let mut targets = proposal.targets("network/", &TargetSettings::default())?;
    targets.iter_mut().for_each(|target| target.filesystem = None);
    let files = reads.workload.catalog.bytes();
    reads.variant(|settings| {
        (settings.name, settings.targets) = (Some("vet-network".into()), targets);
        (settings.load.rates, settings.load.turnovers) = (Rates::Auto, None);
        settings.load.network = Some(proposal.site.network.unwrap_or_default());
        let Design { server_cache, size, .. } = &mut settings.fileset;
        (*server_cache, *size) = (None, size.map(|size| size.min(Size(files))));
    })
}

/// It is the kernel's memory that is judged, and a user's server may not hold enough files or connections.
fn memory(proposal: &Proposal, cache: u64) -> Result<Experiment> {
    let mut load = LoadSettings::default();
    load.rates = Rates::Memory;
    Experiment::of(Settings {
        name: Some("vet-memory".into()),
        repeats: Repeats::exactly(3),
        fileset: Design {
            size: Some(MEMORY_FILES),
            contents: Some(Contents::None),
            ..Design::default()
        },
        load,
        server_tables: vec![ServerTable::usual()],
        targets: proposal.targets("memory/", &guest(proposal, cache.max(LEAST_MODEL)))?,
        ..Settings::default()
    })
}

fn mappings(proposal: &Proposal, cache: u64) -> Result<Experiment> {
    let cache = Size(cache).min(CACHE_FOR_MAPPINGS);
    Experiment::of(Settings {
        name: Some("vet-mappings".into()),
        repeats: Repeats::exactly(3),
        probes: vec![Probe::Mappings],
        fileset: Design { contents: Some(Contents::None), ..files_to_map(cache) },
        targets: proposal.targets("mappings/", &guest(proposal, cache.0))?,
        ..Settings::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fill_is_shared_out_over_the_requests_of_the_log_or_of_a_full_disk() {
        let (disk, fill) = ("100MB/s".parse().unwrap(), Some(Bandwidth(20_000_000)));
        let bytes =
            |fill, rate| fill_per_request(fill, rate, 40_000.0, disk).map(|size| size.0).ok();
        assert_eq!(
            [bytes(fill, Some(4000.0)), bytes(fill, None), bytes(None, None)],
            [5000, 10_000, 10_000].map(Some)
        );
        assert_eq!(bytes(disk.bandwidth, None), None);
    }
}
