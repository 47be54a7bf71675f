//! A preset's program, with a user's own configuration.

use std::path::Path;

use super::text::{DIRECTIVE_START, regex};
use super::{Kit, Launch, Preset, Surroundings};
use crate::spec::SHELL;

/// What Debian's apache2ctl does before it starts the server.
const WITH_ENVVARS: &str = r#"APACHE_CONFDIR=${0%/*}; . "$0"; for folder in "$APACHE_RUN_DIR" "$APACHE_LOCK_DIR"; do [ -d "${folder:-/}" ] || mkdir -p "$folder"; done; exec "$@""#;

impl Preset {
    /// Apache's variables, beside a configuration in Debian's layout.
    pub const ENVVARS: &str = "envvars";

    /// Has `launch` run the configuration of that name in the foreground, whatever that says.
    /// `is_self_contained` tells whether its relative paths are in its home.
    pub(super) fn run_configuration(
        self,
        (program, name): (&str, &str),
        (kit, is_self_contained): (&Kit, bool),
        surroundings: &Surroundings,
        mut launch: Launch,
    ) -> Launch {
        let (home, code) = (format!("{}/", surroundings.home), kit.code());
        let file = format!("{home}{name}");
        let has =
            |directive| regex(&format!(r"{DIRECTIVE_START}(?i:{directive})\s")).is_match(&code);
        // Without a sandbox, the usual file of the process id may be the system's own server's.
        let pid = (!surroundings.is_private && !has("pid|PidFile"))
            .then(|| format!("{home}{}/server.pid", Launch::OWN));
        let mut options = Vec::new();
        let (foreground, test): (&[&str], _) = match self {
            Self::Nginx => {
                options.extend(["-c".into(), file]);
                options
                    .extend(is_self_contained.then(|| ["-p".into(), home]).into_iter().flatten());
                let user = surroundings.roots_group.filter(|_| !has("user"));
                let directives = [
                    pid.map(|pid| format!("pid {pid};")),
                    user.map(|group| format!("user root {group};")),
                ];
                options.extend(["-g".into(), directives.into_iter().flatten().collect()]);
                // `daemon off` would clash with a configuration's own `daemon`. But nginx also stays in
                // the foreground when this variable lists the sockets that it inherits, even if there are none.
                launch.environment.push(("NGINX", ""));
                (&[], "-tq")
            }
            Self::Lighttpd => {
                options.extend(["-f".into(), file]);
                (&["-D"], "-tt")
            }
            Self::Apache => {
                if kit.tree.files.contains_key(Path::new(Self::ENVVARS)) {
                    let envvars = format!("{home}{}", Self::ENVVARS);
                    launch.wrapper = vec![SHELL.into(), "-c".into(), WITH_ENVVARS.into(), envvars];
                }
                options.extend(["-d".into(), home, "-f".into(), file]);
                options.extend(
                    pid.into_iter().flat_map(|pid| ["-c".into(), format!("PidFile {pid}")]),
                );
                (&["-DFOREGROUND"], "-t")
            }
        };
        let before = |words: &[&str]| {
            Vec::from_iter(words.iter().map(|&word| word.into()).chain(options.clone()))
        };
        Launch {
            words: before(&[&[program], foreground].concat()),
            runs_at_home: true,
            shares_its_home: has("user|server.username"),
            version: Some(vec!["-v".into()]),
            test: Some(before(&[test])),
            ..launch
        }
    }
}
