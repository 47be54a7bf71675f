//! `--resume`, `track` and `compare` go on from where each release left off.
//!
//! Its `interrupted.db` has `track going-on.toml --baseline old`, and then a `run` of the same that got
//! Ctrl-C after four trials of six. The facts of the machine that made it were blanked.

use super::rig;
use crate::support::{Printed, assert_has};

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "its stand-ins are Linux machines")]
fn work_that_a_release_began_is_finished_and_not_repeated() {
    for release in ["v1", "62588dd"] {
        let sandbox = rig::sandbox_with_stand_ins();
        let store = crate::formats::fixture(&format!("../{release}/interrupted.db"));
        std::fs::copy(store, sandbox.path("coldserve.db")).unwrap();
        sandbox.write("trials", "");
        let run = |arguments: &str, code: i32| {
            let output = sandbox.command(arguments).env("STATE", sandbox.path("")).output();
            let printed = Printed::expecting(output.unwrap(), &[code]);
            (printed.out, sandbox.read("trials").lines().count())
        };

        assert_eq!(run("track going-on.toml --baseline old", 0).1, 0, "{release}");
        let (summary, trials) = run("run going-on.toml --resume", 0);
        assert_has(&summary, &["Run 3 of going-on: 6 valid"]);
        assert_eq!(trials, 2, "{release}");
        assert_has(&run("compare old new", 1).0, &["level regressed, -50.0%", "run 3: 3 valid"]);
    }
}
