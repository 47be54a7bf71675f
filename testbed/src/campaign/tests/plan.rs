use super::Lab;
use crate::campaign::Plan;
use crate::experiment::Experiment;

#[test]
fn a_plan_refuses_what_a_benchmark_could_not_run_on() {
    let plan = |sizes: &str, memory: &str| {
        let text = format!(
            "probes = ['cache']\nfileset = {{ size = '1GiB'{sizes} }}\n[[target]]\nkind = 'local'\nmemory = '{memory}'"
        );
        Plan::new(&Experiment::read(&Lab::of(&[]).write("e.toml", &text)).unwrap())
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
