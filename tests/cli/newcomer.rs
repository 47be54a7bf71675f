//! `init`, completions and manual pages.

use crate::support::{Sandbox, assert_has};

#[test]
fn init_writes_a_sound_experiment_and_never_over_another() {
    let sandbox = Sandbox::new();
    sandbox.run("init", &[0]);
    let plan = sandbox.run("run experiment.toml --dry-run --json", &[0]).json();
    assert_eq!((&plan["trials"], &plan["warnings"]), (&30.into(), &serde_json::json!([])));

    let everything = sandbox.read("experiment.toml").replace("\n#:", "\n");
    sandbox.write("experiment.toml", &everything);
    sandbox.run("init", &[2]).complains("exists");
    assert_eq!(sandbox.read("experiment.toml"), everything);
    sandbox.run("run experiment.toml --dry-run", &[2]).complains("kernels/linux-image-*.deb");
}

#[test]
#[ignore = "needs bash"]
fn bash_completes_a_flags_values() {
    let sandbox = Sandbox::new();
    let script = sandbox.run("completions bash", &[0]).out
        + "COMP_WORDS=(coldserve serve --arch sy); COMP_CWORD=3; _coldserve coldserve sy --arch; echo $COMPREPLY";
    sandbox.write("complete", script);
    assert_eq!(sandbox.shell("bash complete"), "symped");
}

#[test]
fn each_command_has_a_manual_page() {
    let sandbox = Sandbox::new();
    sandbox.run("manual man/man1", &[0]);
    assert_has(&sandbox.read("man/man1/coldserve.1"), &["coldserve\\-bisect(1)"]);
    assert_has(&sandbox.read("man/man1/coldserve-fileset-create.1"), &["from\\-log"]);
    assert!(!sandbox.path("man/man1/coldserve-agent.1").exists());
}
