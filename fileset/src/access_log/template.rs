//! Reads a line by a description of its fields, and of the text between them.

use memchr::memmem::Finder;

use super::columns::{Chosen, Columns, Meaning, Role};
use super::notation::Piece;
use super::record::{self, Record, Stop};
use super::time;

/// A field ends where the text after it first comes, and is stretched if the rest of the line then
/// fails. So many stretches are plenty for a real line, and bound the time for any other.
const MOST_STRETCHES: usize = 64;

/// What a field may hold, besides what its role allows.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    /// Anything, spaces too.
    Text,
    Word,
    /// These two tell apart the formats that differ only in what comes before the time.
    Address,
    Site,
}

struct Field {
    name: String,
    shape: Shape,
    meaning: Option<Meaning>,
    time_form: Option<String>,
    /// The text that follows it.
    then: Finder<'static>,
}

pub(super) struct Template {
    pub(super) name: &'static str,
    pub(super) columns: Columns,
    opening: Vec<u8>,
    fields: Vec<Field>,
    /// Whether words may have more spaces before them.
    is_padded: bool,
    /// Whether it is a known one that has nothing after the size, and so may take another number for it.
    ends_in_size: bool,
}

/// What the templates share while they try a line.
#[derive(Default)]
pub(super) struct Attempt {
    stretches: usize,
    /// The place of the last field that was reached, and the offset at which it failed.
    furthest: (Option<usize>, usize),
    clock: time::Clock,
    /// The last time that was parsed in a user's own form. Busy logs have it on many lines in a row.
    last_time: (Vec<u8>, i64),
}

impl Template {
    pub(super) fn new(name: &'static str, pieces: Vec<Piece>, is_built_in: bool) -> Self {
        let (mut opening, mut fields) = (String::new(), Vec::<Draft>::new());
        let mut names = Vec::new();
        for piece in pieces {
            let (name, time_form) = match piece {
                Piece::Literal(text) => {
                    *fields.last_mut().map_or(&mut opening, |last| &mut last.then) += &text;
                    continue;
                }
                Piece::Variable(name) => (name, None),
                Piece::Time(form) => ("time_local".into(), Some(form)),
            };
            let mut draft = Draft { name, time_form, then: String::new() };
            if let Some(joined) = fields.pop_if(|last| last.then.is_empty()) {
                draft = joined.joined_with(draft);
            }
            fields.push(draft);
        }
        let mut before = opening.clone();
        let field = |draft: Draft| {
            let shape = draft.shape(&before, is_built_in);
            before.clone_from(&draft.then);
            names.push(draft.name.clone());
            Field {
                shape,
                meaning: draft.meaning(),
                then: Finder::new(&draft.then).into_owned(),
                name: draft.name,
                time_form: draft.time_form,
            }
        };
        let fields: Vec<Field> = fields.into_iter().map(field).collect();
        let meanings = fields.iter().map(|field| field.meaning).collect();
        let columns = Columns { names, meanings, lines: 0 };
        let ends_in_size = is_built_in && fields.last().is_some_and(|last| last.name == "size");
        Self {
            name,
            columns,
            opening: opening.into(),
            fields,
            is_padded: is_built_in,
            ends_in_size,
        }
    }

    /// Fills `record` if the line fits. Text after the last field is ignored.
    pub(super) fn read(&self, line: &[u8], record: &mut Record, attempt: &mut Attempt) -> bool {
        attempt.stretches = 0;
        attempt.furthest = (None, 0);
        // With AVX-512, glibc takes as long to compare an empty vector as this does to read a line.
        (self.opening.is_empty() || line.starts_with(&self.opening))
            && self.read_from(0, self.opening.len(), line, record, attempt)
    }

    /// Where the line that this template has just failed on stopped fitting.
    pub(super) fn stop(&self, attempt: &Attempt) -> Stop {
        let shown = |text: &[u8]| format!("{:?}", String::from_utf8_lossy(text));
        let (place, offset) = attempt.furthest;
        let expected =
            place.map(|place| &self.fields[place]).map_or(shown(&self.opening), |field| {
                match (field.name.as_str(), field.then.needle()) {
                    ("_", then) => format!("{} here or later", shown(then)),
                    (name, []) => format!("the {name}"),
                    (name, then) => format!("the {name} and then {}", shown(then)),
                }
            });
        Stop { offset, why: format!("in the nearest format ({}), expected {expected}", self.name) }
    }

    fn read_from(
        &self,
        place: usize,
        mut start: usize,
        line: &[u8],
        record: &mut Record,
        attempt: &mut Attempt,
    ) -> bool {
        let Some(field) = self.fields.get(place) else {
            if let (true, [b' ', rest @ ..]) = (self.ends_in_size, &line[start..])
                && rest.first().is_some_and(u8::is_ascii_digit)
            {
                record.number_after =
                    rest.split(|&byte| byte == b' ').next().and_then(record::bytes);
            }
            return true;
        };
        if self.is_padded && field.shape != Shape::Text {
            start += line[start..].iter().take_while(|&&byte| byte == b' ').count();
        }
        let (rest, mut shortest) = (&line[start..], 0);
        while let Some(length) = field.length(rest, shortest) {
            let (value, next) = (&rest[..length], start + length + field.then.needle().len());
            if let Some(second) = field.accepts(value, attempt)
                && self.read_from(place + 1, next, line, record, attempt)
            {
                record.second = second.or(record.second);
                if let Some(meaning) = field.meaning {
                    record.set(meaning, value);
                }
                return true;
            }
            attempt.stretches += 1;
            if attempt.stretches > MOST_STRETCHES || !field.can_stretch() {
                break;
            }
            shortest = length + 1;
        }
        if attempt.furthest.0 < Some(place) {
            attempt.furthest = (Some(place), start);
        }
        false
    }
}

