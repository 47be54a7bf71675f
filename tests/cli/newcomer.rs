//! `init`, completions and manual pages.

use std::fs::read_to_string;
use std::process::Command;

use crate::support::Sandbox;

#[test]
fn init_writes_a_sound_experiment_and_never_over_another() {
    let sandbox = Sandbox::new();
    sandbox.run("init", &[0]);
    let plan = sandbox.run("run experiment.toml --dry-run --json", &[0]).json();
    assert_eq!((&plan["trials"], &plan["warnings"]), (&30.into(), &serde_json::json!([])));

    let everything = read_to_string(sandbox.path("experiment.toml")).unwrap().replace("\n#:", "\n");
    sandbox.write("experiment.toml", &everything);
    sandbox.run("init", &[2]).complains("exists");
    assert_eq!(read_to_string(sandbox.path("experiment.toml")).unwrap(), everything);
    sandbox.run("run experiment.toml --dry-run", &[2]).complains("kernels/linux-image-*.deb");
}

#[test]
#[ignore = "needs bash"]
fn bash_completes_a_flags_values() {
    let sandbox = Sandbox::new();
    let script = sandbox.run("completions bash", &[0]).out
        + "COMP_WORDS=(coldserve serve --arch sy); COMP_CWORD=3; _coldserve coldserve sy --arch; echo $COMPREPLY";
    sandbox.write("complete", script);
    assert_eq!(
        Command::new("bash").arg(sandbox.path("complete")).output().unwrap().stdout,
        b"symped\n"
    );
}

#[test]
fn each_command_has_a_manual_page() {
    let sandbox = Sandbox::new();
    sandbox.run("manual man/man1", &[0]);
    assert!(
        read_to_string(sandbox.path("man/man1/coldserve.1"))
            .unwrap()
            .contains("coldserve\\-bisect(1)")
    );
    assert!(
        read_to_string(sandbox.path("man/man1/coldserve-fileset-create.1"))
            .unwrap()
            .contains("from\\-log")
    );
    assert!(!sandbox.path("man/man1/coldserve-agent.1").exists());
}
