//! `--events`: what gpu_events holds, oldest first, and then what comes.

mod json;

use super::view::View;
use crate::maps::{EventRing, open_pinned, privilege};
use crate::schema::{EVENT_LANE_SIZE, EVENT_LANES, EventRecord, spec};
use crate::support::{output, problem::Problem};
use nix::poll::{PollFd, PollFlags, poll};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

const PAUSE_MS: u8 = 100;

enum Next {
    Event(Box<EventRecord>),
    /// That many of that lane were overwritten before they were read.
    Missed {
        lane: usize,
        count: u64,
    },
}

struct Follower {
    ring: EventRing,
    /// The last `lane_sequence` of each lane.
    taken: [u64; EVENT_LANES],
}

pub fn events(directory: &Path) -> Result<(), Problem> {
    let Some(mut follower) = Follower::open(directory) else {
        View::read(directory)?;
        let cause = format!("gpu_events is not pinned in {}", directory.display());
        return Err(Problem::new(cause, "the daemon that writes there has no events; start this release"));
    };
    loop {
        // For the paths of cgroups, and only if there is something to print.
        let mut view = None;
        while let Some(next) = follower.next().map_err(|error| privilege::explain("read gpu_events", &error))? {
            let line = match next {
                Next::Event(event) => {
                    json::event(&event, view.get_or_insert_with(|| View::read(directory).ok()).as_ref())
                }
                Next::Missed { lane, count } => json::missed(lane, count),
            };
            if !output::print_if_read(&line?)? {
                return Ok(());
            }
        }
        if !pause_while_read() {
            return Ok(());
        }
        // A daemon that was stopped and started has new maps.
        if let Some(pinned) = Follower::open(directory).filter(|pinned| pinned.ring.0.id() != follower.ring.0.id()) {
            follower = pinned;
        }
    }
}

/// Returns false once the reader of a pipe has gone, which no write may show for hours.
fn pause_while_read() -> bool {
    let stdout = io::stdout();
    poll(&mut [PollFd::new(stdout.as_fd(), PollFlags::empty())], PAUSE_MS) != Ok(1)
}

impl Follower {
    fn open(directory: &Path) -> Option<Self> {
        let ring = EventRing::new(open_pinned(directory).ok()?.newest(spec::GPU_EVENTS)?.clone()).ok()?;
        Some(Self { ring, taken: [0; _] })
    }

    fn next(&mut self) -> io::Result<Option<Next>> {
        // An older event can land in a lane just after it was looked at. The second look finds it.
        let Some((lane, event)) = self.oldest()?.map_or(Ok(None), |_| self.oldest())? else { return Ok(None) };
        if event.sequence != event.sequence_again {
            return Ok(None);
        }
        let expected = self.taken[lane] + 1;
        if event.lane_sequence == expected {
            self.taken[lane] = expected;
            return Ok(Some(Next::Event(Box::new(event))));
        }
        self.taken[lane] = event.lane_sequence - 1;
        Ok(Some(Next::Missed { lane, count: event.lane_sequence - expected }))
    }

    /// The oldest that is still there and has not been taken, with its lane.
    fn oldest(&self) -> io::Result<Option<(usize, EventRecord)>> {
        let mut oldest: Option<(usize, EventRecord)> = None;
        for (lane, &taken) in self.taken.iter().enumerate() {
            let mut event = self.ring.at(lane, taken + 1)?;
            if event.lane_sequence > taken + 1 {
                let newest = self.ring.newest(lane)?.lane_sequence;
                event = self.ring.at(lane, newest.saturating_sub(EVENT_LANE_SIZE) + 1)?;
            }
            if event.lane_sequence > taken && oldest.is_none_or(|(_, known)| event.sequence < known.sequence) {
                oldest = Some((lane, event));
            }
        }
        Ok(oldest)
    }
}
