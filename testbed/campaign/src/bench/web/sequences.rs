//! What a count of disk reads sends, and to which server: a sample of a log, or requests that are drawn.

use std::collections::hash_map::Entry;
use std::sync::{Arc, PoisonError};

use agent::spec::Digest;
use agent::spec::server::{Outside, Server};
use fileset::{Random, Scale, Sequence};
use loadgen::interleaved_requests;
use trial::units::{Size, figure, rounded_size};
use trial::{Error, Facts, Result, Warning, codes};

use super::Workload;
use super::stretches::Extent;
use super::workload::REPEATS_BRANCH;

/// With 64 GiB of cache, that is 4,096 viewers, who take 1.7 Gbit/s at the default pace.
const CACHE_PER_VIEWER: u64 = 16 << 20;
/// Beyond this, a request comes round again before the cache has turned over twice.
const MOST_ROUNDS: f64 = 4.5;

/// A server's files, scaled to the targets' cache.
#[derive(Clone, Debug)]
pub(crate) struct Model {
    pub(crate) scale: Scale,
    /// Only a log has any.
    pub(crate) samples: Vec<Arc<Sequence>>,
}

impl Model {
    /// Some stand for the log, so that they are the same for any size of model and number of samples.
    pub(super) fn parameters(&self) -> Facts {
        let log = self.samples.first().into_iter().flat_map(|sample| {
            [("fileset", "a log".into()), ("rows", Digest::of(&sample.typical_misses()))]
        });
        let cache = ("server_cache", Size(self.scale.server_cache_bytes).to_string());
        log.chain([cache]).map(|(key, value)| (key.into(), value)).collect()
    }
}

impl Workload {
    pub(crate) fn set_model(&mut self, model: Model) {
        let is_scaled = model.scale.share() < 1.0 && self.servers.iter().any(Server::is_configured);
        self.understood.notes.extend(is_scaled.then(|| {
            "a configuration's own caches, such as open_file_cache, are not scaled, so they hold more of the model's files".into()
        }));
        self.model = Some(model);
        self.understood.notes.extend(self.doubt_about_log().map(|doubt| doubt.message));
    }

    pub(crate) fn counts_disk_reads(&self) -> bool {
        self.settings.counts_disk_reads() && !self.servers.is_empty()
    }

    pub(crate) fn sequence(&self, cache_bytes: u64, repeat: u32) -> Result<Arc<Sequence>> {
        if let Some(Model { samples, .. }) = &self.model
            && !samples.is_empty()
        {
            return Ok(samples[(repeat as usize - 1) % samples.len()].clone());
        } else if self.catalog.footprint_bytes() <= cache_bytes {
            return Err(Error::input(format!(
                "the file set fits in a cache of {}, so there are no disk reads to count; enlarge its `size`",
                rounded_size(cache_bytes)
            )));
        }
        let viewers = cache_bytes.div_ceil(CACHE_PER_VIEWER) as usize;
        // The luck of its requests shows in a short count, so each repeat has others.
        let key @ (_, repeat) = (cache_bytes, self.settings.turnovers.map_or(1, |_| repeat));
        let mut load = self.load.clone();
        if repeat > 1 {
            load.seed = Random::new(load.seed).branch(REPEATS_BRANCH).bits(repeat.into());
        }
        let draw = |count| interleaved_requests(&load, viewers, count);
        let mut known = self.sequences.lock().unwrap_or_else(PoisonError::into_inner);
        if let Entry::Vacant(entry) = known.entry(key) {
            entry.insert(Sequence::drawn(draw, cache_bytes)?.into());
        }
        Ok(known[&key].clone())
    }

    pub(super) fn extent(&self) -> Extent {
        Extent::of(self.settings.turnovers)
    }

    /// The fewest and the most that a trial sends. With writers, it counts without them first.
    pub(crate) fn requests_in_a_count(&self, cache_bytes: u64) -> Result<[u64; 2]> {
        let (sequence, alone) = (self.sequence(cache_bytes, 1)?, self.extent());
        let passes =
            || [alone].into_iter().chain(self.settings.writers.map(|_| alone.with_writers()));
        Ok([Extent::shortest, Extent::longest]
            .map(|length| passes().map(|pass| sequence.requests_in(length(pass))).sum()))
    }

    /// A model has a share of the files, so a server keeps that share of its descriptors. A user's
    /// own configuration is left as it is.
    pub(super) fn scaled(&self, server: &Server) -> Server {
        let mut server = server.clone();
        if let Some(Model { scale, .. }) = &self.model
            && server.parameters().contains_key("open_files")
            && let Server::Own(settings) | Server::Outside(Outside::Preset { settings, .. }) =
                &mut server
        {
            settings.open_files =
                Some((settings.descriptors_kept() as f64 * scale.share()).ceil() as usize);
        }
        server
    }

    /// A kernel can keep what a short log asked for once, and LRU cannot.
    pub(super) fn doubt_about_log(&self) -> Option<Warning> {
        let samples = self.model.iter().flat_map(|model| &model.samples);
        let stretches = self.extent().with_writers().longest().end;
        let rounds = samples
            .map(|sample| sample.rounds(stretches))
            .reduce(f64::max)
            .filter(|&most| most > MOST_ROUNDS)?;
        Some(Warning::new(
            codes::SHORT_LOG,
            format!(
                "the log is so short that a trial plays it up to {} times, and what it asks for once then seems popular",
                figure(rounds.ceil())
            ),
            "give a log that turns the server's cache over five times or more",
        ))
    }
}
