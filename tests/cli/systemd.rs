//! coldserve inside a whole system, as most users have it: systemd, cgroup v2 and KVM.

use std::collections::BTreeMap;

use crate::limits::assert_limits_held;
use crate::support::ON_TIME_OR_NOT;
use crate::support::debian::Debian;

/// What coldserve advises where a user may not throttle a disk.
const DELEGATE_IO: &str = r"
mkdir /etc/systemd/system/user@.service.d
printf '[Service]\nDelegate=pids memory cpu io\n' >/etc/systemd/system/user@.service.d/io.conf
systemctl daemon-reload; systemctl stop user@1000.service
";

/// Two in three requests miss, and each miss evicts 32 pages. So the throttle decides both goodput
/// and evictions, however slow the emulated CPU is, and leaves each far from its bound.
fn experiment(seconds: u32, memory: &str) -> String {
    format!(
        "repeats = 1\nfileset = {{ size = '48M', sizes = 'fixed:size=128K' }}\n\
         load = {{ rates = [100], duration = '{seconds}s', timeout = '3s', connections = 16, warmup = 200 }}\n\
         [[target]]\nkind = 'local'\nmemory = '{memory}'\ndisk.iops = 20\n"
    )
}

fn metrics_of(debian: &Debian, step: &str) -> BTreeMap<String, f64> {
    debian.0.samples_in(&format!("out/{step}.db")).into_iter().collect()
}

#[test]
#[ignore = "needs QEMU and the Debian guest"]
fn limits_hold_for_root_and_for_a_user_and_on_two_disks_and_oomd_is_named() {
    let debian = Debian::new();
    let hook = "during_trial = 'cat /sys/fs/cgroup$(cut -d: -f3 /proc/$COLDSERVE_SERVER_PID/cgroup)/io.max >/srv/out/throttles'";
    debian.0.write("srv/two-disks.toml", experiment(3, "16M") + hook);
    debian.0.write("srv/e.toml", experiment(3, "16M"));
    debian.0.write("srv/tight.toml", experiment(60, "8M"));
    debian.run(
        1200,
        &format!(
            r"
            mkfs.btrfs -q --data raid0 /dev/vdb /dev/vdc; mount /dev/vdb /mnt
            step root root run two-disks.toml --json --work-dir /mnt --store out/root.db
            cat /sys/fs/btrfs/*-*/bdi/read_ahead_kb >out/read-ahead
            step user doctor doctor --json
            step user refused run e.toml
            {DELEGATE_IO}
            step user user run e.toml --json --store out/user.db

            mkdir /etc/systemd/oomd.conf.d
            printf '[OOM]\nDefaultMemoryPressureDurationSec=1s\n' >/etc/systemd/oomd.conf.d/zz.conf
            printf '[Service]\nManagedOOMMemoryPressure=kill\nManagedOOMMemoryPressureLimit=0.1%%\n' >/etc/systemd/system/user@.service.d/oomd.conf
            systemctl daemon-reload; systemctl stop user@1000.service; systemctl restart systemd-oomd
            step user killed run tight.toml
            find /sys/fs/cgroup -name 'coldserve-*' >out/left"
        ),
    );
    for who in ["root", "user"] {
        debian.step(who, ON_TIME_OR_NOT);
        assert_limits_held(&metrics_of(&debian, who), 100.0);
    }
    assert_eq!(debian.read("throttles").matches("riops=20").count(), 2);
    let facts = debian.0.facts_in("out/root.db");
    assert_eq!(facts["cgroup.version"], "v2");
    assert_eq!(facts["disk.read_ahead_kb"], debian.read("read-ahead").trim());

    assert_eq!(debian.checkup("doctor", "memory limit")["fine"], true);
    assert_eq!(debian.checkup("doctor", "systemd-oomd")["fine"], false);
    assert!(debian.checkup("doctor", "KVM")["remedy"].to_string().contains("usermod -aG kvm"));
    debian.step("refused", &[3]).complains("Delegate=pids memory cpu io");
    debian.step("killed", &[3]).complains("systemd-oomd killed");
    assert_eq!(debian.read("left"), "");
}

#[test]
#[ignore = "needs QEMU, the Debian guest, --release and 22 minutes"]
fn slowly_the_built_in_experiment_runs_for_root_and_for_a_user() {
    let debian = Debian::new();
    debian.run(3600, "step root root run --json --work-dir root --store out/root.db\nrm -r root *.html\nstep user user run --json --store out/user.db");
    for who in ["root", "user"] {
        let result = debian.step(who, ON_TIME_OR_NOT).json();
        println!("{who}: {} {}", result["trials"], result["notices"]);
        assert!(!result.to_string().contains("NO MEMORY LIMIT"), "{result}");
        assert_eq!(result.to_string().contains("NO DISK THROTTLE"), who == "user");
        assert!(metrics_of(&debian, who)["cache_mib"] <= 96.0);
    }
}

#[test]
#[ignore = "needs QEMU, the Debian guest and some minutes"]
fn slowly_kvm_is_used_on_demand_and_its_absence_has_a_reason() {
    let debian = Debian::new();
    for (name, kvm) in [("open", ""), ("demanded", "kvm = true")] {
        let target = format!(
            "[[target]]\nkind = 'vm'\nkernel = 'running'\nmemory = '256M'\npressure = false\nboot_timeout = '5m'\n{kvm}"
        );
        let load = "load = { rates = [20], duration = '2s', timeout = '10s', warmup = 20 }";
        debian.0.write(
            &format!("srv/{name}.toml"),
            format!("repeats = 1\nfileset.size = '5M'\n{load}\n{target}"),
        );
    }
    debian.run(
        1800,
        r"
        chmod 600 /boot/vmlinuz-*
        step user unreadable run open.toml
        chmod 644 /boot/vmlinuz-*
        step user outside run demanded.toml
        sed -i '/^kvm:/s/$/user/' /etc/group
        for name in demanded open; do step user $name run $name.toml --json --store out/$name.db; done",
    );
    debian.step("unreadable", &[2]).complains("sudo install -m 644 /boot/vmlinuz-");
    debian.step("outside", &[3]).complains("usermod -aG kvm");
    for name in ["demanded", "open"] {
        let (result, trial) = (debian.step(name, ON_TIME_OR_NOT).json(), metrics_of(&debian, name));
        println!(
            "{name}: booted in {} s, served {} a second",
            trial["boot_s"], trial["goodput_rps"]
        );
        assert_eq!(trial["failed_share"], 0.0, "{result}");
        assert_eq!(result["notices"].to_string(), "[]");
        assert_eq!(debian.0.facts_in(&format!("out/{name}.db"))["emulated"], "no");
    }
}
