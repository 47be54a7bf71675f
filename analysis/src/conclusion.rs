use serde::Serialize;

/// The one word that a script acts on. `check` gives `stable`, `unstable` or `cannot-tell`, and
/// `compare` any but those first two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Conclusion {
    Regression,
    Improvement,
    NoChange,
    Stable,
    Unstable,
    CannotTell,
}
