//! The JSON keys of the commands that read or edit a store.

use std::fs;

use super::json_keys::add_keys;
use super::listing::{Listing, assert_kept};
use super::rig;
use crate::formats::fixture;
use crate::support::synthetic;

#[test]
fn commands_on_a_store_keep_their_keys() {
    let (sandbox, mut listing) = (rig::sandbox_with_stand_ins(), Listing::new());
    // No one store fills every list: the real one has findings, the synthetic one has sweeps and a
    // history, and the imported one has doubts.
    fs::copy(fixture("coldserve.db"), sandbox.path("real.db")).unwrap();
    let labels: Vec<_> = (1..=8).map(|number| format!("v{number}")).collect();
    synthetic::store(&sandbox.path("synthetic.db"), &labels, 1);
    for (command, store) in [
        ("import samples.csv", "imported"),
        ("compare healthy faulty", "real"),
        ("compare v1 v8", "synthetic"),
        ("compare old new", "imported"),
        ("compare new old", "imported"),
        ("check v1", "synthetic"),
        ("check new", "imported"),
        ("history", "synthetic"),
        ("report", "real"),
        ("list", "real"),
        ("export", "real"),
        ("forget 1", "real"),
    ] {
        let printed = sandbox
            .run(&format!("{command} --store {store}.db --json"), crate::support::ANY_VERDICT);
        add_keys(command.split(' ').next().unwrap(), &printed.json(), &mut listing);
    }
    assert_kept("json-verdicts", &listing);
}
