//! A user's choices for a file set, from a command line or an experiment file.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use trial::units::{Share, Size};
use trial::{Error, Result, Understood};

use crate::access_log::Keep;
use crate::catalog::footprint_bytes;
use crate::recipe::{self, Drawn, LARGEST_SET, Selection, Shape};
use crate::scaled::{self, Scale, Scaled};
use crate::{
    AccessLog, Contents, Favour, Lines, Misses, Popularity, Preset, Recipe, Sequence, Sizes, Url,
    lru_misses, manifest, url,
};

const LARGEST_TABLE: u64 = 256 << 20;
/// Unless it is told otherwise, a heavy tail ends at this share of the total, so that one file
/// cannot be most of the set. With a count of files, it ends at a fixed size.
const LARGEST_SHARE: u64 = 10;
const LARGEST_FILE: Size = Size(1 << 30);

/// At most one of `preset`, `sizes`, `table` and `log`. With none, it is the default preset.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Design {
    pub preset: Option<Preset>,
    pub sizes: Option<Sizes>,
    pub table: Option<PathBuf>,
    pub log: Option<PathBuf>,
    /// More logs, such as the rest of a rotated set.
    pub logs: Option<Vec<PathBuf>>,
    /// For a log that is in no known format.
    pub log_format: Option<String>,
    /// Whether a log's requests that differ only in their queries are for different files.
    /// Unless it is told, that is so where the replies differ in size.
    pub keep_query: Option<bool>,
    /// The share of a log's files that is kept, each with all its requests.
    pub sample: Option<Share>,
    /// A distribution is cut off here, and a table's or a log's larger files are left out.
    pub largest: Option<Size>,
    /// The total. A table or a log is scaled to it.
    pub size: Option<Size>,
    pub contents: Option<Contents>,
    /// The page cache of the server that has these files, which a count scales down.
    pub server_cache: Option<Size>,
    // The rest go with `sizes`.
    pub files: Option<u64>,
    pub popularity: Option<Popularity>,
    pub favour: Option<Favour>,
}

/// How much some logs ask for.
#[derive(Clone, Copy, Debug)]
pub struct Survey {
    /// The cache that would hold all of it.
    pub touched_bytes: u64,
    /// The share of their files' pages that is data.
    pub filled_share: f64,
    pub requests_per_s: Option<f64>,
}

impl Design {
    /// Reads the table or log, if there is one.
    pub fn recipe(&self, seed: u64) -> Result<Recipe> {
        Ok(self.read(seed)?.0)
    }

    /// The recipe, and what was made of the table or log.
    pub fn read(&self, seed: u64) -> Result<(Recipe, Understood)> {
        self.read_keeping(seed, Keep::default())
    }

    fn read_keeping(&self, seed: u64, keep: Keep) -> Result<(Recipe, Understood)> {
        self.check()?;
        let (shape, understood) = match (self.sizes, &self.table, &self.log_paths()[..]) {
            (Some(sizes), ..) => (Shape::Drawn(self.drawn(sizes)), Understood::default()),
            (_, Some(table), _) => {
                let (mut rows, mut understood) =
                    input::parse_file(table, LARGEST_TABLE, recipe::read_table)?;
                let lines = Lines { read: rows.len() as u64, ..Lines::default() };
                if let Some(largest) = self.largest {
                    recipe::drop_larger(&mut rows, largest, &mut understood)?;
                }
                (self.listed(rows, lines, None, Vec::new())?, understood)
            }
            (.., logs @ [_, ..]) => {
                let selection = self.selection();
                let log = AccessLog::select(logs, &selection, keep)?;
                let selection = Some(selection).filter(|one| *one != Selection::default());
                (self.listed(log.rows, log.lines, selection, log.urls)?, log.understood)
            }
            _ => {
                let size = self.size.ok_or_else(|| Error::input("`size` is missing; add it"))?;
                let preset = self.preset.unwrap_or_default();
                (Shape::Preset { preset, size }, Understood::default())
            }
        };
        Ok((self.recipe_of(shape, seed)?, understood))
    }

    fn recipe_of(&self, shape: Shape, seed: u64) -> Result<Recipe> {
        let recipe = Recipe { seed, contents: self.contents.unwrap_or_default(), shape };
        recipe.check().map(|()| recipe)
    }

    /// Its files at that scale. For a log, those are the files of all samples, and come with each sample's
    /// requests. With `keeps_urls`, a log's files have their own.
    pub fn model(
        &self,
        seed: u64,
        scale: Option<Scale>,
        keeps_urls: bool,
    ) -> Result<(Recipe, Vec<Sequence>, Understood)> {
        let mut design = self.clone();
        match scale {
            Some(scale) if !self.log_paths().is_empty() => {
                return self.scale_log(seed, scale, keeps_urls);
            }
            Some(scale) => {
                let whole = self.size.ok_or_else(|| {
                    Error::input("`server_cache` needs a log, or a `size` to scale")
                })?;
                design.size = Some(Size((whole.0 as f64 * scale.share()) as u64));
            }
            None => {}
        }
        let (recipe, understood) =
            design.read_keeping(seed, Keep { urls: keeps_urls, ..Keep::default() })?;
        Ok((recipe, Vec::new(), understood))
    }

