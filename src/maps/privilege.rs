//! Explains why the kernel refused a BPF call. It says EPERM for three different reasons.

use crate::support::problem::Problem;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};
use std::{fs, io};

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;
const CAP_BPF: u64 = 1 << 39;

fn has_capability(capability: u64) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let effective = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    effective.is_some_and(|capabilities| capabilities & (capability | CAP_SYS_ADMIN) != 0)
}

pub fn has_bpf_capability() -> bool {
    has_capability(CAP_BPF)
}

pub fn may_trace() -> bool {
    has_capability(CAP_BPF) && has_capability(CAP_PERFMON)
}

pub fn kernel_release() -> String {
    nix::sys::utsname::uname().map(|names| names.release().to_string_lossy().into_owned()).unwrap_or_default()
}

pub fn kernel_is_older_than(major: u32, minor: u32) -> bool {
    let release = kernel_release();
    let mut numbers = release.split(['.', '-']).map(|number| number.parse::<u32>().ok());
    (numbers.next().flatten(), numbers.next().flatten()) < (Some(major), Some(minor))
}

/// Raises the limit as far as allowed. Returns it in bytes if it still applies to maps, as it does before Linux 5.11.
pub fn raise_memlock_limit() -> Option<u64> {
    if !kernel_is_older_than(5, 11) || setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY).is_ok() {
        return None;
    }
    let (soft, hard) = getrlimit(Resource::RLIMIT_MEMLOCK).ok()?;
    Some(setrlimit(Resource::RLIMIT_MEMLOCK, hard, hard).map_or(soft, |()| hard))
        .filter(|&limit| limit != RLIM_INFINITY)
}

fn unprivileged_bpf_is_on() -> bool {
    fs::read_to_string("/proc/sys/kernel/unprivileged_bpf_disabled").is_ok_and(|setting| setting.trim() == "0")
}

/// Why this kernel gives the members of `--pin-group` too little or too much.
pub fn trouble_for_readers() -> Option<Problem> {
    if unprivileged_bpf_is_on() {
        return Some(Problem::new(
            "members of --pin-group can load BPF programs here, and the kernel lets those write to the maps",
            "set kernel.unprivileged_bpf_disabled=2, on Linux 5.19 or later",
        ));
    }
    kernel_is_older_than(5, 19).then(|| {
        Problem::new(
            "before Linux 5.19, kernel.unprivileged_bpf_disabled also keeps members of --pin-group from reading",
            "use a newer kernel, or run the tools with sudo",
        )
    })
}

/// `action` completes "cannot ...".
pub fn explain(action: &str, error: &io::Error) -> Problem {
    let cause = format!("cannot {action}: {error}");
    match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) if !has_bpf_capability() => Problem::new(
            format!("{cause}: missing privilege"),
            "run as root or with CAP_BPF (in a container: privileged); to only read, see --pin-group",
        ),
        Some(libc::EPERM) => match raise_memlock_limit() {
            Some(limit) => Problem::new(
                format!("{cause}: the memlock limit of {} KiB is too low", limit / 1024),
                "raise it with ulimit -l unlimited, LimitMEMLOCK=infinity or --ulimit memlock=-1",
            ),
            None => {
                Problem::new(cause, "allow bpf() in the seccomp filter and security policy, outside a user namespace")
            }
        },
        Some(libc::EACCES) => Problem::new(cause, "run as the user who owns the pin directory, usually root"),
        Some(libc::EROFS) => {
            Problem::new(cause, "mount the bpffs read-write (under systemd: ProtectKernelTunables=no)")
        }
        Some(libc::ENOSYS) => Problem::new(cause, "use a kernel with CONFIG_BPF_SYSCALL, and allow bpf() in seccomp"),
        Some(libc::ENOMEM) => Problem::new(cause, "raise the memory limit"),
        _ => Problem::new(cause, "run gpu-ebpf-bridge --check"),
    }
}
