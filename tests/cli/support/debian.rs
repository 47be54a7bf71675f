//! A guest of Debian 13, with systemd, cgroup v2 and KVM of its own. `scripts/make-debian-guest` makes it.

use std::fs::create_dir;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Output};

use serde_json::Value;

use super::{COLDSERVE, Printed, Sandbox};

const GUEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/.debian");
/// `step WHO NAME ARGUMENTS` runs coldserve in a login of that user's, and keeps what it printed.
const PRELUDE: &str = r#"
chmod 777 . out; touch /run/lock/coldserve.lock; chmod 666 /run/lock/coldserve.lock
step() {
    runuser -l "$1" -c "cd /srv; ./coldserve ${*:3}" >"out/$2.out" 2>"out/$2.err"
    echo $? >"out/$2.code"
}
"#;

/// Its sandbox's folder `srv` is the guest's /srv. What the guest leaves in `out` there comes back.
pub(crate) struct Debian(pub(crate) Sandbox);

impl Debian {
    pub(crate) fn new() -> Self {
        let sandbox = Sandbox::new();
        ["srv", "srv/out"].iter().for_each(|folder| create_dir(sandbox.path(folder)).unwrap());
        Self(sandbox)
    }

    /// Boots it, and runs `script` as root. /dev/vdb and /dev/vdc are empty disks.
    pub(crate) fn run(&self, seconds: u32, script: &str) {
        self.0.write("srv/script", format!("{PRELUDE}{script}\ntouch out/ended"));
        let disks = ["srv", "b", "c"]
            .map(|name| format!("-drive file={name}.raw,format=raw,if=virtio"))
            .join(" ");
        // Virtual CPUs that share a real one keep each other waiting.
        let cpus = std::thread::available_parallelism().unwrap().get().min(2);
        // Its kernel has NVMe built in, and so needs no initramfs. On a busy machine, udev may take
        // longer over a disk than systemd would wait.
        self.0.shell(&format!(
            "cp '{COLDSERVE}' srv; mke2fs -qF -t ext4 -d srv srv.raw 4G; truncate -s 1G b.raw c.raw
            TMPDIR=. timeout {seconds} qemu-system-x86_64 -nodefaults -no-reboot -display none -accel tcg -cpu max -smp {cpus} -m 2G \
                -kernel '{GUEST}/vmlinuz' -append 'root=/dev/nvme0n1 rw console=ttyS0 quiet panic=-1 no_timer_check cryptomgr.notests systemd.default_device_timeout_sec={seconds}' \
                -drive 'file={GUEST}/root.raw,format=raw,if=none,id=root,snapshot=on' -device nvme,drive=root,serial=0 \
                {disks} -serial file:/dev/stderr </dev/null
            debugfs -R 'rdump out .' srv.raw; test -e out/ended"
        ));
    }

    pub(crate) fn read(&self, name: &str) -> String {
        self.0.read(&format!("out/{name}"))
    }

    #[track_caller]
    pub(crate) fn step(&self, name: &str, codes: &[i32]) -> Printed {
        let [out, err, code] =
            ["out", "err", "code"].map(|ending| self.read(&format!("{name}.{ending}")));
        let status = ExitStatus::from_raw(code.trim().parse::<i32>().unwrap() << 8);
        Printed::expecting(Output { status, stdout: out.into(), stderr: err.into() }, codes)
    }

    /// What a step of `doctor --json` found about one thing.
    pub(crate) fn checkup(&self, step: &str, name: &str) -> Value {
        let diagnosis = self.step(step, &[0]).json();
        let mut all =
            ["abilities", "noise"].iter().flat_map(|list| diagnosis[list].as_array().unwrap());
        all.find(|checkup| checkup["name"] == name).expect(name).clone()
    }
}
