//! `track` and `bisect`, in real guests.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::guest::write_experiment;
use crate::support::{Sandbox, assert_has};

/// A figure that falls from Linux 5 to Linux 6.
const COMMAND: &str = r#"[[command]]
name = 'c'
run = 'read -r release </proc/sys/kernel/osrelease; echo >written && echo $((10 - ${release%%.*}))'
metrics.score = { pattern = '^(\d+)$', better = 'higher' }
"#;

fn experiment(sandbox: &Sandbox, keys: &str) {
    sandbox.write(
        "e.toml",
        format!("repeats = 2\n{COMMAND}[[target]]\nkind = 'vm'\nmemory = '256M'\n{keys}"),
    );
}

#[test]
#[ignore = "needs QEMU and two kernels"]
fn track_runs_only_what_is_new_and_confirms_a_regression() {
    let sandbox = Sandbox::new();
    experiment(&sandbox, "kernel = 'k/*.deb'");
    sandbox.shell(r#"mkdir k; cp "$KERNELS"/linux-image-5.10.* k"#);
    assert_eq!(sandbox.run("track e.toml --json", &[0]).json()["runs"], json!([1]));
    assert_eq!(sandbox.run("track e.toml --json", &[0]).json()["runs"], json!([]));

    sandbox.shell(r#"cp "$KERNELS"/linux-image-6.1.* k"#);
    let tracked = sandbox.run("track e.toml --json", &[1]).json();
    assert_eq!(tracked["verdicts"][0]["regressions"], json!(["command/c score"]));
    let runs = sandbox.run("list --json", &[0]).json()["runs"].take();
    assert_eq!([0, 1, 2].map(|run| runs[run]["trials"]["valid"].as_u64()), [2, 2, 4].map(Some));
    assert!(sandbox.read("coldserve-report.html").contains("6.1."));

    sandbox.run("track e.toml", &[1]).says("--accept");
    sandbox.run(&format!("track e.toml --accept {}", tracked["new"][0]), &[0]);

    sandbox.shell("echo >k/broken.deb");
    sandbox.run("track e.toml", &[2]).complains("broken.deb is not a whole Debian package");
}

/// The repository's Makefile "builds" by copying whichever of Debian's kernels a file names.
#[test]
#[ignore = "needs QEMU, two kernels, git and make"]
fn bisect_skips_what_does_not_build_enters_a_merge_and_resumes() {
    let sandbox = Sandbox::new();
    write_experiment(&sandbox, "5M", "", &[]);
    let makefile = "defconfig olddefconfig:\n\ttouch $(O)/.config\nbzImage:\n\tmkdir -p $(O)/arch/x86/boot\n\
        \tcat $$(cat series)/boot/vmlinuz-* >$(O)/arch/x86/boot/bzImage\n";
    sandbox.write("Makefile", makefile);
    let culprit = sandbox.shell(r#"
        dpkg-deb -x "$KERNELS"/linux-image-5.10.*.deb old; dpkg-deb -x k.deb new; top=$PWD
        mkdir modules; mv old/lib/modules/* new/lib/modules/* modules
        git init -q linux; cd linux; mv ../Makefile .; git config user.name t; git config user.email t@example.com
        commit() { echo "$top/$1" >series; git add .; git commit -q --allow-empty -m "$2"; }
        commit old first; git tag good; commit old second; commit none broken; commit old mended
        git checkout -qb branch; commit new culprit; git rev-parse HEAD
        git checkout -q -; git merge -q --no-ff -m merge branch; echo unsaved >series"#,
    );
    experiment(&sandbox, "kernel = { git = 'linux' }\nmodules = 'modules'");
    let bisect = "bisect e.toml --metric score --good good --bad HEAD --json";
    let mut first = sandbox.start(bisect);
    first.wait_for_line("repeat 2: ok");
    first.signal(Signal::SIGINT);
    first.finish(&[130]);
    let blame = sandbox.run(bisect, &[0]).json();
    assert_eq!((&blame["first_bad"], &blame["run"]), (&json!(culprit), &json!(1)), "{blame}");
    assert_has(&blame["skipped"], &["does not build"]);
    assert_eq!(sandbox.shell("cd linux; git status --short; cat series"), "M series\nunsaved");
}

#[test]
#[ignore = "needs QEMU, git and make"]
fn a_build_blames_the_commit_only_for_its_own_faults() {
    let sandbox = Sandbox::new();
    experiment(&sandbox, "kernel = { git = 'linux', options = { LRU_GEN = false } }");
    for (recipe, code, cause) in [
        (
            "(echo 'error.c: warning'; echo 'a.c:1: error: no such type'; seq 30000) >&2; false",
            1,
            "does not build: a.c:1: error: no such type; the log is",
        ),
        ("echo 'a.c:1:1: fatal error: openssl/bio.h: No such file' >&2; false", 3, "cannot build"),
        (
            "echo error: $(CC) $$(grep WERROR $(O)/.config) >&2; false",
            1,
            "gcc -std=gnu11 CONFIG_WERROR=n",
        ),
        ("absent-flex", 3, "this machine cannot build a kernel"),
        ("echo CONFIG_LRU_GEN=y >$(O)/.config", 1, "CONFIG_LRU_GEN=n did not take"),
    ] {
        sandbox.write(
            "Makefile",
            format!("defconfig:\n\techo >$(O)/.config\nolddefconfig:\n\t{recipe}\n"),
        );
        sandbox.shell("git init -q linux; cd linux; mv ../Makefile .; git add .; git -c user.name=t -c user.email=t@example.com commit -qm a",
        );
        sandbox.run("run e.toml", &[code]).complains(cause);
        // Only the commit's own faults are remembered.
        assert_eq!(sandbox.run("run e.toml", &[code]).err.contains("to try again"), code == 1);
    }
    experiment(&sandbox, "kernel = { git = 'linux', compiler = 'gcc-0' }");
    sandbox.run("run e.toml", &[3]).complains("gcc-0 is not installed");
    experiment(&sandbox, "kernel = { git = 'linux', compiler = 'cc' }\ncgroup.memory = '16M'");
    sandbox.run("run e.toml", &[1]).complains("CONFIG_BLK_CGROUP=y did not take");
}

#[test]
#[ignore = "needs QEMU, git, make and dpkg-deb"]
fn source_without_a_history_builds_with_its_patches() {
    let sandbox = Sandbox::new();
    sandbox.write("Makefile", "defconfig:\n\techo error: $$(cat said) >&2; false\n");
    sandbox.write("p.patch", "--- a/said\n+++ b/said\n@@ -1 +1 @@\n-plain\n+patched\n");
    // Debian's source ignores every file.
    sandbox.shell(
        r"mkdir -p linux-1 deb/DEBIAN deb/usr/src; mv Makefile linux-1; echo plain >linux-1/said; echo '/*' >linux-1/.gitignore
        tar -caf deb/usr/src/linux-source-1.tar.xz linux-1; tar -C linux-1 -czf flat.tgz .; tar -cf other.tar p.patch
        printf 'Package: s\nVersion: 1\nArchitecture: all\nMaintainer: t\nDescription: s\n' >deb/DEBIAN/control; dpkg-deb -b deb s.deb
        sed 's/$/\r/' p.patch >mailed.patch; touch linux-1/MAINTAINERS; git init --quiet",
    );
    for (keys, code, said) in [
        ("source = 'flat.tgz'", 1, "error: plain"),
        ("source = 's.deb', patches = ['p.patch']", 1, "error: patched"),
        ("source = 's.deb', patches = ['mailed.patch']", 1, "its lines end in CR LF"),
        ("source = 'linux-1'", 2, "is source without a repository"),
        ("source = 'other.tar'", 2, "it has no Makefile"),
        ("source = 'p.patch'", 2, "is not a kernel's source"),
        ("source = 'apt:-o'", 2, "is not a package name"),
    ] {
        experiment(&sandbox, &format!("kernel = {{ {keys} }}"));
        sandbox.run("run e.toml", &[code]).complains(said);
    }
}
