//! No module of these crates uses, by any path, a module that uses it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::read_to_string;
use std::path::Path;

use regex_lite::Regex;

/// For each top-level module, the others that it names: directly, or by an item that the root exports.
fn uses_in(source: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let [path, word, export] =
        [r"((?:crate::|(?:super::)+))(\{[^;]*|\w+)", r"(?:^|[{,]\s*)(\w+)", r"use (\w+)::([^;]*);"]
            .map(|pattern| Regex::new(pattern).unwrap());
    let names =
        |list: &str| Vec::from_iter(word.captures_iter(list).map(|found| found[1].to_owned()));
    let root = read_to_string(source.join("lib.rs")).unwrap();
    let exports = export.captures_iter(&root);
    let homes = exports.flat_map(|found| {
        names(&found[2]).into_iter().map(move |item| (item, found[1].to_owned()))
    });
    let (homes, mut uses) = (BTreeMap::from_iter(homes), BTreeMap::<_, BTreeSet<_>>::new());
    for file in walkdir::WalkDir::new(source).into_iter().map(|entry| entry.unwrap().into_path()) {
        let module = file.strip_prefix(source).unwrap().with_extension("");
        let steps = Vec::from_iter(
            module.iter().filter_map(|step| step.to_str()).filter(|&step| step != "mod"),
        );
        if file.extension().is_some_and(|ending| ending == "rs") && steps != ["lib"] {
            let text = read_to_string(&file).unwrap();
            let lines = text.lines().take_while(|&line| line != "mod tests {");
            let code: String = lines.filter(|line| !line.trim().starts_with("//")).collect();
            let from_root = path.captures_iter(&code).filter(|found| {
                &found[1] == "crate::" || found[1] == "super::".repeat(steps.len())
            });
            let used = from_root
                .flat_map(|found| names(&found[2]))
                .map(|name| homes.get(&name).cloned().unwrap_or(name));
            uses.entry(steps[0].to_owned())
                .or_default()
                .extend(used.filter(|used| used != steps[0]));
        }
    }
    uses
}

/// The modules that are in a cycle, or use one.
fn tangled(mut uses: BTreeMap<String, BTreeSet<String>>) -> Vec<String> {
    while let Some(leaf) =
        uses.keys().find(|&one| uses[one].iter().all(|used| !uses.contains_key(used))).cloned()
    {
        uses.remove(&leaf);
    }
    uses.into_keys().collect()
}

#[test]
fn modules_form_no_cycle() {
    for name in ["fileset", "loadgen", "testbed/agent", "testbed/machines", "testbed/campaign"] {
        let mut uses = uses_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join(name).join("src"));
        assert_eq!(tangled(uses.clone()), [""; 0], "{name}: {uses:#?}");
        // One import the other way must show.
        let edges = uses
            .iter()
            .flat_map(|(user, all)| all.iter().map(move |used| (user.clone(), used.clone())));
        let (user, used) =
            Vec::from_iter(edges).into_iter().find(|(_, used)| uses.contains_key(used)).unwrap();
        uses.get_mut(&used).unwrap().insert(user);
        assert!(tangled(uses).contains(&used));
    }
}
