//! Files without contents, large guests, and counts of disk reads.

use std::fmt::Write;

use crate::guest::write_experiment;
use crate::support::{Sandbox, assert_has};

const COUNT: &str = "rates = 'count'";

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn a_large_guest_keeps_its_defaults_and_reads_files_that_take_no_room() {
    let sandbox = Sandbox::new();
    let defaults = "grep -F always] /sys/kernel/mm/transparent_hugepage/enabled && \
                    grep -x 15000 /proc/sys/vm/watermark_boost_factor";
    let target = format!(
        "cache = '1GiB'; programs = ['grep']; pressure = false; before_trial = '{defaults}'"
    );
    let load = "rates = [20], duration = '1s', timeout = '20s', warmup = 0, video_pause = '10ms', \
                viewers = { range = '256KiB', seek = '90%' }";
    write_experiment(&sandbox, "5M", load, &[&target]);
    // The first file's extents need a tree of two levels, and the others' names an index.
    sandbox.write("sizes.csv", "size,count,weight\n200GiB,1,1\n0,2000,0\n");
    sandbox.shell(
        "sed -i \"s/fileset.size.*/fileset = { table = 'sizes.csv', contents = 'none' }/\" e.toml",
    );
    sandbox.measure();
    sandbox.assert_all_served(1);
    assert!(sandbox.metrics()["host_blocks_in_per_s"] > 1000.0, "{:?}", sandbox.metrics());
    let kib = sandbox.shell(
        "e2fsck -fn coldserve-work/disks/ext4-*/image >&2; du -sk coldserve-work/disks | cut -f1",
    );
    assert!(kib.parse::<u64>().unwrap() < 50 << 10, "{kib} KiB");
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn disk_reads_are_counted_for_a_model_of_a_log_on_each_file_system() {
    let sandbox = Sandbox::new();
    let targets = "cache = '16M'; disk = { iops = 1000 }; filesystem = ['ext4', 'xfs', 'btrfs']";
    let null = "cache = '16M'; disk = { iops = 1000 }; null_disk = true; label = 'null'";
    write_experiment(&sandbox, "5M", COUNT, &[targets, null]);
    // Each request reads 256 KiB that no cache can have kept.
    let mut log = String::from("time,url,bytes\n");
    (0..3000).for_each(|file| writeln!(log, "1700000000,/{file},262144").unwrap());
    sandbox.write("access.csv", log);
    sandbox.shell("sed -i \"s/fileset.size.*/fileset = { log = 'access.csv', server_cache = '64M' }/\" e.toml");
    assert_has(&sandbox.run("run e.toml", &[0]).out, &["4 valid", "worked_out_capacity_rps"]);
    let kib = sandbox.values("disk_kib_per_request");
    assert!(kib.len() == 4 && kib.iter().all(|kib| (250.0..265.0).contains(kib)), "{kib:?}");
    let reads = sandbox.values("disk_reads_per_request");
    for (reads, capacity) in reads.into_iter().zip(sandbox.values("worked_out_capacity_rps")) {
        assert!(
            (1.0..5.0).contains(&reads) && (reads * capacity - 1000.0).abs() < 1.0,
            "{reads}, {capacity}"
        );
    }
    let kib = sandbox.shell("du -sk coldserve-work/disks | cut -f1");
    assert!(kib.parse::<u64>().unwrap() < 150 << 10, "{kib} KiB");
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn writers_in_a_container_cost_its_readers_hits_and_its_memory_is_measured() {
    let sandbox = Sandbox::new();
    let load = "rates = 'count', writers = { fill = '32KiB', log = '1KiB' }";
    let target = "memory = '320MiB'; cgroup.memory = '40MiB'; disk.bandwidth = '30MB/s'";
    write_experiment(&sandbox, "5M", load, &[target]);
    sandbox.write("sizes.csv", "size,count,weight\n128KiB,600,1\n100,3000,0\n");
    sandbox.shell("sed -i \"s/fileset.size.*/fileset.table = 'sizes.csv'/\" e.toml");
    sandbox.measure();
    let metrics = sandbox.metrics();
    for (metric, range) in [
        ("cache_mib", 20.0..40.0),
        ("disk_written_kib_per_request", 28.0..42.0),
        ("reads_over_no_writers", 1.02..1.6),
        ("dirty_peak_mib", 1.0..40.0),
        ("oom_kills", 0.0..1.0),
        ("memory_per_connection_kib", 2.0..20.0),
        ("memory_per_file_kib", 1.0..4.0),
    ] {
        assert!(range.contains(&metrics[metric]), "{metric}: {metrics:?}");
    }
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn a_null_disk_keeps_a_guests_cache_out_of_the_hosts_memory() {
    let sandbox = Sandbox::new();
    let load = "rates = [2], duration = '1s', timeout = '200s', warmup = 8";
    write_experiment(&sandbox, "5M", load, &["cache = '2GiB'; null_disk = true; pressure = false"]);
    let files = "fileset = { sizes = 'fixed:size=100M', files = 1000, contents = 'none' }";
    sandbox.shell(&format!("sed -i \"s/fileset.size.*/{files}/\" e.toml"));
    let peak = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=sys.stderr); \
                print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)";
    let mib = sandbox.run_by(&format!("python3 -c '{peak}'"), "run e.toml", &[0]).out;
    let (mib, cached) = (mib.trim().parse::<f64>().unwrap(), sandbox.metrics()["cache_mib"]);
    assert!(cached > 790.0 && (200.0..cached).contains(&mib), "{mib} MiB for {cached}");
}

#[test]
fn what_a_count_or_a_set_without_contents_cannot_do_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "time,url,bytes\n1700000000,/a,100\n");
    let guest = "[[target]]\nkind = 'vm'\nkernel = 'k'\ncache = '16M'\n";
    for (files, load, targets, cause) in [
        ("size = '1G', contents = 'none'", "", "", "only a guest with a `kernel`"),
        ("size = '1G', contents = 'none'", "verify = 'all'", guest, "no contents to verify"),
        ("size = '5M'", COUNT, guest, "the file set fits"),
        ("size = '1G'", COUNT, "", "give the target a `memory`"),
        ("size = '1G'", "rates = 'count', duration = '1s'", guest, "`duration` is not for a count"),
        ("size = '1G'", COUNT, &format!("{guest}disk = 'auto'"), "give its limits"),
        (
            "size = '1G'",
            "rates = 'memory'",
            &format!("{guest}clock = 'instructions'"),
            "either memory or",
        ),
        ("size = '1G'", "rates = 'count', turnovers = 9", guest, "from 3 to 7"),
        ("size = '1G'", "viewers.range = 2", guest, "give a unit"),
        ("log = 'a.csv'", COUNT, guest, "how much page cache"),
        ("size = '1G'", "writers.log = 100", guest, "writers are for a count"),
        ("size = '1G'", "rates = 'count', writers = {}", guest, "need a `fill` or a `log`"),
        ("size = '1G'", "rates = 'count', fill = '1M'", guest, "or give `writers`"),
        ("log = 'a.csv', server_cache = '1G'", "", guest, "only for a count"),
        ("log = 'a.csv', server_cache = '8M'", COUNT, guest, "no more than `server_cache`"),
        ("log = 'a.csv', server_cache = '1G'", COUNT, guest, "give a longer log"),
    ] {
        sandbox
            .attempt(format!("fileset = {{ {files} }}\nload = {{ {load} }}\n{targets}"), &[2])
            .complains(cause);
    }
}
