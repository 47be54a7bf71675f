//! Files whose sizes are drawn from a distribution.

use std::fmt::{self, Display};

use serde::Serialize;
use trial::units::Size;
use trial::{Error, Result};

use super::{
    Favour, LARGEST_SET, MOST_FILES, Popularity, Sizes, SizesAndWeights, check_total, too_large,
};
use crate::Random;

/// Branches 0 to 6 of a seed belong to contents, the generator and the testbed.
const SIZES_BRANCH: u64 = 7;
/// So many draws in a row above `largest` show that it cuts off nearly the whole distribution.
const MOST_DRAWS: u64 = 200;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Drawn {
    pub(crate) sizes: Sizes,
    /// A larger draw is made again, which truncates the distribution.
    pub(crate) largest: Size,
    pub(crate) popularity: Popularity,
    pub(crate) favour: Favour,
    /// Files are added until there are so many, or so many bytes.
    pub(crate) files: Option<u64>,
    pub(crate) size: Option<Size>,
}

impl Drawn {
    /// At 512 KiB for 10 s, the median video lasts 200 s and the longest an hour.
    pub(super) fn videos(size: Size) -> Self {
        Self {
            sizes: Sizes::LogNormal { median: Size(10 << 20), sigma: 0.7 },
            largest: Size(180 << 20),
            popularity: Popularity::Zipf { exponent: 0.8 },
            favour: Favour::None,
            files: None,
            size: Some(size),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        match (self.files, self.size) {
            (None, Some(size)) => check_total(size),
            (Some(1..=MOST_FILES), None) => Ok(()),
            (Some(_), None) => Err(Error::input(format!("files must be from 1 to {MOST_FILES}"))),
            _ => Err(Error::input("give either a total size or a number of files")),
        }
    }

    pub(super) fn files(&self, seed: u64) -> Result<SizesAndWeights> {
        let (random, mut sizes, mut total) = (Random::new(seed).branch(SIZES_BRANCH), vec![], 0);
        while self.files.is_none_or(|count| (sizes.len() as u64) < count)
            && self.size.is_none_or(|size| total < size.0)
        {
            let size = self.draw(random.branch(sizes.len() as u64))?;
            sizes.push(size);
            total += size;
            if sizes.len() as u64 > MOST_FILES || self.size.is_none() && total > LARGEST_SET.0 {
                return Err(too_large());
            }
        }
        // The draws are independent, so their own order has nothing to do with size.
        match self.favour {
            Favour::None => {}
            Favour::Small => sizes.sort_unstable(),
            Favour::Large => sizes.sort_unstable_by(|a, b| b.cmp(a)),
        }
        let weights =
            (0..sizes.len()).map(|rank| self.popularity.weight(rank, sizes.len())).collect();
        Ok((sizes, weights))
    }

    fn draw(&self, random: Random) -> Result<u64> {
        let sizes = (0..MOST_DRAWS).map(|draw| self.sizes.draw(random.branch(draw)).round() as u64);
        sizes.into_iter().find(|&size| size <= self.largest.0).ok_or_else(|| {
            Error::input(format!(
                "nearly all of {} lies above the largest size, {}; raise `largest`",
                self.sizes, self.largest
            ))
        })
    }
}

impl Display for Drawn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.files.iter().try_for_each(|count| write!(f, "{count} files"))?;
        self.size.iter().try_for_each(|size| size.fmt(f))?;
        write!(f, " of {}", self.sizes)?;
        if self.largest < LARGEST_SET {
            write!(f, " up to {}", self.largest)?;
        }
        write!(f, ", popularity {}", self.popularity)?;
        match self.favour {
            Favour::None => Ok(()),
            favour => write!(f, " favouring {favour} files"),
        }
    }
}
