//! Whether the lock on the pin directory means anything.
//!
//! Anyone who may open the directory can lock it, and a daemon that is stuck in the kernel keeps its lock although it
//! will never write again. Neither may keep the bridge from publishing.

use nix::sys::stat::{major, minor};
use std::fs;

/// The PID of the holder, if it is a live bridge of root's or of this user's, and can be seen from here.
pub fn live_bridge((device, inode): (u64, u64)) -> Option<u32> {
    let file = format!("{:02x}:{:02x}:{inode}", major(device), minor(device));
    let locks = fs::read_to_string("/proc/locks").ok()?;
    let holder = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "FLOCK", _, _, pid, locked, ..] if locked == file => pid.parse().ok(),
        _ => None,
    };
    locks.lines().filter_map(holder).find(|&pid| is_live_bridge(pid) == Some(true))
}

fn is_live_bridge(pid: u32) -> Option<bool> {
    const SIGKILL_BIT: u64 = 1 << (libc::SIGKILL - 1);
    let theirs = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let ours = fs::read_to_string("/proc/self/status").ok()?;
    let is_killed = |pending| Some(u64::from_str_radix(field(&theirs, pending)?, 16).ok()? & SIGKILL_BIT != 0);
    Some(
        [env!("CARGO_PKG_NAME"), field(&ours, "Name:")?].contains(&field(&theirs, "Name:")?)
            && ["0", field(&ours, "Uid:")?].contains(&field(&theirs, "Uid:")?)
            && field(&theirs, "State:")? != "Z"
            && !is_killed("SigPnd:")?
            && !is_killed("ShdPnd:")?,
    )
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next())
}
