//! Each of the testbed's modules may use only those before it, so there can be no cycle.

use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};

const LAYERS: [&str; 11] = [
    "spec",
    "wait",
    "sys",
    "process",
    "agent",
    "guest",
    "target",
    "bench",
    "experiment",
    "campaign",
    "doctor",
];

/// The names that `code` takes from the crate's root, where `depth` modules lie between the two.
fn taken_from_root(code: TokenStream, depth: usize) -> Vec<String> {
    let is_colon =
        |token: &TokenTree| matches!(token, TokenTree::Punct(mark) if mark.as_char() == ':');
    let tokens: Vec<_> = code.into_iter().collect();
    let (mut names, mut supers) = (Vec::new(), 0);
    for (index, token) in tokens.iter().enumerate().filter(|(_, token)| !is_colon(token)) {
        let word = token.to_string();
        supers = if word == "super" { supers + 1 } else { 0 };
        if let TokenTree::Group(group) = token {
            let is_module = index >= 2 && tokens[index - 2].to_string() == "mod";
            names.extend(taken_from_root(group.stream(), depth + usize::from(is_module)));
        } else if (word == "crate" || supers == depth)
            && tokens.get(index + 1).is_some_and(is_colon)
        {
            names.extend(first_segments(&tokens[index + 3]));
        }
    }
    names
}

/// Gives `a` for `a`, and `a` and `c` for `{a::b, c}`.
fn first_segments(token: &TokenTree) -> Vec<String> {
    let TokenTree::Group(group) = token else { return vec![token.to_string()] };
    let words: Vec<_> = group.stream().into_iter().map(|token| token.to_string()).collect();
    words.split(|word| word == ",").filter_map(|path| path.first().cloned()).collect()
}

/// What the file at `path` under `src` uses against the direction of the layers. An item that
/// the root exports again counts too, since it hides the layer that it comes from.
fn breaches(path: &Path, code: &str) -> Vec<String> {
    let module = path.with_extension("");
    let steps: Vec<_> = module.iter().filter(|&step| step != "mod").collect();
    let own = LAYERS.iter().position(|layer| steps[0] == *layer);
    let allowed = &LAYERS[..=own.unwrap_or_else(|| panic!("{} is in no layer", path.display()))];
    let mut names = taken_from_root(code.parse().unwrap(), steps.len());
    names.retain(|name| !allowed.contains(&name.as_str()));
    names
}

#[test]
fn no_module_uses_a_later_layer() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files = 0;
    for entry in walkdir::WalkDir::new(&source) {
        let file = entry.unwrap().into_path();
        let path = file.strip_prefix(&source).unwrap();
        if path.extension().is_some_and(|ending| ending == "rs") && path != Path::new("lib.rs") {
            let used = breaches(path, &std::fs::read_to_string(&file).unwrap());
            assert!(used.is_empty(), "{} uses {used:?}", path.display());
            files += 1;
        }
    }
    assert!(files > LAYERS.len());
}

#[test]
fn a_breach_is_seen_however_it_is_written() {
    for (path, code, breach) in [
        ("sys/mod.rs", "use crate::agent::Agent;", Some("agent")),
        ("sys/mod.rs", "use crate::{spec::{Disk, Place}, guest};", Some("guest")),
        ("sys/mod.rs", "use super::target;", Some("target")),
        ("sys/a/b.rs", "fn f() { super::super::super::bench::g() }", Some("bench")),
        ("bench/a.rs", "use crate::Experiment;", Some("Experiment")),
        ("sys/a.rs", "pub(crate) use super::target; // crate::agent", None),
        ("wait.rs", "mod tests { use super::*; use crate::spec; }", None),
    ] {
        assert_eq!(breaches(Path::new(path), code), breach.as_slice(), "{code}");
    }
}