impl Field {
    fn is_quoted(&self) -> bool {
        self.then.needle().starts_with(b"\"")
    }

    fn can_stretch(&self) -> bool {
        match self.then.needle() {
            [] | [b' ' | b'\t', ..] if self.shape != Shape::Text => false,
            _ => !(self.is_quoted() && self.meaning.is_some()),
        }
    }

    /// The least length that it can have in `rest`, from `shortest` on.
    fn length(&self, rest: &[u8], mut shortest: usize) -> Option<usize> {
        let then = self.then.needle();
        if self.shape != Shape::Text {
            let word = rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len());
            return match then {
                // These are a byte or two, for which a call of memcmp takes longer than a loop.
                [] | [b' ' | b'\t', ..] => {
                    Some(word).filter(|&word| rest[word..].iter().take(then.len()).eq(then))
                }
                [first, ..] => (shortest..=word)
                    .find(|&end| rest.get(end) == Some(first) && rest[end..].starts_with(then)),
            };
        }
        if then.is_empty() {
            return Some(rest.len()).filter(|&whole| whole >= shortest);
        }
        // Only a field that nothing is known of may hold a bare quote.
        let ends_at_any_quote = self.is_quoted() && self.meaning.is_some();
        loop {
            let later = rest.get(shortest..)?;
            let end = shortest
                + if ends_at_any_quote {
                    memchr::memchr(b'"', later)?
                } else {
                    self.then.find(later)?
                };
            let backslashes = rest[..end].iter().rev().take_while(|&&byte| byte == b'\\').count();
            if !self.is_quoted() || backslashes % 2 == 0 {
                return Some(end).filter(|&end| rest[end..].starts_with(then));
            }
            shortest = end + 1;
        }
    }

    /// `None` if it cannot be `value`. Otherwise the second that it tells, if it is a time.
    fn accepts(&self, value: &[u8], attempt: &mut Attempt) -> Option<Option<i64>> {
        let fits = match self.shape {
            Shape::Text | Shape::Word => true,
            Shape::Address => value == b"localhost" || memchr::memchr2(b'.', b':', value).is_some(),
            Shape::Site => is_site(value),
        };
        match self.meaning.map(|meaning| meaning.role) {
            _ if !fits => None,
            Some(Role::Time) => attempt.second(value, self.time_form.as_deref()).map(Some),
            Some(role) => record::suits(role, value).then_some(None),
            None => Some(None),
        }
    }
}

impl Attempt {
    fn second(&mut self, text: &[u8], form: Option<&str>) -> Option<i64> {
        if text.len() < time::SHORTEST {
            return None;
        }
        let Some(form) = form else { return self.clock.second(text) };
        if text != self.last_time.0 {
            self.last_time.1 = time::in_form(text, form)?;
            text.clone_into(&mut self.last_time.0);
        }
        Some(self.last_time.1)
    }
}

/// Whether it is a server's name, or an address with a server's port, and so neither a client nor an id.
fn is_site(value: &[u8]) -> bool {
    let (name, port) = record::split(value, b':').unwrap_or((value, b""));
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || *byte == b'_';
    let is_whole = name.contains(&b'.') || !port.is_empty() || matches!(name, b"localhost" | b"_");
    is_whole
        && (name.iter().any(is_letter) || matches!(port, b"80" | b"443" | b"8080" | b"8443"))
        && name
            .iter()
            .all(|byte| is_letter(byte) || matches!(byte, b'0'..=b'9' | b'.' | b'-' | b'*'))
        && port.iter().all(u8::is_ascii_digit)
}

/// A field whose neighbours are not all known yet.
struct Draft {
    name: String,
    time_form: Option<String>,
    then: String,
}

impl Draft {
    fn meaning(&self) -> Option<Meaning> {
        Chosen::default().meaning(&self.name)
    }

    /// Nothing parts two fields in a row, such as `$host$request_uri` or `%U%q`, so they are one.
    fn joined_with(self, next: Self) -> Self {
        let is_path = |draft: &Self| draft.meaning().is_some_and(|one| one.role == Role::Path);
        [self, next].into_iter().find(is_path).unwrap_or(Self {
            name: "_".into(),
            time_form: None,
            then: String::new(),
        })
    }

    fn shape(&self, before: &str, is_built_in: bool) -> Shape {
        let is_enclosed = before.ends_with(['"', '[', '{']) || self.then.starts_with(['\t', '|']);
        let comes_from_a_peer = ["http_", "sent_http_", "upstream_", "cookie_", "%{"]
            .iter()
            .any(|start| self.name.starts_with(start) && !is_built_in);
        match self.name.as_str() {
            "address" if is_built_in => Shape::Address,
            "site" if is_built_in => Shape::Site,
            "_" | "log" | "remote_user" | "request" | "time_local" => Shape::Text,
            // These are decoded, so a file's name may show its spaces.
            "uri" | "document_uri" => Shape::Text,
            _ if is_enclosed || comes_from_a_peer => Shape::Text,
            _ => Shape::Word,
        }
    }
}
