//! Debian's nginx as one process, on loopback.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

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

    pub(crate) fn with(mut command: Command, folder: &Path, directives: &str) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|use_| format!("{use_}_temp_path .;"));
        let configuration = format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr;
             events {{ worker_connections 20000; }}
             http {{
                 {} {directives}
                 keepalive_requests 1000000000; open_file_cache max=1000;
                 server {{ listen {address} backlog=4096; root files; }}
             }}",
            temporary.concat()
        );
        std::fs::write(folder.join("nginx.conf"), configuration).unwrap();
        let process =
            command.arg("-p").arg(folder).args(["-c", "nginx.conf", "-e", "stderr"]).spawn();
        let nginx = Self {
            process: process.expect("nginx is installed"),
            url: format!("http://{address}/"),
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
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
