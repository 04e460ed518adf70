//! All that is remembered from one snapshot to the next. It reads no clock and makes no system call.

mod cgroups;
mod energy;
mod episodes;
mod gpus;
mod health;
mod idle;
mod processes;
mod shares;

pub use cgroups::{CgroupAccount, CgroupTree};
pub use gpus::{GpuHistory, XidHistory};
pub use idle::IdleWatch;
pub use processes::{ProcessHistory, ProcessLedger};

use crate::model::{
    Event, EventGpu, EventKind, GpuIndex, GpuSet, Health, HealthRules, HostFacts, MAX_GPUS, Snapshot, State,
    fresh_for_ns,
};
use shares::Shares;

#[derive(Default)]
pub struct Ledger {
    pub rules: HealthRules,
    /// In the order of the latest snapshot. A history follows its GPU's UUID when that order changes.
    pub gpus: [GpuHistory; MAX_GPUS],
    pub processes: ProcessLedger,
    pub cgroups: CgroupTree,
    /// In the order of the latest snapshot's.
    pub partitions: idle::PartitionWatch,
    /// What the latest step found to have happened.
    pub events: Vec<Event>,
    state: Option<State>,
    /// The time of the latest step, or of an earlier daemon's last.
    stepped_at_ns: Option<u64>,
    has_stepped: bool,
    shares: Shares,
}

/// The time from one step to the next.
#[derive(Clone, Copy)]
struct Span {
    end_ns: u64,
    length_ns: u64,
    /// Nobody looked for so long that anything may have happened.
    is_gap: bool,
}

impl Ledger {
    pub fn with_rules(rules: HealthRules) -> Self {
        Self { rules, ..Self::default() }
    }

    /// Carries on from an earlier daemon, which last stepped at that time.
    pub fn restore(
        gpus: [GpuHistory; MAX_GPUS],
        processes: ProcessLedger,
        cgroups: CgroupTree,
        state: Option<State>,
        stepped_at_ns: Option<u64>,
    ) -> Self {
        Self { gpus, processes, cgroups, state, stepped_at_ns, ..Self::default() }
    }

    /// `host` covers the snapshot's processes and those that are remembered as unseen.
    pub fn step(&mut self, snapshot: &Snapshot, host: &HostFacts) {
        let now_ns = snapshot.taken_at_ns;
        let length_ns = self.stepped_at_ns.replace(now_ns).map_or(0, |before_ns| now_ns.saturating_sub(before_ns));
        let is_first = !std::mem::replace(&mut self.has_stepped, true);
        let span =
            Span { end_ns: now_ns, length_ns, is_gap: is_first || length_ns > fresh_for_ns(snapshot.interval_ns) };

        self.events.clear();
        if is_first || self.state != Some(snapshot.state) {
            self.note_state(snapshot.state, now_ns);
        }
        if let Some(new_places) = gpus::follow_identities(&mut self.gpus, snapshot) {
            self.processes.follow_gpus(&new_places);
        }
        self.processes.step(snapshot, &host.owners, self.silent_gpus(snapshot));
        for index in GpuIndex::all().take(self.gpus_in_use(snapshot)) {
            self.step_gpu(index, snapshot, span);
        }
        self.partitions.step(snapshot, span);
        self.shares.apportion(snapshot, &self.gpus, self.processes.entries());
        self.processes.judge(&self.shares, span);
        self.cgroups.step(host, &self.processes, &self.shares, span);
        for kind in self.processes.take_starts_and_exits() {
            let (EventKind::ProcessStart(process) | EventKind::ProcessExit(process)) = &kind else { continue };
            let gpu = process.gpus.iter().next().map(|index| event_gpu(&self.gpus, index));
            self.events.push(Event { at_ns: now_ns, gpu, kind });
        }
    }

    pub fn stop(&mut self, now_ns: u64) {
        self.events.clear();
        for index in GpuIndex::all() {
            if let Some(kind) = self.gpus[index.get()].throttling.end() {
                self.events.push(Event { at_ns: now_ns, gpu: Some(event_gpu(&self.gpus, index)), kind });
            }
        }
        self.note_state(State::Stopped, now_ns);
    }

    /// How many slots have a GPU, a missing one included.
    pub fn gpus_in_use(&self, snapshot: &Snapshot) -> usize {
        let counted = MAX_GPUS.min(snapshot.gpu_count as usize);
        counted + self.gpus[counted..].iter().take_while(|history| history.is_missing).count()
    }

    fn note_state(&mut self, state: State, at_ns: u64) {
        let previous = self.state.replace(state);
        self.events.push(Event { at_ns, gpu: None, kind: EventKind::State { state, previous } });
    }

    /// Those that may have processes which the snapshot lacks.
    fn silent_gpus(&self, snapshot: &Snapshot) -> GpuSet {
        GpuIndex::all()
            .take(self.gpus_in_use(snapshot))
            .filter(|gpu| !snapshot.gpus[gpu.get()].processes_known)
            .collect()
    }

    fn step_gpu(&mut self, index: GpuIndex, snapshot: &Snapshot, span: Span) {
        let history = &mut self.gpus[index.get()];
        let before = history.health.verdict;
        history.step(index, snapshot, &self.rules, span);
        let mut happened = Vec::new();
        for (xid, severity, count) in history.xid_bursts.take_due(span.end_ns) {
            happened.push(EventKind::Xid { xid, severity, count, processes: self.processes.lately_on(index) });
        }
        let is_healthy_newcomer = before.health == Health::NoDevice && history.health.is_fit();
        if history.health.differs_from(&before) && !is_healthy_newcomer {
            happened.push(EventKind::Health { previous: before.health, processes: self.processes.lately_on(index) });
        }
        happened.extend(history.throttling.step(&snapshot.gpus[index.get()], span.end_ns));
        for kind in happened {
            self.events.push(Event { at_ns: span.end_ns, gpu: Some(event_gpu(&self.gpus, index)), kind });
        }
    }
}

fn event_gpu(gpus: &[GpuHistory; MAX_GPUS], index: GpuIndex) -> EventGpu {
    let history = &gpus[index.get()];
    EventGpu { index, uuid: history.identity.uuid, verdict: history.health.verdict }
}

#[cfg(test)]
pub(crate) mod tests;
