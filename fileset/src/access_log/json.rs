//! Logs with an object of JSON on each line.

use std::fmt;
use std::io::Write;
use std::ops::Range;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::columns::{Chosen, Columns, Meaning, Role};
use super::record::{self, Record, Stop};

/// Keys past these are ignored, so that a log whose keys never repeat takes no more memory.
const MOST_KEYS: usize = 400;
const MOST_MENDED: usize = 16;

/// The keys that the lines have had so far.
pub(super) struct Json {
    pub(super) columns: Columns,
    chosen: Chosen,
    /// For each column, whether an object there is looked into.
    opens: Vec<bool>,
    /// The key being read, after those of the objects around it.
    path: Vec<u8>,
    /// The column after the last one. Lines mostly have their keys in one order.
    expected: usize,
}

impl Json {
    pub(super) fn new(chosen: Chosen) -> Self {
        Self { columns: Columns::default(), chosen, opens: vec![], path: vec![], expected: 0 }
    }

    /// The object begins at `start`.
    pub(super) fn read(
        &mut self,
        line: &[u8],
        start: usize,
        record: &mut Record,
    ) -> Result<(), Stop> {
        let Err(first) = self.read_sound(line, start, record) else { return Ok(()) };
        let (mut line, mut offset) = (line.to_vec(), first.offset);
        for _ in 0..MOST_MENDED {
            let Some(broken) = self.unused_value_at(&line, offset) else { break };
            line.splice(broken, *b"null");
            record.clear();
            match self.read_sound(&line, start, record) {
                Ok(()) => return Ok(()),
                Err(stop) => offset = stop.offset,
            }
        }
        Err(first)
    }

    /// A server fills a template of JSON, and leaves a value empty, unquoted or wrongly escaped. This
    /// gives the value in which reading stopped, unless it is needed.
    fn unused_value_at(&self, line: &[u8], offset: usize) -> Option<Range<usize>> {
        let colon = memchr::memmem::rfind(line.get(..offset)?, b"\":")?;
        let key = str::from_utf8(&line[memchr::memrchr(b'"', &line[..colon])? + 1..colon]).ok()?;
        let Columns { names, meanings, .. } = &self.columns;
        let is_it = |name: &String| name == key || name.ends_with(&format!(".{key}"));
        if names.iter().zip(meanings).any(|(name, meaning)| meaning.is_some() && is_it(name)) {
            return None;
        }
        let begins_key = |&comma: &usize| {
            let rest = line[comma + 1..].trim_ascii_start().strip_prefix(b"\"").unwrap_or_default();
            memchr::memchr(b'"', rest).is_some_and(|end| rest[end..].starts_with(b"\":"))
        };
        let start = colon + 2;
        let commas = memchr::memchr_iter(b',', &line[start..]).map(|comma| start + comma);
        let next =
            commas.into_iter().find(begins_key).or(line.ends_with(b"}").then_some(line.len()))?;
        let braces = line[start..next].iter().rev().take_while(|&&byte| byte == b'}').count();
        Some(start..next - braces)
    }

    fn read_sound(&mut self, line: &[u8], start: usize, record: &mut Record) -> Result<(), Stop> {
        let known = self.columns.names.len();
        self.path.clear();
        self.expected = 0;
        let mut misfit = None;
        let value = Value { json: self, record, misfit: &mut misfit, column: None };
        let read = serde_json::Deserializer::from_slice(&line[start..]).deserialize_map(value);
        // A new key may change what the others mean.
        if self.columns.names.len() > known {
            let Columns { names, lines, .. } = std::mem::take(&mut self.columns);
            self.columns = Columns { lines, ..Columns::of_json(names, &self.chosen) };
            record.clear();
            return self.read_sound(line, start, record);
        }
        read.map_err(|error| {
            let why = error.to_string();
            let why = why.rsplit_once(" at line").map_or(&*why, |(why, _)| why);
            Stop {
                offset: start + error.column().saturating_sub(1),
                why: format!("in JSON, {why}"),
            }
        })?;
        match misfit.filter(|&(meaning, _)| record.cell(meaning.role).is_none()) {
            Some((meaning, column)) if record.has_target() => {
                let name = &self.columns.names[column];
                let key = format!("\"{}\"", name.rsplit('.').next().unwrap_or(name));
                let offset = memchr::memmem::find(line, key.as_bytes()).unwrap_or(start);
                Err(Stop { offset, why: format!("expected the {} in `{name}`", meaning.role) })
            }
            _ => Ok(()),
        }
    }

