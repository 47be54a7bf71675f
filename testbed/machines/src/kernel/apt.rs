//! `apt:PACKAGE`: downloads a kernel's packages from the system's sources, and installs nothing.

use std::path::PathBuf;

use agent::process::tool;
use trial::{Error, Result};

use super::deb::{Part, field};
use crate::artifacts::Artifacts;

/// The package itself, or with a `*` in it, all that apt knows like it.
pub(super) fn matching(package: &str) -> Result<Vec<String>> {
    check_name(&package.replace('*', "x"))?;
    let (Some((prefix, _)), Ok(pattern)) = (package.split_once('*'), glob::Pattern::new(package))
    else {
        return check_name(package).map(|()| vec![package.to_owned()]);
    };
    let mut command = tool::command("apt-cache", "apt")?;
    command.args(["pkgnames", prefix]);
    let known = tool::run(command, &agent::NEVER)?;
    let found: Vec<String> = known
        .lines()
        .filter(|name| pattern.matches(name) && Part::of(name).is_some())
        .map(Into::into)
        .collect();
    if found.is_empty() {
        return Err(Error::input(format!(
            "apt knows no kernel like {package}; check the name, and run `apt-get update`"
        )));
    }
    Ok(found)
}

fn check_name(package: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "+-.=~:/".contains(c);
    if package.starts_with(|c: char| c.is_ascii_alphanumeric()) && package.chars().all(allowed) {
        return Ok(());
    }
    Err(Error::input(format!(
        "{package:?} is not a package name; write it like apt:linux-image-cloud-amd64"
    )))
}

/// The package and the parts of a kernel that it depends on, which for a metapackage is all of it.
pub(super) fn download(package: &str, artifacts: &Artifacts) -> Result<Vec<PathBuf>> {
    check_name(package)?;
    let folder = artifacts.root.join("downloads");
    let _lock = artifacts.lock(&folder)?;
    let apt = |program: &str, arguments: &[&str]| {
        let mut command = tool::command(program, "apt")?;
        command.args(["-o", "APT::Cmd::Pattern-Only=true"]).args(arguments).current_dir(&folder);
        if let Some(configuration) = std::env::var_os("APT_CONFIG") {
            command.env("APT_CONFIG", std::path::absolute(configuration)?);
        }
        Ok(command)
    };
    let (mut wanted, mut debs) = (vec![package.to_owned()], Vec::new());
    while let Some(package) = wanted.pop() {
        let show = apt("apt-cache", &["show", "--no-all-versions", &package]);
        let control = show.and_then(|command| {
            tool::run(command, artifacts.stop)
                .or_else(|_| agent::wait::check_stop(artifacts.stop).map(|()| String::new()))
        })?;
        let [Some(name), Some(version), Some(architecture)] =
            ["Package", "Version", "Architecture"].map(|key| field(&control, key))
        else {
            // Debian withdraws this part early, and a kernel boots without it.
            if !debs.is_empty() && package.starts_with("linux-base-") {
                continue;
            }
            return Err(Error::input(format!(
                "apt knows no package {package}; check the name, and run `apt-get update`"
            )));
        };
        let deb = folder.join(format!("{name}_{}_{architecture}.deb", version.replace(':', "%3a")));
        if !debs.contains(&deb) {
            // apt checks a file that is already there, and fetches it again only if it is wrong.
            tool::run(
                apt("apt-get", &["download", &format!("{name}={version}")])?,
                artifacts.stop,
            )?;
            wanted.extend(kernel_parts(field(&control, "Depends").unwrap_or_default()));
            debs.push(deb);
        }
    }
    Ok(debs)
}

/// As `name` or `name=version`.
fn kernel_parts(depends: &str) -> Vec<String> {
    let part = |choices: &str| {
        let mut words = choices.split('|').next()?.split_whitespace();
        let name = words.next().filter(|name| Part::of(name).is_some())?;
        Some(match (words.next(), words.next()) {
            (Some("(="), Some(version)) => format!("{name}={}", version.trim_end_matches(')')),
            _ => name.to_owned(),
        })
    };
    depends.split(',').filter_map(part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_parts_of_a_kernel_are_followed() {
        let depends = "dracut | initramfs-tools (>= 0.120), linux-base (>= 4.17~), \
                       linux-base-7.3.4-amd64 (= 7.3.4-1~bpo13+1), linux-modules-7.3.4-amd64";
        assert_eq!(
            kernel_parts(depends),
            ["linux-base-7.3.4-amd64=7.3.4-1~bpo13+1", "linux-modules-7.3.4-amd64"]
        );
        assert!(check_name("-o=x").is_err() && check_name("linux-image-*").is_err());
    }
}
