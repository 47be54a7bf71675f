//! Every command line in the help, the manual and the experiment files is one that coldserve takes,
//! and every link in the manual leads somewhere.

use std::path::{Path, PathBuf};

use clap::CommandFactory;

use crate::Arguments;

/// Returns how many there were. Synopses, which have [brackets], are left out.
fn check_examples(text: &str) -> usize {
    let lines = text.lines().map(|line| line.trim_start_matches(['#', ' ']));
    let mut count = 0;
    for line in lines.filter(|line| line.starts_with("coldserve ") && !line.contains('[')) {
        let words = shlex::split(line).expect(line);
        let commands = words.split(|word| ["&&", "&", ">", "|"].contains(&word.as_str()));
        for command in
            commands.filter(|words| words.first().is_some_and(|word| word == "coldserve"))
        {
            if let Err(error) = Arguments::command().try_get_matches_from(command) {
                panic!("{line}\n{error}");
            }
            count += 1;
        }
    }
    count
}

#[test]
fn each_commands_help_has_an_example() {
    let mut commands = vec![Arguments::command()];
    while let Some(command) = commands.pop() {
        commands
            .extend(command.get_subcommands().filter(|command| !command.is_hide_set()).cloned());
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(check_examples(&help) > 0 || command.has_subcommands(), "{}", command.get_name());
    }
}

fn pages() -> impl Iterator<Item = PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let entries = ["docs", "docs/guides", "experiments"]
        .into_iter()
        .flat_map(|folder| root.join(folder).read_dir().unwrap());
    entries
        .map(|entry| entry.unwrap().path())
        .chain(["README.md", "ARCHITECTURE.md"].map(|name| root.join(name)))
}

#[test]
fn the_manuals_commands_are_right() {
    let mut count = 0;
    for text in pages().filter_map(|page| std::fs::read_to_string(page).ok()) {
        let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
        count += blocks
            .chain(text.lines().filter(|line| line.starts_with("#   ")))
            .map(check_examples)
            .sum::<usize>();
    }
    assert!(count > 30, "{count}");
}

#[test]
fn the_manuals_links_lead_somewhere() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        kept.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for page in pages().filter(|page| page.extension().is_some_and(|ending| ending == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_section = |text: String| {
                text.lines().any(|line| line.starts_with('#') && anchor(line) == section)
            };
            let is_there = match section {
                "" => target.exists(),
                _ => std::fs::read_to_string(target).is_ok_and(has_section),
            };
            assert!(is_there || link.starts_with("https:"), "{}: {link}", page.display());
        }
    }
}
