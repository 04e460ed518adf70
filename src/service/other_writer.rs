//! Finds a writer that holds no lock on the pin directory: the Go daemon, or a bridge that could not get it.

use crate::host::procfs;
use crate::maps::{contents, directory, open_pinned};
use crate::model::Pid;
use crate::schema::{Meta, STATE_STOPPED, Status, spec};
use crate::support::clock::{self, SECOND};
use crate::support::problem::Problem;
use std::path::Path;
use std::thread;
use std::time::Duration;

/// `is_locked` says whether this daemon has the lock. If not, its holder may be a writer whose PID we cannot see.
pub fn fail_if_running(directory: &Path, is_locked: bool) -> Result<(), Problem> {
    find(directory, is_locked).map_or(Ok(()), |pid| Err(directory::taken(directory, pid)))
}

/// Only a writer can make the maps move.
fn find(directory: &Path, is_locked: bool) -> Option<u32> {
    const LONGEST_GO_INTERVAL_NS: u64 = 2 * SECOND;
    let maps = open_pinned(directory).ok()?;
    let read = || {
        let meta: Meta = contents::single(&maps, spec::GPU_META).ok()?;
        let status: Status = contents::single(&maps, spec::GPU_STATUS).ok()?;
        Some((meta, status))
    };
    let (meta, status) = read()?;
    let until_ns = match (meta.helper_pid, status.helper_pid) {
        (0, _) => return None,
        (writer, ours) if writer != ours => meta.last_update_boottime_ns.min(clock::boot_ns()) + LONGEST_GO_INTERVAL_NS,
        _ if status.state == STATE_STOPPED => return None,
        // A bridge writes within this time, whatever its interval and state.
        _ => clock::boot_ns() + SECOND,
    };
    // In a container, the previous daemon had the very PID that this one has.
    let may_be_alive =
        || !is_locked || meta.helper_pid != std::process::id() && procfs::stat(Pid(meta.helper_pid)).is_ok();
    while clock::boot_ns() < until_ns && may_be_alive() {
        thread::sleep(Duration::from_millis(50));
        let (meta_now, status_now) = read()?;
        if meta_now.last_update_boottime_ns != meta.last_update_boottime_ns || status_now.sequence != status.sequence {
            return Some(meta.helper_pid);
        }
    }
    None
}
