//! Facts from /proc. Those that the poll loop needs are read without allocating.

use crate::model::Pid;
use crate::support::problem::Problem;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;

/// Holds /proc/PID/cgroup with a pod's path in each of a hybrid layout's dozen hierarchies.
pub type Buffer = [u8; 8192];

/// The kernel gives the initial namespace this inode.
const HOST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
/// /proc counts in USER_HZ, which is 100 on every architecture that NVIDIA supports.
pub const START_TIME_STEP_NS: u64 = 10_000_000;

pub fn in_host_pid_namespace() -> bool {
    fs::metadata("/proc/self/ns/pid").is_ok_and(|namespace| namespace.ino() == HOST_PID_NAMESPACE)
}

/// NVML reports no error for this.
pub fn pid_namespace_problem() -> Option<Problem> {
    (!in_host_pid_namespace()).then(|| {
        Problem::new(
            "not in the host's PID namespace, so the driver hides the GPUs' processes or gives them other PIDs",
            "set hostPID: true on Kubernetes, or pass --pid=host to docker or podman",
        )
    })
}

pub fn start_time_ns(pid: Pid) -> Option<u64> {
    const FIELDS_AFTER_NAME: usize = 19;
    let mut buffer = [0; 1024];
    // The name comes second, and can hold spaces and brackets.
    let after_name = read(pid, "stat", &mut buffer)?.rsplit(|&byte| byte == b')').next()?;
    let ticks: u64 = str::from_utf8(after_name).ok()?.split_whitespace().nth(FIELDS_AFTER_NAME)?.parse().ok()?;
    ticks.checked_mul(START_TIME_STEP_NS)
}

/// The process's path in the unified hierarchy, relative to the reader's cgroup namespace.
pub fn cgroup_path(pid: Pid, buffer: &mut Buffer) -> Option<&[u8]> {
    read(pid, "cgroup", buffer)?.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"0::"))
}

pub fn name(pid: Pid) -> Option<Vec<u8>> {
    read(pid, "comm", &mut [0; 128])?.strip_suffix(b"\n").map(Vec::from)
}

/// These files are produced whole by the first read.
fn read<'a>(pid: Pid, file: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let mut path = std::io::Cursor::new([0; 32]);
    write!(path, "/proc/{pid}/{file}").ok()?;
    let path = str::from_utf8(path.get_ref().get(..path.position() as usize)?).ok()?;
    let length = File::open(path).ok()?.read(buffer).ok().filter(|&length| length < buffer.len())?;
    buffer.get(..length)
}