    /// The column of the key being read.
    fn column(&mut self) -> Option<usize> {
        let Columns { names, meanings, .. } = &mut self.columns;
        let is_it = |&place: &usize| names[place].as_bytes() == self.path;
        let column = match (self.expected..names.len()).chain(0..self.expected).find(is_it) {
            Some(column) => column,
            None if names.len() >= MOST_KEYS => return None,
            None => {
                let name = str::from_utf8(&self.path).ok()?;
                self.opens.push(self.chosen.looks_into(name));
                names.push(name.into());
                meanings.push(None);
                names.len() - 1
            }
        };
        self.expected = column + 1;
        Some(column)
    }

    /// The columns, without the objects whose own keys are among them.
    pub(super) fn leaves(&self) -> Columns {
        let names = &self.columns.names;
        let is_leaf = |name: &&String| !names.iter().any(|n| n.starts_with(&format!("{name}.")));
        let leaves = names.iter().filter(is_leaf).cloned().collect();
        Columns { lines: self.columns.lines, ..Columns::of_json(leaves, &self.chosen) }
    }
}

/// Adds a key to a path.
struct Key<'a>(&'a mut Vec<u8>);

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_bytes(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_bytes<E>(self, key: &[u8]) -> Result<(), E> {
        self.0.extend_from_slice(key);
        Ok(())
    }
}

/// Puts a column's value, or the whole line's, into the record.
struct Value<'a> {
    json: &'a mut Json,
    record: &'a mut Record,
    /// A value that cannot be what its name says, and its column. Another may stand in for it.
    misfit: &'a mut Option<(Meaning, usize)>,
    column: Option<usize>,
}

impl Value<'_> {
    fn keep<E>(self, value: &[u8]) -> Result<(), E> {
        if let Some(column) = self.column
            && let Some(meaning) = self.json.columns.meanings[column]
        {
            match record::suits(meaning.role, value) {
                true => self.record.set(meaning, value),
                false => *self.misfit = Some((meaning, column)),
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Value<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let Self { json, record, misfit, column } = self;
        if column.is_some_and(|column| !json.opens[column]) {
            return IgnoredAny.visit_map(object).map(drop);
        }
        json.path.extend(column.map(|_| b'.'));
        let start = json.path.len();
        while object.next_key_seed(Key(&mut json.path))?.is_some() {
            match json.column().filter(|&at| json.opens[at] || json.columns.meanings[at].is_some())
            {
                None => object.next_value::<IgnoredAny>().map(drop)?,
                column => object.next_value_seed(Value { json, record, misfit, column })?,
            }
            json.path.truncate(start);
        }
        Ok(())
    }

    /// Caddy has a list for each header.
    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let meaning = self.column.and_then(|column| self.json.columns.meanings[column]);
        if meaning.is_some_and(|meaning| meaning.role == Role::Range) {
            list.next_element_seed(self)?;
        }
        IgnoredAny.visit_seq(list).map(drop)
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.keep(text.as_bytes())
    }

    fn visit_i64<E>(self, number: i64) -> Result<(), E> {
        let mut digits = std::io::Cursor::new([0; 20]);
        // Any 64 bits fit.
        let _ = write!(digits, "{number}");
        self.keep(&digits.get_ref()[..digits.position() as usize])
    }

    fn visit_u64<E: serde::de::Error>(self, number: u64) -> Result<(), E> {
        self.visit_i64(number.try_into().unwrap_or(i64::MAX))
    }

    fn visit_f64<E: serde::de::Error>(self, number: f64) -> Result<(), E> {
        self.visit_i64(number as i64)
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.keep(b"")
    }
}
