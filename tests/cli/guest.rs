//! The `vm` target on Debian's 6.1, which `scripts/fetch-debian-kernels kernels 6.1` downloads.

use nix::sys::signal::{Signal, kill};
use serde_json::Value;

use crate::limits::assert_limits_held;
use crate::support::{ON_TIME_OR_NOT, Sandbox, assert_has, codes, items, wait_until_gone};

const KERNELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kernels");

/// The path of the newest kernel of that series.
pub(crate) fn debian_kernel(series: &str) -> String {
    let names = std::fs::read_dir(KERNELS).unwrap();
    let names = names.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let name = names.filter(|name| name.starts_with(&format!("linux-image-{series}."))).max();
    format!("{KERNELS}/{}", name.unwrap())
}

/// Puts 6.1 at `k.deb`. Unpacking takes seconds, so tests share the result, unless another user runs them.
fn place_kernel(sandbox: &Sandbox) {
    std::fs::copy(debian_kernel("6.1"), sandbox.path("k.deb")).unwrap();
    if sandbox.path("").starts_with(env!("CARGO_TARGET_TMPDIR")) {
        sandbox.shell(
            "mkdir -p ../packages coldserve-work; ln -sfn ../../packages coldserve-work/packages",
        );
    }
}

/// A `vm` table on Debian's 6.1, with room for every file.
pub(crate) fn roomy_guest(sandbox: &Sandbox) -> String {
    place_kernel(sandbox);
    format!("[[target]]\nkind = 'vm'\nkernel = 'k.deb'\n{}\n", ROOMY.replace("; ", "\n"))
}

/// Each of `targets` is the rest of a `vm` table; its kernel is the default unless it names one.
pub(crate) fn write_experiment(sandbox: &Sandbox, size: &str, load: &str, targets: &[&str]) {
    place_kernel(sandbox);
    let table = |keys: &&str| {
        let kernel = if keys.contains("kernel =") { "" } else { "kernel = 'k.deb'" };
        format!("[[target]]\nkind = 'vm'\n{kernel}\n{}\n", keys.replace("; ", "\n"))
    };
    let targets: String = targets.iter().map(table).collect();
    sandbox.write(
        "e.toml",
        format!("repeats = 1\nfileset.size = '{size}'\nload = {{ {load} }}\n{targets}"),
    );
}

pub(crate) const BRIEFLY: &str = "rates = [20], duration = '500ms', timeout = '20s', warmup = 10";
pub(crate) const ROOMY: &str = "memory = '256M'; pressure = false";

/// A prefix that gives a command a /dev/net/tun of its own.
pub(crate) fn with_tun_of_mode(mode: &str) -> String {
    let bind = format!("mknod -m {mode} tun{mode} c 10 200 && mount --bind tun{mode} /dev/net/tun");
    format!("unshare --mount sh -c '{bind} && exec \"$@\"' sh")
}

pub(crate) fn failure<'a>(result: &'a Value, label: &str) -> &'a str {
    let mut failures = items(&result["notes"]).filter(|note| note["code"] == "failed");
    failures.find(|note| note["label"] == label).expect(label)["text"].as_str().unwrap()
}

#[test]
#[ignore = "needs QEMU, a kernel and root"]
fn a_guest_has_the_cache_and_disk_asked_for_and_counts_as_qemu_does() {
    check_cache_and_disk_under("qemu-system-x86_64");
}

#[test]
#[ignore = "needs root, a kernel and the QEMU of the Debian guest"]
fn the_newest_qemu_throttles_and_counts_alike() {
    check_cache_and_disk_under(&format!("{KERNELS}/.debian/qemu"));
}

fn check_cache_and_disk_under(qemu: &str) {
    let sandbox = Sandbox::launched_by(&format!(
        "env 'APT_CONFIG={KERNELS}/.apt/config' 'COLDSERVE_QEMU={qemu}'"
    ));
    let target = "kernel = 'apt:linux-image-cloud-amd64/bookworm'; cache = '24M'; disk.iops = 30; set.vm.swappiness = 7";
    // Three in four requests miss, so a rate that a slow CPU can serve is too much for the disk.
    let load = "rates = [60], duration = '4s', timeout = '10s', connections = 16, warmup = 600";
    write_experiment(&sandbox, "100M", load, &[target]);
    sandbox
        .write("e.toml", "fileset.sizes = 'fixed:size=64K'\n".to_owned() + &sandbox.read("e.toml"));
    let result = sandbox.measure();
    assert!(!result["notices"].to_string().contains("inside the guest"), "{result}");
    assert!(result["results"][0]["label"].as_str().unwrap().starts_with("6.1."), "{result}");

    let trial = sandbox.metrics();
    assert!((20.0..26.0).contains(&trial["cache_mib"]), "{trial:?}");
    assert!((10.0..33.0).contains(&trial["disk_reads_per_s"]), "{trial:?}");
    let agreement = trial["blocks_in_per_s"] / trial["host_blocks_in_per_s"];
    assert!((0.9..1.1).contains(&agreement), "{trial:?}");
}

