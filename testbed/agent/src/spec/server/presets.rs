//! The usual web servers, set up as coldserve's own are: no log, no limit on keep-alive.

use std::net::SocketAddr;
use std::path::Path;

use serde::{Deserialize, Serialize};
use server_variants::{SendMethod, Tls, Variant};
use strum::{Display, EnumString, VariantNames};
use trial::{Error, Facts, Result};

use super::{Carried, Launch, Surroundings};

const CONFIGURATION: &str = "server.conf";
const CONNECTIONS: usize = 16_000;
/// Each of Apache's processes has so many.
const APACHE_THREADS: usize = 32;
/// Each may be built in, as unixd is on Debian.
const APACHE_MODULES: [&str; 3] = ["mpm_event", "authz_core", "unixd"];
/// Debian's, Fedora's, Arch's and FreeBSD's.
const APACHE_MODULE_FOLDERS: [&str; 4] = [
    "/usr/lib/apache2/modules",
    "/usr/lib64/httpd/modules",
    "/usr/lib/httpd/modules",
    "/usr/local/libexec/apache24",
];

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub enum Preset {
    Nginx,
    Lighttpd,
    Apache,
}

impl Preset {
    pub fn program(self) -> &'static str {
        match self {
            Self::Nginx => "nginx",
            Self::Lighttpd => "lighttpd",
            Self::Apache => "apache2",
        }
    }

    pub(super) fn package(self) -> &'static str {
        if self == Self::Apache { "apache2-bin" } else { self.program() }
    }

    /// Those that it loads on this machine, for a guest to take along.
    pub(super) fn modules(self) -> Vec<String> {
        let paths = apache_modules().map(|(_, path)| path);
        paths.filter(|path| self == Self::Apache && Path::new(path).exists()).collect()
    }

    fn settings(self) -> &'static [&'static str] {
        match self {
            Self::Nginx => &["send", "workers", "backlog", "connections", "open_files", "tls"],
            Self::Lighttpd => &["send", "workers", "backlog", "connections"],
            Self::Apache => &["send", "workers", "backlog"],
        }
    }

    /// `given` names the settings that the user wrote.
    pub fn check(self, settings: &Variant, given: &[&str]) -> Result<()> {
        if let Some(name) = given.iter().find(|name| !self.settings().contains(name)) {
            return Err(Error::input(format!(
                "{name} cannot be set for `{self}`; leave it out, or write a `config`"
            )));
        }
        match settings.send {
            SendMethod::SendfileNonblocking | SendMethod::ReadWrite => settings.check(),
            SendMethod::Mmap if self == Self::Apache => settings.check(),
            send => Err(Error::input(format!(
                "`{self}` cannot send with {send}: it has no such setting"
            ))),
        }
    }

    pub(super) fn parameters(self, settings: &Variant) -> Facts {
        let mut parameters = settings.parameters();
        parameters.retain(|name, _| self.settings().contains(&name.as_str()));
        parameters.insert("arch".into(), self.to_string());
        parameters
    }

    pub(super) fn launch(
        self,
        program: &str,
        settings: &Variant,
        http2: bool,
        surroundings: &Surroundings,
        mut launch: Launch,
    ) -> Launch {
        let Surroundings { address, roots_group, .. } = *surroundings;
        let (options, configuration): (&[&str], _) = match self {
            Self::Nginx => (&["-p", "./", "-c"], nginx(settings, http2, address, roots_group)),
            Self::Lighttpd => (&["-D", "-f"], lighttpd(settings, address)),
            Self::Apache => (
                &["-DFOREGROUND", "-d", ".", "-f"],
                apache(settings, address, roots_group.is_some()),
            ),
        };
        let words = [&[program], options, &[CONFIGURATION]].concat().into_iter().map(Into::into);
        launch.tree.files.insert(CONFIGURATION.into(), Carried::new(configuration, 0o644));
        launch.links.push(("files".into(), Launch::FILES.into()));
        Launch {
            words: words.collect(),
            runs_at_home: true,
            version: Some(vec!["-v".into()]),
            ..launch
        }
    }
}

fn switch(on: bool) -> &'static str {
    if on { "on" } else { "off" }
}

