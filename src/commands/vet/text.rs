//! The answer of `vet` for a terminal.

use std::path::{Path, PathBuf};

use analysis::{Remark, Table, Upgrade, row};
use campaign::{Timing, Tuning, Vetted};
use trial::units::figure;

use crate::output::{paragraph, table};

/// The longest lead and its colon fit in this.
const INDENT: usize = 12;

pub(super) fn answer(upgrade: &Upgrade, remarks: &[Remark], tried: &Table, page: &Path) -> String {
    let line = |Remark { lead, text, is_command }: &Remark| {
        let lead = format!("{:INDENT$}", format!("{lead}:"));
        match is_command {
            true => format!("{lead}{text}\n"),
            false => lead + &paragraph(&" ".repeat(INDENT), text)[INDENT..],
        }
    };
    let page = Remark::command("Report", page.display().to_string());
    let remarks = String::from_iter(remarks.iter().chain([&page]).map(line));
    format!(
        "{}\n{}\n{remarks}\n{}",
        paragraph("", &upgrade.summary),
        table(&upgrade.table(false)),
        table(tried)
    )
}

pub(super) fn times(parts: &[Timing]) -> String {
    let each = parts.iter().map(|one| format!("{} {:.0} s", one.part, one.seconds));
    format!("time in trials: {}", Vec::from_iter(each).join(", "))
}

/// It follows the gravest loss. Between two series it runs from tag to tag.
pub(super) fn bisect_command(
    Vetted { upgrade, parts, .. }: &Vetted,
    experiments: &[PathBuf],
) -> Option<String> {
    let loss = *upgrade.losses().first().filter(|_| upgrade.is_bisectable)?;
    let experiment = experiments[parts.iter().position(|one| one.part == loss.part)?].to_str()?;
    let tags = [&upgrade.old, &upgrade.new].map(|label| {
        let numbers =
            label.rsplit('/').next().unwrap_or_default().split(|c: char| !c.is_ascii_digit());
        format!("v{}", Vec::from_iter(numbers.take(2)).join("."))
    });
    let [good, bad] = if tags[0] == tags[1] {
        ["OLD_COMMIT", "NEW_COMMIT"]
    } else {
        tags.each_ref().map(String::as_str)
    };
    let words = [
        "coldserve",
        "bisect",
        experiment,
        "--metric",
        &loss.stored_as,
        "--git",
        "linux",
        "--good",
        good,
        "--bad",
        bad,
    ];
    shlex::try_join(words).ok()
}

pub(super) fn tried(tuning: &Tuning) -> Table {
    let rows = tuning.tried.iter().map(|tried| {
        let gain =
            tried.gain.map_or("did not work".into(), |gain| format!("{:+.0}%", 100.0 * gain));
        row![tried.settings.join(", "), gain]
    });
    Table::new(row!["the new kernel with", "the disk's capacity"], 1, rows)
}

pub(super) fn advice(tuning: &Tuning) -> Vec<Remark> {
    let mut found = match (&tuning.winner[..], &tuning.confirmation, &tuning.drawback) {
        ([_, ..], Some(gain), _) => format!(
            "apply {}. In fresh trials, that took the new kernel from {} to {} requests a second ({}).",
            tuning.winner.join(", and "),
            figure(gain.old),
            figure(gain.new),
            gain.change_in_words()
        ),
        (.., Some(loss)) => format!(
            "no setting is advised, since the best may cost elsewhere; {}.",
            loss.in_words()
        ),
        (_, Some(gain), _) => format!(
            "no setting is advised, since fresh trials did not confirm the best ({}).",
            gain.change_in_words()
        ),
        _ if tuning.tried.is_empty() => "no setting is advised.".into(),
        _ => {
            "no setting that was tried raised the new kernel's capacity by enough to matter.".into()
        }
    };
    if !tuning.not_tried.is_empty() {
        found += &format!(" Not tried: {}.", tuning.not_tried.join("; "));
    }
    let lines = tuning.lines.iter().map(|line| Remark::command("Apply", line));
    [Remark::new("Tuning", found)].into_iter().chain(lines).collect()
}
