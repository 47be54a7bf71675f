use std::fmt::{self, Display};
use std::str::FromStr;

use trial::units::Share;
use trial::{Error, Result};

use super::notation::Notation;

const FORMS: &str = "uniform, zipf:exponent=0.8 or hot:files=10%,requests=90%";

/// How requests fall on files, from the most popular down.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Popularity {
    #[default]
    Uniform,
    Zipf {
        exponent: f64,
    },
    /// This share of the files gets that share of the requests.
    Hot {
        files: Share,
        requests: Share,
    },
}

trial::serde_as_text!(Popularity);

input::choices! {
    /// Which files are the popular ones.
    pub enum Favour {
        /// Popularity has nothing to do with size.
        #[default]
        None,
        Small,
        Large,
    }
}

impl Popularity {
    /// Ranks count from 0.
    pub(super) fn weight(self, rank: usize, count: usize) -> f64 {
        match self {
            Self::Uniform => 1.0,
            Self::Zipf { exponent } => libm::pow((rank + 1) as f64, -exponent),
            Self::Hot { files, requests } => match (files.0 * count as f64).round().max(1.0) {
                hot if (rank as f64) < hot => requests.0 / hot,
                hot => (1.0 - requests.0) / (count as f64 - hot),
            },
        }
    }
}

impl FromStr for Popularity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut notation = Notation::new(text, FORMS);
        let popularity = match notation.name.as_str() {
            "uniform" => Self::Uniform,
            "zipf" => Self::Zipf { exponent: notation.positive("exponent")? },
            "hot" => {
                Self::Hot { files: notation.take("files")?, requests: notation.take("requests")? }
            }
            _ => return Err(notation.error("there is no such popularity")),
        };
        notation.finish(popularity)
    }
}

/// Exact, since it is what a manifest keeps.
impl Display for Popularity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uniform => f.write_str("uniform"),
            Self::Zipf { exponent } => write!(f, "zipf:exponent={exponent}"),
            Self::Hot { files, requests } => {
                write!(f, "hot:files={},requests={}", files.0, requests.0)
            }
        }
    }
}