    fn scale_log(
        &self,
        seed: u64,
        scale: Scale,
        keeps_urls: bool,
    ) -> Result<(Recipe, Vec<Sequence>, Understood)> {
        self.check()?;
        // A sample of the files gets that share of the server's cache.
        let server_cache_bytes = (scale.server_cache_bytes as f64 * self.sampled_share()) as u64;
        if self.size.is_some() || server_cache_bytes < scale.cache_bytes {
            return Err(Error::input(
                "a count scales its log by itself; with `server_cache`, give no `size`, and no `sample` that is smaller than the model",
            ));
        }
        let scale = Scale { server_cache_bytes, ..scale };
        let keep = Keep { visits: true, timeless: true, urls: keeps_urls };
        let mut log = AccessLog::select(&self.log_paths(), &self.selection(), keep)?;
        let fetches = log.take_fetches()?;
        let Scaled { rows, origins, samples, notes } =
            scaled::scale(&log.rows, &fetches, scale, seed)?;
        let urls =
            origins.iter().filter_map(|&file| log.urls.get(file as usize).cloned()).collect();
        log.understood.notes.extend(notes);
        Ok((
            self.recipe_of(self.listed(rows, log.lines, None, urls)?, seed)?,
            samples,
            log.understood,
        ))
    }

    pub fn sampled_share(&self) -> f64 {
        self.sample.map_or(1.0, |share| share.0)
    }

    /// Reads the logs to learn how much they ask for. A sample's figures are scaled up to the whole.
    pub fn survey_logs(&self) -> Result<Survey> {
        self.check()?;
        let keep = Keep { visits: true, timeless: true, urls: false };
        let mut log = AccessLog::select(&self.log_paths(), &self.selection(), keep)?;
        let (rate, fetches, share) = (log.rate(), log.take_fetches()?, self.sampled_share());
        let touched = lru_misses(&fetches, u64::MAX).take(fetches.len()).sum::<Misses>().bytes;
        let sum = |of: fn(u64) -> u64| log.rows.iter().map(|row| of(row.size) as f64).sum::<f64>();
        Ok(Survey {
            touched_bytes: (touched as f64 / share) as u64,
            filled_share: sum(|size| size) / sum(footprint_bytes),
            requests_per_s: rate.map(|rate| rate / share),
        })
    }

    pub fn log_paths(&self) -> Vec<PathBuf> {
        self.log.iter().chain(self.logs.iter().flatten()).cloned().collect()
    }

    fn selection(&self) -> Selection {
        Selection {
            format: self.log_format.clone(),
            keeps_query: self.keep_query == Some(true),
            drops_query: self.keep_query == Some(false),
            sample: self.sample.map(|share| share.0),
            largest: self.largest,
            ..Selection::default()
        }
    }

    fn check(&self) -> Result<()> {
        let (has_sizes, has_log) = (self.sizes.is_some(), !self.log_paths().is_empty());
        let sources = [self.preset.is_some(), has_sizes, self.table.is_some(), has_log];
        if sources.into_iter().filter(|&given| given).count() > 1 {
            return Err(Error::input("give only one of a preset, sizes, a table and a log"));
        }
        let distribution = (has_sizes, "a distribution; give `sizes` too");
        let log = (has_log, "a log; give one, or leave it out");
        let no_preset =
            (has_sizes || has_log || self.table.is_some(), "a distribution, a table or a log");
        let needs = [
            ("files", self.files.is_some(), distribution),
            ("popularity", self.popularity.is_some(), distribution),
            ("favour", self.favour.is_some(), distribution),
            ("largest", self.largest.is_some(), no_preset),
            ("log_format", self.log_format.is_some(), log),
            ("keep_query", self.keep_query.is_some(), log),
            ("sample", self.sample.is_some(), log),
        ];
        match needs.iter().find(|(_, is_given, (is_met, _))| *is_given && !is_met) {
            Some((key, _, (_, need))) => Err(Error::input(format!("`{key}` needs {need}"))),
            None => self.size.map_or(Ok(()), recipe::check_total),
        }
    }

    fn drawn(&self, sizes: Sizes) -> Drawn {
        let tail = self.size.map_or(LARGEST_FILE, |total| Size(total.0 / LARGEST_SHARE));
        Drawn {
            sizes,
            largest: self.largest.unwrap_or(if sizes.is_bounded() { LARGEST_SET } else { tail }),
            popularity: self.popularity.unwrap_or_default(),
            favour: self.favour.unwrap_or_default(),
            files: self.files,
            size: self.size,
        }
    }

    fn listed(
        &self,
        mut rows: Vec<recipe::Row>,
        lines: Lines,
        selection: Option<Selection>,
        urls: Vec<Url>,
    ) -> Result<Shape> {
        self.size.map(|total| recipe::scale(&mut rows, total)).transpose()?;
        recipe::check_rows(&rows, None)?;
        // A cache trace has none.
        let urls = (urls.len() == rows.len()).then(|| {
            let counts = rows.iter().map(|row| row.count);
            let wanted = Vec::from_iter(urls.into_iter().zip(counts));
            url::with_distinct_files(&wanted, &[manifest::NAME, manifest::DRAFT_NAME]).into()
        });
        Ok(Shape::Listed { rows: rows.into(), scaled_to: self.size, lines, selection, urls })
    }
}
