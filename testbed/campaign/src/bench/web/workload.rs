//! The requests that an experiment makes: its warm-up and its measured load.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, PoisonError};

use agent::spec::server::Server;
use agent::spec::{Fill, Writes};
use fileset::{Catalog, Fetch, Logs, Random, Sequence};
use loadgen::{Load, Order, Playlist, requested_files};
use trial::units::{Rate, Span, figure};
use trial::{Error, Facts, Result, Understood, Warning, codes};

use super::LoadSettings;
use super::rates::Rates;
use super::sequences::Model;

/// These connections are enough to keep an unthrottled disk busy, and few enough that the order of reads hardly varies.
const WARMUP_CONNECTIONS: usize = 8;
const LONGEST_WARMUP: Span = Span::from_millis(3_600_000);
const MOST_WARMUP_REQUESTS: u64 = 20_000_000;
/// A list may touch less than the cache holds, however long it is played.
const WARMUP_REQUESTS_PER_LISTED: u64 = 10;
/// A plan with more rates walks only the highest one's schedule.
const MOST_RATES_WALKED: usize = 16;
/// Branches 0 to 4 and 7 of a seed belong to file contents and the generator.
const WARMUP_BRANCH: u64 = 5;
pub(crate) const SHUFFLE_BRANCH: u64 = 6;
const FILL_BRANCH: u64 = 8;
pub(super) const FLAT_OUT_BRANCH: u64 = 9;
pub(super) const LOSS_BRANCH: u64 = 10;
pub(super) const REPEATS_BRANCH: u64 = 11;

type Sequences = HashMap<(u64, u32), Arc<Sequence>>;

/// The web trials of an experiment. There are none if it has no server.
#[derive(Clone, Debug)]
pub(crate) struct Workload {
    pub(crate) servers: Vec<Server>,
    pub(crate) catalog: Catalog,
    /// The measured load, but for its server and its rate.
    pub(crate) load: Load,
    /// What was made of the user's log, table and list.
    pub(crate) understood: Understood,
    pub(super) settings: LoadSettings,
    /// Whether each trial has a traced one beside it.
    pub(super) traces: bool,
    pub(super) counts_instructions: bool,
    pub(super) load_parameters: Facts,
    /// A model of a log, if disk reads are counted for one.
    pub(super) model: Option<Model>,
    /// Otherwise, the requests of a count, by the size of the cache and the repeat.
    pub(super) sequences: Arc<Mutex<Sequences>>,
    /// The most requests that a count sends, on any target.
    pub(crate) longest_count: u64,
    pub(super) seed: u64,
    /// The warm-ups worked out so far, by the size of the cache. Each takes a replay to find.
    warmups: Arc<Mutex<HashMap<u64, Load>>>,
}

/// The distinct files that some loads ask for.
#[derive(Clone)]
pub(crate) struct Touched {
    /// How many pages of each file. They are taken to lie at its start, so a range after a seek seems new.
    pages: Vec<u32>,
    pub(crate) bytes: u64,
}

impl Touched {
    fn add(&mut self, asked: Option<Fetch>) {
        const PAGE_BYTES: u64 = 4096;
        if let Some(Fetch { file, offset, length }) = asked {
            let (file, end) = (file as usize, (offset + length).div_ceil(PAGE_BYTES) as u32);
            let more = end.saturating_sub(self.pages[file].max((offset / PAGE_BYTES) as u32));
            self.pages[file] += more;
            self.bytes += u64::from(more) * PAGE_BYTES;
        }
    }
}

impl Workload {
    /// `logs` are the access logs that the file set was made from.
    pub(crate) fn new(
        servers: Vec<Server>,
        catalog: Catalog,
        mut settings: LoadSettings,
        logs: Option<&Logs>,
        traces: bool,
        seed: u64,
    ) -> Result<Self> {
        let (load, understood) = settings.measured_load(catalog.recipe(), logs)?;
        settings.settle_rates();
        let load_parameters = settings.parameters(&load, catalog.recipe());
        Ok(Self {
            servers,
            catalog,
            load,
            understood,
            settings,
            traces,
            counts_instructions: false,
            load_parameters,
            model: None,
            sequences: Arc::default(),
            longest_count: 0,
            seed,
            warmups: Arc::default(),
        })
    }

    /// Has its trials count the instructions of fixed requests, which have no rate and no window.
    pub(crate) fn count_instructions(&mut self) -> Result<()> {
        if self.measures_memory() {
            return Err(Error::input(
                "a trial measures either memory or instructions; remove `rates` or `clock`",
            ));
        }
        let timed = [
            ("require", !self.settings.requirements().is_empty()),
            ("fill", self.settings.fill.is_some()),
            ("drift", self.load.drift.is_some()),
            ("trace", self.traces),
        ];
        if let Some((key, _)) = timed.into_iter().find(|&(_, is_given)| is_given) {
            return Err(Error::input(format!(
                "`{key}` needs a timed trial, and these count instructions; remove one or the other"
            )));
        }
        if !self.settings.counts_disk_reads() {
            self.settings.rates = Rates::Fixed(Vec::new());
        }
        self.counts_instructions = true;
        Ok(())
    }

