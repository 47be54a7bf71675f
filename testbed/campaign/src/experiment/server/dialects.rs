//! The directives by which a configuration's own files are found without running its server.

use agent::spec::server::Preset;
use agent::spec::server::text::{DIRECTIVE_START, regex};

/// What a directive does with the path that follows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Use {
    /// The folder that relative paths start from.
    Root,
    /// More configuration. It may be a pattern or a folder.
    Includes,
    Reads,
    Loads,
    Logs,
    Caches,
}

pub(super) struct Dialect {
    /// What only this server's configurations have.
    mark: &'static str,
    /// Regular expressions, each for all that comes before a path.
    pub(super) directives: &'static [(Use, &'static str)],
    /// Where distributions have what a relative path names, if it is not beside the configuration.
    pub(super) usual_places: &'static [&'static str],
    /// Folders that the program uses unless it is told otherwise.
    pub(super) usual_folders: &'static [&'static str],
}

const NGINX: Dialect = Dialect {
    mark: r"(?:events|http)\s*\{",
    directives: &[
        (Use::Includes, r"include\s+"),
        (
            Use::Reads,
            r"(?:\w*ssl_(?:\w*certificate(?:_key)?|dhparam|crl|\w+_file|session_ticket_key)|auth_basic_user_file)\s+",
        ),
        (Use::Loads, r"load_module\s+"),
        (Use::Logs, r"(?:access_log|error_log)\s+"),
        (Use::Caches, r"\w+_cache_path\s+"),
    ],
    usual_places: &["/etc/nginx", "/usr/share/nginx"],
    usual_folders: &[
        "logs",
        "/run",
        "/var/run",
        "/var/lib/nginx",
        "/var/log/nginx",
        "/var/tmp/nginx",
    ],
};

const LIGHTTPD: Dialect = Dialect {
    mark: r"(?:server|var)\.[\w.-]+\s*[+:]?=",
    directives: &[
        (Use::Includes, r"include\s+"),
        (
            Use::Reads,
            r"(?:ssl\.(?:pemfile|privkey|ca-file|dh-file)|auth\.backend\.\w+\.userfile)\s*:?=\s*",
        ),
        (Use::Logs, r"(?:server\.errorlog|server\.breakagelog|accesslog\.filename)\s*:?=\s*"),
    ],
    usual_places: &["/etc/lighttpd"],
    usual_folders: &["/run", "/var/run"],
};

const APACHE: Dialect = Dialect {
    mark: r"(?:ServerRoot\s|LoadModule\s|DocumentRoot\s|Listen\s|<Directory\s)",
    directives: &[
        (Use::Root, r"(?i:ServerRoot)\s+"),
        (Use::Includes, r"(?i:Include(?:Optional)?)\s+"),
        (Use::Reads, r"(?i:SSL\w*Certificate\w*File|TypesConfig|MimeMagicFile|AuthUserFile)\s+"),
        (Use::Loads, r"(?i:LoadModule\s+\w+|LoadFile)\s+"),
        (Use::Logs, r"(?i:ErrorLog|CustomLog|TransferLog)\s+"),
        (Use::Caches, r"(?i:CacheRoot)\s+"),
    ],
    usual_places: &["/etc/apache2", "/usr/lib/apache2", "/etc/httpd"],
    usual_folders: &["logs", "/var/log/apache2", "/var/run/apache2", "/run/httpd"],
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

/// The server that a configuration is for, if just one would have such directives.
pub(crate) fn server_of(code: &str) -> Option<Preset> {
    let fits = |&preset: &Preset| {
        regex(&[DIRECTIVE_START, Dialect::of(preset).mark].concat()).is_match(code)
    };
    let fitting =
        Vec::from_iter([Preset::Nginx, Preset::Lighttpd, Preset::Apache].into_iter().filter(fits));
    fitting.first().copied().filter(|_| fitting.len() == 1)
}
