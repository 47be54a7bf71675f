use std::collections::HashMap;

use procfs::process::Process;

/// A server's processes: those in its process group.
pub(super) struct Family {
    leader: i32,
    /// Whether each process is one. Only new ones are looked at, which keeps a reading cheap.
    seen: HashMap<i32, bool>,
}

impl Family {
    pub(super) fn of(leader: u32) -> Self {
        Self { leader: leader as i32, seen: HashMap::new() }
    }

    pub(super) fn members(&mut self) -> Vec<Process> {
        let names = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let ids = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let belongs = |id| {
            Process::new(id)
                .and_then(|process| process.stat())
                .is_ok_and(|stat| stat.pgrp == self.leader)
        };
        self.seen = ids
            .map(|id| (id, self.seen.get(&id).copied().unwrap_or_else(|| belongs(id))))
            .collect();
        self.seen
            .iter()
            .filter(|&(_, &is_one)| is_one)
            .filter_map(|(&id, _)| Process::new(id).ok())
            .collect()
    }
}
