//! Users' own configurations and scripts.

use crate::guest::roomy_guest;
use crate::support::{Sandbox, assert_has};

pub(crate) const BRIEFLY: &str = "repeats = 1\nfileset.size = '1'\nload = { rates = [20], duration = '500ms', timeout = '20s', warmup = 10 }";

pub(crate) const NGINX: &str = "user www-data;
pid /run/nginx.pid;
events {}
http {
    include /etc/nginx/mime.types;
    access_log logs/deep/access.log;
    include sites/*.conf;
}";
const NGINX_SITE: &str = "server { listen {address}:{port}; root {folder}; }";
const LIGHTTPD: &str = r#"server.modules = ("mod_accesslog")
server.pid-file = "/run/lighttpd.pid"
accesslog.filename = "logs/access.log"
include "sites/lighttpd"
"#;
const LIGHTTPD_SITE: &str =
    "server.bind = \"{address}\"\nserver.port = {port}\nserver.document-root = \"{folder}\"";
const APACHE: &str = "LoadModule mpm_event_module modules/mod_mpm_event.so
LoadModule authz_core_module modules/mod_authz_core.so
ServerName localhost
ErrorLog error.log
DefaultRuntimeDir .
User www-data
Group www-data
Include sites/apache";

/// It has a configuration for each server, in `etc`.
fn configured() -> Sandbox {
    // Apache's workers must be let into the file set.
    let sandbox = Sandbox::in_the_open();
    std::fs::create_dir_all(sandbox.path("etc/sites")).unwrap();
    for (name, text) in [
        ("nginx.conf", NGINX),
        ("sites/a.conf", NGINX_SITE),
        ("lighttpd.conf", LIGHTTPD),
        ("sites/lighttpd", LIGHTTPD_SITE),
        ("apache.conf", APACHE),
        ("sites/apache", "Listen {address}:{port}\nDocumentRoot {folder}"),
    ] {
        sandbox.write(&format!("etc/{name}"), text);
    }
    sandbox
}

fn tables(archs: &[&str]) -> String {
    archs
        .iter()
        .map(|arch| format!("[[server]]\narch = '{arch}'\nconfig = 'etc/{arch}.conf'\n"))
        .collect()
}

#[test]
#[ignore = "needs nginx, lighttpd, Apache and root"]
fn each_server_runs_its_own_configuration_or_says_what_is_wrong_with_it() {
    let sandbox = configured();
    let archs = ["nginx", "lighttpd", "apache"];
    sandbox.write("e.toml", format!("{BRIEFLY}\n{}", tables(&archs)));
    sandbox.measure();
    sandbox.assert_all_served(3);

    for (arch, site, complaint) in [
        ("nginx", "a.conf", "unknown directive \"nonsense\" in ETC/sites/a.conf:2"),
        ("lighttpd", "lighttpd", "source: ETC/sites/lighttpd line: 2"),
        ("apache", "apache", "Syntax error on line 2 of ETC/sites/apache"),
    ] {
        sandbox.write(&format!("etc/sites/{site}"), "\nnonsense {port};\n");
        sandbox
            .attempt(format!("{BRIEFLY}\n[[server]]\narch = 'event'\n{}", tables(&[arch])), &[2])
            .complains(&complaint.replace("ETC", sandbox.path("etc").to_str().unwrap()));
    }
    assert_eq!(sandbox.run("list --json", &[0]).json()["runs"].as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs QEMU, a kernel, nginx and root"]
fn what_a_configuration_or_a_script_needs_will_come_along() {
    let sandbox = configured();
    sandbox.write(
        "etc/sites/b.conf",
        "proxy_cache_path /var/cache/only/here keys_zone=z:1m; error_log /only/here/log;",
    );
    let start = "read -r send <more/send\nexec coldserve serve --send $send --listen \"$@\"";
    sandbox.write_program("start", start);
    std::fs::create_dir(sandbox.path("more")).unwrap();
    sandbox.write("more/send", "mmap\n");
    let script = "[[server]]\ncommand = './start {address}:{port} {folder}'\nfiles = ['more']";
    let target = roomy_guest(&sandbox);
    sandbox.write("e.toml", format!("{BRIEFLY}\n{}{script}\n{target}", tables(&["nginx"])));
    sandbox.measure();
    sandbox.assert_all_served(2);
    assert!(["/var/cache/only", "/only"].iter().all(|path| !std::path::Path::new(path).exists()));
}

#[test]
fn a_command_may_be_a_script_and_serve_tls_with_the_trials_certificate() {
    let sandbox = Sandbox::new();
    let script = format!(
        "#!/bin/sh\nport={{port}}\nexec '{}' serve {{folder}} --listen ${{port}} --tls user --certificate {{certificate}} --key {{key}}",
        env!("CARGO_BIN_EXE_coldserve")
    );
    let servers = format!(
        "[[server]]\ntls = 'user'\ncommand = \"\"\"\n{script}\"\"\"\n[[server]]\narch = 'event'\ntls = ['off', 'user']"
    );
    // Not every machine has a sandbox for an ordinary user.
    sandbox.write(
        "e.toml",
        format!("{BRIEFLY}\n{servers}\n[[target]]\nkind = 'local'\nsandbox = false"),
    );
    assert_has(&sandbox.measure(), &["web/script/tls=user/20"]);
    sandbox.assert_all_served(3);
}

#[test]
#[ignore = "needs nginx"]
fn the_nginx_preset_serves_http2_with_tls_and_without() {
    let sandbox = Sandbox::new();
    let load = BRIEFLY.replace("warmup", "http2 = true, warmup");
    sandbox.write("e.toml", format!("{load}\n[[server]]\narch = 'nginx'\ntls = ['off', 'user']"));
    sandbox.measure();
    sandbox.assert_all_served(2);
    sandbox.attempt(load, &[2]).complains("only nginx serves HTTP/2");
}
