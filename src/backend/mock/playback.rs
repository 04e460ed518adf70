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

    /// The mean over the scenario's window of the load that these steps set.
    pub fn mean_load(&self, now_ns: u64, is_about_it: impl Fn(&Step) -> bool) -> u64 {
        let Scenario { window_ns, repeat_ns, steps, .. } = &*self.scenario;
        let (to_ns, lap_ns) = (now_ns.saturating_sub(self.started_ns), repeat_ns.unwrap_or(u64::MAX));
        let from_ns = to_ns.saturating_sub(*window_ns);
        let mut changes = Vec::new();
        for lap_start_ns in (from_ns / lap_ns..=to_ns / lap_ns).map(|lap| lap * lap_ns) {
            changes.push((lap_start_ns, 0));
            for step in steps.iter().filter(|step| is_about_it(step)) {
                let load = if step.is_gone { Some(0) } else { step.load };
                changes.extend(load.map(|load| (lap_start_ns.saturating_add(step.at_ns), load)));
            }
        }
        changes.push((u64::MAX, 0));
        let within = |at_ns: u64| at_ns.clamp(from_ns, to_ns);
        let area: u64 = changes.windows(2).map(|pair| pair[0].1 * (within(pair[1].0) - within(pair[0].0))).sum();
        (area + window_ns / 2) / window_ns.max(&1)
    }

    pub fn take_xid(&self) -> Option<(&Step, Xid)> {
        let (lap, due) = self.position(clock::boot_ns());
        let mut cursor = self.xids.lock().ok()?;
        loop {
            let steps = if cursor.lap < lap { &self.scenario.steps } else { due };
            match steps.get(cursor.step).map(|step| (step, step.xid())) {
                Some((step, Some((xid, count)))) if cursor.taken < count => {
                    cursor.taken += 1;
                    return Some((step, xid));
                }
                Some(_) => *cursor = XidCursor { step: cursor.step + 1, taken: 0, ..*cursor },
                None if cursor.lap < lap => *cursor = XidCursor { lap: cursor.lap + 1, step: 0, taken: 0 },
                None => return None,
            }
        }
    }
}
