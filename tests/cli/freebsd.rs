//! FreeBSD guests. The tests in `booted` need the images that these variables name, and an agent
//! from `coldserve freebsd-agent`:
//!
//! - `COLDSERVE_TEST_FREEBSD`: release 14 or later, as published.
//! - `COLDSERVE_TEST_OLD_FREEBSD`: release 8.0, and `COLDSERVE_TEST_OLD_NGINX`: an nginx for it.

use crate::support::Sandbox;

/// Each of `targets` is the rest of a `vm` table.
fn write_experiment(sandbox: &Sandbox, work: &str, targets: &[String]) {
    let table = |keys: &String| format!("[[target]]\nkind = 'vm'\n{keys}\n");
    let targets: String = targets.iter().map(table).collect();
    sandbox.write("e.toml", format!("repeats = 1\n{work}\n{targets}").replace("; ", "\n"));
}

#[test]
fn keys_that_do_not_go_together_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("disk", "");
    for (keys, complaint) in [
        ("image = 'disk'; cache = '48M'; filesystem = 'xfs'", "use ufs or zfs"),
        ("kernel = 'disk'; cache = '48M'; filesystem = 'zfs'", "use ext4, xfs or btrfs"),
        ("image = 'disk'; cache = '48M'; user = 'me'", "`user` is not for"),
        ("image = 'disk'; filesystem = 'ufs'", "needs `memory` or `cache`"),
        ("kernel = 'disk'; cache = '48M'; devices = 'ide'", "`devices` is not for"),
        ("image = 'disk'; cache = '48M'; devices = 'scsi'", "known here: virtio, ide"),
        ("image = 'absent'; cache = '48M'", "there is no image"),
    ] {
        write_experiment(&sandbox, "probes = ['ops']", &[keys.into()]);
        sandbox.run("run e.toml --dry-run", &[2]).complains(complaint);
    }
    sandbox.write("a.img", "");
    for (arguments, complaint) in [
        ("a.img a.img --container 1GiB", "give the limit as --cache"),
        ("a.img disk --fill 1MB/s", "are for guests of Linux kernels"),
        ("a.img disk --new-program disk", "are for an image"),
        ("a.img a.img --filesystem xfs", "use ufs or zfs"),
    ] {
        sandbox.run(&format!("vet {arguments}"), &[2]).complains(complaint);
    }
    sandbox.run("freebsd-agent --source .", &[2]).complains("does not hold coldserve's source");
}

#[test]
#[ignore = "needs QEMU"]
fn what_a_freebsd_guest_lacks_is_told_with_the_way_to_get_it() {
    let sandbox = Sandbox::launched_by("env COLDSERVE_FREEBSD_AGENT=agent");
    let mut disk = vec![0; 1 << 20];
    sandbox.write("other.img", &disk);
    // The type of an MBR's first partition.
    disk[450] = 0xa5;
    sandbox.write("freebsd.img", &disk);
    sandbox.write("freebsd.xz", b"\xfd7zXZ");
    let convert = ["convert", "-O", "vpc", "freebsd.img", "freebsd.vhd"];
    let mut qemu_img = std::process::Command::new("qemu-img");
    assert!(qemu_img.args(convert).current_dir(sandbox.path("")).status().unwrap().success());
    for (options, code, complaint) in [
        ("other.img", 2, "has no FreeBSD partition"),
        ("freebsd.xz", 2, "unpack it with xz"),
        ("freebsd.img --filesystem zfs", 2, "80MiB or more"),
        ("freebsd.img --set /sys/kernel/mm=1", 2, "FreeBSD has no /sys/kernel/mm"),
        ("freebsd.img", 3, "run `coldserve freebsd-agent`"),
        // Read as a raw image, it would have no partitions.
        ("freebsd.vhd", 3, "run `coldserve freebsd-agent`"),
    ] {
        sandbox.run(&format!("probe cache --image {options}"), &[code]).complains(complaint);
    }
}

mod booted {
    use std::collections::BTreeMap;

    use serde_json::Value;

    use super::*;
    use crate::support::{ON_TIME_OR_NOT, codes, items};

    /// Shared, so that an image is taken over once.
    const WORK_DIR: &str = concat!("--work-dir '", env!("CARGO_TARGET_TMPDIR"), "/freebsd'");
    const LARGE_FILES: &str = "load = { rates = [30], duration = '5s' }; \
        fileset = { size = '200M', sizes = 'lognormal:median=256K,sigma=0.5' }";

    fn path_in(variable: &str) -> String {
        let path = std::env::var(variable).expect(variable);
        std::path::absolute(path).unwrap().display().to_string()
    }

