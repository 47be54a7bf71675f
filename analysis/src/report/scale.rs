//! Maps values to positions along an axis, and chooses its ticks.

use trial::units::figure;

const TICKS_WANTED: f64 = 5.0;
const MOST_CATEGORY_TICKS: usize = 12;

#[derive(Clone, Debug)]
pub(super) enum Axis {
    /// From zero, so that lengths compare truly.
    FromZero,
    /// Only around the values, where their changes are the point.
    Fitted,
    Logarithmic,
    /// Value n stands for the n-th name.
    Categories(Vec<String>),
}

pub(super) struct Scale {
    logarithmic: bool,
    low: f64,
    high: f64,
    pub(super) ticks: Vec<(f64, String)>,
}

impl Scale {
    pub(super) fn new(axis: &Axis, values: impl Iterator<Item = f64>) -> Self {
        let usable = values.filter(|&value| {
            value.is_finite() && (value > 0.0 || !matches!(axis, Axis::Logarithmic))
        });
        let range = usable.fold(None, |range: Option<(f64, f64)>, value| {
            Some(range.map_or((value, value), |(low, high)| (low.min(value), high.max(value))))
        });
        let (low, high) = range.unwrap_or((1.0, 1.0));
        match axis {
            Axis::FromZero => Self::linear(low.min(0.0), high.max(0.0)),
            Axis::Fitted => Self::linear(low, high),
            Axis::Logarithmic => Self::logarithmic(low, high),
            Axis::Categories(names) => {
                let shown = names
                    .iter()
                    .enumerate()
                    .step_by(names.len().div_ceil(MOST_CATEGORY_TICKS).max(1));
                let ticks = shown.map(|(index, name)| (index as f64, name.clone())).collect();
                Self { logarithmic: false, low: -0.5, high: names.len() as f64 - 0.5, ticks }
            }
        }
    }

    fn linear(low: f64, high: f64) -> Self {
        let span = if high > low { high - low } else { high.abs().max(1.0) };
        let decade = 10_f64.powf((span / TICKS_WANTED).log10().floor());
        let step = [1.0, 2.0, 5.0]
            .map(|n| n * decade)
            .into_iter()
            .find(|step| span / step <= TICKS_WANTED + 1.0);
        let step = step.unwrap_or(10.0 * decade);
        let first = (low / step).floor();
        let steps = ((high / step).ceil() - first).clamp(1.0, 2.0 * TICKS_WANTED);
        let decimals = (-step.log10().floor()).clamp(0.0, 12.0) as usize;
        let text = |value: f64| {
            if (1e-6..1.0).contains(&step) { format!("{value:.decimals$}") } else { figure(value) }
        };
        let ticks = (0..=steps as u32)
            .map(|n| (first + f64::from(n)) * step)
            .map(|value| (value, text(value)));
        Self {
            logarithmic: false,
            low: first * step,
            high: (first + steps) * step,
            ticks: ticks.collect(),
        }
    }

    fn logarithmic(low: f64, high: f64) -> Self {
        let first = low.log10().floor();
        // A histogram rounds a timeout of 1 s up by a hair, which is not worth a decade.
        let last = (0.99 * high).log10().ceil().max(first + 1.0);
        let powers = (first as i32..=last as i32).step_by(((last - first) / 8.0).ceil() as usize);
        let ticks = powers.map(|power| 10_f64.powi(power)).map(|value| (value, figure(value)));
        Self { logarithmic: true, low: first, high: last, ticks: ticks.collect() }
    }

    /// From 0 at the start of the axis to 1 at its end. What lies beyond is drawn at the edge.
    pub(super) fn place(&self, value: f64) -> f64 {
        let value = if self.logarithmic { value.max(f64::MIN_POSITIVE).log10() } else { value };
        let place = (value - self.low) / (self.high - self.low);
        if place.is_nan() { 0.0 } else { place.clamp(0.0, 1.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticks(axis: Axis, values: &[f64]) -> String {
        let ticks = Scale::new(&axis, values.iter().copied()).ticks;
        ticks.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        assert_eq!(ticks(Axis::FromZero, &[900.0, 4100.0]), "0 1,000 2,000 3,000 4,000 5,000");
        assert_eq!(
            ticks(Axis::Fitted, &[100.1, 100.35]),
            "100.05 100.10 100.15 100.20 100.25 100.30 100.35"
        );
        assert_eq!(ticks(Axis::Logarithmic, &[0.0, 30.0, 2000.0]), "10 100 1,000 10,000");
        assert_eq!(ticks(Axis::FromZero, &[0.0]), "0.0 0.2");
    }
}
