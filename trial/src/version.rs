use std::cmp::Ordering;

/// Orders kernel releases as people do: 5.10 < 6.1-rc2 < 6.1 < 6.1.9 < 6.12.
pub fn version_order(a: &str, b: &str) -> Ordering {
    parts(a).cmp(&parts(b))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part<'a> {
    ReleaseCandidate,
    End,
    Word(&'a [u8]),
    /// The count of digits comes first, so that numbers of any length compare by value.
    Number(usize, &'a [u8]),
}

fn parts(version: &str) -> Vec<Part<'_>> {
    version
        .split(|c: char| !c.is_ascii_alphanumeric())
        .flat_map(|field| {
            field.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
        })
        .map(|run| match run {
            b"rc" => Part::ReleaseCandidate,
            [b'0'..=b'9', ..] => {
                let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
                Part::Number(digits.len(), digits)
            }
            word => Part::Word(word),
        })
        .chain([Part::End])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_sort_by_number_with_candidates_first() {
        let expected = [
            "5.10.0-9-amd64",
            "5.10.0-32-amd64",
            "6.1.0-rc2",
            "6.1.0-rc10",
            "6.1.0",
            "6.1.9",
            "6.12.48+deb13-cloud-amd64",
            "7.0+deb13-amd64",
            "7.0.4+deb13-amd64",
        ];
        let mut sorted = expected;
        sorted.reverse();
        sorted.sort_by(|a, b| version_order(a, b));
        assert_eq!(sorted, expected);
    }
}
