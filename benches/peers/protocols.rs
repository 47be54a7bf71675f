//! The generator against its peers over TLS and HTTP/2.

use std::path::Path;

use crate::print_costs;
use crate::support::nginx::Nginx;
use crate::support::{Choice, SERVER_CPU, SINGLE_FILES, pinned};

/// nginx chooses, so that every tool gets the same cipher.
const DIRECTIVES: &str = "access_log off; sendfile on; keepalive_requests 1000000000; \
    ssl_conf_command Ciphersuites TLS_AES_256_GCM_SHA384;";

const HTTP1: &[&str] = &[
    "coldserve load -k -d1s URL",
    "SELF --bare URL 64 0",
    "h2load --h1 -D1 -c64 URL",
    "wrk -d1s -t1 -c64 URL",
    "oha --no-tui --insecure --http-version 1.1 -z1s -c64 URL",
];
/// wrk has no HTTP/2.
const HTTP2: &[&str] = &[
    "coldserve load -k --http2 -d1s -c8 -m8 URL",
    "SELF --bare URL 8 8",
    "h2load -D1 -c8 -m8 URL",
    "oha --no-tui --insecure --http2 -z1s -c8 -p8 URL",
];
const HTTP2_ONE_STREAM: &[&str] = &[
    "coldserve load -k --http2 -d1s URL",
    "SELF --bare URL 64 1",
    "h2load -D1 -c64 URL",
    "oha --no-tui --insecure --http2 -z1s -c64 URL",
];

pub(super) fn compare(choice: &Choice, folder: &Path) {
    for (part, title, protocols, tools) in [
        ("tls", "TLS", "ssl", HTTP1),
        ("http2", "HTTP/2 over TLS", "ssl http2", HTTP2),
        ("http2", "HTTP/2 over TLS, one stream", "ssl http2", HTTP2_ONE_STREAM),
        ("http2", "HTTP/2 in the clear", "http2", HTTP2),
    ] {
        if !choice.has(part) {
            continue;
        }
        let command = pinned(SERVER_CPU, folder, "nginx");
        let nginx = Nginx::speaking(protocols, "master_process off;", command, folder, DIRECTIVES);
        for (file, _) in SINGLE_FILES {
            print_costs(
                choice,
                &format!("{title}, {file}"),
                tools,
                folder,
                &nginx,
                &format!("/{file}"),
            );
        }
    }
}
