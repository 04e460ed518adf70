//! A scenario's clock, and the Xids that have come due by it.

use super::scenario::{Scenario, Step};
use crate::model::Xid;
use crate::support::clock;
use std::sync::{Arc, Mutex};

pub struct Playback {
    pub scenario: Arc<Scenario>,
    started_ns: u64,
    xids: Mutex<XidCursor>,
}

#[derive(Default)]
struct XidCursor {
    lap: u64,
    step: usize,
    /// How many of that step's Xids have been handed out.
    taken: u64,
}

impl Playback {
    pub fn new(scenario: Arc<Scenario>) -> Self {
        Self { scenario, started_ns: clock::boot_ns(), xids: Mutex::default() }
    }

    /// How often the scenario has begun again, and the steps that have come due since.
    pub fn position(&self, now_ns: u64) -> (u64, &[Step]) {
        let elapsed_ns = now_ns.saturating_sub(self.started_ns);
        let lap_ns = self.scenario.repeat_ns.unwrap_or(u64::MAX);
        let steps = &self.scenario.steps;
        (elapsed_ns / lap_ns, &steps[..steps.partition_point(|step| step.at_ns <= elapsed_ns % lap_ns)])
    }

    pub fn take_xid(&self) -> Option<(usize, Xid)> {
        let (lap, due) = self.position(clock::boot_ns());
        let mut cursor = self.xids.lock().ok()?;
        loop {
            let steps = if cursor.lap < lap { &self.scenario.steps } else { due };
            match steps.get(cursor.step) {
                Some(&Step { xid: Some(xid), xid_count, gpu, .. }) if cursor.taken < xid_count => {
                    cursor.taken += 1;
                    return Some((gpu, xid));
                }
                Some(_) => *cursor = XidCursor { step: cursor.step + 1, taken: 0, ..*cursor },
                None if cursor.lap < lap => *cursor = XidCursor { lap: cursor.lap + 1, step: 0, taken: 0 },
                None => return None,
            }
        }
    }
}
