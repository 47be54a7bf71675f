//! `--report`: each finding's C program and mail, as files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use analysis::{Results, Score, Scorecard, Store};
use trial::units::figure;
use trial::{Result, State};

use crate::output::tell;

/// Each fault's files come from the latest label that has them. They are `CODE.c` and `CODE.txt`;
/// where several cases were found, all but the costliest are `CODE.CASE.c` and so on.
pub(super) fn write(
    folder: &Path,
    store: &Store,
    all: &[Results],
    card: &Scorecard,
) -> Result<Vec<PathBuf>> {
    let (mut written, mut done, mut codes) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    let found = || card.scores.iter().filter(|score| score.assessment.state == State::Found);
    for results in all.iter().rev() {
        let attachments = store.attachments(results)?;
        let own = found().filter(|score| score.label == results.label);
        let mut own: Vec<_> = own.map(|score| &score.assessment).collect();
        own.sort_by(|a, b| b.cost.unwrap_or(0.0).total_cmp(&a.cost.unwrap_or(0.0)));
        for assessment in own {
            let (fault, code) = (&assessment.fault, assessment.code());
            let kept = |extension| attachments.get(&format!("{fault}.{extension}"));
            let Some((program, mail)) = kept("c").zip(kept("txt")) else { continue };
            if !done.insert(fault) {
                continue;
            }
            let stem = if codes.insert(code) { code.into() } else { fault.replace('/', ".") };
            let others = format!("{}The system:", other_systems(card, fault, &results.label));
            for (extension, text) in
                [("c", program), ("txt", &mail.replacen("The system:", &others, 1))]
            {
                let path = folder.join(format!("{stem}.{extension}"));
                fs_err::write(&path, text)?;
                written.push(path);
            }
        }
    }
    for fault in found().map(|score| &score.assessment.fault).filter(|&fault| done.insert(fault)) {
        tell(format_args!("{fault} has no C program: servers showed it, but its scenario did not"));
    }
    Ok(written)
}

/// A paragraph on what the same pattern cost elsewhere, which shows a maintainer where to look.
fn other_systems(card: &Scorecard, fault: &str, label: &str) -> String {
    let line = |score: &Score| {
        let cost = score.assessment.cost.map(|cost| format!(", at a cost of {}", figure(cost)));
        format!("  {}: {}{}\n", score.label, score.assessment.state, cost.unwrap_or_default())
    };
    let others =
        card.scores.iter().filter(|score| score.assessment.fault == fault && score.label != label);
    match others.map(line).collect::<String>() {
        lines if lines.is_empty() => lines,
        lines => format!("Other kernels, set up alike:\n\n{lines}\n"),
    }
}
