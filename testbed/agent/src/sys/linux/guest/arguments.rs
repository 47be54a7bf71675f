//! The kernel's boot arguments: those for modules, and those that nothing took.

use std::path::Path;

use crate::sys::linux::read;

/// The first two are the kernel's own, and the others are read before it lists the unknown ones.
const EXPECTED: [&str; 6] = ["HOME", "TERM", "nokaslr", "pti", "nopti", "spectre_v2"];
/// These have a dot, and are no module's parameters.
const EARLY: [&str; 7] = [
    "iommu.passthrough",
    "iommu.strict",
    "iommu.forcedac",
    "printk.devkmsg",
    "proc_mem.force_override",
    "random.trust_bootloader",
    "random.trust_cpu",
];

fn name_of(word: &str) -> &str {
    word.split('=').next().unwrap_or(word)
}

/// Each as its module, with `_` for `-`, and the rest.
fn dotted(line: &str) -> impl Iterator<Item = (String, &str)> {
    let words = line.split_whitespace().take_while(|&word| word != "--");
    let own = words.filter(|word| name_of(word).contains('.') && !EARLY.contains(&name_of(word)));
    own.filter_map(|word| word.split_once('.'))
        .map(|(module, rest)| (module.replace('-', "_"), rest))
}

/// What modprobe would pass to this module, since the kernel leaves that to whoever loads it.
pub(super) fn of_module(module: &str) -> String {
    let line = read("/proc/cmdline").unwrap_or_default();
    let own = dotted(&line).filter(|(name, _)| *name == module.replace('-', "_"));
    Vec::from_iter(own.map(|(_, parameter)| parameter)).join(" ")
}

/// The kernel gives plain arguments that it doesn't know to the first process, and drops dotted ones in silence.
pub(super) fn unknown(first_process: &str) -> Vec<String> {
    let [variables, line] =
        ["/proc/1/environ", "/proc/cmdline"].map(|path| read(path).unwrap_or_default());
    let plain = first_process.split('\0').skip(1).chain(variables.split('\0'));
    let plain = plain.filter(|word| !word.is_empty() && !EXPECTED.contains(&name_of(word)));
    let is_taken = |module: &str, name: &str| match module {
        "sysctl" => Path::new("/proc/sys").join(name.replace('.', "/")).exists(),
        _ => [name.into(), name.replace('-', "_")].iter().any(|name: &String| {
            Path::new(&format!("/sys/module/{module}/parameters/{name}")).exists()
        }),
    };
    let lost = dotted(&line).filter(|(module, rest)| !is_taken(module, name_of(rest)));
    plain.map(String::from).chain(lost.map(|(module, rest)| format!("{module}.{rest}"))).collect()
}