    fn image() -> String {
        path_in("COLDSERVE_TEST_FREEBSD")
    }

    /// Runs the experiment, and checks that each of its `count` trials had the cache asked for, and
    /// counted as QEMU did.
    fn run_under_pressure(
        sandbox: &Sandbox,
        count: usize,
        cache_mib: f64,
    ) -> Vec<BTreeMap<String, f64>> {
        let result = sandbox.run(&format!("run e.toml --json {WORK_DIR}"), ON_TIME_OR_NOT).json();
        let mean =
            |(name, figure): (&String, &Value)| (name.clone(), figure["mean"].as_f64().unwrap());
        let means = |row: &Value| row["metrics"].as_object().unwrap().iter().map(mean).collect();
        let trials: Vec<BTreeMap<_, _>> = items(&result["results"]).map(means).collect();
        assert_eq!(trials.len(), count, "{result}");
        for trial in &trials {
            assert!((0.8..1.1).contains(&(trial["cache_mib"] / cache_mib)), "{trial:?}");
            let agreement = trial["blocks_in_per_s"] / trial["host_blocks_in_per_s"];
            assert!((0.95..1.05).contains(&agreement), "{trial:?}");
            assert!((0.9..2.5).contains(&trial["disk_reads_over_lru"]), "{trial:?}");
        }
        trials
    }

    #[test]
    #[ignore = "needs QEMU, root and a FreeBSD image"]
    fn both_file_systems_have_the_cache_asked_for() {
        let sandbox = Sandbox::new();
        let target = |kind| {
            format!("image = '{}'; cache = '80M'; label = '{kind}'; filesystem = '{kind}'", image())
        };
        write_experiment(&sandbox, LARGE_FILES, &["ufs", "zfs"].map(target));
        let trials = run_under_pressure(&sandbox, 2, 80.0);
        let arcs: Vec<_> = trials.iter().filter_map(|trial| trial.get("arc_mib")).collect();
        assert!(arcs.len() == 1 && (16.0..68.0).contains(arcs[0]), "{arcs:?}");
    }

    #[test]
    #[ignore = "needs QEMU, root and a FreeBSD image"]
    fn the_kernel_seals_what_sendfile_sends_while_a_fill_writes() {
        for version in ["1.2", "1.3"] {
            let sandbox = Sandbox::new();
            let work = format!(
                "fileset.size = '5M'; [load]; rates = [20]; duration = '4s'; timeout = '20s'; verify = 'all'; \
                 fill = '2MiB/s'; tls_version = '{version}'; [[server]]; arch = 'event'; tls = 'kernel'"
            );
            write_experiment(
                &sandbox,
                &work,
                &[format!("image = '{}'; cache = '48M'; pressure = false", image())],
            );
            let result =
                sandbox.run(&format!("run e.toml --json {WORK_DIR}"), ON_TIME_OR_NOT).json();
            sandbox.assert_all_served(1);
            let mean =
                |name: &str| result["results"][0]["metrics"][name]["mean"].as_f64().expect(name);
            assert!(!codes(&result["notes"]).contains(&"kernel-warning"), "{result}");
            assert!(
                mean("kernel_tls_connections") >= 1.0 && mean("sendfile_calls_per_request") >= 1.0
            );
            assert!(
                (0.2..1.5).contains(&(mean("blocks_out_per_s") / mean("fill_kib_per_s"))),
                "{result}"
            );
        }
    }

    #[test]
    #[ignore = "needs QEMU, root and an old FreeBSD image"]
    fn an_old_release_serves_without_an_agent() {
        let sandbox = Sandbox::new();
        let [image, nginx] =
            ["COLDSERVE_TEST_OLD_FREEBSD", "COLDSERVE_TEST_OLD_NGINX"].map(path_in);
        let work = format!(
            "{LARGE_FILES}; [[server]]; arch = 'nginx'; send = ['sendfile-nonblocking', 'read-write']"
        );
        let target = format!("image = '{image}'; cache = '64M'; programs = ['{nginx}']");
        write_experiment(&sandbox, &work, std::slice::from_ref(&target));
        run_under_pressure(&sandbox, 2, 64.0);
        let run = format!("run e.toml --store other.db {WORK_DIR}");
        write_experiment(&sandbox, &work, &[format!("{target}; devices = 'virtio'")]);
        sandbox.run(&run, &[2]).complains("has no drivers for virtio");
        write_experiment(&sandbox, LARGE_FILES, &[target]);
        sandbox.run(&run, &[2]).complains("use an outside server");
    }

