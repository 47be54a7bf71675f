//! From a command's JSON to a listing of its keys, as paths with their values' types.

use serde_json::Value;

use super::listing::{Listing, assert_kept};

/// Objects whose keys are data, such as a metric's name. `*` stands for each of their keys.
const MAPS: [&str; 4] = ["metrics", "parameters", "fingerprint", "skipped"];
/// Keys that are null or not by the machine and its load, so that only their presence is listed.
const SOMETIMES_NULL: [&str; 3] = ["abilities[].remedy", "noise[].remedy", "self_test[].remedy"];

/// Lists that are empty or not by the machine and its load, so that their items are not listed.
const SOMETIMES_EMPTY: [&str; 6] = [
    "probe .notices",
    "explore .notices",
    "explore .doubts",
    "vet .warnings",
    "track .verdicts[].comparison.evidence",
    "track .verdicts[].comparison.remarks",
];

/// For a command whose one document has all the keys that are listed.
#[track_caller]
pub(crate) fn assert_keys_kept(command: &str, document: &Value) {
    let name = command.rsplit("--").next().unwrap();
    let mut listing = Listing::new();
    add_keys(command, document, &mut listing);
    assert_kept(&format!("json-{name}"), &listing);
}

/// A key gets one line for being there, and one for its type unless it is null.
pub(super) fn add_keys(command: &str, document: &Value, listing: &mut Listing) {
    add(&format!("{command} "), document, listing);
}

fn add(path: &str, value: &Value, listing: &mut Listing) {
    let kind = match value {
        Value::Null => return,
        _ if SOMETIMES_NULL.iter().any(|key| path.ends_with(key)) => return,
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(items) => {
            for item in items.iter().filter(|_| !SOMETIMES_EMPTY.contains(&path)) {
                add(&format!("{path}[]"), item, listing);
            }
            "array"
        }
        Value::Object(members) => {
            let is_map = MAPS.iter().any(|map| path.ends_with(&format!(".{map}")));
            for (key, member) in members {
                let path = format!("{path}.{}", if is_map { "*" } else { key });
                add(&path, member, listing);
                listing.insert(path);
            }
            "object"
        }
    };
    listing.insert(format!("{}: {kind}", path.trim_end()));
}
