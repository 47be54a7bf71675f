//! A user's own server runs as it is, and reaches nothing of the machine's.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::configs::BRIEFLY;
use crate::guest::roomy_guest;
use crate::support::{ON_TIME_OR_NOT, Printed, Sandbox, assert_has};

const STOCK: &str = "
[[server]]\narch = 'nginx'\nconfig = '/etc/nginx/nginx.conf'
[[server]]\narch = 'apache'\nconfig = '/etc/apache2/apache2.conf'
[[server]]\narch = 'lighttpd'\nconfig = '/etc/lighttpd/lighttpd.conf'\n";

/// The owners, modes, sizes and times of all that is the web servers' under /etc, /var and /run.
fn servers_files(sandbox: &Sandbox) -> BTreeSet<String> {
    let all = sandbox.shell(
        "find /etc /var /run -path /var/tmp -prune -o -printf '%p %u %g %m %s %T@ %C@\n' || true",
    );
    let is_theirs =
        |line: &&str| ["nginx", "apache", "httpd", "www"].iter().any(|name| line.contains(name));
    all.lines().filter(is_theirs).map(String::from).collect()
}

/// Runs e.toml in an empty network namespace, where no other test listens. No socket may listen
/// there either, and no file of the servers' may change.
#[track_caller]
fn run_unseen(sandbox: &Sandbox, codes: &[i32]) -> Printed {
    let before = servers_files(sandbox);
    assert!(before.iter().any(|line| line.starts_with("/var/log/nginx")));
    let run = sandbox.start_by("unshare --net", "run e.toml --json");
    let process = run.id();
    let own = std::fs::read_link("/proc/self/ns/net").unwrap();
    // The link goes when the process ends.
    let watcher = std::thread::spawn(move || {
        let (mut looks, mut sockets) = (0, BTreeSet::new());
        while let Ok(namespace) = std::fs::read_link(format!("/proc/{process}/ns/net")) {
            for name in ["tcp", "tcp6"].iter().filter(|_| namespace != own) {
                let table = std::fs::read_to_string(format!("/proc/{process}/net/{name}"));
                sockets.extend(table.unwrap_or_default().lines().skip(1).map(String::from));
                looks += 1;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        (looks, sockets)
    });
    let printed = run.finish(codes);
    let (looks, sockets) = watcher.join().unwrap();
    assert!(looks > 10 && sockets.is_empty(), "{looks} {sockets:?}");
    assert_eq!(Vec::from_iter(servers_files(sandbox).symmetric_difference(&before)), [""; 0]);
    printed
}

#[test]
#[ignore = "needs root, nginx, Apache and lighttpd"]
fn debians_configurations_run_as_they_are_and_leave_no_trace() {
    for sandbox in [Sandbox::new(), Sandbox::of_ordinary_user()] {
        sandbox.write("e.toml", format!("{BRIEFLY}{STOCK}"));
        run_unseen(&sandbox, ON_TIME_OR_NOT);
        sandbox.assert_all_served(3);
    }
}

#[test]
#[ignore = "needs root, QEMU, a kernel, nginx, Apache and lighttpd"]
fn debians_configurations_will_come_along_to_a_guest() {
    // The test above has an ordinary user run all three; one shows that a user's guest gets its files.
    let nginx = STOCK.lines().take(4).collect::<Vec<_>>().join("\n");
    for (sandbox, servers, count) in
        [(Sandbox::new(), STOCK, 3), (Sandbox::of_ordinary_user(), &nginx, 1)]
    {
        sandbox.write("e.toml", format!("{BRIEFLY}{servers}\n{}", roomy_guest(&sandbox)));
        run_unseen(&sandbox, ON_TIME_OR_NOT);
        sandbox.assert_all_served(count);
    }
}

#[test]
#[ignore = "needs root and Apache"]
fn apache_runs_in_red_hats_layout() {
    let sandbox = Sandbox::new();
    sandbox.shell(
        r#"mkdir -p etc/httpd/conf etc/httpd/conf.d etc/httpd/conf.modules.d var/log/httpd; root=$PWD; cd etc/httpd
        ln -s ../../var/log/httpd logs; ln -s /run/absent-httpd run; ln -s /usr/lib/apache2/modules modules
        for name in mpm_event authz_core mime; do echo "LoadModule ${name}_module modules/mod_$name.so"; done >conf.modules.d/00-base.conf
        printf 'DocumentRoot "/var/www/html"\n<Directory "/var/www/html">\nRequire all granted\n</Directory>\n' >conf.d/site.conf
        cat >conf/httpd.conf <<END
ServerRoot "$root/etc/httpd"
Listen 80
Include conf.modules.d/*.conf
User www-data
Group www-data
DefaultRuntimeDir run
PidFile run/httpd.pid
ErrorLog "logs/error_log"
CustomLog "logs/access_log" "%h %r"
TypesConfig /etc/mime.types
IncludeOptional conf.d/*.conf
END"#,
    );
    sandbox.write(
        "e.toml",
        format!("{BRIEFLY}\n[[server]]\narch = 'apache'\nconfig = 'etc/httpd/conf/httpd.conf'"),
    );
    run_unseen(&sandbox, ON_TIME_OR_NOT);
    sandbox.assert_all_served(1);
    assert_eq!(sandbox.shell("ls var/log/httpd"), "");
}

/// A site behind TLS on an address that this machine lacks, beside another site and a redirect.
/// Only `/vod/` is slowed, and only its files are large.
const SITES: &str = r#"daemon on; user www-data; pid /run/nginx.pid; events {}
http {
    access_log /var/log/nginx/access.log;
    server { listen 80; return 301 https://$host$request_uri; }
    server { listen 192.0.2.77:443 ssl default_server; ssl_reject_handshake on; return 444; }
    server {
        listen 192.0.2.77:443 ssl; server_name films.example;
        ssl_certificate tls/certificate.pem; ssl_certificate_key tls/key.pem;
        root /var/www/films;
        location / { access_log off; try_files $uri $uri/ =404; client_body_temp_path /var/lib/nginx/own-body; }
        location /vod/ { alias /srv/absent/; limit_rate 100k; }
        location /api/ { proxy_pass http://backend.internal:9000; }
    }
    server {
        listen 192.0.2.77:443 ssl; server_name shop.example;
        ssl_certificate tls/certificate.pem; ssl_certificate_key tls/key.pem;
        root /srv/shop;
    }
}"#;

fn with_sites(has_hosts: bool) -> Sandbox {
    let (sandbox, identity) =
        (Sandbox::new(), tls::Identity::make(&["films.example".into()]).unwrap());
    sandbox.shell("mkdir -m 700 tls");
    sandbox.write("tls/certificate.pem", identity.certificate);
    sandbox.write("tls/key.pem", identity.key);
    sandbox.write("nginx.conf", SITES);
    let requests = [
        ("films", "/", 500),
        ("films", "/vod/a/index.m3u8", 250_000),
        ("films", "/docs/", 500),
        ("films", "/vod/b/index.m3u8?token=x", 250_000),
        ("films", "/api/who", 500),
        ("shop", "/caf%C3%A9.css", 500),
    ];
    let line = |(second, (host, path, size))| {
        let host = if has_hosts { format!("{host}.example:443 ") } else { String::new() };
        format!(
            "{host}10.0.0.1 - - [01/Jan/2026:00:00:0{second} +0000] \"GET {path} HTTP/1.1\" 200 {size} \"-\" \"-\"\n"
        )
    };
    sandbox.write("access.log", String::from_iter(requests.into_iter().enumerate().map(line)));
    sandbox
}

fn experiment_on_sites(load: &str) -> String {
    format!(
        "repeats = 1\nfileset.log = 'access.log'\n[[server]]\narch = 'nginx'\nconfig = 'nginx.conf'\n\
         [load]\nrates = [5]\nduration = '1s'\ntimeout = '30s'\nreplay = true\nwarmup = 0\nverify = 'all'\n{load}\n"
    )
}

/// nginx takes 2 s over 250 kB at 100 KiB a second, and only in `/vod/`.
#[track_caller]
fn assert_each_location_got_its_requests(sandbox: &Sandbox) {
    let printed = run_unseen(sandbox, ON_TIME_OR_NOT);
    sandbox.assert_all_served(1);
    let trial = sandbox.metrics();
    assert!(trial["latency_p50_us"] < 1e6 && trial["latency_p90_us"] > 1.4e6, "{trial:?}");
    printed.complains("port 443, with TLS");
    printed.complains("films.example/api/*, with 16.7% of the requests: the first got status 502");
}

#[test]
#[ignore = "needs root and nginx"]
fn a_logs_files_are_at_their_own_hosts_and_locations() {
    let sandbox = with_sites(true);
    sandbox.write("e.toml", experiment_on_sites(""));
    assert_each_location_got_its_requests(&sandbox);
}

#[test]
#[ignore = "needs root, QEMU, a kernel and nginx"]
fn a_logs_hosts_and_locations_will_come_along_to_a_guest() {
    let sandbox = with_sites(true);
    sandbox.write("e.toml", experiment_on_sites(&roomy_guest(&sandbox)));
    assert_each_location_got_its_requests(&sandbox);
    // Neither the initramfs nor any other cached file has the key.
    assert_eq!(sandbox.shell(r#"grep -rlF -e "$(sed -n 2p tls/key.pem)" ."#), "./tls/key.pem");
}

#[test]
#[ignore = "needs root and nginx"]
fn a_log_without_hosts_needs_the_site_named() {
    let sandbox = with_sites(false);
    sandbox.write("e.toml", experiment_on_sites(""));
    let question = "as films.example on port 443, and as shop.example on port 443";
    sandbox.run("run e.toml --dry-run", &[2]).complains(question);
    sandbox.write("kernel", "");
    let vet = sandbox.run("vet kernel kernel --config nginx.conf --log access.log", &[2]);
    assert!(vet.err.contains(question) && !vet.err.contains("experiment, line"), "{}", vet.err);
    sandbox.write("e.toml", experiment_on_sites("headers = ['Host: shop.example']"));
    assert!(!sandbox.run("run e.toml --dry-run", &[0]).err.contains("/api/"));

    sandbox.write("e.toml", experiment_on_sites("[[target]]\nkind = 'remote'\nhost = 'unused'"));
    sandbox.run("run e.toml --dry-run", &[2]).complains("must listen on {address}:{port}");
}

#[test]
#[ignore = "needs root and nginx"]
fn the_preflight_keeps_the_right_site_and_files_or_asks() {
    let default = "server { listen 80 default_server; root /var/www/html; }";
    let named = |rest: &str| {
        format!("{default} server {{ server_name films.example; root /srv/films; {rest} }}")
    };
    let alone = |rest: &str| format!("server {{ listen 80; root /var/www/html; {rest} }}");
    let proxy = "server { listen 8080; location / { proxy_pass http://127.0.0.1:8000; } } server { listen 127.0.0.1:8000; root /srv/x; }";
    let limited =
        "limit_req_zone $server_port zone=z:1m rate=20r/s; limit_req zone=z burst=5 nodelay;";
    let fallback =
        "location / { try_files $uri @app; } location @app { proxy_pass http://app.internal; }";
    for (sites, files, words) in [
        (named("listen 80;"), 101, "port 80, as films.example"),
        (named("listen 8080;"), 0, "on port 80, and as the default site on port 8080"),
        (named("listen 80; deny all;"), 0, "but refuses them as films.example"),
        (proxy.into(), 101, "port 8080"),
        (format!("{limited} {}", alone("")), 101, "port 80"),
        (alone("disable_symlinks on from=$document_root;"), 101, "port 80"),
        (alone(fallback), 100, "/api/*, with 1.0% of the requests"),
    ] {
        let sandbox = Sandbox::new();
        let paths = (0..100).map(|file| format!("/vod/{file}.mp4")).chain(["/api/who".into()]);
        let line = |path| {
            format!("::1 - - [01/Jan/2026:00:00:00 +0000] \"GET {path} HTTP/1.1\" 200 500\n")
        };
        sandbox.write("access.log", String::from_iter(paths.map(line)));
        sandbox.write("nginx.conf", format!("events {{}} http {{ {sites} }}"));
        sandbox.write("e.toml", experiment_on_sites(""));
        let plan = sandbox.run("run e.toml --dry-run --json", &[if files == 0 { 2 } else { 0 }]);
        assert!(files == 0 || plan.json()["files"] == files, "{sites}: {}", plan.out);
        assert_has(&(plan.out + &plan.err), &[words]);
    }
}

#[test]
#[ignore = "needs root and nginx"]
fn a_wrapper_of_the_program_never_runs_outside_the_sandbox() {
    let sandbox = Sandbox::new();
    let trace = sandbox.path("trace");
    sandbox.write_program("wrapper", &format!("echo \"$@\" >>{trace:?}\nexec nginx \"$@\""));
    let server = "[[server]]\narch = 'nginx'\nconfig = '/etc/nginx/nginx.conf'";
    let wrapper = sandbox.path("wrapper");
    sandbox.attempt(format!("{BRIEFLY}\n{server}\nprogram = {wrapper:?}"), ON_TIME_OR_NOT);
    sandbox.assert_all_served(1);
    assert!(!trace.exists() && sandbox.facts_in("coldserve.db").to_string().contains("nginx/1."));
}

#[test]
#[ignore = "needs root and nginx"]
fn what_a_server_writes_is_thrown_away() {
    for sandbox in [Sandbox::new(), Sandbox::of_ordinary_user()] {
        let site = "user www-data; events {} http { server { listen 80; root /var/www/html; dav_methods PUT; } }";
        sandbox.write("nginx.conf", site);
        let writer = "#!/bin/sh\nset -e\necho x >here; echo x >/var/tmp/from-a-sandbox; echo x >{folder}/new\n\
            exec $COLDSERVE serve {folder} --listen {address}:{port}";
        let writer = writer.replace("$COLDSERVE", &sandbox.program().display().to_string());
        let load = BRIEFLY.replace("warmup = 10", "warmup = 10, method = 'PUT', body = 'spoilt'");
        let servers = format!(
            "[[server]]\narch = 'nginx'\nconfig = 'nginx.conf'\n[[server]]\ncommand = {writer:?}"
        );
        sandbox.write("e.toml", format!("{load}\n{servers}").replace("repeats = 1", "repeats = 2"));
        // nginx takes each PUT, and the script's server none, which gives exit code 1.
        assert_eq!(run_unseen(&sandbox, &[1]).json()["trials"]["failed"], 0);
        let mut failed = sandbox.values("failed_share");
        failed.sort_by(f64::total_cmp);
        assert_eq!(failed, [0.0, 0.0, 1.0, 1.0]);
        let set = sandbox.shell("echo coldserve-work/filesets/*");
        sandbox.run(&format!("fileset verify {set}"), &[0]);
        assert_eq!(sandbox.shell(&format!("ls -d here /var/tmp/from-a-sandbox {set}/new coldserve-work/filesets/.[a-z]* 2>&- || true")), "");
    }
}

#[test]
#[ignore = "needs root and nginx"]
fn workers_are_the_configurations_own_user_and_no_other_user_can_read_its_secrets() {
    let sandbox = Sandbox::in_the_open();
    sandbox.shell("echo 'a:{PLAIN}planted' >users; chown www-data users; chmod 600 users");
    let site = "user www-data; events {} http { server { listen 80; auth_basic x; auth_basic_user_file users; } }";
    sandbox.write("nginx.conf", site);
    let load =
        "load = { rates = [5], duration = '60s', headers = ['Authorization: Basic YTpwbGFudGVk'] }";
    sandbox.write(
        "e.toml",
        format!("fileset.size = '1'\n{load}\n[[server]]\narch = 'nginx'\nconfig = 'nginx.conf'"),
    );
    let mut run = sandbox.start("run e.toml");
    run.wait_for_line("making the file set");
    let worker = run.wait_for_descendant("nginx: worker process")[0];
    assert_eq!(sandbox.shell(&format!("stat -c %U /proc/{worker}/task")), "www-data");
    let copies =
        |user: &str| sandbox.shell(&format!("{user} find . -name users -readable 2>&- | wc -l"));
    assert_eq!(
        [copies(""), copies("setpriv --reuid=65534 --regid=65534 --clear-groups")],
        ["2", "0"]
    );
}

#[test]
#[ignore = "needs root"]
fn without_a_sandbox_a_server_runs_only_if_that_is_allowed() {
    let sandbox = Sandbox::new();
    let command = format!(
        "[[server]]\ncommand = '{} serve {{folder}} --listen {{port}}'",
        sandbox.program().display()
    );
    // In this user namespace, there can be no other namespace.
    let limits = "for kind in user net pid; do echo 0 >/proc/sys/user/max_${kind}_namespaces; done";
    let confined = format!("unshare -Ur sh -c '{limits}; exec \"$@\"' sh");
    sandbox.write("e.toml", format!("{BRIEFLY}\n{command}"));
    sandbox.run_by(&confined, "run e.toml", &[3]).complains("`sandbox = false`");
    let target = "[[target]]\nkind = 'local'\nsandbox = false";
    sandbox.write("e.toml", format!("{BRIEFLY}\n{command}\n{target}"));
    sandbox.run_by(&confined, "run e.toml", ON_TIME_OR_NOT);
    sandbox.assert_all_served(1);
}
