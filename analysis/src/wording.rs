//! Figures and lists as they stand in sentences.

use trial::units::figure;

/// A signed change, such as `+12.3%`.
pub(crate) fn signed_percent(share: f64) -> String {
    match share.abs() {
        ..0.0005 => "0.0%".into(),
        ..10.0 => format!("{:+.1}%", 100.0 * share),
        _ => format!("{}{}%", if share > 0.0 { "+" } else { "" }, figure(100.0 * share)),
    }
}

/// A share to three figures, such as `62.5%`.
pub(crate) fn percent(share: f64) -> String {
    format!("{}%", figure(100.0 * share))
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `a, b and c`, or `a, b and 3 more` beyond `most`.
pub(crate) fn listed(items: impl IntoIterator<Item = String>, most: usize) -> String {
    let mut items: Vec<String> = items.into_iter().collect();
    if items.len() > most {
        let more = items.split_off(most).len();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
        None => String::new(),
    }
}

/// B over A, less one. It has no meaning unless A is above zero.
pub(crate) fn relative_change(a: f64, b: f64) -> Option<f64> {
    (a > 0.0).then(|| b / a - 1.0).filter(|change| change.is_finite())
}
