//! One line of a scenario file: its words, and complaints that point at them.

use std::fmt::Display;
use std::str::FromStr;

use strum::VariantNames;

/// A mistake at a byte offset of the file.
pub(super) struct Complaint {
    pub(super) offset: usize,
    pub(super) message: String,
}

pub(super) type Parsed<T> = Result<T, Complaint>;

#[derive(Clone, Copy)]
pub(super) struct Word<'t> {
    pub(super) text: &'t str,
    offset: usize,
}

impl<'t> Word<'t> {
    pub(super) fn split(self, separator: char) -> impl Iterator<Item = Self> {
        self.text.split(separator).scan(self.offset, |next, text| {
            let offset = std::mem::replace(next, *next + text.len() + 1);
            Some(Self { text, offset })
        })
    }

    pub(super) fn without_suffix(self, suffix: char) -> Option<Self> {
        Some(Self { text: self.text.strip_suffix(suffix)?, ..self })
    }

    pub(super) fn complaint(self, message: impl Display) -> Complaint {
        Complaint { offset: self.offset, message: message.to_string() }
    }

    pub(super) fn refuse<T>(self, message: impl Display) -> Parsed<T> {
        Err(self.complaint(message))
    }

    pub(super) fn parse<T: FromStr<Err: Display>>(self) -> Parsed<T> {
        self.text.parse().map_err(|error| self.complaint(error))
    }

    pub(super) fn number(self, most: u64) -> Parsed<u64> {
        let number = self.text.parse().ok().filter(|number| (1..=most).contains(number));
        number.ok_or_else(|| self.complaint(format!("give a whole number from 1 to {most}")))
    }

    pub(super) fn choice<T: FromStr + VariantNames>(self, what: &str) -> Parsed<T> {
        self.text.parse().map_err(|_| self.unknown(what, T::VARIANTS))
    }

    pub(super) fn unknown(self, what: &str, known: &[&str]) -> Complaint {
        self.complaint(input::unknown_word(what, self.text, known))
    }

    /// Names become parts of file names, metrics and C identifiers, so they are kept plain.
    pub(super) fn name(self) -> Parsed<String> {
        const LONGEST: usize = 48;
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if self.text.starts_with(|c: char| c.is_ascii_lowercase())
            && self.text.chars().all(is_plain)
            && self.text.len() <= LONGEST
        {
            return Ok(self.text.into());
        }
        self.refuse(format!(
            "a name is a small letter, and then small letters, digits and dashes, {LONGEST} in all at most"
        ))
    }
}

/// What is left of a line.
pub(super) struct Line<'t> {
    rest: &'t str,
    /// The offset in the file at which the line ends.
    end: usize,
}

impl<'t> Line<'t> {
    pub(super) fn empty() -> Self {
        Self { rest: "", end: 0 }
    }

    pub(super) fn all_of(text: &'t str) -> impl Iterator<Item = Self> {
        text.split('\n').scan(0, |start, line| {
            let end = *start + line.len();
            *start = end + 1;
            Some(Self { rest: line, end })
        })
    }

    /// The next word, which is empty at the end of the line or at a comment.
    pub(super) fn peek(&self) -> Word<'t> {
        let rest = self.rest.trim_start();
        let text = rest.split(|c: char| c.is_whitespace() || c == '#').next().unwrap_or_default();
        Word { text, offset: self.end - rest.len() }
    }

    pub(super) fn next(&mut self) -> Option<Word<'t>> {
        let word = Some(self.peek()).filter(|word| !word.text.is_empty())?;
        self.rest = &self.rest.trim_start()[word.text.len()..];
        Some(word)
    }

    pub(super) fn expect(&mut self, what: &str) -> Parsed<Word<'t>> {
        self.next().ok_or_else(|| self.peek().complaint(format!("{what} is missing; add it")))
    }

    /// The rest of the line as a sentence, in which `#` starts no comment.
    pub(super) fn prose(&mut self) -> String {
        let words = self.rest.split(|c: char| c.is_whitespace() || c.is_control());
        self.rest = "";
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }

    /// The rest of the line as `key=value` words.
    pub(super) fn options(&mut self, known: &[&str]) -> Parsed<Options<'t>> {
        let mut options = Options(Vec::new());
        while let Some(word) = self.next() {
            let (key, value) = word.text.split_once('=').unwrap_or((word.text, ""));
            if !known.contains(&key) {
                return Err(Word { text: key, ..word }.unknown("option", known));
            } else if value.is_empty() {
                return word
                    .refuse(format!("`{key}` needs a value; write {key}=VALUE, with no space"));
            } else if options.get(key).is_some() {
                return word.refuse(format!("`{key}` is given twice; keep one"));
            }
            options.0.push((key, Word { text: value, offset: word.offset + key.len() + 1 }));
        }
        Ok(options)
    }

    pub(super) fn finish(&mut self) -> Parsed<()> {
        match self.next() {
            Some(word) => word.refuse(format!("`{}` is one word too many; remove it", word.text)),
            None => Ok(()),
        }
    }
}

pub(super) struct Options<'t>(Vec<(&'t str, Word<'t>)>);

impl<'t> Options<'t> {
    pub(super) fn get(&self, key: &str) -> Option<Word<'t>> {
        self.0.iter().find(|(given, _)| *given == key).map(|&(_, value)| value)
    }

    pub(super) fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(Word<'t>) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        self.get(key).map(read).transpose()
    }
}
