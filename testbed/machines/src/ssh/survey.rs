//! What a machine says about itself, with nothing but `sh` and `sysctl`.

use agent::Stop;
use agent::spec::OWN_MEMORY_SHARE;
use trial::units::{Size, rounded_size};
use trial::{Error, Facts, Result, environment};

use super::link::Link;

/// A login may print more, so each line is marked.
const SCRIPT: &str = r#"say() { echo "coldserve $1=$2"; }; say home "$PWD"; say user "$USER";
if [ -r /proc/meminfo ]; then
    for n in ostype osrelease version hostname arch random/boot_id; do
        [ -r /proc/sys/kernel/$n ] && read -r v </proc/sys/kernel/$n && say ${n#*/} "$v"; done;
    read -r n v u </proc/meminfo; say kib $v; read -r v </proc/cmdline; say arguments "$v";
    say arch "$(uname -m 2>/dev/null)";
else
    for n in ostype osrelease version hostname; do say $n "$(sysctl -n kern.$n)"; done;
    say boot_id "$(sysctl -n kern.boottime)"; say arch "$(sysctl -n hw.machine_arch)";
    say bytes "$(sysctl -n hw.physmem)";
fi"#;

#[derive(Clone, Debug)]
pub(crate) struct Survey(Facts);

impl Survey {
    pub(crate) fn take(link: &Link, stop: Stop) -> Result<Self> {
        let output = link.run(&SCRIPT.replace('\n', " "), stop)?;
        let pairs =
            output.lines().filter_map(|line| line.strip_prefix("coldserve ")?.split_once('='));
        let survey = Self(
            pairs
                .filter(|(_, value)| !value.is_empty())
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        );
        if !["Linux", "FreeBSD"].contains(&survey.get("ostype")) {
            return Err(Error::environment(format!(
                "{} runs neither Linux nor FreeBSD",
                link.name
            )));
        }
        Ok(survey)
    }

    pub(crate) fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    pub(crate) fn is_linux(&self) -> bool {
        self.get("ostype") == "Linux"
    }

    pub(crate) fn runs_our_program(&self) -> bool {
        let arch = if self.get("arch") == "amd64" { "x86_64" } else { self.get("arch") };
        self.get("ostype").eq_ignore_ascii_case(std::env::consts::OS)
            && arch == std::env::consts::ARCH
    }

    /// The agent that `coldserve freebsd-agent` builds needs FreeBSD 14.
    pub(crate) fn check_runs_an_agent(&self) -> Result<()> {
        let release = self.get("osrelease");
        let major = release.split('.').next().and_then(|major| major.parse::<u32>().ok());
        if self.is_linux() || self.runs_our_program() || major.is_none_or(|major| major >= 14) {
            return Ok(());
        }
        Err(Error::input(format!(
            "coldserve's own servers and probes need FreeBSD 14, and this is {release}; use an outside \
             server (for vet, --server nginx; on a remote target, with `agent = false`), or on 12 and \
             13 name as `agent` a coldserve that was built there"
        )))
    }

    pub(crate) fn memory_bytes(&self) -> u64 {
        self.get("bytes").parse().or(self.get("kib").parse().map(|kib: u64| kib << 10)).unwrap_or(0)
    }

    /// Whether the machine's own memory is the limit. If it has more, something must make it less.
    pub(crate) fn has_just(&self, asked: Size) -> Result<bool> {
        match self.memory_bytes() as f64 / asked.0 as f64 {
            share if share < *OWN_MEMORY_SHARE.start() => Err(Error::environment(format!(
                "{} has {} of memory, far less than {asked}; correct `memory`",
                self.get("hostname"),
                rounded_size(self.memory_bytes())
            ))),
            share => Ok(OWN_MEMORY_SHARE.contains(&share)),
        }
    }

    pub(crate) fn environment(&self) -> Facts {
        let copied = [
            (environment::MACHINE, "hostname"),
            ("kernel.name", "ostype"),
            ("kernel.release", "osrelease"),
            ("kernel.build", "version"),
            ("kernel.command_line", "arguments"),
        ];
        let others = [
            ("memory.total", rounded_size(self.memory_bytes())),
            ("coldserve.version", env!("CARGO_PKG_VERSION").into()),
        ];
        let all =
            copied.map(|(key, name)| (key, self.get(name).to_owned())).into_iter().chain(others);
        all.map(|(key, value)| (key.to_owned(), value)).collect()
    }
}