    #[test]
    #[ignore = "needs QEMU, root and an old FreeBSD image"]
    fn vet_gives_both_images_the_old_ones_devices_and_counts_without_an_agent() {
        let [old, nginx] = ["COLDSERVE_TEST_OLD_FREEBSD", "COLDSERVE_TEST_OLD_NGINX"].map(path_in);
        let vet = format!(
            "vet '{old}' '{}' --server nginx --old-program '{nginx}' --new-program '{nginx}' \
             --cache 64MiB --time 1m --json {WORK_DIR}",
            image()
        );
        let result = Sandbox::new().run(&vet, &[0, 1, 4]).json();
        let areas = Vec::from_iter(items(&result["areas"]).map(|one| one["area"].clone()));
        assert_eq!(areas, ["cpu", "disk"]);
        assert!(!codes(&result["warnings"]).contains(&"different-devices"), "{result}");
        assert_eq!(result["changed_settings"][0]["name"], "vfs.read_max");
        let change = |metric: &str| {
            let figure = items(&result["figures"]).find(|figure| figure["metric"] == metric);
            figure.unwrap()["change"].as_f64().unwrap()
        };
        // With equal caches they miss alike, and the new one reads in larger pieces.
        assert!(change("capacity_read_kib_per_request").abs() < 0.15, "{result}");
        assert!(change("capacity_reads_per_request") < -0.3, "{result}");
        assert!(change("instructions_per_request").abs() < 0.9, "{result}");
    }

    #[test]
    #[ignore = "needs QEMU and a FreeBSD image"]
    fn the_limit_on_vnodes_is_found_until_it_is_raised() {
        let sandbox = Sandbox::new();
        let probe = format!(
            "probe cache --image '{}' --scenario vnode-limit-drops-small-files --json {WORK_DIR}",
            image()
        );
        assert_eq!(
            codes(&sandbox.run(&probe, &[1]).json()["findings"]),
            ["vnode-limit-drops-small-files"]
        );
        // The second can be set only by the loader.
        let raised =
            sandbox.run(&format!("{probe} --set kern.maxvnodes=20000 --set kern.hz=200"), &[0]);
        assert_eq!(raised.json()["clear"][0], "vnode-limit-drops-small-files");
        sandbox.run(&format!("{probe} --set kern.no_such=1"), &[2]).complains("no such setting");
    }

    #[test]
    #[ignore = "needs QEMU and a FreeBSD image"]
    fn on_zfs_the_probe_finds_the_second_copy_and_calls_nothing_else_clear() {
        let probe = format!(
            "probe cache --image '{}' --filesystem zfs --cache 80M --json {WORK_DIR}",
            image()
        );
        let result = Sandbox::new().run(&probe, &[1]).json();
        assert_eq!(codes(&result["findings"]), ["sendfile-caches-twice"]);
        assert_eq!(result["clear"], serde_json::json!([]));
    }

    #[test]
    #[ignore = "needs QEMU, root and a FreeBSD image"]
    fn an_ordinary_user_needs_no_tap_device_and_keeps_their_own_ssh_for_a_prepared_image() {
        let sandbox = Sandbox::of_ordinary_user();
        let agent = std::env::var("COLDSERVE_FREEBSD_AGENT");
        std::fs::copy(
            agent.unwrap_or(concat!(env!("CARGO_BIN_EXE_coldserve"), "-freebsd").into()),
            sandbox.path("agent"),
        )
        .unwrap();
        std::fs::copy(image(), sandbox.path("image")).unwrap();
        let work = "fileset.size = '5M'; load = { rates = [20], duration = '1s' }";
        let common = "memory = '256M'; pressure = false; agent = 'agent'";
        let run = |mode: &str| {
            let prefix = crate::guest::with_tun_of_mode(mode);
            let result = sandbox.run_by(&prefix, "run e.toml --json", ON_TIME_OR_NOT).json();
            result["notices"].to_string().contains("inside the guest")
        };
        write_experiment(&sandbox, work, &[format!("image = 'image'; {common}")]);
        assert!(run("600"));

        // What was taken over has an sshd, and so stands for an image that a user prepared.
        let mut folders = sandbox.path("coldserve-work/freebsd").read_dir().unwrap();
        let folder = folders.next().unwrap().unwrap().path().display().to_string();
        sandbox.write("ssh_config", format!("Match localuser nobody\nIdentityFile {folder}/key\n"));
        let login = "user = 'root'; ssh_options = ['-F', 'ssh_config']";
        write_experiment(
            &sandbox,
            work,
            &[format!("image = '{folder}/system.qcow2'; {common}; {login}")],
        );
        assert!(!run("666"));
    }
}
