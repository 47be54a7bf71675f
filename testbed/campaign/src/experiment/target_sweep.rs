//! A list in a target's `set`, `append`, `cache` or `filesystem` makes a target for each value.

use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

const SWEPT_KEYS: [&str; 4] = ["cache", "filesystem", "append", "set"];
const MOST_TARGETS: usize = 200;

type Value<'a> = Spanned<DeValue<'a>>;
/// The offset of a mistake, and what it is.
type Mistake = (usize, String);
/// A value without lists, and the choices that led to it, each like `cache=32MiB`.
type Choice<'a> = (Value<'a>, Vec<String>);

#[derive(Clone, Copy)]
pub(super) struct Origin {
    /// That of its table in the file.
    pub(super) place: usize,
    pub(super) is_label_made: bool,
}

/// Replaces each `[[target]]` with those that it stands for. Returns where each came from.
pub(super) fn expand(root: &mut DeTable) -> Result<Vec<Origin>, Mistake> {
    let Some(DeValue::Array(tables)) = root.get_mut("target").map(Spanned::get_mut) else {
        return Ok(Vec::new());
    };
    let mut origins = Vec::new();
    for (place, table) in std::mem::replace(tables, DeArray::new()).into_iter().enumerate() {
        for (mut target, words) in choices(&table, "", &SWEPT_KEYS)? {
            let is_label_made = !words.is_empty() && target.get_ref().get("label").is_none();
            if !words.is_empty() {
                label(&mut target, &words.join(","));
            }
            tables.push(target);
            origins.push(Origin { place, is_label_made });
        }
    }
    Ok(origins)
}

/// Only `keys` of a table are looked into; all of them, if there are none.
fn choices<'a>(value: &Value<'a>, name: &str, keys: &[&str]) -> Result<Vec<Choice<'a>>, Mistake> {
    let refuse = |rule: String| Err((value.span().start, rule));
    match value.get_ref() {
        DeValue::Array(list) if list.is_empty() => refuse("give at least one value".into()),
        DeValue::Array(list) => {
            let is_swept = list.len() > 1;
            let word =
                |one| Vec::from_iter(is_swept.then(|| format!("{name}={}", shown(name, one))));
            Ok(list.iter().map(|one| (one.clone(), word(one))).collect())
        }
        DeValue::Table(table) => {
            let mut all = vec![(table.clone(), Vec::new())];
            for (key, inner) in table {
                if !keys.is_empty() && !keys.contains(&&**key.get_ref()) {
                    continue;
                }
                let each = choices(inner, short_name(key.get_ref()), &[])?;
                if all.len() * each.len() > MOST_TARGETS {
                    return refuse(format!(
                        "these lists make over {MOST_TARGETS} targets; shorten them"
                    ));
                }
                let with = |(table, words): &(DeTable<'a>, Vec<String>),
                            (one, word): &Choice<'a>| {
                    let mut table = table.clone();
                    table.insert(key.clone(), one.clone());
                    (table, [&words[..], word].concat())
                };
                all = all
                    .iter()
                    .flat_map(|so_far| each.iter().map(|one| with(so_far, one)))
                    .collect();
            }
            let spanned =
                |(table, words)| (Spanned::new(value.span(), DeValue::Table(table)), words);
            Ok(all.into_iter().map(spanned).collect())
        }
        _ => Ok(vec![(value.clone(), Vec::new())]),
    }
}

/// `read_ahead_kb` for its whole path, and `lru_gen` for that of its switch.
fn short_name(key: &str) -> &str {
    key.trim_end_matches("/enabled").rsplit('/').next().unwrap_or(key)
}

fn shown(name: &str, value: &Value) -> String {
    match value.get_ref() {
        DeValue::String(text) if text.is_empty() => "none".into(),
        DeValue::String(text) if name == "append" => trial::redact::boot_arguments(text),
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Boolean(on) => on.to_string(),
        _ => "?".into(),
    }
}

fn label(target: &mut Value, choices: &str) {
    let span = target.span();
    let DeValue::Table(table) = target.get_mut() else { return };
    let label = match table.get("label").map(Spanned::get_ref) {
        None => choices.to_owned(),
        Some(DeValue::String(own)) => format!("{own}/{choices}"),
        // Reading the table will complain of it.
        Some(_) => return,
    };
    table.insert(
        Spanned::new(span.clone(), "label".into()),
        Spanned::new(span, DeValue::String(label.into())),
    );
}
