//! Secrets, planted by every way in, and searched for in everything that comes out.

use crate::guest::debian_kernel;
use crate::support::{ON_TIME_OR_NOT, Sandbox};

/// Every planted secret has this in it.
const SECRET: &str = "Sw0rdfish";

const EXPERIMENT: &str = r#"repeats = 2
fileset.log = "in/access.log"
[load]
rates = [20]
duration = "300ms"
headers = [
    "Authorization: Bearer aSw0rdfish",
    "Cookie: sid=bSw0rdfish",
    "X-Tenant: cSw0rdfish",
    # "X-Old: dSw0rdfish",
]
method = "GET"
body = "user=me&proof=eSw0rdfish"
[[server]]
command = "env KEY=fSw0rdfish in/coldserve serve {folder} --listen {port}"
[[server]]
command = "env KEY=gSw0rdfish in/coldserve serve {folder} --listen {port}"
[[command]]
name = "passes"
run = "echo logged in with hSw0rdfish"
[[command]]
name = "fails"
run = "echo bad password iSw0rdfish; false"
[[target]]
kind = "local"
sandbox = false
before_trial = "echo jSw0rdfish"
during_trial = "echo kSw0rdfish; sleep 9"
"#;

/// What users give is in `in`, and all else is coldserve's doing.
fn planted() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("mkdir in; ln -s '{}' in/coldserve", sandbox.program().display()));
    let line = r#"10.0.0.1 - lSw0rdfish [01/Jan/2026:00:00:00 +0000] "GET /a?token=mSw0rdfish HTTP/1.1" 200 900"#;
    let broken = "203.0.113.9 nSw0rdfish GET /b?token=oSw0rdfish";
    sandbox.write("in/access.log", format!("{}{broken}\n", format!("{line}\n").repeat(100)));
    sandbox
}

/// Keeps what each command prints among the files that are searched.
#[track_caller]
fn record(sandbox: &Sandbox, commands: &[&str]) {
    for command in commands {
        let printed = sandbox.run(command, &[0, 1, 4]);
        let earlier = std::fs::read_to_string(sandbox.path("printed")).unwrap_or_default();
        sandbox.write("printed", earlier + &printed.out + &printed.err);
    }
}

fn record_all_of_the_store(sandbox: &Sandbox) {
    let labels = sandbox.run("list --json", &[0]).json()["labels"].clone();
    let label = shlex::try_quote(labels[0]["name"].as_str().unwrap()).unwrap();
    for command in [
        "list",
        "export",
        "history",
        &format!("check {label}"),
        &format!("compare {label} {label}"),
    ] {
        record(sandbox, &[command, &format!("{command} --json")]);
    }
    record(sandbox, &["report -o report.html"]);
}

#[track_caller]
fn assert_no_secret(sandbox: &Sandbox, except: &str) {
    let search = |folder| {
        format!("grep -raoE {except} '.{{0,80}}({SECRET}|203\\.0\\.113)' {folder} || true")
    };
    assert!(!sandbox.shell(&search("in")).is_empty());
    assert_eq!(sandbox.shell(&search("--exclude-dir=in .")), "");
}

#[test]
fn no_secret_of_an_experiment_is_stored_or_shown() {
    let sandbox = planted();
    sandbox.write("in/e.toml", EXPERIMENT);
    record(
        &sandbox,
        &["run in/e.toml --dry-run --json", "run in/e.toml", "run in/e.toml --resume --json"],
    );
    record_all_of_the_store(&sandbox);
    assert_no_secret(&sandbox, "");
    let report = std::fs::read_to_string(sandbox.path("report.html")).unwrap();
    assert!(
        ["Authorization: REDACTED-", "logged in with REDACTED-"]
            .iter()
            .all(|told| report.contains(told))
    );
    // The two servers differ only in their secrets, and are still told apart.
    assert_eq!(sandbox.run("list --json", &[0]).json()["runs"][0]["trials"]["failed"], 2);
    assert_eq!(
        sandbox.shell("grep -o 'web/env/command=env REDACTED-[0-9a-f]*' printed | sort -u | wc -l"),
        "2"
    );

    let store = analysis::Store::open(&sandbox.path("coldserve.db")).unwrap();
    sandbox.write("again.toml", store.run(1).unwrap().about.experiment);
    sandbox.run("run again.toml", &[2]).complains("put the real one back");
}

#[test]
fn no_secret_of_a_url_or_a_log_is_shown() {
    let sandbox = planted();
    sandbox
        .write("in/urls.txt", "/dir00000/class0_0?sig=pSw0rdfish\n/dir00000/class0_1?qSw0rdfish\n");
    let (_server, url) = sandbox.serve("");
    for json in ["", "--json"] {
        let load =
            |more: &str| format!("load {url}{more} -n 5 -R 100 -H 'Cookie: rSw0rdfish' {json}");
        let create = format!("fileset create set --from-log in/access.log {json}");
        record(
            &sandbox,
            &[
                &load(" --replay in/access.log"),
                &load(" --urls in/urls.txt"),
                &load("?key=sSw0rdfish"),
                &create,
            ],
        );
    }
    sandbox.write("refused", sandbox.run(&format!("load '{url}a b?key=tSw0rdfish'"), &[2]).err);
    assert_no_secret(&sandbox, "");
    assert!(sandbox.shell("cat printed").contains("/a?token=REDACTED-"));
}

#[test]
#[ignore = "needs root, QEMU, a kernel and nginx"]
fn no_secret_of_a_kernels_arguments_or_of_a_configuration_will_come_along_to_a_report() {
    let (sandbox, kernel) = (planted(), debian_kernel("6.1"));
    sandbox.write("in/users", "me:{PLAIN}uSw0rdfish\n");
    let site = "events {} http { server { listen 80; root /srv; set $key vSw0rdfish; location /private/ { auth_basic_user_file users; } } }";
    sandbox.write("in/nginx.conf", site);
    let target = format!(
        "[[target]]\nkind = 'vm'\nkernel = '{kernel}'\ncache = '32M'\npressure = false\nappend = 'x=wSw0rdfish'"
    );
    let work = "repeats = 1\nscenarios = ['willneed-cut-short']\nfileset.log = 'access.log'\nload = { rates = [20], duration = '300ms', warmup = 10 }";
    sandbox.write(
        "in/e.toml",
        format!("{work}\n[[server]]\narch = 'nginx'\nconfig = 'nginx.conf'\n{target}"),
    );
    let printed = sandbox.run("run in/e.toml --json", ON_TIME_OR_NOT);
    sandbox.write("printed", printed.out + &printed.err);
    record_all_of_the_store(&sandbox);
    // The store has the mail for the finding, with the command line.
    assert_ne!(
        sandbox.shell("grep -ac 'kernel.command_line = console=ttyS0 .* x=REDACTED-' coldserve.db"),
        "0"
    );
    assert_no_secret(&sandbox, "");
}
