//! Guests whose clock counts instructions.

use crate::guest::write_experiment;
use crate::support::{Sandbox, assert_has, find};

const COUNTING: &str = "memory = '256M'; clock = 'instructions'";

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn counts_repeat_and_clearing_memory_is_named() {
    let sandbox = Sandbox::new();
    let targets =
        [0, 1].map(|on| format!("{COUNTING}; label = 'on{on}'; append = 'init_on_alloc={on}'"));
    write_experiment(&sandbox, "5M", "", &[&targets[0], &targets[1]]);
    sandbox.shell("sed -i 's/repeats = 1/repeats = 2/' e.toml");
    sandbox.run("run e.toml", &[0]);
    // Two repeats may leave the verdict open, but not the figures.
    let found = sandbox.run("compare on0 on1 --json", &[1, 4]).json();
    let requests = find(&found["results"], "metric", "instructions_per_request");
    let figure = |value: &serde_json::Value| value.as_f64().unwrap();
    assert!(figure(&requests["a"]["cv"]) < 0.002, "{requests}");
    assert!((0.005..0.03).contains(&figure(&requests["change"])), "{requests}");
    let server = find(&found["results"], "metric", "server_instructions_per_request");
    assert!(figure(&server["a"]["mean"]) > 0.02 * figure(&requests["a"]["mean"]), "{server}");
    assert_eq!(
        find(&found["profiles"][0]["subsystems"], "name", "clearing memory")["changed"],
        true
    );
    assert_eq!(found["hardening"][0]["key"], "init_on_alloc");
    let folded = sandbox.run("export --folded on1", &[0]).out;
    assert_has(&folded, &["instructions_per_request;entry_SYSCALL_64", ";tcp_conn_request"]);
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn operations_scenarios_and_commands_are_counted_and_profiled() {
    let sandbox = Sandbox::new();
    write_experiment(&sandbox, "5M", "", &["cache = '48M'"]);
    let work = "probes = ['ops']\nscenarios = ['readahead-lost']\n\
                command = [{ name = 'loop', run = 'i=0; while [ $i -lt 500 ]; do \
                read s </sys/block/vda/serial; i=$((i+1)); done' }]\n";
    sandbox.write("e.toml", work.to_owned() + &sandbox.read("e.toml"));
    sandbox.run("run e.toml --count --label counted", &[0]);
    let metrics = sandbox.metrics();
    assert!((100.0..1000.0).contains(&metrics["getpid_instructions"]), "{metrics:?}");
    assert!(!metrics.contains_key("wall_s") && !metrics.contains_key("getpid_ns"), "{metrics:?}");
    let totals = sandbox.values("instructions");
    assert!(
        totals.len() == 2 && totals.iter().all(|total| (1e6..2e8).contains(total)),
        "{totals:?}"
    );
    let folded = sandbox.run("export --folded counted", &[0]).out;
    // The last is in a module, where the loop spends too much time for the samples to miss it.
    assert_has(
        &folded,
        &["command/loop;instructions;[user space]", "ops;uname_instructions;", ";serial_show"],
    );
}

#[test]
fn what_cannot_be_counted_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.run("probe ops --count", &[2]).complains("only a guest counts instructions");
    let guest = "[[target]]\nkind = 'vm'\nkernel = 'k'\nmemory = '256M'\n";
    let counted = format!("{guest}clock = 'instructions'\n");
    for (experiment, cause) in [
        (format!("{counted}cpus = 2"), "on one emulated CPU"),
        (format!("{counted}kvm = true"), "on one emulated CPU"),
        (format!("{counted}during_trial = 'true'"), "would count"),
        (format!("{counted}{guest}"), "the same `clock`"),
        (format!("load.require = ['p99<1s']\n{counted}"), "`require` needs a timed trial"),
    ] {
        sandbox.attempt(format!("fileset.size = '5M'\n{experiment}"), &[2]).complains(cause);
    }
}
