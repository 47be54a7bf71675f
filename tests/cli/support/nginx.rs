//! Debian's nginx, on loopback.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Writes `certificate.pem` and `key.pem` for loopback, unless they are there.
pub(crate) fn make_certificate(folder: &Path) {
    if !folder.join("key.pem").exists() {
        let identity = tls::Identity::make(&["localhost".into(), "127.0.0.1".into()]).unwrap();
        std::fs::write(folder.join("certificate.pem"), identity.certificate).unwrap();
        std::fs::write(folder.join("key.pem"), identity.key).unwrap();
    }
}

pub(crate) struct Nginx {
    pub(crate) process: Child,
    pub(crate) url: String,
    pub(crate) port: u16,
}

impl Nginx {
    /// Serves `folder/files`, and keeps its own files in `folder`. `command` ends in `nginx`.
    pub(crate) fn start(command: Command, folder: &Path, access_log: &str) -> Self {
        Self::with(
            command,
            folder,
            &format!("access_log {access_log}; sendfile on; tcp_nopush on;"),
        )
    }

    pub(crate) fn with(command: Command, folder: &Path, directives: &str) -> Self {
        let directives = format!("{directives} keepalive_requests 1000000000;");
        Self::speaking("", "master_process off;", command, folder, &directives)
    }

    /// `protocols` may have `ssl` and `http2`. Its certificate is `folder/certificate.pem`.
    pub(crate) fn speaking(
        protocols: &str,
        processes: &str,
        mut command: Command,
        folder: &Path,
        directives: &str,
    ) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|use_| format!("{use_}_temp_path .;"));
        make_certificate(folder);
        let configuration = format!(
            "daemon off; {processes} pid nginx-{}.pid; error_log stderr;
             events {{ worker_connections 20000; }}
             http {{
                 {} {directives} open_file_cache max=1000;
                 ssl_certificate certificate.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.2 TLSv1.3;
                 server {{ listen {address} {protocols} backlog=4096; root files; }}
             }}",
            address.port(),
            temporary.concat()
        );
        std::fs::write(folder.join("nginx.conf"), configuration).unwrap();
        let process =
            command.arg("-p").arg(folder).args(["-c", "nginx.conf", "-e", "stderr"]).spawn();
        let nginx = Self {
            process: process.expect("nginx is installed"),
            url: format!(
                "{}://{address}/",
                if protocols.contains("ssl") { "https" } else { "http" }
            ),
            port: address.port(),
        };
        for _ in 0..3000 {
            if TcpStream::connect(address).is_ok() {
                return nginx;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        panic!("nginx does not listen on {address}");
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        // A master that was killed outright would leave its workers behind.
        let _ = kill(Pid::from_raw(self.process.id() as i32), Signal::SIGTERM);
        let _ = self.process.wait();
    }
}
