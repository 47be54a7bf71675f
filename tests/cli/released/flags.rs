//! Every command, argument and flag that `-h` shows.

use super::listing::{Listing, assert_kept};
use super::rig;
use crate::support::Sandbox;

#[test]
fn every_command_and_flag_is_kept() {
    let mut listing = Listing::new();
    add_command(&rig::sandbox(), "", &mut listing);
    assert_kept("flags", &listing);
}

fn add_command(sandbox: &Sandbox, words: &str, listing: &mut Listing) {
    let command = format!("coldserve{words}");
    listing.insert(command.clone());
    let help = sandbox.run(&format!("{words} -h"), &[0]).out;
    for section in help.split("\n\n") {
        let (heading, body) = section.split_once('\n').unwrap_or_default();
        let entries = entries(body);
        for (position, (usage, about)) in (1..).zip(&entries) {
            if heading == "Commands:" && *usage != "help" {
                add_command(sandbox, &format!("{words} {usage}"), listing);
            } else if heading == "Arguments:" {
                let subject = format!("{command} argument {position}");
                let optional = usage.starts_with('[').then(|| "is optional".to_owned());
                listing.extend(optional.map(|promise| format!("{subject}: {promise}")));
                add_value(&subject, usage, about, listing);
            } else if usage.starts_with('-') {
                add_flag(&command, usage, about, listing);
            }
        }
    }
}

/// Splits a section into each entry's usage and its description, which may be on the next line.
fn entries(body: &str) -> Vec<(&str, String)> {
    const DESCRIPTION_INDENT: &str = "        ";
    let mut entries: Vec<(&str, String)> = Vec::new();
    for line in body.lines() {
        match entries.last_mut() {
            Some((_, about)) if line.starts_with(DESCRIPTION_INDENT) => {
                *about += &format!(" {}", line.trim());
            }
            _ => {
                let (usage, about) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
                entries.push((usage, about.to_owned()));
            }
        }
    }
    entries
}

/// `usage` is such as `-R, --rate <RATE>`.
fn add_flag(command: &str, usage: &str, about: &str, listing: &mut Listing) {
    let (short, rest) = usage.split_once(", ").map_or((None, usage), |(a, b)| (Some(a), b));
    let (long, value) = rest.split_once(' ').unwrap_or((rest, ""));
    let subject = format!("{command} {long}");
    listing.extend(short.map(|short| format!("{subject}: is also {short}")));
    if value.is_empty() {
        listing.insert(format!("{subject}: takes no value"));
    } else {
        add_value(&subject, value, about, listing);
    }
}

fn add_value(subject: &str, usage: &str, about: &str, listing: &mut Listing) {
    let mut promise = |text: &str| listing.insert(format!("{subject}: {text}"));
    promise("takes a value");
    if usage.ends_with("...") {
        promise("takes several values");
    }
    for value in note(about, "possible values").iter().flat_map(|list| list.split(", ")) {
        promise(&format!("may be {value}"));
    }
    // A default of several words is prose, which may be reworded.
    let default = note(about, "default").and_then(|text| text.split([',', ';']).next());
    if let Some(default) = default.filter(|text| !text.contains(' ')) {
        promise(&format!("defaults to {default}"));
    }
}

/// The text of `[TITLE: text]` in a description.
fn note<'a>(about: &'a str, title: &str) -> Option<&'a str> {
    Some(about.split_once(&format!("[{title}: "))?.1.split_once(']')?.0)
}
