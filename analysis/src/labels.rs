//! Labels as people type them, and as charts show them.

use std::collections::BTreeSet;

/// The ends of distributions' releases, which tell no two kernels of one machine apart.
const FLAVOURS: [&str; 5] = ["amd64", "x86_64", "arm64", "aarch64", "generic"];

/// Each label without its kernel's flavour, such as `6.12.117` for `6.12.117+deb13-cloud-amd64`.
/// Those that would then be alike stay whole.
pub(crate) fn short_names<'a>(labels: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let labels: Vec<&str> = labels.into_iter().collect();
    let short: Vec<String> = labels.iter().map(|label| without_flavour(label)).collect();
    let owners = |name: &String| {
        let alike = short.iter().zip(&labels).filter(|(other, _)| *other == name);
        BTreeSet::from_iter(alike.map(|(_, label)| label)).len()
    };
    let distinct = |(name, label): (&String, &&str)| {
        if owners(name) == 1 { name.clone() } else { label.to_string() }
    };
    short.iter().zip(&labels).map(distinct).collect()
}

fn without_flavour(label: &str) -> String {
    let (release, number) = label.split_at(label.rfind('~').unwrap_or(label.len()));
    let start = release.rfind('/').map_or(0, |slash| slash + 1);
    let version = &release[start..];
    let begins_word = |&(place, mark): &(usize, &str)| {
        !version[place + mark.len()..].starts_with(|c: char| c.is_ascii_digit())
    };
    match version.match_indices(['+', '-', '.']).find(begins_word) {
        Some((end @ 1.., _)) if FLAVOURS.iter().any(|flavour| version.ends_with(flavour)) => {
            format!("{}{number}", &release[..start + end])
        }
        _ => label.into(),
    }
}

/// The labels that `typed` may stand for. It must not end within a number, or `6.1` would be 6.12.
pub(crate) fn starting_with<'a>(
    typed: &str,
    labels: impl Iterator<Item = &'a str>,
) -> Vec<&'a str> {
    let is_digit = |c: char| c.is_ascii_digit();
    let fits = |label: &&str| {
        label
            .strip_prefix(typed)
            .is_some_and(|rest| !(typed.ends_with(is_digit) && rest.starts_with(is_digit)))
    };
    labels.filter(|_| !typed.is_empty()).filter(fits).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_lose_the_flavour_and_stay_distinct() {
        let labels = [
            "6.12.117+deb13-cloud-amd64",
            "old/6.1.0-50-cloud-amd64~2",
            "6.9.7-200.fc40.x86_64",
            "6.1-mglru-on",
        ];
        assert_eq!(
            short_names(labels),
            ["6.12.117", "old/6.1.0-50~2", "6.9.7-200", "6.1-mglru-on"]
        );
        let alike = ["6.1.0-50-amd64", "6.1.0-50-rt-amd64"];
        assert_eq!(short_names(alike), alike);
    }

    #[test]
    fn a_prefix_ends_between_numbers() {
        let find = |typed| starting_with(typed, ["6.1.0-50", "6.12.1", "patched"].into_iter());
        assert_eq!(
            [find("6.1"), find("pat"), find(""), find("6.")],
            [vec!["6.1.0-50"], vec!["patched"], vec![], vec!["6.1.0-50", "6.12.1"]]
        );
    }
}