#[test]
#[ignore = "needs QEMU and a kernel"]
fn control_groups_of_version_2_hold() {
    let sandbox = Sandbox::new();
    // An emulated CPU can serve this rate, which needs over twice the reads that the disk allows.
    let load = "rates = [600], duration = '3s', timeout = '1s', connections = 64";
    let target = "memory = '256M'; cgroup = { memory = '16M', disk.iops = 30 }";
    write_experiment(&sandbox, "100M", load, &[target]);
    sandbox.run("run e.toml", ON_TIME_OR_NOT);
    let trial = sandbox.metrics();
    assert_limits_held(&trial, 600.0);
    assert!(trial["disk_reads_per_s"] < 36.0, "{trial:?}");
}

#[test]
#[ignore = "needs QEMU, a kernel, xfsprogs and btrfs-progs"]
fn other_file_systems_with_their_read_ahead_and_programs_even_from_tmp_come_along() {
    let (sandbox, tmp) = (Sandbox::new(), tempfile::tempdir_in("/tmp").unwrap());
    let cat = tmp.path().join("cat").display().to_string();
    sandbox.shell(&format!("cp /bin/cat {cat}"));
    let btrfs = format!(
        "{ROOMY}; filesystem = 'btrfs'; cpus = 2; programs = ['{cat}']; \
         set.'/sys/block/vda/queue/read_ahead_kb' = 64; \
         before_trial = '[ $({cat} /sys/fs/btrfs/*/bdi/read_ahead_kb) = 64 ]'"
    );
    let xfs = format!("{ROOMY}; filesystem = 'xfs'");
    write_experiment(&sandbox, "10M", BRIEFLY, &[&xfs, &btrfs]);
    let result = sandbox.measure();
    sandbox.assert_all_served(2);

    let [xfs, btrfs] = [0, 1].map(|place| result["results"][place]["label"].as_str().unwrap());
    let comparison = sandbox.run(&format!("compare {xfs} {btrfs} --json"), &[4]).json();
    let differences = comparison["environment"].as_array().unwrap();
    let of = |key: &str| differences.iter().find(|difference| difference["key"] == key);
    assert!(of("guest.file system").is_some() && of("guest.kernel").is_none(), "{differences:?}");
    assert_eq!(of("disk.read_ahead_kb").unwrap()["values"][1], "64");
}

#[test]
#[ignore = "needs QEMU and a kernel"]
fn a_broken_kernel_fails_with_its_cause_and_the_sweep_goes_on() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("nothing")).unwrap();
    let cases = [
        ("append = 'rdinit=/missing'", "Kernel panic - not syncing: VFS"),
        (
            "append = 'rdinit=/missing root=/dev/vdz rootwait'; boot_timeout = '3s'",
            "silent for 3 s",
        ),
        ("modules = 'nothing'", "lacks a driver for its disk"),
        ("cgroup.memory = '100K'", "killed for lack of memory"),
    ];
    let targets = cases.map(|(keys, cause)| format!("{ROOMY}; label = '{cause}'; {keys}"));
    let targets: Vec<&str> = targets.iter().map(String::as_str).chain([ROOMY]).collect();
    write_experiment(&sandbox, "5M", BRIEFLY, &targets);
    let result = sandbox.run("run e.toml --json", &[1]).json();
    assert_eq!(result["trials"]["failed"], cases.len(), "{result}");
    for (_, cause) in cases {
        assert!(failure(&result, cause).contains(cause), "{}", failure(&result, cause));
    }
    assert!(failure(&result, cases[0].1).contains("the console ends"));
    assert!(codes(&result["notes"]).contains(&"out-of-memory"), "{result}");
}

#[test]
#[ignore = "needs QEMU and a kernel"]
fn a_setting_that_does_not_take_is_an_error() {
    let sandbox = Sandbox::new();
    for (keys, cause) in [
        ("set.'/sys/block/vda/queue/read_ahead_kb' = 130", "reads back as \"128\""),
        ("cache = '250M'", "raise `memory`"),
    ] {
        write_experiment(&sandbox, "5M", BRIEFLY, &[&format!("{ROOMY}; {keys}")]);
        sandbox.run("run e.toml", &[2]).complains(cause);
    }
}

#[test]
#[ignore = "needs QEMU and a kernel"]
fn settings_and_boot_arguments_will_come_along_as_they_were_given() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("cp {} k.deb", debian_kernel("6.12")));
    let shown = "cat /sys/block/vda/queue/read_ahead_kb /sys/module/virtio_blk/parameters/queue_depth | tr -d '\\n'";
    sandbox.write("e.toml", format!(
        "repeats = 1\n[[command]]\nname = 'c'\nrun = {shown:?}\nprograms = {{ cat = 'coreutils', tr = 'coreutils' }}\n\
         metrics.shown = {{ pattern = '([0-9]+)', better = 'lower' }}\n\
         [[target]]\nkind = 'vm'\nkernel = 'k.deb'\nmemory = '256M'\nset.'/sys/block/vda/queue/max_sectors_kb' = 1280\n\
         append = 'virtio-blk.queue-depth=64 sysctl.vm.swappiness=9 printk.time=0 lru_gen.enabled=0'"
    ));
    let result = sandbox.run("run e.toml --json", &[0]).json();
    assert_eq!(result["results"][0]["metrics"]["shown"]["mean"], 12864.0, "{result}");
    assert_has(&result["notes"], &["does not know: lru_gen.enabled=0;"]);
    assert!(codes(&result["notes"]).contains(&"unknown-boot-argument"), "{result}");
}

