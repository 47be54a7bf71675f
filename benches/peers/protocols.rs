//! The generator against its peers over TLS and HTTP/2.

use std::path::Path;

use crate::support::nginx::Nginx;
use crate::support::{Choice, SERVER_CPU, SINGLE_FILES, pinned, run};
use crate::{children_cpu_us, replies};

/// nginx chooses, so that every tool gets the same cipher.
const DIRECTIVES: &str = "access_log off; sendfile on; keepalive_requests 1000000000; \
    ssl_conf_command Ciphersuites TLS_AES_256_GCM_SHA384;";

/// Each tool's line, and the words by its count of replies. Ours comes first.
type Tools = &'static [(&'static str, &'static str)];

const HTTP1: Tools = &[
    ("coldserve load -k -d1s", " ok"),
    ("h2load --h1 -D1 -c64", " succeeded"),
    ("wrk -d1s -t1 -c64", " requests in"),
    ("oha --no-tui --insecure --http-version 1.1 -z1s -c64", " responses"),
];
/// wrk has no HTTP/2.
const HTTP2: Tools = &[
    ("coldserve load -k --http2 -d1s -c8 -m8", " ok"),
    ("h2load -D1 -c8 -m8", " succeeded"),
    ("oha --no-tui --insecure --http2 -z1s -c8 -p8", " responses"),
];
const HTTP2_ONE_STREAM: Tools = &[
    ("coldserve load -k --http2 -d1s", " ok"),
    ("h2load -D1 -c64", " succeeded"),
    ("oha --no-tui --insecure --http2 -z1s -c64", " responses"),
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
            let costs = choice.medians(tools, |(line, count_by)| {
                let before = children_cpu_us();
                let output = run(folder, &format!("{line} {}{file}", nginx.url));
                (children_cpu_us() - before) / replies(&output, count_by).expect(&output)
            });
            let names = tools.iter().filter_map(|(line, _)| line.split(' ').next());
            let each =
                Vec::from_iter(names.zip(&costs).map(|(name, cost)| format!("{name} {cost:.2}")));
            let best_peer = costs[1..].iter().copied().fold(f64::INFINITY, f64::min);
            println!(
                "{title}, {file}: {}; {:.2} of the best peer",
                each.join(", "),
                costs[0] / best_peer
            );
        }
    }
}
