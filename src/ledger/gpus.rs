//! What is remembered of each GPU, and which GPU is which.

use super::Span;
use super::energy::EnergyMeter;
use super::episodes::{Throttling, XidBursts};
use super::health::HealthHistory;
use crate::model::{
    Condition, GpuIndex, GpuState, HealthRules, Identity, MAX_GPUS, Metric, Snapshot, State, Xid, XidReport,
    fresh_for_ns,
};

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
    pub(super) fn step(&mut self, index: GpuIndex, snapshot: &Snapshot, rules: &HealthRules, span: Span) {
        let gpu = &snapshot.gpus[index.get()];
        if !gpu.identity.uuid.is_empty() || self.identity.uuid.is_empty() {
            self.identity = gpu.identity;
        }
        self.is_only_restored = false;
        let reports = || snapshot.xids.iter().filter(|report| report.gpu == index);
        for report in reports() {
            self.count_xid(report, rules);
        }
        self.watch_utilization(gpu, snapshot.interval_ns);
        self.energy.step(gpu, span);
        if matches!(snapshot.state, State::Released | State::Waiting) {
            self.health.may_have_been_reset = true;
        }
        self.health.step(gpu, self.is_missing, reports(), rules, span.end_ns, snapshot.interval_ns);
    }

    fn count_xid(&mut self, report: &XidReport, rules: &HealthRules) {
        let from_applications = if rules.is_from_application(report.xid) { report.count } else { 0 };
        self.xids = XidHistory {
            count: self.xids.count.saturating_add(report.count),
            from_applications: self.xids.from_applications.saturating_add(from_applications),
            last: report.xid,
            last_at_ns: report.at_ns,
        };
        self.xid_bursts.add(report, rules.class_of(report));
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

/// For each former index, where that GPU is now.
pub type NewPlaces = [Option<GpuIndex>; MAX_GPUS];

/// Puts each history where its GPU now is, because indices can change between sessions. Those of GPUs that have gone
/// missing come after the others. Returns None if all were in place.
pub fn follow_identities(histories: &mut [GpuHistory; MAX_GPUS], snapshot: &Snapshot) -> Option<NewPlaces> {
    // Releasing the GPUs announces maintenance, after which the operator knows best which there should be.
    let keeps_missing = snapshot.state != State::Released;
    let is_in_place = |(history, gpu): (&GpuHistory, &GpuState)| match gpu.condition {
        Condition::NoDevice => history.identity.uuid.is_empty() || history.is_missing && keeps_missing,
        _ => !history.is_missing && (history.identity.uuid == gpu.identity.uuid || gpu.identity.uuid.is_empty()),
    };
    if histories.iter().zip(&snapshot.gpus).all(is_in_place) {
        return None;
    }
    let counted = &snapshot.gpus[..MAX_GPUS.min(snapshot.gpu_count as usize)];
    let mut sources = match_up(histories, counted);
    for (place, history) in histories.iter().enumerate() {
        let address = history.identity.pci_address;
        let is_replaced = !address.is_empty() && counted.iter().any(|gpu| gpu.identity.pci_address == address);
        let is_missed = keeps_missing && !history.identity.uuid.is_empty() && !history.is_only_restored && !is_replaced;
        if is_missed && !sources.contains(&Some(place)) {
            sources.push(Some(place));
        }
    }
    let mut before = std::mem::take(histories);
    let mut new_places = [None; _];
    for (index, source) in GpuIndex::all().zip(sources) {
        if let Some(source) = source {
            histories[index.get()] = std::mem::take(&mut before[source]);
            histories[index.get()].is_missing = index.get() >= counted.len();
            new_places[source] = Some(index);
        }
    }
    Some(new_places)
}

/// The place of each GPU's history, if it has one.
fn match_up(histories: &[GpuHistory; MAX_GPUS], gpus: &[GpuState]) -> Vec<Option<usize>> {
    type Test = fn(&Identity, &Identity, bool) -> bool;
    // The surest matches come first. A GPU that cannot say what it is, is taken for the one that was at its index.
    const TESTS: [Test; 4] = [
        |known, now, same_index| same_index && known.uuid == now.uuid && !now.uuid.is_empty(),
        |known, now, _| known.uuid == now.uuid && !now.uuid.is_empty(),
        |known, now, same_index| same_index && (now.uuid.is_empty() || known.uuid.is_empty()),
        |known, now, _| now.uuid.is_empty() && !known.uuid.is_empty(),
    ];
    let mut sources = vec![None; gpus.len()];
    for test in TESTS {
        for (index, gpu) in gpus.iter().enumerate() {
            let mut free = (0..MAX_GPUS).filter(|place| !sources.contains(&Some(*place)));
            let found = free.find(|&place| test(&histories[place].identity, &gpu.identity, place == index));
            sources[index] = sources[index].or(found);
        }
    }
    sources
}