#[test]
#[ignore = "needs QEMU, a kernel and root"]
fn without_privilege_a_user_namespace_serves_and_qemu_dies_with_the_run() {
    let sandbox = Sandbox::launched_by("setpriv --bounding-set=-sys_admin,-net_admin");
    write_experiment(&sandbox, "5M", BRIEFLY, &[ROOMY]);
    let result = sandbox.measure();
    assert!(!result["notices"].to_string().contains("inside"), "{result}");

    let run = sandbox.start("run e.toml");
    let family = run.wait_for_descendant("-netdev");
    kill(run.id(), Signal::SIGKILL).unwrap();
    wait_until_gone(&family);
}

#[test]
#[ignore = "needs QEMU, a kernel and root"]
fn an_ordinary_user_gets_a_trial_without_a_tap_device() {
    let sandbox = Sandbox::of_ordinary_user();
    write_experiment(&sandbox, "5M", BRIEFLY, &[ROOMY]);
    let result =
        sandbox.run_by(&with_tun_of_mode("600"), "run e.toml --json", ON_TIME_OR_NOT).json();
    assert_has(&result["notices"], &["inside the guest"]);
    sandbox.assert_all_served(1);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs QEMU, a kernel, root and an idle machine with two CPUs"]
fn the_next_guest_boots_aside_and_stands_still_while_one_is_measured() {
    use std::time::{Duration, Instant};

    use nix::sched::sched_getaffinity;

    use crate::support::process::{arguments, children, cpu_ticks};
    use crate::support::wait_until;

    let sandbox = Sandbox::new();
    // The warm-up is far shorter than a boot, so a guest that was not paused would still be busy.
    let targets = [ROOMY, &format!("{ROOMY}; set.vm.swappiness = 7")];
    write_experiment(&sandbox, "5M", "rates = [100], duration = '2s'", &targets);
    let run = sandbox.start("run e.toml --json");
    let is_guest = |&id: &_| arguments(id).contains(&"-netdev".into());
    let [first, second] = wait_until(|| {
        <[_; 2]>::try_from(Vec::from_iter(children(run.id()).into_iter().filter(is_guest))).ok()
    });
    let subjects_cpus = sched_getaffinity(first).unwrap();
    assert_ne!(sched_getaffinity(second).unwrap(), subjects_cpus);

    let (mut ticks, mut since, mut longest_still) = (0, Instant::now(), Duration::ZERO);
    wait_until(|| {
        if std::mem::replace(&mut ticks, cpu_ticks(second)) != ticks {
            since = Instant::now();
        }
        longest_still = longest_still.max(since.elapsed());
        (!is_guest(&first)).then_some(())
    });
    assert!(longest_still > Duration::from_millis(1500), "{longest_still:?}");
    wait_until(|| (sched_getaffinity(second).unwrap() == subjects_cpus).then_some(()));
    run.finish(ON_TIME_OR_NOT);
}

#[test]
#[ignore = "needs QEMU and a kernel"]
fn without_the_catalogue_the_probe_finds_only_the_papers_faults() {
    let kernel = debian_kernel("6.1");
    let experiment = format!(
        "repeats = 1\nprobes = ['cache']\ncatalogue = false\nfileset.size = '256M'\n\
         [[target]]\nkind = 'vm'\nkernel = '{kernel}'\ncache = '24M'"
    );
    let result = Sandbox::with(experiment).run("run e.toml --json", &[0]).out;
    assert!(result.contains("small-file-eviction"), "{result}");
    assert!(!result.contains("mapped-readaround-waste"), "{result}");
}

#[test]
#[ignore = "needs QEMU and a kernel"]
fn a_lookup_in_a_mapping_reads_a_window_unless_it_is_advised_not_to() {
    let (sandbox, kernel) = (Sandbox::new(), debian_kernel("6.1"));
    let setting = "/sys/block/vda/queue/read_ahead_kb=256";
    let line = format!("probe mappings --kernel {kernel} --cache 64MiB --set {setting}");
    let (text, metrics) = (sandbox.run(&line, &[0]).out, sandbox.metrics());
    for (metric, expected) in [
        ("disk_kib_per_lookup/plain", 128.0..320.0),
        ("disk_kib_per_lookup/random", 4.0..32.0),
        ("disk_reads_per_scanned_mib", 3.0..8.0),
    ] {
        assert!(expected.contains(&metrics[metric]), "{metric}: {metrics:?}");
        assert!(text.contains(metric), "{text}");
    }
}
