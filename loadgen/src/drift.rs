//! Popularity that moves during the window.

use std::fmt::{self, Display};
use std::str::FromStr;

use fileset::{Catalog, Random};
use trial::units::Span;
use trial::{Error, Result};

/// Files are alike if their sizes are within about a tenth of each other.
const CLASSES_PER_E_FOLD: f64 = 10.0;

/// When popularity moves: at once, like `10s`, or little by little, like `10s..20s`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Drift {
    pub start: Span,
    pub end: Span,
}

trial::serde_as_text!(Drift);

impl FromStr for Drift {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (start, end) = text.split_once("..").unwrap_or((text, text));
        match (start.parse(), end.parse()) {
            (Ok(start), Ok(end)) if start <= end => Ok(Self { start, end }),
            _ => Err(Error::input(format!(
                "{text:.40?} is not a drift; write when popularity moves, like 10s or 10s..20s"
            ))),
        }
    }
}

impl Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.start == self.end {
            true => self.start.fmt(f),
            false => write!(f, "{}..{}", self.start, self.end),
        }
    }
}

/// For each file, the one that gets its requests, and the first session in which it does.
///
/// Among files of a size, the most popular swaps with the least, the second with the second least,
/// and so on. So the load keeps its bytes a second and its skew, and only the hot set moves.
#[derive(Debug)]
pub(crate) struct Moves(Vec<(u32, i64)>);

impl Moves {
    /// `sessions` are those that start as the drift does, and as it ends.
    pub(crate) fn new(catalog: &Catalog, [first, last]: [f64; 2], random: Random) -> Self {
        let files = catalog.sizes();
        let class = |file: &u32| {
            (libm::log(files[*file as usize].max(1) as f64) * CLASSES_PER_E_FOLD) as u32
        };
        let weight = |file: &u32| catalog.weights()[*file as usize];
        let mut order: Vec<(u32, u32)> =
            (0..files.len() as u32).map(|file| (class(&file), file)).collect();
        order.sort_by(|(a, one), (b, other)| a.cmp(b).then(weight(one).total_cmp(&weight(other))));
        let mut moves = vec![(0, 0); files.len()];
        for alike in order.chunk_by(|(a, _), (b, _)| a == b) {
            for (&(_, file), &(_, heir)) in alike.iter().zip(alike.iter().rev()) {
                let session = first + (last - first) * random.fraction(file.min(heir).into());
                moves[file as usize] = (heir, session.round() as i64);
            }
        }
        Self(moves)
    }

    #[inline]
    pub(crate) fn file_for(&self, file: usize, session: i64) -> usize {
        let (heir, from) = self.0[file];
        if session >= from { heir as usize } else { file }
    }
}
