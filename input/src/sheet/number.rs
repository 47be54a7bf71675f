//! Numbers as spreadsheets write them, in any locale.

use strum::{EnumString, VariantNames};

/// The mark before the fraction. The other one may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    pub fn read(self, text: &str) -> Option<f64> {
        let (mark, other) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.' && self == Self::Point) {
            return text.parse().ok().filter(|value: &f64| value.is_finite());
        }
        let text = text.replace('\u{2212}', "-");
        let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['-', '+'])));
        let (whole, rest) =
            unsigned.split_at(unsigned.find([mark, 'e', 'E']).unwrap_or(unsigned.len()));
        let groups: Vec<&str> =
            whole.split([other, ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}']).collect();
        let is_grouped_well = match &groups[..] {
            [first, others @ ..] if !others.is_empty() => {
                (1..=3).contains(&first.len())
                    && !first.starts_with('0')
                    && others.iter().all(|group| group.len() == 3)
                    && !rest.contains(['e', 'E'])
            }
            _ => true,
        };
        let digits = groups.concat();
        let is_plain = digits.bytes().all(|byte| byte.is_ascii_digit()) && !rest.contains(other);
        let value = format!("{sign}{digits}{}", rest.replace(mark, ".")).parse::<f64>().ok();
        value.filter(|value| is_grouped_well && is_plain && value.is_finite())
    }

    /// The only way to read `text`, if just one makes sense of it.
    pub(super) fn shown_by(text: &str) -> Option<Self> {
        match (Self::Point.read(text), Self::Comma.read(text)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_convention_reads_its_own_and_refuses_the_rest() {
        for (text, point, comma) in [
            ("1234.5", Some(1234.5), None),
            ("\u{2212}0,125", None, Some(-0.125)),
            ("1,234", Some(1234.0), Some(1.234)),
            ("1.234.567,5", None, Some(1_234_567.5)),
            ("1\u{a0}234,5", None, Some(1234.5)),
            ("1,234E+03", None, Some(1234.0)),
            ("+7", Some(7.0), Some(7.0)),
        ] {
            assert_eq!(
                (Decimal::Point.read(text), Decimal::Comma.read(text)),
                (point, comma),
                "{text}"
            );
        }
        for text in ["", "-", "NaN", "inf", "1e999", "5%", "1,2,3", "12 34", "--1", "é"] {
            assert_eq!(
                (Decimal::Point.read(text), Decimal::Comma.read(text)),
                (None, None),
                "{text}"
            );
        }
    }
}
