use super::*;
use crate::spec::server::{Carried, Kit};

/// Reads a table in a folder that has these files.
fn read(table: &str, files: &[(&str, &str)]) -> Result<Vec<Server>> {
    let folder = tempfile::Builder::new().prefix("a [b] ").tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let table: ServerTable = toml::from_str(&table.replace("; ", "\n")).unwrap();
    table.servers(&Bases::of_file(&folder.path().join("e.toml")), false)
}

fn kit(table: &str, files: &[(&str, &str)]) -> Kit {
    match read(table, files).unwrap().remove(0) {
        Server::Outside(Outside::Configured { kit, .. } | Outside::Command { kit, .. }) => kit,
        other => panic!("{other:?}"),
    }
}

fn names(kit: &Kit) -> Vec<String> {
    kit.files.keys().map(|path| path.display().to_string()).collect()
}

fn text<'a>(kit: &'a Kit, name: &str) -> &'a str {
    let Carried::Template(text) = &kit.files[std::path::Path::new(name)] else { panic!("{name}") };
    text
}

#[test]
fn what_nginx_includes_and_reads_comes_along_and_no_line_moves() {
    let main = "user www;  pid\n /run/n.pid;daemon on;\n# include secret;\nhttp { include 'sites/*'; include none/*;\n\
        map $a $b { user 1; } access_log /var/x/a.log; proxy_cache_path /c/d; ssl_certificate_key k; }";
    let files = [
        ("n.conf", main),
        ("sites/a", "listen {port}; include n.conf; include sites/a;#include secret;"),
        ("k", "{port}"),
        ("secret", ""),
        ("sites/.a.swp", "\0"),
        ("more/b", ""),
    ];
    let kit = kit("arch = 'nginx'; config = 'n.conf'; files = ['more']; program = 'own'", &files);
    assert_eq!(names(&kit), ["k", "more/b", "n.conf", "sites/a"]);
    assert_eq!(
        text(&kit, "n.conf"),
        "  \n\n# include secret;\nhttp { include \"{home}/sites/*\"; include none/*;\n\
        map $a $b { user 1; } access_log \"{home}/.coldserve/root/var/x/a.log\"; \
        proxy_cache_path \"{scratch}/-c-d\"; ssl_certificate_key \"{home}/k\"; }"
    );
    assert!(kit.folders.contains(std::path::Path::new(".coldserve/root/var/x")));
}

#[test]
fn the_systems_nginx_keeps_out_of_its_compiled_in_folders() {
    let kit = kit(
        "arch = 'nginx'; config = 'n'",
        &[("n", "pid {home}/p; http {\nscgi_temp_path /s; {port} }")],
    );
    assert_eq!(
        text(&kit, "n"),
        " http { client_body_temp_path {home}/.client_body; proxy_temp_path {home}/.proxy; \
         fastcgi_temp_path {home}/.fastcgi; uwsgi_temp_path {home}/.uwsgi; access_log off;\n\
         scgi_temp_path \"{home}/.-s\"; {port} }"
    );
}

#[test]
fn each_dialect_has_its_own_includes() {
    for (arch, main) in [
        ("lighttpd", "server.pid-file = \"/run/l.pid\"\ninclude \"../parts/port\""),
        ("apache", "\n  includeoptional ../parts/"),
    ] {
        let files = [("etc/main", main), ("parts/port", "{port}")];
        let kit = kit(&format!("arch = '{arch}'; config = 'etc/main'"), &files);
        let names = names(&kit);
        assert!(
            names[0].starts_with(".coldserve/root/") && names[0].ends_with("/parts/port"),
            "{names:?}"
        );
        assert!(text(&kit, "main").trim().to_lowercase().starts_with("include"), "{kit:?}");
    }
}

#[test]
fn a_script_brings_its_interpreter() {
    let file = kit("command = './go {port}'", &[("go", "#!/usr/bin/env -S python3 -u\n")]);
    assert_eq!(Vec::from_iter(&file.programs), ["/usr/bin/env", "python3"]);
    let inline = kit("command = \"#!/bin/sh\\nexec x {port}\"", &[]);
    assert_eq!(text(&inline, Outside::SCRIPT), "#!/bin/sh\nexec x {port}");
}

#[test]
fn tls_in_user_space_turns_sendfile_into_reads() {
    let table =
        "arch = 'event'; send = ['sendfile-nonblocking', 'read-write']; tls = ['user', 'kernel']";
    assert_eq!(
        Vec::from_iter(read(table, &[]).unwrap().iter().map(Server::family)),
        [
            "event/read-write/tls=user",
            "event/sendfile-nonblocking/tls=kernel",
            "event/read-write/tls=kernel"
        ]
    );
}

#[test]
fn what_cannot_work_is_refused() {
    let files = [("c", "{port} {certificate}"), ("portless", "listen ${port}; # {port}")];
    for (table, complaint) in [
        ("arch = 'nginx'; config = 'portless'", "must listen on {port}"),
        ("arch = 'nginx'; config = 'c'", "add tls"),
        ("arch = 'nginx'; config = 'absent'", "there is no file absent"),
        ("arch = 'nginx'; config = 'c'; tls = 'user'; files = ['absent']", "mend `files`"),
        ("arch = 'nginx'; config = 'c'; workers = 2", "has its settings in itself"),
        ("arch = 'event'; config = 'c'", "nginx, lighttpd or apache"),
        ("arch = 'nginx'; files = ['c']", "for a config or a command"),
        ("arch = 'apache'; tls = 'user'", "write a `config`"),
        ("arch = 'tokio'; tls = 'kernel'", "no kernel TLS"),
        ("arch = 'event'; send = 'mmap'; tls = 'user'", "cannot send with mmap"),
    ] {
        let error = read(table, &files).unwrap_err().to_string();
        assert!(error.contains(complaint), "{table}: {error}");
    }
}
