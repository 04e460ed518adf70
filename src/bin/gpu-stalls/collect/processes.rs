//! What /proc says of the machine's processes and threads.

use crate::trace::record::Name;
use gpu_ebpf_bridge::common::{Cgroups, Pid, procfs};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{IoSliceMut, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// Slurm's comes last, because the other launchers run under it.
const RANK_VARIABLES: [&str; 4] = ["RANK=", "OMPI_COMM_WORLD_RANK=", "PMI_RANK=", "SLURM_PROCID="];
const MOST_ENVIRONMENT_BYTES: u64 = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(2);
/// Ends the walk if reused PIDs have made a loop of the parents.
const MAX_GENERATIONS: usize = 1024;

pub fn all() -> Vec<u32> {
    numbered_entries("/proc")
}

pub fn threads_of(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

pub fn numbered_entries(directory: &str) -> Vec<u32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn name(tid: u32) -> Name {
    Name::new(&procfs::name(Pid(tid)).unwrap_or_default())
}

fn status_field(tid: u32, field: &str) -> Option<u32> {
    let status = fs::read(format!("/proc/{tid}/status")).ok()?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| line.strip_prefix(field)?.split_whitespace().last()?.parse().ok())
}

/// The thread's id as its own process sees it, which differs in a container.
pub fn inner_id(tid: u32) -> Option<u32> {
    status_field(tid, "NSpid:")
}

pub fn parent(pid: u32) -> Option<u32> {
    status_field(pid, "PPid:").filter(|&parent| parent != 0)
}

/// The process of that thread, or None if there is no such thread.
pub fn process_of(tid: u32) -> Option<u32> {
    status_field(tid, "Tgid:")
}

/// The process itself, its parent, and so on.
pub fn lineage(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), |&child| parent(child)).take(MAX_GENERATIONS)
}

pub fn is_alive(pid: u32) -> bool {
    procfs::stat(Pid(pid)).is_ok_and(|stat| !stat.is_zombie || stat.threads > 1)
}

/// How many reads and writes the thread has made.
pub fn io_calls(tid: u32) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{tid}/task/{tid}/io")).ok()?;
    let count = |field| text.lines().find_map(|line| line.strip_prefix(field)?.trim().parse::<u64>().ok());
    Some(count("syscr:")?.saturating_add(count("syscw:")?))
}

/// Nothing else of the environment is kept.
pub fn rank(pid: u32) -> Option<u32> {
    let read = move || {
        let mut environment = Vec::new();
        let file = File::open(format!("/proc/{pid}/environ")).ok()?;
        file.take(MOST_ENVIRONMENT_BYTES).read_to_end(&mut environment).ok()?;
        rank_in(&environment)
    };
    unless_stuck(read).flatten()
}

fn rank_in(environment: &[u8]) -> Option<u32> {
    RANK_VARIABLES.iter().find_map(|name| {
        let value = environment.split(|&byte| byte == 0).find_map(|entry| entry.strip_prefix(name.as_bytes()))?;
        str::from_utf8(value).ok()?.parse().ok()
    })
}

/// Reading a process's memory waits for its locks and page faults, which in a hung process may never end.
pub fn unless_stuck<T: Send + 'static>(read: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (sender, answer) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(read()).is_ok()).ok()?;
    answer.recv_timeout(PATIENCE).ok()
}

/// None unless all of it could be read.
pub fn read_memory(pid: u32, address: u64, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length];
    let remote = RemoteIoVec { base: usize::try_from(address).ok()?, len: length };
    let pid = nix::unistd::Pid::from_raw(pid.try_into().ok()?);
    (process_vm_readv(pid, &mut [IoSliceMut::new(&mut bytes)], &[remote]) == Ok(length)).then_some(bytes)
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

#[test]
fn the_innermost_launcher_gives_the_rank() {
    assert_eq!(rank_in(b"SLURM_PROCID=0\0LOCAL_RANK=1\0RANK=9\0"), Some(9));
    assert_eq!(rank_in(b"SLURM_PROCID=0\0OMPI_COMM_WORLD_RANK=3\0"), Some(3));
    assert_eq!(rank_in(b"RANK=-1\0PMI_RANK=2\0"), Some(2));
    assert_eq!(rank_in(b"GROUP_RANK=1\0RANK=\xff\0"), None);
}
