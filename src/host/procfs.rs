//! Facts from /proc.

use crate::model::{Pid, header::START_TIME_STEP_NS};
use crate::support::{problem::Problem, text::Text};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;

/// Holds /proc/PID/cgroup with a pod's path in each of a hybrid layout's dozen hierarchies.
pub type Buffer = [u8; 8192];

/// The kernel gives the initial namespace this inode.
const HOST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

pub const PID_NAMESPACE_REMEDY: &str = "set hostPID: true on Kubernetes, or pass --pid=host to docker or podman";

pub fn in_host_pid_namespace() -> bool {
    fs::metadata("/proc/self/ns/pid").is_ok_and(|namespace| namespace.ino() == HOST_PID_NAMESPACE)
}

/// NVML reports no error for this.
pub fn pid_namespace_problem() -> Option<Problem> {
    (!in_host_pid_namespace()).then(|| {
        Problem::new(
            "not in the host's PID namespace, so the driver hides the GPUs' processes or gives them other PIDs",
            PID_NAMESPACE_REMEDY,
        )
    })
}

pub struct Stat {
    pub name: Text<16>,
    pub started_at_ns: u64,
    /// Said of the main thread. The others may live on.
    pub is_zombie: bool,
    /// Running, or waiting for a CPU.
    pub is_runnable: bool,
    pub threads: u64,
    pub cpu_time_ns: u64,
}

pub fn means_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH))
}

pub fn stat(pid: Pid) -> io::Result<Stat> {
    read_stat(&format!("/proc/{pid}/stat"))
}

pub fn stat_of_thread(thread: Pid) -> io::Result<Stat> {
    read_stat(&format!("/proc/{thread}/task/{thread}/stat"))
}

pub fn stat_of_own_thread(thread: nix::unistd::Pid) -> io::Result<Stat> {
    read_stat(&format!("/proc/self/task/{thread}/stat"))
}

fn read_stat(path: &str) -> io::Result<Stat> {
    let mut buffer = [0; 1024];
    let parse = |line: &[u8]| {
        // The name comes second, and can hold spaces and brackets.
        let (start, end) = (line.iter().position(|&byte| byte == b'(')?, line.iter().rposition(|&byte| byte == b')')?);
        let after_name = str::from_utf8(line.get(end + 1..)?).ok()?;
        // Numbered as in proc_pid_stat(5).
        let field = |number: usize| after_name.split_ascii_whitespace().nth(number - 3);
        let number = |place: usize| field(place)?.parse::<u64>().ok();
        Some(Stat {
            name: Text::new(line.get(start + 1..end)?),
            started_at_ns: number(22)?.checked_mul(START_TIME_STEP_NS)?,
            is_zombie: field(3)? == "Z",
            is_runnable: field(3)? == "R",
            threads: number(20)?,
            cpu_time_ns: number(14)?.checked_add(number(15)?)?.checked_mul(START_TIME_STEP_NS)?,
        })
    };
    parse(read(path, &mut buffer)?).ok_or(io::ErrorKind::InvalidData.into())
}

/// The process's path in the unified hierarchy, relative to the reader's cgroup namespace.
pub fn cgroup_path(pid: Pid, buffer: &mut Buffer) -> io::Result<Option<&[u8]>> {
    cgroup_lines(pid, buffer).map(unified_path)
}

/// One for each hierarchy.
pub fn cgroup_lines(pid: Pid, buffer: &mut Buffer) -> io::Result<&[u8]> {
    read(&format!("/proc/{pid}/task/{}/cgroup", live_thread(pid)?), buffer)
}

pub fn unified_path(lines: &[u8]) -> Option<&[u8]> {
    lines.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"0::"))
}

/// On a hybrid host, Slurm and kubelet can keep their cgroups in the v1 hierarchies alone.
pub fn has_job_only_in_v1(lines: &[u8]) -> bool {
    let has = |text: &[u8], mark: &str| text.windows(mark.len()).any(|part| part == mark.as_bytes());
    let Some(unified) = unified_path(lines) else { return true };
    ["/job_", "kubepods"].iter().any(|mark| has(lines, mark) && !has(unified, mark))
}

/// A main thread that has exited stays behind in its cgroup when the process is moved.
fn live_thread(pid: Pid) -> io::Result<Pid> {
    // The directory has two links, and one for each thread.
    let has_one_thread = fs::metadata(format!("/proc/{pid}/task"))?.nlink() <= 3;
    if has_one_thread || !stat(pid)?.is_zombie {
        return Ok(pid);
    }
    let threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    let mut ids = threads.filter_map(|thread| thread.file_name().to_str()?.parse().ok().map(Pid));
    Ok(ids.find(|&thread| thread != pid).unwrap_or(pid))
}

pub fn name(pid: Pid) -> Option<Vec<u8>> {
    read(&format!("/proc/{pid}/comm"), &mut [0; 128]).ok()?.strip_suffix(b"\n").map(Vec::from)
}

pub fn owner(pid: Pid) -> Option<u32> {
    fs::metadata(format!("/proc/{pid}")).ok().map(|directory| directory.uid())
}

/// Its start, with a NUL after each word.
pub fn command_line(pid: Pid) -> Option<Vec<u8>> {
    let mut words = Vec::new();
    File::open(format!("/proc/{pid}/cmdline")).ok()?.take(1024).read_to_end(&mut words).ok()?;
    Some(words)
}

/// These files are produced whole by the first read.
fn read<'a>(path: &str, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
    let length = File::open(path)?.read(buffer)?;
    if length < buffer.len() { Ok(&buffer[..length]) } else { Err(io::ErrorKind::FileTooLarge.into()) }
}
