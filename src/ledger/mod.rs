//! All that is remembered from one snapshot to the next. It reads no clock and makes no system call.

mod cgroups;
mod energy;
mod episodes;
mod gpus;
mod health;
mod identities;
mod idle;
mod processes;
mod shares;
mod span;
mod tally;
mod trends;
mod witnesses;
mod workloads;

pub use cgroups::{CgroupAccount, CgroupTree};
pub use gpus::{GpuHistory, XidHistory, widest_link_of_its_like};
pub use health::Circumstances;
pub use idle::IdleWatch;
pub use processes::{ProcessHistory, ProcessLedger};
pub use tally::Usage;
pub use witnesses::Sighting;
pub use workloads::{ErrorCounts, GpuAccount, WorkloadAccount, WorkloadLedger};

use crate::model::{
    Event, EventGpu, EventKind, GpuIndex, GpuSet, Health, HealthRules, HostFacts, LogProgress, MAX_GPUS, Snapshot,
    State, fresh_for_ns,
};
use shares::Shares;
use span::Span;
use witnesses::{Hearing, Witnesses};
use workloads::Surroundings;

#[derive(Default)]
pub struct Ledger {
    pub rules: HealthRules,
    /// In the order of the latest snapshot. A history follows its GPU's UUID when that order changes.
    pub gpus: [GpuHistory; MAX_GPUS],
    pub processes: ProcessLedger,
    pub cgroups: CgroupTree,
    pub workloads: WorkloadLedger,
    /// In the order of the latest snapshot's.
    pub partitions: idle::PartitionWatch,
    /// What the latest step found to have happened.
    pub events: Vec<Event>,
    pub sightings: Vec<Sighting>,
    pub log_progress: LogProgress,
    pub needs_cgroup_v2: bool,
    pub state: Option<State>,
    /// The time of the latest step, or of an earlier daemon's last.
    pub stepped_at_ns: Option<u64>,
    has_stepped: bool,
    witnesses: Witnesses,
    shares: Shares,
}

impl Ledger {
    /// `host` covers the snapshot's processes and those that are remembered.
    pub fn step(&mut self, snapshot: &Snapshot, host: &HostFacts) {
        let now_ns = snapshot.taken_at_ns;
        let length_ns = self.stepped_at_ns.replace(now_ns).map_or(0, |before_ns| now_ns.saturating_sub(before_ns));
        let is_first = !std::mem::replace(&mut self.has_stepped, true);
        let span =
            Span { end_ns: now_ns, length_ns, is_gap: is_first || length_ns > fresh_for_ns(snapshot.interval_ns) };
        (self.log_progress, self.needs_cgroup_v2) = (host.log.progress, host.needs_cgroup_v2);

        // Not `clear`: the room for a start with thousands of processes would stay taken.
        self.events = Vec::new();
        if is_first || self.state != Some(snapshot.state) {
            self.note_state(snapshot.state, now_ns);
        }
        self.follow_identities(snapshot);
        self.processes.step(snapshot, &host.owners, self.silent_gpus(snapshot));
        let hearing = Hearing { snapshot, host, rules: &self.rules, processes: &self.processes };
        self.sightings = self.witnesses.hear(&hearing, &mut self.gpus);
        for index in GpuIndex::all().take(self.gpus_in_use(snapshot)) {
            self.step_gpu(index, snapshot, span);
        }
        self.partitions.step(snapshot, span);
        self.charge(snapshot, host, span);
        for kind in self.processes.take_starts_and_exits() {
            let (EventKind::ProcessStart(process) | EventKind::ProcessExit(process)) = &kind else { continue };
            let gpu = process.gpus.iter().next().map(|index| self.event_gpu(index));
            self.events.push(Event { at_ns: now_ns, gpu, kind });
        }
    }

    /// What is being held back, and is due if the daemon ends now.
    pub fn closing_events(&self, at_ns: u64) -> Vec<Event> {
        let mut events = Vec::new();
        for (index, history) in GpuIndex::all().zip(&self.gpus) {
            let errors = history.xid_bursts.unreported();
            let errors = errors.map(|error| EventKind::Xid { error, processes: self.processes.lately_on(index) });
            let kinds = errors.chain(history.throttling.ending());
            events.extend(kinds.map(|kind| Event { at_ns, gpu: Some(self.event_gpu(index)), kind }));
        }
        events
    }

    pub fn stop(&mut self, now_ns: u64) {
        self.events = self.closing_events(now_ns);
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

    fn follow_identities(&mut self, snapshot: &Snapshot) {
        if let Some(new_places) = identities::follow_identities(&mut self.gpus, snapshot) {
            self.processes.follow_gpus(&new_places);
        }
        for (history, gpu) in self.gpus.iter_mut().zip(&snapshot.gpus) {
            history.note_identity(gpu);
        }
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
        history.step(index, snapshot, &self.sightings, &self.rules, span);
        let mut happened = Vec::new();
        for error in history.xid_bursts.take_due(span.end_ns) {
            happened.push(EventKind::Xid { error, processes: self.processes.lately_on(index) });
        }
        let is_healthy_newcomer = before.health == Health::NoDevice && history.health.is_fit();
        if history.health.differs_from(&before) && !is_healthy_newcomer {
            happened.push(EventKind::Health { previous: before.health, processes: self.processes.lately_on(index) });
        }
        happened.extend(history.throttling.step(&snapshot.gpus[index.get()], span.end_ns));
        for kind in happened {
            self.events.push(Event { at_ns: span.end_ns, gpu: Some(self.event_gpu(index)), kind });
        }
    }

    /// Shares out the span's GPU time, energy and errors.
    fn charge(&mut self, snapshot: &Snapshot, host: &HostFacts, span: Span) {
        let Self { gpus, processes, cgroups, shares, sightings, .. } = self;
        let energies_uj = gpus.each_ref().map(|history| history.energy.payout_uj);
        shares.apportion(snapshot, energies_uj, processes.entries(), |pid| processes.has_mps_servers_name(pid));
        processes.judge(shares, span);
        cgroups.step(host, processes, shares, span);
        for sighting in sightings.iter() {
            if let Some(cgroup) = sighting.error.culprit.and_then(|culprit| culprit.cgroup) {
                cgroups.blame(cgroup, sighting.error.xid, sighting.blamed);
            }
        }
        self.workloads.step(snapshot, host, Surroundings { gpus, processes, shares, sightings, cgroups }, span);
    }

    fn event_gpu(&self, index: GpuIndex) -> EventGpu {
        let history = &self.gpus[index.get()];
        EventGpu { index, uuid: history.identity.uuid, verdict: history.health.verdict }
    }
}

#[cfg(test)]
pub(crate) mod tests;
