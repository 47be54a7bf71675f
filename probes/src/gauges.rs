/// The counts that a probe cannot find for itself. Each only rises, and is `None` where the system
/// does not keep it.
pub trait Gauges {
    /// The reads that the files' disk has completed for anyone, and their size in KiB.
    fn disk_reads(&self) -> Option<(f64, f64)>;

    /// Syncs the files' file system, and gives all that its disk has written. No one else may write there.
    fn synced_written_kib(&self) -> Option<f64> {
        None
    }

    /// The disk reads that this process alone has asked for.
    fn own_requests(&self) -> Option<f64> {
        None
    }

    /// The CPU time that the kernel's own threads have had, as for reclaim and writeback.
    fn kernel_threads_time(&self) -> std::time::Duration {
        std::time::Duration::ZERO
    }

    /// Pages that were read again soon after their eviction.
    fn refaults(&self) -> Option<f64> {
        None
    }
}
