//! What is remembered of each GPU.

use super::energy::EnergyMeter;
use super::episodes::{Throttling, XidBursts};
use super::health::{HealthHistory, HealthInputs};
use super::span::Span;
use crate::model::{
    Condition, ErrorReport, GpuId, GpuState, HealthRules, Identity, Metric, Snapshot, Xid, fresh_for_ns,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct GpuHistory {
    pub id: GpuId,
    /// As last known: a GPU that is lost no longer tells.
    pub identity: Identity,
    pub presence: Presence,
    pub last_active_ns: Option<u64>,
    pub xids: XidHistory,
    pub health: HealthHistory,
    pub(super) xid_bursts: XidBursts,
    pub(super) throttling: Throttling,
    #[serde(skip)]
    pub idle_since_ns: Option<u64>,
    #[serde(skip)]
    pub(super) last_read_ns: u64,
    #[serde(skip)]
    pub(super) last_answered_ns: Option<u64>,
    #[serde(skip)]
    pub(super) energy: EnergyMeter,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Presence {
    #[default]
    Counted,
    /// Its driver has not counted yet, or it may be a GPU that has not said who it is.
    Unknown,
    Missing,
    /// It was replaced, or removed on purpose. Only the accounts of its workloads still name it.
    Gone,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct XidHistory {
    pub count: u64,
    pub from_applications: u64,
    pub last: Xid,
    pub last_at_ns: u64,
}

impl GpuHistory {
    pub(super) fn note_identity(&mut self, told: &Identity) {
        if !told.uuid.is_empty() || self.identity.uuid.is_empty() && told.is_known() {
            self.identity = *told;
        }
        self.identity.vendor = self.identity.vendor.or(told.vendor);
    }

    pub(super) fn step(
        &mut self,
        gpu: &GpuState,
        snapshot: &Snapshot,
        errors: &[ErrorReport],
        rules: &HealthRules,
        span: Span,
    ) {
        let id = self.id;
        let own = || errors.iter().filter(|report| report.gpu == id);
        for report in own() {
            self.count_xid(report, rules, span.end_ns);
        }
        self.watch_utilization(gpu, snapshot.interval_ns);
        self.energy.step(gpu, span);
        if gpu.condition == Condition::Readable {
            self.last_answered_ns = Some(gpu.read_at_ns);
        }
        self.health.widest_link = self.health.widest_link.max(widest_link_of_its_like(gpu, snapshot.counted_gpus()));
        let is_missing = self.presence == Presence::Missing;
        let inputs = HealthInputs { is_missing, rules, now_ns: span.end_ns, interval_ns: snapshot.interval_ns };
        self.health.step(gpu, own(), &inputs);
    }

    fn count_xid(&mut self, report: &ErrorReport, rules: &HealthRules, now_ns: u64) {
        self.xid_bursts.add(report, now_ns);
        let (xid, count) = (report.error.xid, report.error.count);
        if count > 0 {
            let from_applications = if rules.is_from_application(xid) { count } else { 0 };
            self.xids = XidHistory {
                count: self.xids.count.saturating_add(count),
                from_applications: self.xids.from_applications.saturating_add(from_applications),
                last: xid,
                last_at_ns: report.at_ns,
            };
        } else if self.xids.last == Xid::UNKNOWN && xid.may_come_without_number() {
            self.xids.last = xid;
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
    let width = |gpu: &GpuState| gpu.metrics[Metric::LinkWidth].unwrap_or(0);
    let wider = all.iter().filter(|other| width(other) > width(gpu) && model(other) == model(gpu));
    wider.map(width).max().unwrap_or(width(gpu))
}
