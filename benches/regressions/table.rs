//! The results, in Markdown.

use serde_json::Value;
use trial::units::figure;

use crate::cases::Case;
use crate::lab::Shown;

pub(crate) struct Row<'a> {
    pub(crate) case: &'a Case,
    pub(crate) shown: Shown,
    /// That of `vet`, if it ran.
    pub(crate) answer: Option<Value>,
}

impl Row<'_> {
    fn is_caught(&self) -> bool {
        self.answer.as_ref().is_some_and(|answer| answer["conclusion"] == "regression")
    }

    fn cells(&self) -> [String; 6] {
        let (Case { fault, origin, cause, .. }, Shown { old, new }) = (self.case, &self.shown);
        let shown = match [old, new].map(|side| side.map(|spread| spread.mean)) {
            [None, _] => "Fails without it".into(),
            [_, None] => "Fails".into(),
            [Some(0.0), Some(new)] => format!("{} for none", figure(new)),
            [Some(old), Some(new)] if new >= 2.0 * old => format!("× {}", figure(new / old)),
            [Some(old), Some(new)] => percent(new / old - 1.0),
        };
        let (verdict, loss, is_named) = match &self.answer {
            Some(answer) if self.is_caught() => {
                let told = answer["cause"].as_str().unwrap_or_default();
                let is_named = cause.iter().any(|word| told.contains(word));
                ("Caught", gravest_loss(answer), if is_named { "Yes" } else { "No" })
            }
            Some(answer) if answer["conclusion"] == "safe" => ("**Missed**", String::new(), ""),
            Some(_) => ("**Cannot tell**", String::new(), ""),
            None if self.shown.is_reproduced() => ("", String::new(), ""),
            None => ("Not reproduced", String::new(), ""),
        };
        [fault.clone(), origin.clone(), shown, verdict.into(), loss, is_named.into()]
    }
}

fn percent(change: f64) -> String {
    format!("{:+.1$}%", 100.0 * change, usize::from(change.abs() < 0.1))
}

fn gravest_loss(answer: &Value) -> String {
    let figures = answer["figures"].as_array().into_iter().flatten();
    let number = |figure: &Value, key: &str| figure[key].as_f64().unwrap_or(0.0);
    let severity = |figure: &&Value| number(figure, "change").abs() / number(figure, "threshold");
    let gravest = figures
        .filter(|figure| figure["conclusion"] == "regression")
        .max_by(|a, b| severity(a).total_cmp(&severity(b)));
    gravest.map_or("Its trials fail".into(), |figure| {
        let [area, name] = ["area", "name"].map(|key| figure[key].as_str().unwrap_or_default());
        format!("{area}: {name}, {}", percent(number(figure, "change")))
    })
}

pub(crate) fn print_cases(rows: &[Row]) {
    for (title, is_held_back) in [("Regression", false), ("Held back", true)] {
        let rows = Vec::from_iter(rows.iter().filter(|row| row.case.held_back == is_held_back));
        println!("| {title} | From | In its own workload | `vet` | Where | Cause named |");
        println!("|---|---|--:|---|---|---|");
        rows.iter().for_each(|row| println!("| {} |", row.cells().join(" | ")));
        let reproduced = rows.iter().filter(|row| row.shown.is_reproduced()).count();
        let caught = rows.iter().filter(|row| row.is_caught()).count();
        println!("\nReproduced: {reproduced} of {}. Caught: {caught}.\n", rows.len());
    }
}

pub(crate) fn print_alarms(answers: &[Value]) {
    let [alarms, safe, unsure] = ["regression", "safe", "cannot-tell"]
        .map(|kind| answers.iter().filter(|answer| answer["conclusion"] == kind).count());
    println!("Against itself: {alarms} alarms, {safe} safe and {unsure} cannot-tell.");
}
