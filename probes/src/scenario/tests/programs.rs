//! The printed C programs.

use super::{compile, folder_on_disk, scenario};
use crate::Scenario;
use crate::scenario::c;
use crate::scenario::outcome::System;

const MOST_LINES: usize = 150;

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it compiles Linux's programs")]
fn every_built_in_program_is_short_and_compiles_without_a_warning() {
    let folder = folder_on_disk();
    for scenario in Scenario::catalogue() {
        for case in &scenario.cases {
            let print = |system| c::program(&scenario.fault(case), case, 48 << 20, system);
            compile(&print(System::Linux), folder.path(), "program", &["-O2"]);
            let systems = if case.pattern.uses_cgroups() {
                &[System::Linux][..]
            } else {
                &[System::Linux, System::FreeBSD]
            };
            let lines: Vec<_> =
                systems.iter().map(|&system| print(system).lines().count()).collect();
            assert!(
                lines.iter().all(|&count| count <= MOST_LINES),
                "{}: {lines:?}",
                scenario.code()
            );
        }
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it compiles Linux's programs")]
fn every_counter_compiles_and_users_words_stay_in_their_comment() {
    let folder = folder_on_disk();
    for counter in <super::super::pattern::Counter as strum::VariantNames>::VARIANTS {
        let scenario = scenario(&format!(
            "means */ boom /* ??/ \\ \u{202e} é @GROUPS@ %s \\
            files int 2000 of 1
            cgroup a max=1*cache
            cgroup a/b min=1M
            enter a/b
            keep int
            reclaim 1M
            count mincore int
            test: repeat 2
                workaround: stat int
            end
            judge {counter} found=2x clear=1x"
        ));
        let program = c::program("trial", &scenario.cases[0], 48 << 20, System::Linux);
        compile(&program, folder.path(), "program", &["-O2"]);
    }
}
