//! What the system tells of a process. One that has ended has no children and no arguments.

pub(crate) use system::*;

#[cfg(target_os = "linux")]
mod system {
    use std::fs;
    use std::path::PathBuf;

    use nix::unistd::Pid;

    fn entries(process: Pid, folder: &str) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(format!("/proc/{process}/{folder}")).into_iter().flatten();
        entries.flatten().map(|entry| entry.path())
    }

    fn read(process: Pid, file: &str) -> String {
        fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default()
    }

    pub(crate) fn children(parent: Pid) -> Vec<Pid> {
        let lists = entries(parent, "task")
            .filter_map(|task| fs::read_to_string(task.join("children")).ok());
        let lists: String = lists.collect();
        lists.split_whitespace().map(|id| Pid::from_raw(id.parse().unwrap())).collect()
    }

    pub(crate) fn arguments(process: Pid) -> Vec<String> {
        read(process, "cmdline").split_terminator('\0').map(String::from).collect()
    }

    pub(crate) fn folder(process: Pid) -> PathBuf {
        fs::read_link(format!("/proc/{process}/cwd")).unwrap()
    }

    /// In hundredths of a second.
    pub(crate) fn cpu_ticks(process: Pid) -> u64 {
        let stat = read(process, "stat");
        let fields: Vec<_> = stat.split(' ').collect();
        fields[13..15].iter().map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }

    pub(crate) fn descriptors(process: Pid) -> usize {
        entries(process, "fd").count()
    }

    pub(crate) fn peak_kib(process: Pid) -> u64 {
        let status = read(process, "status");
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    /// Only a load that is under way has a timer.
    pub(crate) fn is_sending(process: Pid) -> bool {
        entries(process, "fd")
            .any(|path| path.read_link().is_ok_and(|kind| kind.ends_with("anon_inode:[timerfd]")))
    }
}

#[cfg(target_os = "freebsd")]
mod system {
    use std::path::PathBuf;
    use std::process::Command;

    use nix::unistd::Pid;

    fn lines(command: &str, process: Pid) -> Vec<String> {
        let mut words = command.split(' ');
        let output =
            Command::new(words.next().unwrap()).args(words).arg(process.to_string()).output();
        String::from_utf8_lossy(&output.unwrap().stdout).lines().map(String::from).collect()
    }

    /// Each one's columns: the process, its name, the descriptor, its type and more.
    fn files(process: Pid) -> Vec<Vec<String>> {
        let columns = |line: String| line.split_whitespace().map(String::from).collect();
        lines("procstat -h files", process).into_iter().map(columns).collect()
    }

    pub(crate) fn children(parent: Pid) -> Vec<Pid> {
        lines("pgrep -P", parent).iter().map(|id| Pid::from_raw(id.parse().unwrap())).collect()
    }

    pub(crate) fn arguments(process: Pid) -> Vec<String> {
        let argument =
            |line: &String| Some(line.strip_prefix("argv[")?.split_once("]: ")?.1.to_owned());
        lines("procstat -h pargs", process).iter().filter_map(argument).collect()
    }

    pub(crate) fn folder(process: Pid) -> PathBuf {
        files(process).iter().find(|file| file[2] == "cwd").unwrap().last().unwrap().into()
    }

    /// In hundredths of a second.
    pub(crate) fn cpu_ticks(process: Pid) -> u64 {
        let time = &lines("ps -o time= -p", process)[0];
        let (minutes, seconds) = time.trim().split_once(':').unwrap();
        6000 * minutes.parse::<u64>().unwrap() + seconds.replace('.', "").parse::<u64>().unwrap()
    }

    pub(crate) fn descriptors(process: Pid) -> usize {
        files(process).iter().filter(|file| file[2].parse::<u32>().is_ok()).count()
    }

    pub(crate) fn peak_kib(process: Pid) -> u64 {
        let usage = lines("procstat -h rusage", process);
        let peak = usage.iter().find_map(|line| line.split_once("maximum RSS")).unwrap().1;
        peak.split_whitespace().next().unwrap().parse().unwrap()
    }

    /// Only a load that is under way has a kqueue.
    pub(crate) fn is_sending(process: Pid) -> bool {
        files(process).iter().any(|file| file[3] == "k")
    }
}
