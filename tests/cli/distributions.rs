//! Kernels and programs as other distributions than Debian have them.

use serde_json::Value;

use crate::guest::{BRIEFLY, ROOMY, failure, write_experiment};
use crate::support::{ON_TIME_OR_NOT, Sandbox, assert_has, items};

/// Debian's kernel, packed as Fedora and Arch pack theirs, and bare.
const REPACK: &str = r#"
dpkg-deb -x k.deb debian; release=$(ls debian/lib/modules); own=usr/lib/modules/$release
mkdir -p core/$own modules/$own; cp debian/boot/vmlinuz-* core/$own/vmlinuz
cp $(find debian -name 'virtio*.ko' -o -name '*failover.ko') modules/$own; zstd -q --rm modules/$own/*
for part in core:core modules:modules-core; do
    printf '%s\n' "Name: kernel-${part#*:}" 'Version: 6.1' 'Release: 1.fc40' 'Summary: k' 'License: GPL' 'AutoReqProv: no' \
        %description %install "cp -r '$PWD/${part%:*}/usr' %{buildroot}" %files /usr >spec
    rpmbuild --quiet -bb -D "_topdir $PWD/rpm" -D '_binary_payload w1.zstdio' -D '__os_install_post %nil' spec
done
cp -r modules/usr core; tar -C core -caf linux-6.1.arch1-1-x86_64.pkg.tar.zst usr
echo >linux-headers-6.1.arch1-1-x86_64.pkg.tar.zst
start=$(LC_ALL=C grep -abPo '\x02\x21\x4c\x18' core/$own/vmlinuz | head -n 1 | cut -d: -f1)
tail -c +$((start + 1)) core/$own/vmlinuz | lz4 -dq >core/$own/vmlinux || test -s core/$own/vmlinux
LC_ALL=C sed 's/Xen\x00/Xem\x00/g' core/$own/vmlinux >no-entry
head -c 100000 rpm/RPMS/*/kernel-core-* >cut-1-1.x86_64.rpm
"#;

#[test]
#[ignore = "needs QEMU, a kernel, rpmbuild, zstd and lz4"]
fn a_kernel_boots_from_an_rpm_an_arch_package_and_a_vmlinux_in_its_modules_folder() {
    let sandbox = Sandbox::new();
    let kernels = [
        ("rpm", "rpm/RPMS/*/*.rpm"),
        ("arch", "linux-*.pkg.tar.zst"),
        ("elf", "core/usr/lib/modules/*/vmlinux"),
        ("no-entry", "no-entry"),
    ];
    let targets =
        kernels.map(|(label, kernel)| format!("{ROOMY}; label = '{label}'; kernel = '{kernel}'"));
    write_experiment(&sandbox, "5M", BRIEFLY, &targets.each_ref().map(String::as_str));
    sandbox.shell(REPACK);
    let result = sandbox.run("run e.toml --json", &[1]).json();
    assert_eq!(result["trials"]["failed"], 0, "{result}");
    sandbox.assert_all_served(3);
    assert_has(&result["notes"], &["CONFIG_PVH"]);

    write_experiment(&sandbox, "5M", BRIEFLY, &[&format!("{ROOMY}; kernel = 'cut-*.rpm'")]);
    sandbox.run("run e.toml", &[2]).complains("not a whole rpm package");
}

#[test]
#[ignore = "needs QEMU and a kernel"]
fn a_named_qemu_is_used_and_its_warning_hides_no_cause() {
    let sandbox = Sandbox::launched_by("env COLDSERVE_QEMU=./qemu-kvm");
    write_experiment(&sandbox, "5M", BRIEFLY, &[&format!("{ROOMY}; label = 'k'; kvm = false")]);
    sandbox.run("run e.toml", &[2]).complains("COLDSERVE_QEMU");
    let warning = "echo \"qemu-kvm: warning: Machine type 'pc' is deprecated\" >&2";
    sandbox.write_program(
        "qemu-kvm",
        &format!("{warning}\nexec qemu-system-x86_64 \"$@\" -device absent"),
    );
    let result = sandbox.run("run e.toml --json", &[1]).json();
    assert!(failure(&result, "k").starts_with("qemu-system-x86_64: -device absent"), "{result}");
    assert_has(&result["notices"], &["`kvm = false`"]);
}

#[test]
#[ignore = "needs strace"]
fn a_containers_refusal_of_io_uring_is_not_blamed_on_the_kernels_age() {
    let sandbox =
        Sandbox::launched_by("strace -f -o /dev/null -e inject=io_uring_setup:error=EPERM");
    std::fs::create_dir(sandbox.path("files")).unwrap();
    sandbox.run("serve files --listen 0 --arch uring --send read-write", &[3]).complains("seccomp");
}

#[test]
#[ignore = "needs setarch"]
fn the_doctor_answers_for_each_use_on_one_screen_and_its_remedy_for_aslr_works() {
    let sandbox = Sandbox::launched_by("setarch -R env COLDSERVE_QEMU=absent");
    let screen = sandbox.run("doctor", &[0]).out;
    assert!(screen.lines().count() <= 40 && screen.contains("Ready for guests: NO"), "{screen}");
    let diagnosis = sandbox.run("doctor --json", &[0]).json();
    let names = items(&diagnosis["uses"]).map(|one| &one["name"]);
    assert!(names.eq(&["local trials", "guests", "kernel builds"].map(Value::from)), "{diagnosis}");
    let mut noise = items(&diagnosis["noise"]);
    assert_eq!(noise.find(|checkup| checkup["name"] == "ASLR").unwrap()["fine"], true);
}

#[test]
#[ignore = "needs root and Apache"]
fn apache_runs_where_arch_has_it_and_remedies_name_archs_packages() {
    let sandbox = Sandbox::launched_by("unshare --mount sh -e as-on-arch");
    sandbox.write("os-release", "ID=arch\n");
    sandbox.write(
        "as-on-arch",
        r#"for folder in lib sbin; do
            mkdir -p $folder $folder.work
            mount -t overlay -o "lowerdir=/usr/$folder,upperdir=$PWD/$folder,workdir=$PWD/$folder.work" none /usr/$folder
        done
        [ -e /usr/lib/httpd ] || { mv /usr/lib/apache2 /usr/lib/httpd; mv /usr/sbin/apache2 /usr/sbin/httpd; rm -f /usr/sbin/lighttpd; }
        mount --bind os-release /etc/os-release
        exec "$@""#,
    );
    let experiment = |arch| {
        format!(
            "repeats = 1\nfileset.size = '5M'\nload = {{ {BRIEFLY} }}\n[[server]]\narch = '{arch}'\n[[target]]\nkind = 'local'"
        )
    };
    sandbox.attempt(experiment("apache"), ON_TIME_OR_NOT);
    assert_eq!(sandbox.metrics()["failed_share"], 0.0);
    sandbox.attempt(experiment("lighttpd"), &[3]).complains("sudo pacman -S lighttpd");
}
