//! What is remembered of each GPU.

use crate::model::{Condition, GpuState, MAX_GPUS, Metric, Xid, XidReport, fresh_for_ns};
use crate::support::text::Text;

#[derive(Clone, Copy, Default)]
pub struct GpuHistory {
    pub uuid: Text<96>,
    pub last_read_ns: u64,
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

/// The Xids that NVIDIA's own device plugin does not hold against a GPU.
pub fn is_application_fault(xid: Xid) -> bool {
    [13, 31, 43, 45, 68, 109].contains(&xid.0)
}

impl GpuHistory {
    pub fn count_xid(&mut self, report: &XidReport) {
        let from_applications = if is_application_fault(report.xid) { report.count } else { 0 };
        self.xids = XidHistory {
            count: self.xids.count.saturating_add(report.count),
            from_applications: self.xids.from_applications.saturating_add(from_applications),
            last: report.xid,
            last_at_ns: report.at_ns,
        };
        self.is_faulted |= from_applications == 0;
    }

    pub fn step(&mut self, gpu: &GpuState, interval_ns: u64) {
        // The GPU may have been busy while nobody looked.
        if gpu.read_at_ns.saturating_sub(self.last_read_ns) > fresh_for_ns(interval_ns) {
            self.idle_since_ns = None;
        }
        self.last_read_ns = gpu.read_at_ns;
        match gpu.metrics[Metric::SmUtil] {
            Some(0) => self.idle_since_ns = self.idle_since_ns.or(Some(gpu.read_at_ns)),
            Some(_) => {
                self.last_active_ns = Some(gpu.read_at_ns);
                self.idle_since_ns = None;
            }
            None => self.idle_since_ns = None,
        }
        // A fault stands until the GPU has been released or lost, as it must be for a reset.
        self.is_faulted &= gpu.condition == Condition::Readable;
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
