/// The counts that a probe cannot find for itself. Each only rises, and is `None` where the system
/// does not keep it.
pub trait Gauges {
    /// The reads that the files' disk has completed for anyone, and their size in KiB.
    fn disk_reads(&self) -> Option<(f64, f64)>;

    /// The disk reads that this process alone has asked for.
    fn own_requests(&self) -> Option<f64> {
        None
    }

    /// Pages that were read again soon after their eviction.
    fn refaults(&self) -> Option<f64> {
        None
    }
}
