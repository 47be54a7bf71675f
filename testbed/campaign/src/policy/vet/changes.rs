//! The settings that matter to a disk-bound server, and the lines that apply each.

use agent::spec::FileSystem;
use machines::TargetSettings;
use trial::Facts;
use trial::environment::{GUEST_FILE_SYSTEM, Setting};

/// The usual default, and a size that takes most of a web server's files in one read.
const READ_AHEADS_KIB: [&str; 2] = ["128", "1024"];
/// These are in blocks: the defaults of releases 8 and 9.
const FREEBSD_READ_AHEADS: [&str; 2] = ["8", "64"];
/// The keys that [`Effect::Server`] changes.
pub(super) const SERVER_KEYS: [&str; 2] = ["send", "open_files"];
const USUAL_BOOST: &str = "15000";

#[derive(Clone, Debug)]
pub(super) struct Change {
    pub(super) name: String,
    pub(super) effect: Effect,
    /// What applies it on a real machine.
    pub(super) line: String,
}

#[derive(Clone, Debug)]
pub(super) enum Effect {
    Kernel(Setting, &'static str),
    FileSystem(FileSystem),
    /// A key of the server, and its value.
    Server(&'static str, &'static str),
}

impl Effect {
    pub(super) fn apply_to(&self, target: &mut TargetSettings) {
        match *self {
            Self::Kernel(setting, value) => {
                target.set.get_or_insert_default().0.insert(setting.path.into(), value.into());
            }
            Self::FileSystem(kind) => target.filesystem = Some(kind),
            Self::Server(..) => {}
        }
    }

    /// Whether both are values of one setting.
    pub(super) fn rivals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Kernel(one, _), Self::Kernel(other, _)) => one == other,
            (Self::Server(one, _), Self::Server(other, _)) => one == other,
            _ => false,
        }
    }
}

/// Each change from the system that has this environment, the likeliest first.
pub(super) fn all(environment: &Facts, is_own_server: bool) -> Vec<Change> {
    let is_boosted =
        Setting::WATERMARK_BOOST.value_in(environment).is_some_and(|boost| boost != "0");
    let values = [(Setting::MULTI_GEN_LRU, "n"), (Setting::MULTI_GEN_LRU, "y")]
        .into_iter()
        .chain(READ_AHEADS_KIB.map(|kib| (Setting::READ_AHEAD, kib)))
        .chain(FREEBSD_READ_AHEADS.map(|blocks| (Setting::FREEBSD_READ_AHEAD, blocks)))
        .chain([(Setting::WATERMARK_BOOST, if is_boosted { "0" } else { USUAL_BOOST })]);
    let is_new = |&(setting, value): &(Setting, &str)| {
        setting.value_in(environment).is_some_and(|now| now != value)
    };
    let of_kernel = values.filter(is_new).map(|(setting, value)| Change {
        name: format!("{} {}", setting.name.trim_start_matches("the "), setting.shown(value)),
        line: setting.command(value),
        effect: Effect::Kernel(setting, value),
    });
    let of_server = [
        ("send", "read-write", "sending with read and write", "# In nginx: sendfile off;"),
        (
            "send",
            "mmap",
            "sending from mappings",
            "# In Apache: EnableSendfile off, and EnableMMAP on",
        ),
        ("open_files", "0", "no descriptor cache", "# In nginx: open_file_cache off;"),
    ];
    let of_server =
        of_server.into_iter().filter(|_| is_own_server).map(|(key, value, name, line)| Change {
            name: name.into(),
            effect: Effect::Server(key, value),
            line: line.into(),
        });
    let other_file_system = match environment.get(GUEST_FILE_SYSTEM).map(|name| name.parse()) {
        Some(Ok(FileSystem::Ufs)) => Some(FileSystem::Zfs),
        Some(Ok(FileSystem::Zfs)) => Some(FileSystem::Ufs),
        _ => None,
    };
    let of_file_system = other_file_system.map(|kind| Change {
        name: format!("files on {}", kind.to_string().to_uppercase()),
        effect: Effect::FileSystem(kind),
        line: format!("# Move the files to {}", kind.to_string().to_uppercase()),
    });
    of_kernel.chain(of_file_system).chain(of_server).collect()
}
