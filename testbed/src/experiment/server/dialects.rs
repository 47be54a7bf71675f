//! Which directives of each server's configuration name files.

use crate::spec::server::Preset;

/// What a directive does with the path that follows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Use {
    /// More configuration. It may be a pattern or a folder.
    Includes,
    Reads,
    Loads,
    Writes,
    WritesIn,
    /// A folder of temporary files, which the server takes for its own.
    Buffers,
    Caches,
}

pub(super) struct Dialect {
    /// Regular expressions, each for all that comes before a path.
    pub(super) directives: &'static [(Use, &'static str)],
    /// Whole directives that would take the server out of a trial's hands, or away from its files.
    pub(super) dropped: Option<&'static str>,
    /// Where distributions have what a relative path names, if it is not beside the configuration.
    pub(super) usual_places: &'static [&'static str],
    /// Folders that the program uses unless it is told otherwise.
    pub(super) usual_folders: &'static [&'static str],
    /// For a server that loads modules by name: their folders, and those that it loads unasked.
    pub(super) named_modules: Option<(&'static [&'static str], &'static [&'static str])>,
}

const NGINX: Dialect = Dialect {
    directives: &[
        (Use::Includes, r"include\s+"),
        (
            Use::Reads,
            r"(?:\w*ssl_(?:\w*certificate(?:_key)?|dhparam|crl|\w+_file|session_ticket_key)|auth_basic_user_file)\s+",
        ),
        (Use::Loads, r"load_module\s+"),
        (Use::Writes, r"(?:access_log|error_log|lock_file)\s+"),
        (Use::Buffers, r"\w+_temp_path\s+"),
        (Use::Caches, r"\w+_cache_path\s+"),
    ],
    dropped: Some(r"(?:daemon|pid|user)\s(?:[^;{}]|\{\w+\})*;"),
    usual_places: &["/etc/nginx", "/usr/share/nginx"],
    usual_folders: &[
        "logs",
        "/run",
        "/var/run",
        "/var/lib/nginx",
        "/var/log/nginx",
        "/var/tmp/nginx",
    ],
    named_modules: None,
};

const LIGHTTPD: Dialect = Dialect {
    directives: &[
        (Use::Includes, r"include\s+"),
        (
            Use::Reads,
            r"(?:ssl\.(?:pemfile|privkey|ca-file|dh-file)|auth\.backend\.\w+\.userfile)\s*:?=\s*",
        ),
        (Use::Writes, r"(?:server\.errorlog|server\.breakagelog|accesslog\.filename)\s*:?=\s*"),
        (Use::WritesIn, r"(?:server\.upload-dirs|deflate\.cache-dir)\s*:?=\s*\(?\s*"),
    ],
    dropped: Some(r"server\.(?:pid-file|username|groupname)\s*:?=[^\n]*"),
    usual_places: &["/etc/lighttpd"],
    usual_folders: &["/var/tmp"],
    named_modules: Some((
        &["/usr/lib/lighttpd", "/usr/lib64/lighttpd"],
        &["mod_indexfile", "mod_dirlisting", "mod_staticfile"],
    )),
};

const APACHE: Dialect = Dialect {
    directives: &[
        (Use::Includes, r"(?i:Include(?:Optional)?)\s+"),
        (Use::Reads, r"(?i:SSL\w*Certificate\w*File|TypesConfig|MimeMagicFile|AuthUserFile)\s+"),
        (Use::Loads, r"(?i:LoadModule\s+\w+|LoadFile)\s+"),
        (Use::Writes, r"(?i:ErrorLog|CustomLog|TransferLog)\s+"),
        (Use::WritesIn, r"(?i:DefaultRuntimeDir|CacheRoot)\s+"),
    ],
    dropped: None,
    usual_places: &["/etc/apache2", "/usr/lib/apache2", "/etc/httpd"],
    usual_folders: &["logs", "/etc/apache2", "/var/log/apache2", "/var/run/apache2", "/run/httpd"],
    named_modules: None,
};

impl Dialect {
    pub(super) fn of(preset: Preset) -> &'static Self {
        match preset {
            Preset::Nginx => &NGINX,
            Preset::Lighttpd => &LIGHTTPD,
            Preset::Apache => &APACHE,
        }
    }
}
