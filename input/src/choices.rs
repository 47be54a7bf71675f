/// Declares enums that are spelt the same on a command line, in a file and in results.
#[macro_export]
macro_rules! choices {
    ($($choice:item)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::VariantArray, strum::VariantNames)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        $choice
    )*};
}
