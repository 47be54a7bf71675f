use agent::spec::server::Kit;

use super::*;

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
    kit.tree.files.keys().map(|path| path.display().to_string()).collect()
}

fn text<'a>(kit: &'a Kit, name: &str) -> &'a str {
    str::from_utf8(&kit.tree.files[std::path::Path::new(name)].bytes).unwrap()
}

#[test]
fn what_nginx_includes_and_reads_comes_along_as_it_is() {
    let main = "user www;  pid\r\n /run/n.pid;daemon on;\n# include secret;\nhttp { include 'sites/*'; include none/*;\n\
        access_log /var/x/a.log; proxy_cache_path /c/d; ssl_certificate_key k; }";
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
    assert_eq!(text(&kit, "n.conf"), main);
    assert_eq!(
        Vec::from_iter(kit.tree.files.values().map(|file| file.is_template)),
        [false, false, true, true]
    );
    assert!(kit.tree.folders.contains_key(std::path::Path::new("/var/x")));
    assert_eq!(kit.caches, ["/c/d".into()].into());
}

#[test]
fn each_server_has_its_own_includes_and_is_known_by_its_directives() {
    for (arch, main) in [
        ("lighttpd", "server.pid-file = \"/run/l.pid\"\ninclude \"../parts/port\""),
        ("apache", "ServerRoot ..\n  includeoptional parts/"),
        ("nginx", "events{} include ../parts/*;"),
    ] {
        let files = [("etc/main", main), ("parts/port", "{port}")];
        let names = names(&kit(&format!("arch = '{arch}'; config = 'etc/main'"), &files));
        assert!(names[0].starts_with('/') && names[0].ends_with("/parts/port"), "{names:?}");
        assert_eq!(server_of(main).unwrap().to_string(), arch);
    }
    assert_eq!(server_of("include other;"), None);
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
    let files = [("c", "{port} {certificate}")];
    for (table, complaint) in [
        ("command = 'serve ${port}'", "must listen on {port}"),
        ("arch = 'nginx'; config = 'c'; tls = 'user'; port = 80", "leave out `port`"),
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
