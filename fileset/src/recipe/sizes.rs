use std::f64::consts::TAU;
use std::fmt::{self, Display};
use std::str::FromStr;

use trial::units::Size;
use trial::{Error, Result};

use super::notation::Notation;
use crate::Random;

const FORMS: &str = "fixed:size=8K, uniform:min=1K,max=1M, lognormal:median=8K,sigma=1.3, \
    pareto:min=4K,alpha=1.2 or lognormal-pareto:median=8K,sigma=1.3,cut=133K,alpha=1.1";

/// A distribution of file sizes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sizes {
    Fixed(Size),
    Uniform {
        min: Size,
        max: Size,
    },
    LogNormal {
        median: Size,
        sigma: f64,
    },
    Pareto {
        min: Size,
        alpha: f64,
    },
    /// What a log-normal distribution would put above `cut` follows Pareto's instead.
    LogNormalPareto {
        median: Size,
        sigma: f64,
        cut: Size,
        alpha: f64,
    },
}

trial::serde_as_text!(Sizes);

impl Sizes {
    /// With libm, since a system's own functions may differ in the last bit, and so in a size.
    pub(super) fn draw(self, random: Random) -> f64 {
        let log_normal = |median: Size, sigma: f64| {
            let radius = (-2.0 * libm::log(1.0 - random.fraction(0))).sqrt();
            median.0 as f64 * libm::exp(sigma * radius * libm::cos(TAU * random.fraction(1)))
        };
        let pareto =
            |min: Size, alpha: f64| min.0 as f64 / libm::pow(1.0 - random.fraction(2), 1.0 / alpha);
        match self {
            Self::Fixed(size) => size.0 as f64,
            Self::Uniform { min, max } => {
                min.0 as f64 + (random.fraction(0) * (max.0 - min.0 + 1) as f64).floor()
            }
            Self::LogNormal { median, sigma } => log_normal(median, sigma),
            Self::Pareto { min, alpha } => pareto(min, alpha),
            Self::LogNormalPareto { median, sigma, cut, alpha } => {
                match log_normal(median, sigma) {
                    size if size > cut.0 as f64 => pareto(cut, alpha),
                    size => size,
                }
            }
        }
    }

    pub(crate) fn is_bounded(self) -> bool {
        matches!(self, Self::Fixed(_) | Self::Uniform { .. })
    }
}

impl FromStr for Sizes {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut notation = Notation::new(text, FORMS);
        let sizes = match notation.name.as_str() {
            "fixed" => Self::Fixed(notation.take("size")?),
            "uniform" => Self::Uniform { min: notation.take("min")?, max: notation.take("max")? },
            "lognormal" => Self::LogNormal {
                median: notation.take("median")?,
                sigma: notation.positive("sigma")?,
            },
            "pareto" => {
                Self::Pareto { min: notation.take("min")?, alpha: notation.positive("alpha")? }
            }
            "lognormal-pareto" => Self::LogNormalPareto {
                median: notation.take("median")?,
                sigma: notation.positive("sigma")?,
                cut: notation.take("cut")?,
                alpha: notation.positive("alpha")?,
            },
            _ => return Err(notation.error("there is no such distribution")),
        };
        match sizes {
            Self::Uniform { min, max } if min > max => Err(notation.error("`min` is above `max`")),
            _ => notation.finish(sizes),
        }
    }
}

impl Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => write!(f, "fixed:size={size}"),
            Self::Uniform { min, max } => write!(f, "uniform:min={min},max={max}"),
            Self::LogNormal { median, sigma } => {
                write!(f, "lognormal:median={median},sigma={sigma}")
            }
            Self::Pareto { min, alpha } => write!(f, "pareto:min={min},alpha={alpha}"),
            Self::LogNormalPareto { median, sigma, cut, alpha } => {
                write!(f, "lognormal-pareto:median={median},sigma={sigma},cut={cut},alpha={alpha}")
            }
        }
    }
}
