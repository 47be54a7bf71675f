//! The suite's description, in `experiments/regressions/cases.toml`.

use machines::kernel::GitTable;
use serde::Deserialize;

pub(crate) const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/experiments/regressions");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Suite {
    pub(crate) kernel: GitTable,
    #[serde(rename = "case")]
    cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) fault: String,
    pub(crate) origin: String,
    pub(crate) old: Option<String>,
    pub(crate) new: Option<String>,
    pub(crate) workload: String,
    pub(crate) metric: String,
    pub(crate) cause: Vec<String>,
    /// Whether it was drawn to be left out of the first round, by whose misses `vet` was mended.
    #[serde(default)]
    pub(crate) held_back: bool,
}

impl Suite {
    pub(crate) fn read() -> Self {
        let text =
            fs_err::read_to_string(format!("{FOLDER}/cases.toml")).expect("it is in the tree");
        toml::from_str(&text).unwrap_or_else(|error| panic!("{error}"))
    }

    /// All of them, if there are no names.
    pub(crate) fn named(&self, names: &[&str]) -> Vec<&Case> {
        let find = |name: &&str| {
            let case = self.cases.iter().find(|case| case.name == *name);
            case.unwrap_or_else(|| panic!("cases.toml has no case named {name}"))
        };
        if names.is_empty() {
            self.cases.iter().collect()
        } else {
            names.iter().map(find).collect()
        }
    }
}
