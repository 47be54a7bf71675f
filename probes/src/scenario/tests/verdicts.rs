//! The interpreter and the C program on this machine's kernel, with patterns whose answer is certain.

use std::process::Command;
use std::sync::atomic::AtomicBool;

use trial::{Facts, Measurement, State};

use super::{NoGauges, compile, folder_on_disk, scenario};
use crate::scenario::c;
use crate::scenario::outcome::System;
use crate::{Scenario, Stage};

/// The test reads a whole file where its control reads an eighth, with read-ahead off in both.
const PATTERN: &str = "files a 1 of 256KiB
    keep a
    fadvise a random
    test: pread a block=4KiB
    pread a block=4KiB span=32KiB
    count mincore a";

fn measure(scenario: &Scenario) -> Measurement {
    let (folder, stop) = (folder_on_disk(), AtomicBool::new(false));
    let outcome = scenario.run(&Stage::new(folder.path(), &NoGauges, &stop)).unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    let mut measurement = Measurement::default();
    let settings = Facts::from([("kernel.release".into(), "9.9\nBcc: x".into())]);
    scenario.record(&outcome, &settings, &mut measurement);
    measurement
}

fn exit_code(scenario: &Scenario) -> Option<i32> {
    let (folder, files) = (folder_on_disk(), folder_on_disk());
    let source = c::program("trial", &scenario.cases[0], 0, System::Linux);
    let program = compile(&source, folder.path(), "program", &[]);
    let status = Command::new(program).arg(files.path()).output().unwrap().status;
    assert_eq!(files.path().read_dir().unwrap().count(), 0);
    status.code()
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "its gauges are Linux's")]
fn the_interpreter_and_the_program_agree_on_found_clear_and_cannot_tell() {
    let reversed = PATTERN.replace("test:", "control:");
    // The second descriptor has its own advice, and a quarter of what it read is dropped.
    let far = "files a 1 of 256KiB hole=5GiB
        files b same-as a
        keep b
        fadvise b random
        pread b block=4KiB from=64KiB span=128KiB
        fadvise a dontneed from=96KiB span=32KiB
        count mincore a";
    for (pattern, rule, state, code) in [
        (&*reversed, "found=4x clear=2x", State::Found, 1),
        (PATTERN, "found=4x clear=2x", State::Clear, 0),
        (far, "found=1.04x clear=1x against=96KiB", State::Clear, 0),
        (far, "found=1.04x clear=1x against=100KiB", State::Found, 1),
        (&reversed, "found=20x clear=2x", State::NotAssessed, 2),
        (&reversed, "found=4x clear=2x sound=1MiB", State::NotAssessed, 2),
    ] {
        let scenario = scenario(&format!("{pattern}\njudge pages-cached {rule}"));
        assert_eq!(measure(&scenario).state_of("trial"), Some(state), "{rule}");
        assert_eq!(exit_code(&scenario), Some(code), "{rule}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_finding_has_its_cost_a_measured_workaround_a_program_and_a_mail() {
    let pattern = PATTERN.replace("test:", "control:");
    let measurement = measure(&scenario(&format!(
        "{pattern}\nworkaround: stat a\nworkaround-is look first\njudge pages-cached found=4x clear=2x"
    )));
    let finding = &measurement.findings()[0];
    assert_eq!(finding.cost, Some(8.0));
    assert!(
        finding.workaround.starts_with("none is known; \"look first\" was tried"),
        "{finding:?}"
    );
    let (program, mail) =
        (&measurement.attachments["trial.c"], &measurement.attachments["trial.txt"]);
    let head =
        "To: linux-mm@kvack.org\nSubject: [BUG] page cache: trial costs 8x on Linux 9.9 Bcc: x\n\n";
    assert!(mail.starts_with(head) && mail.ends_with(program), "{mail}");
}

#[test]
fn what_this_system_cannot_do_is_not_assessed() {
    for (rest, reason) in [
        ("judge refaults found=2x clear=1x", "cannot count refaults"),
        ("reclaim 1M\njudge pages-cached found=2x clear=1x", "only in a Linux guest"),
    ] {
        let assessment = measure(&scenario(&format!("{PATTERN}\n{rest}"))).assessments().remove(0);
        assert!(
            assessment.state == State::NotAssessed && assessment.reason.contains(reason),
            "{assessment:?}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn threads_faults_count_and_a_mail_without_a_meaning_tells_the_pattern() {
    let scenario = scenario(
        "files a 2 of 64KiB
        files b same-as a
        count parallel
            pread-direct a block=5000 stride=8KiB order=backward
            repeat 2
                pread b take=1 from=4KiB span=8KiB advance=16KiB
                test: repeat 200
                    allocate 8KiB
                end
                workaround: stat b
            end
        end
        judge faults found=5x clear=2x",
    );
    assert_eq!(exit_code(&scenario), Some(1));
    let mail = &measure(&scenario).attachments["trial.txt"];
    let words = r#"
The program makes "a", 2 files of 64KiB; "b", which opens "a" again.
From a cold cache, it does this:

  - at once, in a thread each (counted):
    - goes through each file of "a" with O_DIRECT reads of 5kB, one
      every 8KiB backwards
    - 2 times over:
      - goes through the next 1 of "b" with preads of 128KiB, over 8KiB,
        from 4KiB, 16KiB further each time
      - in the test only, 200 times over:
        - takes 8KiB in anonymous memory

"#;
    assert!(mail.contains(words) && mail.contains("cc -O2 -pthread"), "{mail}");
}
