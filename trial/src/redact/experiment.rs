//! The secrets of an experiment file, in its text and in what its trials print.

use std::ops::Range;

use regex_lite::Captures;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{MARK, by_key, has_secret_name, header, log_line, regex, text, value};
use crate::Measurement;

/// The texts that hold what programs printed. The others are coldserve's own.
const OUTPUTS: [&str; 4] = ["output", "before_trial", "during_trial", "console"];
const SECRET_KEYS: &str = "(?:headers|body|run|command|append|before_trial|during_trial|switch)";
/// A shorter word would turn up in unrelated text.
const SHORTEST_SECRET: usize = 6;

/// A string of an experiment file.
struct Setting {
    /// Whether most of its words are no secrets.
    is_prose: bool,
    span: Range<usize>,
    own: String,
    redacted: String,
}

fn settings_in(experiment: &str) -> Vec<Setting> {
    fn walk(key: &str, item: &Spanned<DeValue>, all: &mut Vec<Setting>) {
        match item.get_ref() {
            DeValue::Table(table) => {
                table.iter().for_each(|(key, item)| walk(key.get_ref(), item, all))
            }
            DeValue::Array(items) => items.iter().for_each(|item| walk(key, item, all)),
            DeValue::String(own) => {
                let redact = match key {
                    "headers" => header,
                    _ if key == "body" || has_secret_name(key) => value,
                    // A file's name may have any shape.
                    "kernel" => text,
                    _ => by_key(key).unwrap_or(text),
                };
                all.push(Setting {
                    is_prose: !["headers", "append"].contains(&key),
                    span: item.span(),
                    own: own.to_string(),
                    redacted: redact(own),
                });
            }
            _ => {}
        }
    }
    let mut all = Vec::new();
    for (key, item) in DeTable::parse(experiment).iter().flat_map(|root| root.get_ref()) {
        walk(key.get_ref(), item, &mut all);
    }
    all.sort_by_key(|setting| setting.span.start);
    all
}

/// An experiment file, with its layout and its comments.
pub fn experiment(experiment: &str) -> String {
    // A setting may be commented out, and so may one of a list of headers.
    let in_comments =
        |between: &str| {
            let setting = regex!(
                r"(#.*?\b",
                SECRET_KEYS,
                r#"\s*=\s*|#\s*["'][\w-]+: *)((?s:""".*?"""|\x27{3}.*?\x27{3})|.+)"#
            );
            text(&setting.replace_all(between, |found: &Captures| {
                format!("{}{}", &found[1], value(&found[2]))
            }))
        };
    let (mut redacted, mut done) = (String::new(), 0);
    for setting in settings_in(experiment) {
        redacted += &in_comments(&experiment[done..setting.span.start]);
        redacted += &match setting.redacted == setting.own {
            true => experiment[setting.span.clone()].into(),
            false => toml::Value::from(setting.redacted).to_string(),
        };
        done = setting.span.end;
    }
    redacted + &in_comments(&experiment[done..])
}

/// The text with only the shape left of each line that may hold a secret, for an error that quotes it.
pub fn lines_to_quote(experiment: &str) -> String {
    let line = regex!(r"(?m)(\b", SECRET_KEYS, r#"\s*=|^\s*["'][\w-]+:)(.*)$"#);
    let masked = |found: &Captures| {
        format!("{}{}", &found[1], String::from_utf8_lossy(&log_line(found[2].as_bytes())))
    };
    line.replace_all(experiment, masked).into_owned()
}

/// The offset of the first setting that was redacted, in an experiment that came from a store.
pub fn first_redacted(experiment: &str) -> Option<usize> {
    settings_in(experiment)
        .iter()
        .find(|setting| setting.own.contains(MARK))
        .map(|setting| setting.span.start)
}

/// The words of an experiment's redacted settings that a program may print again.
#[derive(Debug, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(experiment: &str) -> Self {
        let mut words = Vec::new();
        for Setting { own, redacted, is_prose, .. } in settings_in(experiment) {
            // Programs print ordinary words, numbers and paths for many reasons.
            let is_ordinary = |word: &str| {
                is_prose && regex!(r"^(?:[/.-].*|[a-z_./-]+|[\d.]+[A-Za-z]{0,3})$").is_match(word)
            };
            let all = regex!(r"[\w+/.~%-]+").find_iter(&own).map(|word| word.as_str());
            let unusual = all.filter(|word| !is_ordinary(word) || !text(&own).contains(word));
            // Whatever follows a flag for a login is secret, and so is a quoted word with marks in it.
            let after_flag = regex!(
                r#"\s(?:--?(?:pass|pw|key|token|secret|user|auth)[\w-]*[= ]|-[aupPw] ?)["']?([^\s"'/.-][^\s"']*)"#,
                r#"|["']([^\s"'/.$-]\S*[!#$%&*?@^]\S*)["']"#
            );
            let flagged =
                after_flag.captures_iter(&own).filter_map(|found| found.get(1).or(found.get(2)));
            let flagged = flagged.flat_map(|word| word.as_str().split(':').chain([word.as_str()]));
            let is_secret = |word: &&str| word.len() >= SHORTEST_SECRET && !redacted.contains(word);
            words.extend(unusual.chain(flagged).filter(is_secret).map(String::from));
        }
        // One may be part of another.
        words.sort_by_key(|word| std::cmp::Reverse(word.len()));
        Self(words)
    }

    pub fn redact_text(&self, own: &str) -> String {
        text(&self.0.iter().fold(own.into(), |own: String, word| own.replace(word, &value(word))))
    }

    pub fn redact(&self, measurement: &mut Measurement) {
        super::facts(&mut measurement.environment);
        for (name, own) in &mut measurement.attachments {
            if OUTPUTS.contains(&name.as_str()) {
                *own = self.redact_text(own);
            } else if name.ends_with(".txt") {
                *own = text(own);
            }
        }
        measurement.reword(|own| self.redact_text(own));
    }
}
