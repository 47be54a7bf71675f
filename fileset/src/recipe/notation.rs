//! Distributions as users write them: `name:key=value,key=value`.

use std::str::FromStr;

use trial::{Error, Result};

pub(super) struct Notation<'a> {
    text: &'a str,
    pub(super) name: String,
    values: Vec<(&'a str, &'a str)>,
    /// Every valid form, for errors.
    forms: &'static str,
}

impl<'a> Notation<'a> {
    pub(super) fn new(text: &'a str, forms: &'static str) -> Self {
        let (name, rest) = text.split_once(':').unwrap_or((text, ""));
        let pairs = rest.split(',').filter(|pair| !pair.trim().is_empty());
        let values = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, ""))).collect();
        Self { text, name: name.trim().to_lowercase(), values, forms }
    }

    pub(super) fn take<T: FromStr>(&mut self, key: &str) -> Result<T> {
        let place = self.values.iter().position(|(name, _)| name.trim().eq_ignore_ascii_case(key));
        let value = place.and_then(|place| self.values.remove(place).1.trim().parse().ok());
        value.ok_or_else(|| self.error(&format!("`{key}` is missing or unreadable")))
    }

    /// A finite number above zero.
    pub(super) fn positive(&mut self, key: &str) -> Result<f64> {
        let number = Some(self.take::<f64>(key)?).filter(|&n| n > 0.0 && n.is_finite());
        number.ok_or_else(|| self.error(&format!("`{key}` must be above zero")))
    }

    /// Returns `value` if no key is left over.
    pub(super) fn finish<T>(self, value: T) -> Result<T> {
        self.values
            .first()
            .map_or(Ok(value), |(key, _)| Err(self.error(&format!("`{key}` is one too many"))))
    }

    pub(super) fn error(&self, why: &str) -> Error {
        Error::input(format!("cannot use {:?}: {why}; write it like {}", self.text, self.forms))
    }
}
