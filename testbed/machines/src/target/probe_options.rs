//! From a target's table back to the options of `coldserve probe cache`, for a finding's command.

use std::path::Path;

use trial::units::Size;

use super::TargetSettings;
use crate::kernel::Source;

/// The cache that `coldserve probe cache` gives a target.
pub const USUAL_CACHE: Size = Size(48 << 20);
/// These keys change nothing that a probe counts. A disk is throttled only under web load.
const INDIFFERENT_KEYS: [&str; 5] = ["kind", "label", "disk", "pressure", "boot_timeout"];

pub(super) fn of_local(settings: &TargetSettings) -> Option<Vec<String>> {
    options(settings, &["memory"], settings.memory?, Vec::new())
}

/// `modules` is where the table's folder of modules was found.
pub(super) fn of_guest(
    source: &Source,
    modules: Option<&Path>,
    settings: &TargetSettings,
) -> Option<Vec<String>> {
    if let Source::Git(_) = source {
        return None;
    }
    let flags = [
        ("--kernel", Some(source.argument())),
        ("--modules", modules.map(|folder| folder.display().to_string())),
        ("--filesystem", settings.filesystem.map(|file_system| file_system.to_string())),
        ("--append", settings.append.as_deref().map(trial::redact::boot_arguments)),
    ];
    with_tunables(settings, &["kernel", "modules", "filesystem", "append", "set", "cache"], flags)
}

pub(super) fn of_image(image: &Path, settings: &TargetSettings) -> Option<Vec<String>> {
    let flags = [
        ("--image", Some(image.display().to_string())),
        ("--filesystem", settings.filesystem.map(|file_system| file_system.to_string())),
    ];
    with_tunables(settings, &["image", "filesystem", "set", "cache"], flags)
}

fn with_tunables(
    settings: &TargetSettings,
    covered: &[&str],
    flags: impl IntoIterator<Item = (&'static str, Option<String>)>,
) -> Option<Vec<String>> {
    let counts = settings.counts_instructions().then(|| "--count".to_owned());
    let tunables = settings.set.iter().flat_map(|tunables| &tunables.0);
    let flags = (flags.into_iter().filter_map(|(flag, value)| Some((flag, value?))))
        .chain(tunables.map(|(path, value)| ("--set", format!("{path}={value}"))));
    let options =
        options(settings, &[covered, &["clock"]].concat(), settings.cache?, flags.collect())?;
    Some(options.into_iter().chain(counts).collect())
}

/// Gives `None` if the table has a key besides `covered`, so that a later key is never dropped in silence.
fn options(
    settings: &TargetSettings,
    covered: &[&str],
    cache: Size,
    mut flags: Vec<(&str, String)>,
) -> Option<Vec<String>> {
    let table = serde_json::to_value(settings).ok()?;
    let mut given = table.as_object()?.iter().filter(|(_, value)| !value.is_null());
    if cache != USUAL_CACHE {
        flags.push(("--cache", cache.to_string()));
    }
    given
        .all(|(key, _)| covered.contains(&&**key) || INDIFFERENT_KEYS.contains(&&**key))
        .then(|| flags.into_iter().flat_map(|(flag, value)| [flag.to_owned(), value]).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_has_every_setting_or_there_is_none() {
        let options = |keys: &str| {
            let settings: TargetSettings =
                toml::from_str(&format!("kind = 'vm'\nlabel = 'a'\n{keys}")).unwrap();
            Some(
                of_guest(&Source::Apt("k".into()), settings.modules.as_deref(), &settings)?
                    .join(" "),
            )
        };
        assert_eq!(
            options("cache = '32M'\nfilesystem = 'xfs'\nmodules = 'm'\nset.vm.swappiness = 1")
                .unwrap(),
            "--kernel apt:k --modules m --filesystem xfs --set /proc/sys/vm/swappiness=1 --cache 32MiB"
        );
        assert_eq!(options("cache = '48M'\ncpus = 2"), None);
        assert_eq!(options("memory = '200M'"), None);
    }
}
