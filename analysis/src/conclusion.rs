use serde::{Deserialize, Serialize};

/// The one word that a script acts on. `check` gives `stable`, `unstable` or `cannot-tell`, and
/// `vet` `safe`, `regression` or `cannot-tell`. `compare` has the rest, with those last two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Conclusion {
    Regression,
    Improvement,
    NoChange,
    Stable,
    Unstable,
    #[default]
    CannotTell,
    Safe,
}
