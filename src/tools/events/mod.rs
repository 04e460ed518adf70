//! `--events`: what gpu_events holds, oldest first, and then what comes.

pub mod follower;
pub mod json;
pub mod sentence;

use super::text::json::line;
use super::text::units;
use super::view::View;
use super::workloads::NodeFiles;
use crate::cli::{EventOptions, Format};
use crate::maps::privilege;
use crate::support::{clock, output, problem::Problem};
use follower::{Followed, Follower, pinned_ring};
use nix::poll::{PollFd, PollFlags, poll};
use sentence::sentence;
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
    if options.format == Format::Table {
        output::print_if_read(&row("TIME", "GPU", "EVENT"))?;
    }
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
        let gap = (missed > 0).then(|| json::missed(lane, missed));
        let fields = json::event(&event, names.0.as_ref(), &names.1);
        let lines = if options.format == Format::Table {
            let gap = gap.map(|gap| row("", "", &format!("({missed} {} events were overwritten)", gap["kind"])));
            let (time, gpu) = (clock::rfc3339_seconds(event.timestamp_ns), units::known(fields["gpu"].as_u64()));
            let mock = if fields["mock"] == true { "MOCK: " } else { "" };
            gap.unwrap_or_default() + &row(&time.to_string(), &gpu, &format!("{mock}{}", sentence(&event, &fields)))
        } else {
            gap.iter().chain([&fields]).map(line).collect::<Result<_, _>>()?
        };
        if !output::print_if_read(&lines)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The widths are fixed, because the rows to come are not known.
fn row(time: &str, gpu: &str, event: &str) -> String {
    format!("{time:20}  {gpu:>3}  {event}\n")
}

fn unreadable(error: io::Error) -> Problem {
    privilege::explain("read gpu_events", &error)
}

/// Returns false once the reader of a pipe has gone, which no write may show for hours.
fn pause_while_read() -> bool {
    let stdout = io::stdout();
    poll(&mut [PollFd::new(stdout.as_fd(), PollFlags::empty())], PAUSE_MS) != Ok(1)
}
