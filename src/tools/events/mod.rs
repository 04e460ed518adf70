//! `--events`: what gpu_events holds, oldest first, and then what comes.

pub mod follower;
pub mod json;

use super::text::json::line;
use super::view::View;
use super::workloads::NodeFiles;
use crate::cli::EventOptions;
use crate::maps::privilege;
use crate::support::{clock, output, problem::Problem};
use follower::{Followed, Follower, pinned_ring};
use nix::poll::{PollFd, PollFlags, poll};
use std::cell::LazyCell;
use std::io;
use std::ops::RangeToInclusive;
use std::os::fd::AsFd;

const PAUSE_MS: u8 = 100;

pub fn events(options: &EventOptions) -> Result<(), Problem> {
    let directory = options.pin_dir.as_path();
    let Some(mut follower) = pinned_ring(directory).map(Follower::new) else {
        View::read(directory)?;
        let cause = format!("gpu_events is not pinned in {}", directory.display());
        return Err(Problem::new(cause, "the daemon that writes there has no events; start this release"));
    };
    let from_ns = options.since_ns.map_or(0, |since_ns| clock::boot_ns().saturating_sub(since_ns));
    if !options.follow {
        // A storm must not keep it from ending.
        let sequences = ..=follower.newest_sequence().map_err(unreadable)?;
        return print_pending(&mut follower, options, from_ns, sequences).map(drop);
    }
    let mut successor = None;
    while print_pending(&mut follower, options, from_ns, ..=u64::MAX)? {
        if let Some(ring) = successor.take() {
            follower.move_to(ring).map_err(unreadable)?;
        } else if !pause_while_read() {
            break;
        } else if let Some(pinned) = pinned_ring(directory) {
            // The old ring is read to its end first: it has the last daemon's `stopped`.
            successor = follower.is_left_behind_by(&pinned).map_err(unreadable)?.then_some(pinned);
        }
    }
    Ok(())
}

/// Returns false once nobody reads the output.
fn print_pending(
    follower: &mut Follower,
    options: &EventOptions,
    from_ns: u64,
    sequences: RangeToInclusive<u64>,
) -> Result<bool, Problem> {
    // For the names of cgroups, and only if there is something to print.
    let names = LazyCell::new(|| (View::read(&options.pin_dir).ok(), NodeFiles::read(options.host_path.as_deref())));
    while let Some(Followed { event, lane, missed }) = follower.next().map_err(unreadable)? {
        if !sequences.contains(&event.sequence) {
            break;
        }
        if event.boottime_ns < from_ns {
            continue;
        }
        let mut lines = if missed > 0 { json::missed(lane, missed)? } else { String::new() };
        lines += &line(&json::event(&event, names.0.as_ref(), &names.1))?;
        if !output::print_if_read(&lines)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn unreadable(error: io::Error) -> Problem {
    privilege::explain("read gpu_events", &error)
}

/// Returns false once the reader of a pipe has gone, which no write may show for hours.
fn pause_while_read() -> bool {
    let stdout = io::stdout();
    poll(&mut [PollFd::new(stdout.as_fd(), PollFlags::empty())], PAUSE_MS) != Ok(1)
}
