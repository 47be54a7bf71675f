use super::Lab;
use crate::Plan;
use crate::experiment::Experiment;

#[test]
fn a_plan_refuses_what_a_benchmark_could_not_run_on() {
    let plan = |sizes: &str, memory: &str| {
        let text = format!(
            "probes = ['cache']\nfileset = {{ size = '1GiB'{sizes} }}\n[[target]]\nkind = 'local'\nmemory = '{memory}'"
        );
        Plan::new(&Experiment::read(&Lab::of(&[]).write("e.toml", &text)).unwrap(), ".".as_ref())
            .map(drop)
            .map_err(|error| error.to_string())
    };
    assert_eq!(plan("", "48M"), Ok(()));
    for (sizes, memory, lack) in [
        (", sizes = 'fixed:size=64K'", "48M", "probe/cache needs 48 files of 586"),
        ("", "8M", "probe/cache needs a cache of 16"),
        ("", "512M", "in files of 97"),
    ] {
        let error = plan(sizes, memory).unwrap_err();
        assert!(error.contains(lack), "{error}");
    }
}

#[test]
fn a_plan_warns_of_what_this_machine_has_no_room_for() {
    let misfits = |text: &str, work_dir: &str| {
        let experiment = Experiment::read(&Lab::of(&[]).write("e.toml", text)).unwrap();
        let warnings = Plan::new(&experiment, work_dir.as_ref()).unwrap().warnings.into_iter();
        Vec::from_iter(warnings.filter(|one| one.code == "does-not-fit").map(|one| one.message))
    };
    let local =
        |memory| format!("probes = ['ops']\n[[target]]\nkind = 'local'\nmemory = '{memory}'");
    assert_eq!(misfits(&local("64M"), "."), [""; 0]);
    assert!(misfits(&local("900TiB"), ".")[0].contains("of memory, and this machine has"));
    let huge = "probes = ['ops']\nfileset = { size = '1TiB', sizes = 'fixed:size=1GiB' }";
    assert!(misfits(huge, "/dev")[0].contains("the files need 1 TiB"));
}
