//! A preset's program, with a user's own configuration.

use super::{Launch, Preset, Site};

impl Preset {
    /// Has `launch` run the configuration of that name. Whatever that says, the server stays in the
    /// foreground, and keeps away from the process id of the system's own.
    pub(super) fn run_configuration(
        self,
        program: &str,
        name: &str,
        site: &Site,
        launch: Launch,
    ) -> Launch {
        let (home, file) = (format!("{}/", site.home), format!("{}/{name}", site.home));
        let pid = format!("{home}{}/server.pid", Launch::OWN);
        let user = site.roots_group.map_or(String::new(), |group| format!(" user root {group};"));
        let (nginx, apache) = (format!("daemon off; pid {pid};{user}"), format!("PidFile {pid}"));
        let (options, foreground, test): (&[&str], &[&str], &[&str]) = match self {
            Self::Nginx => (&["-p", &home, "-c", &file, "-g", &nginx], &[], &["-tq"]),
            Self::Lighttpd => (&["-f", &file], &["-D"], &["-tt"]),
            Self::Apache => {
                (&["-d", &home, "-f", &file, "-c", &apache], &["-DFOREGROUND"], &["-t"])
            }
        };
        let words = |parts: &[&[&str]]| parts.concat().into_iter().map(String::from).collect();
        Launch {
            words: words(&[&[program], foreground, options]),
            runs_at_home: true,
            shares_its_home: self == Self::Apache,
            version: Some(vec!["-v".into()]),
            test: Some(words(&[test, options])),
            ..launch
        }
    }
}
