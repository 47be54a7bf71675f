//! The JSON keys of the commands that need no store.

use nix::sys::signal::Signal;

use super::json_keys::add_keys;
use super::listing::{Listing, assert_kept};
use super::rig;

#[test]
fn fileset_keeps_its_keys() {
    let (sandbox, mut listing) = (rig::sandbox_with_stand_ins(), Listing::new());
    for (folder, design) in [("preset", "--size 5M"), ("logged", "--from-log access.log")] {
        let created = sandbox.run(&format!("fileset create {folder} {design} --json"), &[0]);
        add_keys("fileset create", &created.json(), &mut listing);
        let shown = sandbox.run(&format!("fileset show {folder} --json"), &[0]);
        add_keys("fileset show", &shown.json(), &mut listing);

        let set = fileset::FileSet::open(&sandbox.path(folder)).unwrap();
        let damaged = format!("{folder}/{}", set.catalog().files()[0].path);
        drop(set);
        sandbox.write(&damaged, "damage");
        let verified = sandbox.run(&format!("fileset verify {folder} --json"), &[1]);
        add_keys("fileset verify", &verified.json(), &mut listing);
    }
    assert_kept("json-fileset", &listing);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "its listing has figures that only Linux gives")]
fn serve_and_load_keep_their_keys() {
    let (sandbox, mut listing) = (rig::sandbox(), Listing::new());
    add_keys("serve --list", &sandbox.run("serve --list --json", &[0]).json(), &mut listing);
    let (server, url) = sandbox.serve("--json");
    // Each requirement is out of reach, so the warnings and exit codes are the same on any machine.
    for (command, options, code) in [
        ("load", "--fileset files --steps 100:500ms,200:500ms --require 'p99<1us'", 1),
        ("load", "-R 100 -n 5 -X DELETE", 1),
        ("load --search", "--fileset files --search -R 10k -d 10ms --require 'p99<1us'", 1),
        ("load --write-wsesslog", "--fileset files -R 10 -n 5 --write-wsesslog sessions", 0),
    ] {
        let printed = sandbox.run(&format!("load {url} {options} --timeout 60s --json"), &[code]);
        add_keys(command, &printed.json(), &mut listing);
    }
    server.signal(Signal::SIGINT);
    add_keys("serve", &server.finish(&[130]).json(), &mut listing);
    assert_kept("json-serve-load", &listing);
}

#[test]
fn doctor_keeps_its_keys() {
    let mut listing = Listing::new();
    add_keys("doctor", &rig::sandbox().run("doctor --json", &[0]).json(), &mut listing);
    assert_kept("json-doctor", &listing);
}