/// Without TLS and HTTP/2, only directives that nginx 1.0 has too, so that one text serves old systems.
fn nginx(
    settings: &Variant,
    http2: bool,
    address: SocketAddr,
    roots_group: Option<&str>,
) -> String {
    let set = settings.parameters();
    let (workers, backlog) = (&set["workers"], &set["backlog"]);
    // Its workers would otherwise be `nobody`, who may not be let into the folder.
    let user = roots_group.map_or(String::new(), |group| format!("user root {group};"));
    let connections =
        settings.connections.unwrap_or(CONNECTIONS).div_ceil(settings.workers.unwrap_or(1)) + 1;
    let sendfile = switch(settings.send == SendMethod::SendfileNonblocking);
    let cache = if settings.open_files == Some(0) {
        "off".into()
    } else {
        format!("max={}", set["open_files"])
    };
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|of| format!("{of}_temp_path temporary;"))
        .concat();
    let protocols = [(!settings.tls.is_off(), " ssl"), (http2, " http2")];
    let protocols = String::from_iter(protocols.map(|(is_on, word)| if is_on { word } else { "" }));
    let tls = nginx_tls(settings.tls);
    format!(
        "daemon off; pid server.pid; lock_file server.lock; error_log stderr; worker_processes {workers}; {user}
events {{ worker_connections {connections}; accept_mutex off; }}
http {{
    access_log off; {temporary}
    sendfile {sendfile}; tcp_nopush {sendfile}; open_file_cache {cache};
    keepalive_requests 1000000000; keepalive_timeout 60;
    server {{ listen {address}{protocols} backlog={backlog}; root files; {tls}}}
}}
"
    )
}

fn nginx_tls(tls: Tls) -> String {
    let (certificate, key) = (Launch::CERTIFICATE, Launch::KEY);
    let usual = format!(
        "ssl_certificate {certificate}; ssl_certificate_key {key}; ssl_protocols TLSv1.2 TLSv1.3; "
    );
    match tls {
        Tls::User => usual,
        Tls::Kernel => usual + "ssl_conf_command Options KTLS; ",
        _ => String::new(),
    }
}

fn lighttpd(settings: &Variant, address: SocketAddr) -> String {
    let backlog = &settings.parameters()["backlog"];
    let workers = settings.workers.filter(|&count| count > 1).unwrap_or(0);
    let connections = settings.connections.map_or(String::new(), |cap| {
        format!("server.max-connections = {}", cap.div_ceil(workers.max(1)))
    });
    let backend = if settings.send == SendMethod::ReadWrite { "writev" } else { "sendfile" };
    let (listen, port) = (address.to_string(), address.port());
    let host = listen.rsplit_once(':').map_or("", |(host, _)| host);
    format!(
        r#"server.document-root = var.CWD + "/files"
server.bind = "{host}"
server.port = {port}
server.compat-module-load = "disable"
server.modules = ("mod_staticfile")
server.upload-dirs = (var.CWD)
server.network-backend = "{backend}"
server.listen-backlog = {backlog}
server.max-worker = {workers}
server.max-fds = {CONNECTIONS}
server.max-keep-alive-requests = 65535
server.max-keep-alive-idle = 60
mimetype.assign = ("" => "application/octet-stream")
{connections}
"#
    )
}

/// Each module, with each place where it may be.
fn apache_modules() -> impl Iterator<Item = (&'static str, String)> {
    let in_folder = |folder| APACHE_MODULES.map(|name| (name, format!("{folder}/mod_{name}.so")));
    APACHE_MODULE_FOLDERS.into_iter().flat_map(in_folder)
}

fn apache(settings: &Variant, address: SocketAddr, as_root: bool) -> String {
    let (backlog, processes) = (&settings.parameters()["backlog"], settings.workers.unwrap_or(1));
    let threads = processes * APACHE_THREADS;
    let [sendfile, mmap] = [SendMethod::SendfileNonblocking, SendMethod::Mmap]
        .map(|send| switch(settings.send == send));
    // It refuses to serve as root. From inside the folder, another user needs no way into it;
    // but glibc could not load libgcc from there, as it does when a thread ends.
    let root = match as_root {
        true => {
            "User #65534\nGroup #65534\nChrootDir \"${PWD}/files\"\nDocumentRoot /\nLoadFile libgcc_s.so.1"
        }
        false => "DocumentRoot \"${PWD}/files\"",
    };
    // Apache does the looking, since it may be on another machine.
    let modules = String::from_iter(apache_modules().map(|(name, path)| {
        format!("<IfModule !{name}_module>\n<IfFile {path}>\nLoadModule {name}_module {path}\n</IfFile>\n</IfModule>\n")
    }));
    format!(
        "{modules}ServerName localhost
PidFile server.pid
DefaultRuntimeDir .
ErrorLog error.log
Listen {address}
ListenBacklog {backlog}
ServerLimit {processes}
StartServers {processes}
ThreadsPerChild {APACHE_THREADS}
MaxRequestWorkers {threads}
MinSpareThreads 1
MaxSpareThreads {CONNECTIONS}
AsyncRequestWorkerFactor 500
MaxKeepAliveRequests 0
KeepAliveTimeout 60
EnableSendfile {sendfile}
EnableMMAP {mmap}
{root}
"
    )
}
