//! The facts of an environment that two results must share to be compared fairly.

/// The hardware, and the host's name.
pub const MACHINE: &str = "machine";
/// `yes` where the CPU was emulated, so that CPU-bound times do not hold.
pub const EMULATED: &str = "emulated";
/// What bounded the page cache.
pub const CACHE: &str = "cache";
/// The disk's throttle.
pub const DISK: &str = "disk";
