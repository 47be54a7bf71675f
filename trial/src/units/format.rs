use std::fmt::{self, Display};

use super::{Bandwidth, Rate, Share, Size, Span};

const BINARY: [(u64, &str); 4] =
    [(1 << 40, "TiB"), (1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
const DECIMAL: [(u64, &str); 3] = [(1_000_000_000, "GB"), (1_000_000, "MB"), (1000, "kB")];

/// Exact, in the largest unit that divides it, because sizes go into fingerprints.
impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let divides = |(scale, _): &(u64, &str)| self.0 > 0 && self.0.is_multiple_of(*scale);
        let (scale, unit) =
            BINARY.into_iter().chain(DECIMAL).filter(divides).max().unwrap_or((1, "B"));
        write!(f, "{}{unit}", self.0 / scale)
    }
}

impl Display for Bandwidth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/s", Size(self.0))
    }
}

impl Rate {
    /// As it was typed, or rounded if it was worked out: no one types ten decimals.
    pub fn shown(self) -> String {
        let exact = self.to_string();
        match exact.split_once('.') {
            Some((_, decimals)) if decimals.len() >= 10 => figure(self.0).replace(',', ""),
            _ => exact,
        }
    }
}

impl Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = 100.0 * self.0;
        let rounded = format!("{}%", figure(percent));
        // Near none or all, three figures give a power of ten or 100%, and neither reads back.
        let reads_back = |text: &String| text.parse::<Self>().is_ok();
        let is_lost = self.0 > 0.0 && self.0 < 1.0 && !reads_back(&rounded);
        // The least number has 324 places.
        let longer = (2..=324).map(|places| format!("{percent:.places$}%"));
        f.write_str(&longer.take_while(|_| is_lost).find(reads_back).unwrap_or(rounded))
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A size to three figures, for reading.
pub fn rounded_size(bytes: u64) -> String {
    let (scale, unit) = BINARY.into_iter().find(|&(scale, _)| bytes >= scale).unwrap_or((1, "B"));
    format!("{} {unit}", figure(bytes as f64 / scale as f64))
}

/// A number for reading: whole with grouped thousands, or to three figures below 100.
pub fn figure(value: f64) -> String {
    let size = value.abs();
    if size == 0.0 {
        return "0".to_owned();
    }
    if !(1e-6..1e15).contains(&size) {
        return format!("{value:.2e}");
    }
    if size < 100.0 {
        let decimals = (2.0 - size.log10().floor()) as usize;
        let text = format!("{value:.decimals$}");
        return text.trim_end_matches('0').trim_end_matches('.').to_owned();
    }
    let digits = format!("{size:.0}");
    let mut text = String::from(if value < 0.0 { "-" } else { "" });
    for (index, digit) in digits.char_indices() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_not_rounded_to_none_or_all() {
        let shown = [0.0, 8e-9, 0.05, 0.99996, 1.0].map(|share| Share(share).to_string());
        assert_eq!(shown, ["0%", "0.000001%", "5%", "99.996%", "100%"]);
    }

    #[test]
    fn figures_keep_three_digits_or_all_whole_ones() {
        let shown = [0.0, 0.012345, 1.5, 10.0, 99.96, -1234.5678, 1e6, 1e-9].map(figure);
        assert_eq!(shown, ["0", "0.0123", "1.5", "10", "100", "-1,235", "1,000,000", "1.00e-9"]);
        assert_eq!(rounded_size(5_119_484), "4.88 MiB");
    }
}
