use agent::spec::shorthand::Shorthand;
use serde::Serialize;
use trial::units::Rate;

/// The value of `rates`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Rates {
    #[default]
    Auto,
    /// Each trial finds the highest that meets the requirements.
    Search,
    /// There is no rate: each trial counts the disk reads of fixed requests.
    Count,
    /// Nor here: each trial measures the memory of idle connections and cached files.
    Memory,
    #[serde(untagged)]
    Fixed(Vec<Rate>),
}

impl Shorthand for Rates {
    type Full = Vec<Rate>;
    const EXPECTED: &str =
        "a list of rates such as [1000, 2000], \"auto\", \"search\", \"count\" or \"memory\"";

    fn from_full(rates: Vec<Rate>) -> Self {
        Self::Fixed(rates)
    }

    fn from_word(word: &str) -> Option<Self> {
        [
            ("auto", Self::Auto),
            ("search", Self::Search),
            ("count", Self::Count),
            ("memory", Self::Memory),
        ]
        .into_iter()
        .find_map(|(name, rates)| (name == word).then_some(rates))
    }
}
