//! What is remembered of each GPU.

use crate::model::{Condition, GpuState, MAX_GPUS, Metric, Xid};
use crate::support::text::Text;

#[derive(Clone, Copy, Default)]
pub struct GpuHistory {
    pub uuid: Text<96>,
    pub last_active_ns: Option<u64>,
    pub idle_since_ns: Option<u64>,
    pub xids: XidHistory,
    pub is_faulted: bool,
}

#[derive(Clone, Copy, Default)]
pub struct XidHistory {
    pub count: u64,
    pub from_applications: u64,
    pub last: Xid,
    pub last_at_ns: u64,
}

impl GpuHistory {
    pub fn step(&mut self, gpu: &GpuState) {
        match gpu.metrics[Metric::SmUtil] {
            Some(0) => self.idle_since_ns = self.idle_since_ns.or(Some(gpu.read_at_ns)),
            Some(_) => {
                self.last_active_ns = Some(gpu.read_at_ns);
                self.idle_since_ns = None;
            }
            None => self.idle_since_ns = None,
        }
        let new = &gpu.new_xids;
        if new.count > 0 {
            self.xids = XidHistory {
                count: self.xids.count.saturating_add(new.count),
                from_applications: self.xids.from_applications.saturating_add(new.from_applications),
                last: new.last,
                last_at_ns: new.last_at_ns,
            };
        }
        // A fault stands until the GPU has been released or lost, as it must be for a reset.
        self.is_faulted =
            gpu.condition == Condition::Readable && (self.is_faulted || new.count > new.from_applications);
    }
}

/// Puts each history where its GPU now is, because indices can change between sessions.
pub fn follow_identities(histories: &mut [GpuHistory; MAX_GPUS], gpus: &[GpuState; MAX_GPUS]) {
    if histories.iter().zip(gpus).all(|(history, gpu)| history.uuid == gpu.identity.uuid) {
        return;
    }
    let before = *histories;
    for (history, gpu) in histories.iter_mut().zip(gpus) {
        let uuid = gpu.identity.uuid;
        let stays = gpu.condition != Condition::NoDevice && (history.uuid == uuid || history.uuid.is_empty());
        if !stays {
            let moved = before.iter().find(|known| known.uuid == uuid && !uuid.is_empty());
            *history = moved.copied().unwrap_or_default();
        }
        history.uuid = uuid;
    }
}