    /// The same files and model under other settings and servers, without reading any log again.
    pub(crate) fn under(&self, settings: LoadSettings, servers: Vec<Server>) -> Result<Self> {
        let fresh =
            Self::new(servers, self.catalog.clone(), settings, None, self.traces, self.seed)?;
        let (understood, model) = (self.understood.clone(), self.model.clone());
        Ok(Self { understood, model, sequences: self.sequences.clone(), ..fresh })
    }

    pub(crate) fn measures_memory(&self) -> bool {
        self.settings.rates == Rates::Memory
    }

    /// Changes the load's file set.
    pub(crate) fn change_files(&mut self, change: impl FnOnce(&mut Load)) -> Result<()> {
        change(&mut self.load);
        if let Some(recipe) = &self.load.fileset {
            self.catalog = Catalog::new(recipe)?;
            self.load_parameters = self.settings.parameters(&self.load, recipe);
        }
        Ok(())
    }

    /// Leaves out the listed files for which `is_kept` is false, and their requests.
    pub(crate) fn keep_files(&mut self, is_kept: &[bool]) -> Result<()> {
        for sample in self.model.iter_mut().flat_map(|model| &mut model.samples) {
            *sample = sample.keeping(is_kept)?.into();
        }
        self.change_files(|load| load.keep_files(is_kept))
    }

    /// The rates that the experiment lists; `None` if they are to be measured.
    pub(crate) fn listed_rates(&self) -> Option<&[Rate]> {
        match &self.settings.rates {
            Rates::Fixed(rates) => Some(rates),
            Rates::Count | Rates::Memory => Some(&[]),
            Rates::Auto | Rates::Search => None,
        }
    }

    /// Whether a run must begin with [`Self::find_rates`].
    pub(crate) fn needs_ladder(&self) -> bool {
        self.settings.rates == Rates::Auto && !self.servers.is_empty()
    }

    pub(crate) fn measured(&self, rate: Rate) -> Load {
        let mut load = self.load.clone();
        load.rate = Some(rate);
        load
    }

    /// These requests in turn, otherwise sent as `like` is. It names no other file, since a generator in an emulated guest
    /// takes seconds to receive a whole set and to build its requests.
    pub(super) fn load_of(&self, fetches: &[Fetch], like: &Load) -> Load {
        let ((recipe, fetches), mut load) = (self.catalog.excerpt(fetches), like.clone());
        (load.fileset, load.count) = (Some(recipe), Some(fetches.len() as u64));
        load.playlist = Some(Playlist::of_fetches(fetches));
        load
    }

    /// What is written during a window of `load`.
    pub(super) fn fill(&self, load: &Load) -> Option<Fill> {
        Some(Fill { rate: self.settings.fill?, window: load.duration?.0, sizes: self.fill_sizes() })
    }

    pub(super) fn fill_sizes(&self) -> Vec<u64> {
        Fill::sizes(&self.catalog, Random::new(self.seed).branch(FILL_BRANCH))
    }

    /// What a trial may write to the file set's disk. A caching proxy may copy the whole set, with a
    /// header for each file.
    pub(super) fn room_to_write(&self, server: &Server) -> u64 {
        let copy = self.catalog.footprint_bytes() + 4096 * self.catalog.sizes().len() as u64;
        let Writes { fill, log } =
            self.settings.writers.unwrap_or_default().times(self.longest_count);
        let filled = self.fill(&self.load).map_or(fill.0, |fill| fill.bytes());
        Fill::footprint_bytes(filled, &self.fill_sizes())
            + log.0
            + u64::from(server.writes() || server.kit().is_some() && self.load.changes_files())
                * copy
    }

    /// How a replay at this rate differs from what the log's server saw, if this is a replay.
    pub(crate) fn doubt_about_replay(&self, rate: Rate) -> Option<Warning> {
        let log = self.load.playlist.as_ref().filter(|list| list.own_rate().is_some())?;
        let (logged, played) = (log.requests()? as f64, self.requests_at(rate).ceil());
        let start = (played < logged).then(|| {
            let [rate, played, logged] = [rate.0, played, logged].map(figure);
            format!("at {rate} a second, the window plays only the first {played} of the log's {logged} requests")
        });
        let future = (self.settings.warmup != Some(0)).then(|| {
            "the warm-up draws on the whole log, so the cache knows the window's future".to_owned()
        });
        let parts: Vec<_> = start.into_iter().chain(future).collect();
        let remedy = "a longer `duration` plays more of it, and `warmup = 0` starts it cold";
        (!parts.is_empty())
            .then(|| Warning::new(codes::PARTIAL_REPLAY, parts.join(", and "), remedy))
    }

