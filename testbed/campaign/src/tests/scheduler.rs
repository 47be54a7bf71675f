//! How many machines are up at once, what an interruption leaves, and when repeats stop.

use trial::ErrorKind;

use super::Lab;
use crate::policy::run::run_in;

const COUNTING: &str = "repeats = 32\nscenarios = ['slow-to-adapt']";
/// A guest with 32 MiB of cache, and its QEMU.
const GUEST_BYTES: u64 = 448 << 20;

fn four_kernels() -> Lab {
    Lab::of(&["scenario_cost = 1"; 4])
}

fn saved(lab: &Lab) -> usize {
    lab.store().run(1).unwrap().trials.valid
}

#[test]
fn as_many_machines_count_at_once_as_the_jobs_the_cores_and_the_memory_allow() {
    for (jobs, cores, guests_that_fit, width) in
        [(64, 2, 99, 64), (0, 64, 99, 64), (64, 64, 16, 16), (1, 64, 99, 1), (0, 2, 0, 1)]
    {
        let mut lab = four_kernels();
        (lab.jobs, lab.fakes.capacity.cores) = (jobs.try_into().ok(), cores);
        lab.fakes.capacity.memory_bytes = guests_that_fit * GUEST_BYTES;
        lab.fakes.state().convoy = width;
        lab.run(COUNTING).unwrap();
        assert_eq!((lab.fakes.state().most_up, saved(&lab)), (width, 128));
    }
}

#[test]
fn a_timed_trial_has_the_machine_to_itself() {
    let mut lab = four_kernels();
    (lab.fakes.capacity.cores, lab.fakes.state().convoy) = (64, 64);
    lab.run(&format!("{COUNTING}\nload.rates = [100]\n[[server]]\narch = 'event'")).unwrap();
    let state = lab.fakes.state();
    assert_eq!((state.most_up, state.most_up_under_load, saved(&lab)), (64, 1, 256));
}

#[test]
fn a_timed_trial_that_another_coldserve_counted_beside_is_done_again() {
    let lab = Lab::of(&[""]);
    lab.fakes.state().company_in_boot = Some(2);
    lab.run("repeats = 3\nload.rates = [100]").unwrap();
    assert_eq!((lab.fakes.state().boots, saved(&lab)), (4, 3));
}

#[test]
fn an_interruption_leaves_no_machine_and_loses_no_finished_trial() {
    let mut lab = four_kernels();
    lab.jobs = 64.try_into().ok();
    lab.fakes.state().interrupts_boot = Some(100);
    assert_eq!(lab.run(COUNTING).unwrap_err().kind(), ErrorKind::Interrupted);
    let boots = lab.fakes.state().boots;
    assert_eq!((lab.fakes.state().up, saved(&lab) as u64), (0, boots - 1));
    lab.campaign(COUNTING, |context| run_in(context, true)).unwrap();
    assert_eq!((lab.fakes.state().boots, saved(&lab)), (129, 128));
}

#[test]
fn repeats_go_on_for_all_labels_until_the_noisiest_is_precise() {
    let rounds = |scatter: &str| {
        let keys = "repeats = { min = 3, max = 40, precision = '1%' }\nload.rates = [2000]";
        let all = Lab::of(&["scatter = 0", &format!("scatter = {scatter}")]).run(keys).unwrap();
        assert_eq!(all[0].counts(), all[1].counts());
        all[0].counts().valid
    };
    assert_eq!([rounds("0.001"), rounds("0.5")], [3, 40]);
    assert!((4..40).contains(&rounds("0.06")));
}

#[test]
fn a_label_that_another_coldserve_is_about_to_store_is_left_to_it() {
    let lab = Lab::of(&[""]);
    let store = analysis::Store::open_or_create(&lab.folder.path().join("store")).unwrap();
    let _claim = store.claim_label("1.0").unwrap().unwrap();
    lab.run("repeats = 1\nscenarios = ['slow-to-adapt']").unwrap();
    assert_eq!(store.run(1).unwrap().about.labels, ["1.0~2"]);
}
