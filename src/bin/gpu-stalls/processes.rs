//! What /proc says of the machine's processes and threads.

use crate::cause::State;
use crate::record::Name;
use crate::wait::Call;
use gpu_ebpf_bridge::common::Pid;
use gpu_ebpf_bridge::common::{Cgroups, procfs};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Ends the walk if reused PIDs have made a loop of the parents.
const MAX_GENERATIONS: usize = 1024;

pub fn all() -> Vec<u32> {
    numbered_entries("/proc")
}

pub fn threads_of(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

fn numbered_entries(directory: &str) -> Vec<u32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn name(tid: u32) -> Name {
    Name::new(&procfs::name(Pid(tid)).unwrap_or_default())
}

fn status_field(tid: u32, field: &str) -> Option<u32> {
    let status = fs::read(format!("/proc/{tid}/status")).ok()?;
    String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix(field)?.trim().parse().ok())
}

/// The process of that thread, or None if there is no such thread.
pub fn process_of(tid: u32) -> Option<u32> {
    status_field(tid, "Tgid:")
}

/// The process itself, its parent, and so on.
pub fn lineage(pid: u32) -> impl Iterator<Item = u32> {
    let parent = |&child: &u32| status_field(child, "PPid:").filter(|&parent| parent != 0);
    std::iter::successors(Some(pid), parent).take(MAX_GENERATIONS)
}

/// For a thread that the trace has not seen wake up. `Running` also stands for ready.
pub fn present_state(tid: u32) -> State {
    if procfs::stat_of_thread(Pid(tid)).is_ok_and(|stat| stat.is_runnable) {
        return State::Running;
    }
    let call = fs::read_to_string(format!("/proc/{tid}/syscall")).unwrap_or_default();
    let mut words = call.split_whitespace();
    let is_socket = |word: &str| {
        let descriptor = u32::from_str_radix(word.trim_start_matches("0x"), 16).ok()?;
        let socket = fs::read_link(format!("/proc/{tid}/fd/{descriptor}")).ok()?;
        socket.to_str()?.starts_with("socket:").then_some(())
    };
    match words.next().and_then(|number| number.parse().ok()).map(Call::of) {
        Some(Call::Sleep) => State::Timer,
        Some(Call::Transfer) if words.next().and_then(is_socket).is_some() => State::Network,
        _ => State::Unexplained,
    }
}

/// Finds the ids of a process's cgroup and of that cgroup's ancestors.
pub struct CgroupFinder {
    mounts: Cgroups,
    by_path: HashMap<Vec<u8>, Vec<u64>>,
}

impl CgroupFinder {
    pub fn new() -> Self {
        Self { mounts: Cgroups::find(), by_path: HashMap::new() }
    }

    /// The innermost first. Empty if the process has gone, or there is no cgroup v2.
    pub fn cgroups_of(&mut self, pid: u32) -> &[u64] {
        let mut buffer = [0; size_of::<procfs::Buffer>()];
        let Ok(Some(path)) = procfs::cgroup_path(Pid(pid), &mut buffer) else { return &[] };
        self.by_path.entry(path.into()).or_insert_with(|| {
            let ancestors = Path::new(OsStr::from_bytes(path)).ancestors();
            ancestors.filter_map(|path| self.mounts.id_at(path.as_os_str().as_bytes())).map(|id| id.0).collect()
        })
    }
}
