//! How many real regressions `vet` catches, and how often it raises an alarm over none.
//!
//! `cargo bench --bench regressions [-- RUNS WORD...]`, with so many runs of the kernel against itself.
//! A word is a case's name, or a part: `show`, `vet` or `itself`. docs/regressions.md says what it needs.

mod cases;
mod lab;
mod table;

use std::sync::Mutex;

use cases::Suite;
use lab::Lab;
use table::Row;

const RUNS_AGAINST_ITSELF: usize = 20;
const PARTS: [&str; 3] = ["show", "vet", "itself"];

fn main() {
    let words = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')));
    let runs = words.iter().find_map(|word| word.parse().ok()).unwrap_or(RUNS_AGAINST_ITSELF);
    let (parts, names): (Vec<_>, Vec<_>) = (words.iter().map(String::as_str))
        .filter(|word| word.parse::<usize>().is_err())
        .partition(|word| PARTS.contains(word));
    let has = |part| parts.is_empty() || parts.contains(&part);
    let suite = Suite::read();
    let (cases, lab) = (suite.named(&names), Lab::with(&suite.kernel));

    if has("show") || has("vet") {
        let shown = side_by_side(&cases, |case| lab.show(case));
        let rows =
            cases.into_iter().zip(shown).map(|(case, shown)| Row { case, shown, answer: None });
        let mut rows = Vec::from_iter(rows);
        if has("vet") {
            lab.vet_itself(1);
            let vet = |row: &Row| row.shown.is_reproduced().then(|| lab.vet(row.case));
            let answers = side_by_side(&rows, vet);
            rows.iter_mut().zip(answers).for_each(|(row, answer)| row.answer = answer);
        }
        table::print_cases(&rows);
    }
    if has("itself") {
        // The first run leaves the old side's counts for the others.
        lab.vet_itself(1);
        table::print_alarms(&side_by_side(&Vec::from_iter(1..=runs), |&run| lab.vet_itself(run)));
    }
}

/// All the work counts, so it can take every core.
fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let (queue, done) = (Mutex::new(items.iter().enumerate()), Mutex::new(Vec::new()));
    let next = || queue.lock().expect("no worker failed").next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some((place, item)) = next() {
                    let result = work(item);
                    done.lock().expect("no worker failed").push((place, result));
                }
            });
        }
    });
    let mut done = done.into_inner().expect("no worker failed");
    done.sort_by_key(|&(place, _)| place);
    done.into_iter().map(|(_, result)| result).collect()
}