    fn requests_at(&self, rate: Rate) -> f64 {
        rate.0 * self.load.duration.map_or(0.0, |span| span.0.as_secs_f64())
    }

    /// The bytes that `warmed` and then a window at each rate touch.
    pub(crate) fn touched_at(&self, rates: &[Rate], warmed: &Touched) -> Result<Vec<u64>> {
        let everything = self.catalog.footprint_bytes();
        if rates.len() <= MOST_RATES_WALKED {
            let walk = |&rate: &Rate| {
                let mut touched = warmed.clone();
                self.touch(&self.measured(rate), &mut touched, everything).map(|_| touched.bytes)
            };
            return rates.iter().map(walk).collect();
        }
        // Every rate asks for much the same files in the same order, only for more or fewer of them.
        let mut order: Vec<usize> = (0..rates.len()).collect();
        order.sort_by(|&a, &b| rates[b].0.total_cmp(&rates[a].0));
        let top = self.measured(rates[order[0]]);
        let (mut touched, mut requests, mut bytes) = (warmed.clone(), 0, vec![0; rates.len()]);
        requested_files(&top, |asked| {
            touched.add(asked);
            requests += 1;
            while let Some(place) =
                order.pop_if(|&mut place| self.requests_at(rates[place]) <= requests as f64)
            {
                bytes[place] = touched.bytes;
            }
            touched.bytes < everything && requests < MOST_WARMUP_REQUESTS
        })?;
        order.into_iter().for_each(|place| bytes[place] = touched.bytes);
        Ok(bytes)
    }

    /// A fixed sequence, sent flat out, that turns over a cache of `cache_bytes`: it touches half
    /// as much again as fits. A set that fits whole is read once, file by file.
    pub(crate) fn warmup(&self, cache_bytes: u64) -> Result<Load> {
        let mut known = self.warmups.lock().unwrap_or_else(PoisonError::into_inner);
        if let Entry::Vacant(entry) = known.entry(cache_bytes) {
            entry.insert(self.work_out_warmup(cache_bytes)?);
        }
        Ok(known[&cache_bytes].clone())
    }

    fn work_out_warmup(&self, cache_bytes: u64) -> Result<Load> {
        let mut load =
            Load::new(&self.load.url).flat_out(self.within_servers_caps(WARMUP_CONNECTIONS));
        load.timeout = load.timeout.max(self.load.timeout);
        load.seed = Random::new(self.seed).bits(WARMUP_BRANCH);
        load.fileset.clone_from(&self.load.fileset);
        load.headers.clone_from(&self.load.headers);
        load.viewers = self.load.viewers;
        (load.http2, load.tls) = (self.load.http2, self.load.tls.clone());
        // A log's popularity is the file set's own, and its first requests must not come twice.
        load.playlist = self.load.playlist.clone().filter(|list| list.variety().is_some());
        load.duration = Some(LONGEST_WARMUP);
        load.fail_fast = true;
        let listed = load.playlist.as_ref().and_then(Playlist::variety);
        let footprint = self.catalog.footprint_bytes();
        if let Some(count) = self.settings.warmup {
            load.count = Some(count);
        } else if footprint <= cache_bytes {
            load.order = Order::InTurn;
            load.playlist = None;
            load.count = Some(self.catalog.sizes().len() as u64);
        } else {
            // The last files of a set are so rarely asked for that waiting for them takes ages.
            let enough = (cache_bytes + cache_bytes / 2).min(cache_bytes.midpoint(footprint));
            load.count = listed.map(|variety| WARMUP_REQUESTS_PER_LISTED * variety as u64);
            load.count = Some(self.touch(&load, &mut self.nothing_touched(), enough)?);
        }
        Ok(load)
    }

    /// In a closed loop, a connection over a server's cap would wait for ever.
    pub(super) fn within_servers_caps(&self, connections: usize) -> usize {
        let caps = self
            .servers
            .iter()
            .filter_map(|server| server.parameters().get("connections")?.parse().ok());
        caps.fold(connections, usize::min)
    }

    pub(crate) fn nothing_touched(&self) -> Touched {
        Touched { pages: vec![0; self.catalog.sizes().len()], bytes: 0 }
    }

    /// Adds `load`'s files until `enough` bytes are touched. Returns how many requests that took.
    pub(crate) fn touch(&self, load: &Load, touched: &mut Touched, enough: u64) -> Result<u64> {
        let mut requests = 0;
        let add = |asked: Option<Fetch>| {
            touched.add(asked);
            requests += 1;
            touched.bytes < enough && requests < MOST_WARMUP_REQUESTS
        };
        if load.count != Some(0) {
            requested_files(load, add)?;
        }
        Ok(requests)
    }
}
