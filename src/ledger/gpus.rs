//! What is remembered of each GPU.

use super::energy::EnergyMeter;
use super::episodes::{Throttling, XidBursts};
use super::health::{Circumstances, HealthHistory};
use super::span::Span;
use super::witnesses::Sighting;
use crate::model::{GpuIndex, GpuState, HealthRules, Identity, Metric, Snapshot, State, Xid, fresh_for_ns};

#[derive(Clone, Default)]
pub struct GpuHistory {
    /// As last known: a GPU that is lost no longer tells.
    pub identity: Identity,
    /// The driver no longer counts it.
    pub is_missing: bool,
    /// Only an earlier daemon has seen it, and found it fit. If it is gone, it was probably meant to go.
    pub is_only_restored: bool,
    pub last_active_ns: Option<u64>,
    pub idle_since_ns: Option<u64>,
    pub xids: XidHistory,
    pub health: HealthHistory,
    pub(super) last_read_ns: u64,
    pub(super) xid_bursts: XidBursts,
    pub(super) throttling: Throttling,
    pub(super) energy: EnergyMeter,
}

#[derive(Clone, Copy, Default)]
pub struct XidHistory {
    pub count: u64,
    pub from_applications: u64,
    pub last: Xid,
    pub last_at_ns: u64,
}

impl GpuHistory {
    /// Comes before the step, so that errors can be matched with GPUs by their addresses.
    pub(super) fn note_identity(&mut self, gpu: &GpuState) {
        if !gpu.identity.uuid.is_empty() || self.identity.uuid.is_empty() && gpu.identity.is_known() {
            self.identity = gpu.identity;
        }
        self.identity.vendor = self.identity.vendor.or(gpu.identity.vendor);
        self.is_only_restored = false;
    }

    pub(super) fn step(
        &mut self,
        index: GpuIndex,
        snapshot: &Snapshot,
        sightings: &[Sighting],
        rules: &HealthRules,
        span: Span,
    ) {
        let gpu = &snapshot.gpus[index.get()];
        let own = || sightings.iter().filter(|sighting| sighting.gpu == index);
        for sighting in own() {
            self.count_xid(sighting, rules, span.end_ns);
        }
        self.watch_utilization(gpu, snapshot.interval_ns);
        self.energy.step(gpu, span);
        if snapshot.state == State::Released {
            self.health.note_release();
        }
        self.health.widest_link = self.health.widest_link.max(widest_link_of_its_like(gpu, &snapshot.gpus));
        let around = Circumstances {
            is_missing: self.is_missing,
            rules,
            now_ns: span.end_ns,
            interval_ns: snapshot.interval_ns,
        };
        self.health.step(gpu, own(), &around);
    }

    fn count_xid(&mut self, sighting: &Sighting, rules: &HealthRules, now_ns: u64) {
        self.xid_bursts.add(sighting, now_ns);
        let (xid, count) = (sighting.error.xid, sighting.error.count);
        if count > 0 {
            let from_applications = if rules.is_from_application(xid) { count } else { 0 };
            self.xids = XidHistory {
                count: self.xids.count.saturating_add(count),
                from_applications: self.xids.from_applications.saturating_add(from_applications),
                last: xid,
                last_at_ns: sighting.at_ns,
            };
        }
    }

    fn watch_utilization(&mut self, gpu: &GpuState, interval_ns: u64) {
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
    }
}

/// Among the GPUs of the same model and capability, itself included. Many cards have fewer lanes than they could use.
pub fn widest_link_of_its_like(gpu: &GpuState, all: &[GpuState]) -> u64 {
    let model = |gpu: &GpuState| (gpu.identity.name, gpu.metrics[Metric::MaxLinkWidth]);
    let alike = all.iter().filter(|other| model(other) == model(gpu));
    alike.filter_map(|other| other.metrics[Metric::LinkWidth]).max().unwrap_or(0)
}
