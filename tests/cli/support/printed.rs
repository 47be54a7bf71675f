//! What a command printed, and whether it ended as a test expects.

use std::process::Output;

use serde_json::Value;

/// Stands among exit codes for a 1 whose only cause is that the instrument was late.
pub(crate) const LATE: i32 = 1001;
/// A test machine may be too busy for the generator to keep time, which rightly gives exit code 1.
pub(crate) const ON_TIME_OR_NOT: &[i32] = &[0, LATE];
/// For a test of what a command prints, whatever it concludes.
pub(crate) const ANY_VERDICT: &[i32] = &[0, 1, 4];

const LATENESS: [&str; 4] = ["generator-lag", "generator-busy", "host-busy", "ran out of time"];
/// Each of these gives exit code 1 too, and a trial's line names only the first of its causes.
const FAULTS: [&str; 7] = [
    "client-lost",
    "no-goodput",
    "no-memory-pressure",
    "not-a-kernel",
    "nothing-assessed",
    "requirement-missed",
    "unaccounted-requests",
];

pub(crate) struct Printed {
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Printed {
    #[track_caller]
    pub(crate) fn expecting(output: Output, codes: &[i32]) -> Self {
        let [out, err] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let (code, printed) = (output.status.code().unwrap_or(-1), Self { out, err });
        let is_excused = code == 1 && codes.contains(&LATE) && printed.was_only_late();
        let (status, Self { out, err }) = (output.status, &printed);
        assert!(codes.contains(&code) || is_excused, "{status}, not {codes:?}\n{out}\n{err}");
        printed
    }

    /// Whether `run` or `load` blames lateness, and shows no other reason for exit code 1.
    fn was_only_late(&self) -> bool {
        let is_late = |text: &str| LATENESS.iter().any(|code| text.contains(code));
        let document: Value = serde_json::from_str(&self.out).unwrap_or_default();
        let warnings = document["warnings"].as_array().into_iter().flatten();
        let of_json = warnings.filter(|one| one["invalidates"] == true).map(Value::to_string);
        let of_load = self.out.lines().filter(|line| line.starts_with("INVALID"));
        let of_trials = self.err.lines().filter(|line| line.starts_with('['));
        let of_trials = of_trials.filter(|line| line.contains(": invalid"));
        let mut causes = of_json.chain(of_load.chain(of_trials).map(String::from));
        // The text of `run` has "1 valid, 1 invalid, 0 failed", and that of `load` "8 ok, 1 corrupt".
        let has_failure = document["trials"]["failed"].as_u64() > Some(0)
            || self.out.contains(" invalid, ") && !self.out.contains(" invalid, 0 failed");
        let is_corrupt = document["requests"]["corrupt"].as_u64() > Some(0)
            || self
                .out
                .lines()
                .any(|line| line.starts_with("requests ") && line.contains("corrupt"));
        is_late(&self.out)
            && causes.all(|cause| is_late(&cause))
            && !FAULTS.iter().any(|code| self.out.contains(code))
            && !has_failure
            && !is_corrupt
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        let document: Value = serde_json::from_str(&self.out).expect(&self.err);
        assert_eq!(document["format"], 1);
        document
    }

    #[track_caller]
    pub(crate) fn says(&self, words: &str) {
        assert_has(&self.out, &[words]);
    }

    #[track_caller]
    pub(crate) fn complains(&self, words: &str) {
        assert_has(&self.err, &[words]);
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &(impl ToString + ?Sized), parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text}");
    }
}

pub(crate) fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().expect("a list").iter()
}

/// The codes of a JSON list of warnings or notes.
pub(crate) fn codes(list: &Value) -> Vec<&str> {
    items(list).map(|item| item["code"].as_str().unwrap()).collect()
}

/// The first item of a JSON list that has this value.
#[track_caller]
pub(crate) fn find<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    let Some(item) = items(list).find(|item| item[key] == value) else {
        panic!("no {key} is {value:?} in {list}")
    };
    item
}

#[test]
fn only_lateness_excuses_exit_code_1() {
    let late = "[1/2, 1s left] a web/5 repeat 1: invalid: it fell behind [generator-lag]";
    let run = "Run 1 of e: 1 valid, 1 invalid, 0 failed.\ngenerator-lag in a";
    let load = "requests  9 scheduled: 9 ok\nINVALID: it fell behind [generator-lag]";
    let json = r#"{"warnings": [{"code": "host-busy", "invalidates": true}]}"#;
    for (out, err, is_excused) in [
        (run, late, true),
        (load, "", true),
        (json, "", true),
        ("", "", false),
        (&run.replace("0 failed", "1 failed"), late, false),
        (&format!("{run}\nno-memory-pressure in a"), late, false),
        (run, &late.replace("generator-lag", "other"), false),
        (&load.replace("9 ok", "8 ok, 1 corrupt"), "", false),
        (&json.replace("}]", r#"}, {"code": "other", "invalidates": true}]"#), "", false),
        (r#"{"trials": {"failed": 1}, "notes": [{"code": "host-busy"}]}"#, "", false),
    ] {
        assert_eq!(
            Printed { out: out.into(), err: err.into() }.was_only_late(),
            is_excused,
            "{out}"
        );
    }
}
