//! The few system calls that neither std nor nix offers safely.
#![allow(unsafe_code)]

use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};

/// The descriptors that systemd passed to this process, with their names. Only the first call gets them.
pub fn take_passed_fds() -> Vec<(String, OwnedFd)> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if TAKEN.swap(true, Ordering::Relaxed) {
        return Vec::new();
    }
    let passed = sd_notify::listen_fds_with_names().into_iter().flatten();
    // SAFETY: sd_notify has checked that each is open and meant for this process, and the flag makes us the only owner.
    passed.map(|(fd, name)| (name, unsafe { OwnedFd::from_raw_fd(fd) })).collect()
}

/// Raises SIGALRM once, after this long. It replaces the previous alarm.
pub fn set_alarm(after_ns: u64) {
    let microseconds = after_ns.div_ceil(1000).max(1);
    let it_value = libc::timeval { tv_sec: (microseconds / 1_000_000) as _, tv_usec: (microseconds % 1_000_000) as _ };
    let timer = libc::itimerval { it_value, it_interval: libc::timeval { tv_sec: 0, tv_usec: 0 } };
    // SAFETY: the call reads one itimerval, and may be given no room for the old one.
    unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, std::ptr::null_mut()) };
}

/// Ends the process without running exit handlers: NVML's could wait for the thread that is stuck inside it.
pub fn exit_at_once(code: i32) -> ! {
    super::log_queue::drain();
    // SAFETY: _exit has no preconditions.
    unsafe { libc::_exit(code) }
}
