//! The part of Linux that a sample fell in.

use trial::Profile;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Subsystem {
    Network,
    Memory,
    #[strum(serialize = "file system")]
    FileSystem,
    Disk,
    Scheduler,
    Security,
    Entry,
    /// These two are apart because each turn of a `rep` counts as an instruction.
    Copying,
    #[strum(serialize = "clearing memory")]
    Clearing,
    #[strum(serialize = "user space")]
    UserSpace,
    Other,
}

/// How names begin, after any underscores. The first subsystem that fits has the function.
const PREFIXES: [(Subsystem, &str); 8] = [
    // These wake a task, with interrupts off.
    (Subsystem::Scheduler, "sock_def_"),
    (
        Subsystem::Security,
        "security_ apparmor_ aa_ selinux_ avc_ smack_ tomoyo_ bpf_lsm ima_ evm_ cap_ audit_ seccomp \
         secure_computing check_object_size check_heap_object check_stack_object virt_addr_valid \
         list_add_valid list_del_entry_valid x86_indirect_thunk x86_return_thunk",
    ),
    (
        Subsystem::Network,
        "tcp_ udp_ ip_ ip6_ ipv4_ ipv6_ inet skb_ sk_ sock net_ netif_ napi_ dev_queue dev_hard \
         loopback_ process_backlog unix_ nf_ tls_ virtnet_ alloc_skb kfree_skb consume_skb \
         sys_send sys_recv sys_accept sys_connect sys_socket splice_to_socket",
    ),
    (Subsystem::Disk, "blk_ blkdev_ bio_ submit_bio virtblk_ virtio_queue_rq"),
    (
        Subsystem::Memory,
        "kmem_cache kmalloc kfree kvmalloc vmalloc vfree slab_ alloc_page free_page free_unref \
         get_page_from_freelist folio_ page_cache filemap_ pagecache_ lru_ shrink_ kswapd evict_folios \
         try_to_free try_to_unmap mem_cgroup memcg_ obj_cgroup workingset_ handle_mm_fault \
         do_user_addr_fault vma_ mmap_ do_mmap vm_mmap vm_munmap do_munmap unmap_ zap_ exit_mmap \
         dup_mm copy_page_range tlb_ flush_tlb release_pages shmem_ compact_ kcompactd sys_madvise",
    ),
    (
        Subsystem::FileSystem,
        "ext4_ xfs_ btrfs_ jbd2_ iomap_ mpage_ vfs_ generic_file_ generic_perform_write do_sendfile \
         splice_ do_splice direct_splice pipe_ anon_pipe_ path_ link_path_walk lookup_ filename_ getname \
         do_sys_open do_filp_open d_ dput inode_ iput fget fdget fput filp_ alloc_file alloc_fd close_fd \
         fsnotify ksys_read ksys_write do_writev wb_ writeback_ ep_ do_epoll eventpoll_ do_sys_poll \
         do_select core_sys_select io_ sys_io_uring sys_newfstat sys_close",
    ),
    (
        Subsystem::Scheduler,
        "sched pick_next enqueue_task dequeue_task update_curr try_to_wake_up wake_up ttwu_ psi_ \
         switch_to switch_mm finish_task_switch cond_resched preempt_schedule futex_ hrtimer tick_ \
         run_timer_ kernel_clone copy_process do_exit kernel_wait",
    ),
    (
        Subsystem::Entry,
        "syscall_enter syscall_exit exit_to_user_mode irqentry_ switch_fpu_return error_entry",
    ),
];
/// These call everything else, so they stand only for their own instructions.
const ENTRY_POINTS: &str = "entry_ do_syscall_ x64_sys_ asm_ sysvec_ common_interrupt irq_exit \
    do_softirq handle_softirqs syscall_return ret_from_ swapgs_ restore_regs native_irq_return";
/// Each has variants for different CPUs, whose names change between kernels.
const ROUTINES: [(Subsystem, &str, &str); 8] = [
    (Subsystem::Copying, "memcpy", "memcpy"),
    (Subsystem::Copying, "memmove", "memmove"),
    (Subsystem::Copying, "copy_page", "copy_page_regs"),
    (Subsystem::Copying, "csum_partial_copy", "csum_partial_copy"),
    (
        Subsystem::Copying,
        "copy_user",
        "copy_user_ rep_movs copy_to_user copy_from_user copyin copyout copy_to_iter copy_from_iter copy_mc_",
    ),
    (Subsystem::Clearing, "memset", "memset"),
    (Subsystem::Clearing, "clear_user", "clear_user rep_stos"),
    (
        Subsystem::Clearing,
        "clear_page",
        "clear_page_rep clear_page_orig clear_page_erms clear_pages kernel_init_pages kernel_init_free_pages",
    ),
];

/// If the function copies or clears memory, its subsystem and the name of its kind.
pub(super) fn routine_of(function: &str) -> Option<(Subsystem, &'static str)> {
    let mut routines = ROUTINES.into_iter();
    let found =
        routines.find(|&(_, name, prefixes)| function == name || is_among(function, prefixes));
    found.map(|(subsystem, name, _)| (subsystem, name))
}

fn is_among(function: &str, prefixes: &str) -> bool {
    let function = function.trim_start_matches('_');
    let bare = function.strip_prefix("x64_").unwrap_or(function);
    prefixes.split(' ').any(|prefix| function.starts_with(prefix) || bare.starts_with(prefix))
}

impl Subsystem {
    /// That of the innermost function whose name tells, so a helper or a new name goes with its caller.
    pub(super) fn of(stack: &[&str]) -> Self {
        let known = |function: &&str| {
            PREFIXES.iter().find(|(_, prefixes)| is_among(function, prefixes)).map(|known| known.0)
        };
        let leaf = stack.last().copied().unwrap_or_default();
        match routine_of(leaf) {
            Some((subsystem, _)) => subsystem,
            _ if leaf == Profile::USER => Self::UserSpace,
            _ if is_among(leaf, ENTRY_POINTS) => Self::Entry,
            _ => stack.iter().rev().find_map(known).unwrap_or(Self::Other),
        }
    }
}
