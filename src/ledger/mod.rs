//! All that is remembered from one snapshot to the next. It reads no clock and makes no system call.
//!
//! The ledger is saved whole, so every field here outlasts a restart unless it is marked `#[serde(skip)]`. Fields are
//! saved by position: a new one goes after the others that are saved, with `#[serde(default)]`.

mod account;
mod cards;
mod cgroups;
mod energy;
mod episodes;
mod errors;
mod gpus;
mod health;
mod idle;
mod processes;
mod shares;
mod span;
mod tally;
mod trends;
mod workload;
mod workloads;

pub use account::Account;
pub use cards::Cards;
pub use cgroups::CgroupTree;
pub use gpus::{GpuHistory, Presence, XidHistory, widest_link_of_its_like};
pub use health::HealthInputs;
pub use idle::IdleWatch;
pub use processes::{ProcessHistory, ProcessLedger};
pub use tally::Usage;
pub use workload::{AllocationTotals, ErrorCounts, GpuTotals, Workload};
pub use workloads::FinalBills;

use crate::model::{
    Condition, DaemonState, Ending, ErrorReport, Event, EventGpu, EventKind, GpuId, GpuIndex, GpuSet, GpuState,
    HUNG_AFTER_NS, Health, HealthRules, HostFacts, Identity, LogFacts, LogProgress, LogState, Snapshot, Vendor,
    fresh_for_ns,
};
use errors::{ErrorDeduplicator, ErrorInputs};
use serde::{Deserialize, Serialize};
use shares::Shares;
use span::Span;
use workloads::{WorkloadInputs, WorkloadTracker};

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    pub cards: Cards,
    pub processes: ProcessLedger,
    pub cgroups: CgroupTree,
    pub log_progress: LogProgress,
    pub state: Option<DaemonState>,
    /// The time of the latest step, or of an earlier daemon's last.
    pub stepped_at_ns: Option<u64>,
    deduplicator: ErrorDeduplicator,
    pub final_bills: FinalBills,
    #[serde(skip)]
    pub rules: HealthRules,
    #[serde(skip)]
    pub workloads: WorkloadTracker,
    /// In the order of the latest snapshot's.
    #[serde(skip)]
    pub partitions: idle::PartitionWatch,
    /// What the latest step found to have happened.
    #[serde(skip)]
    pub events: Vec<Event>,
    #[serde(skip)]
    pub errors: Vec<ErrorReport>,
    #[serde(skip)]
    pub needs_cgroup_v2: bool,
    /// Since the step before, something has changed that a power cut must not undo.
    #[serde(skip)]
    pub needs_saving: bool,
    #[serde(skip)]
    has_stepped: bool,
    #[serde(skip)]
    shares: Shares,
}

impl Ledger {
    /// `host` covers the snapshot's processes and those that are remembered.
    pub fn step(&mut self, snapshot: &Snapshot, host: &HostFacts) {
        let now_ns = snapshot.taken_at_ns;
        let length_ns = self.stepped_at_ns.replace(now_ns).map_or(0, |before_ns| now_ns.saturating_sub(before_ns));
        let is_first = !std::mem::replace(&mut self.has_stepped, true);
        // A slow driver makes the data stale for a gadget, but the time that it takes to read the GPUs is observed.
        let longest_ns = fresh_for_ns(snapshot.interval_ns) + snapshot.tick_ns.min(HUNG_AFTER_NS);
        let span = Span { end_ns: now_ns, length_ns, is_gap: is_first || length_ns > longest_ns };
        self.needs_cgroup_v2 = host.needs_cgroup_v2;
        self.note_log(&host.log);

        // Not `clear`: the room for a start with thousands of processes would stay taken.
        self.events = Vec::new();
        if is_first || self.state != Some(snapshot.state) {
            self.note_state(snapshot.state, now_ns);
        }
        for (identity, index) in &host.cleared_cards {
            self.clear_faults(identity, *index, now_ns);
        }
        let cards_before = self.cards.summary();
        self.cards.identify(snapshot, &host.uncounted_cards);
        self.cards.expect(&host.cards_on_bus, snapshot);
        self.forget_reused_ids();
        self.processes.step(snapshot, self.cards.numbering(), &host.owners);
        let inputs = ErrorInputs { snapshot, host, rules: &self.rules, processes: &self.processes };
        self.errors = self.deduplicator.merge(&inputs, &mut self.cards, span);
        let had_no_fault = self.cards.expected().filter(|card| card.health.verdict.faults.is_empty());
        let had_no_fault: GpuSet = had_no_fault.map(|card| card.id).collect();
        for (index, id) in self.cards.numbering().iter() {
            self.step_gpu(index, id, snapshot, span);
        }
        self.needs_saving = is_first || !host.cleared_cards.is_empty() || self.cards.summary() != cards_before;
        self.partitions.step(snapshot, span);
        self.charge(snapshot, host, span);
        self.note_workloads_hit(had_no_fault, span);
        for kind in self.processes.take_starts_and_exits() {
            let (EventKind::ProcessStart(process) | EventKind::ProcessExit(process)) = &kind else { continue };
            let first = self.cards.numbering().iter().find(|&(_, id)| process.gpus.contains(id));
            self.events.push(Event { at_ns: now_ns, gpu: first.and_then(|(_, id)| self.event_gpu(id)), kind });
        }
    }

    /// What a reboot leaves of it.
    pub fn after_reboot(mut self) -> Self {
        for account in self.cgroups.accounts_mut() {
            self.final_bills.close(account, Ending::Reboot);
        }
        Self { cards: self.cards.after_reboot(), final_bills: self.final_bills, ..Self::default() }
    }

    /// Its events are those that were pending, and the stop itself.
    pub fn stop(&mut self, now_ns: u64) {
        self.events = Vec::new();
        for (_, id) in self.cards.numbering().iter() {
            let Some(history) = self.cards.get_mut(id) else { continue };
            let errors = history.xid_bursts.take_pending().into_iter();
            let errors = errors.map(|error| EventKind::Xid { error, processes: self.processes.lately_on(id) });
            let pending = errors.chain(history.throttling.end()).collect();
            self.note_events(id, pending, now_ns);
        }
        self.note_state(DaemonState::Stopped, now_ns);
    }

    fn event_gpu(&self, id: GpuId) -> Option<EventGpu> {
        let history = self.cards.get(id)?;
        let (identity, verdict) = (history.identity, history.health.verdict);
        Some(EventGpu { id, index: self.cards.own_index(history), identity, verdict, workloads: Vec::new() })
    }

    fn note_log(&mut self, log: &LogFacts) {
        // The place is kept for a later daemon that can read the log again.
        self.log_progress = match log.progress.state {
            LogState::Reading => log.progress,
            state => LogProgress { state, ..self.log_progress },
        };
        if log.errors_before_driver_load.is_some() {
            for (_, id) in self.cards.numbering().iter() {
                let of_nvidia = self.cards.get_mut(id).filter(|card| card.identity.vendor == Some(Vendor::Nvidia));
                of_nvidia.into_iter().for_each(|card| card.health.note_reset());
            }
        }
    }

    fn clear_faults(&mut self, identity: &Identity, index: GpuIndex, now_ns: u64) {
        let Some(id) = self.cards.find(identity, index) else { return };
        self.note_events(id, vec![EventKind::Cleared], now_ns);
        let Some(history) = self.cards.get_mut(id) else { return };
        history.health.clear();
        if history.presence != Presence::Counted {
            history.presence = Presence::Gone;
        }
    }

    fn note_state(&mut self, state: DaemonState, at_ns: u64) {
        let previous = self.state.replace(state);
        self.events.push(Event { at_ns, gpu: None, kind: EventKind::State { state, previous } });
    }

    fn note_events(&mut self, id: GpuId, happened: Vec<EventKind>, at_ns: u64) {
        for kind in happened {
            self.events.push(Event { at_ns, gpu: self.event_gpu(id), kind });
        }
    }

    fn forget_reused_ids(&mut self) {
        for id in std::mem::take(&mut self.cards.reused_ids) {
            self.processes.forget_gpu(id);
            for (_, workload) in self.cgroups.workloads_mut() {
                workload.gpus.retain(|totals| totals.gpu != id);
                workload.indices.retain(|&(_, gpu)| gpu != id);
            }
        }
    }

    fn step_gpu(&mut self, index: GpuIndex, id: GpuId, snapshot: &Snapshot, span: Span) {
        let Some(history) = self.cards.get_mut(id) else { return };
        let gpu = match history.presence {
            Presence::Unknown => &GpuState { condition: Condition::Unknown, ..GpuState::default() },
            _ => &snapshot.gpus[index.get()],
        };
        let before = history.health.verdict;
        history.step(gpu, snapshot, &self.errors, &self.rules, span);
        history.health.verdict.doubts = health::doubts(gpu, snapshot.origin, self.log_progress.state, &self.rules);
        let mut happened = Vec::new();
        for error in history.xid_bursts.take_due(span.end_ns) {
            happened.push(EventKind::Xid { error, processes: self.processes.lately_on(id) });
        }
        let is_healthy_newcomer = before.health == Health::NoDevice && history.health.is_fit();
        if history.health.differs_from(&before) && !is_healthy_newcomer {
            happened.push(EventKind::Health { previous: before.health, processes: self.processes.lately_on(id) });
        }
        happened.extend(history.throttling.step(gpu, span));
        self.note_events(id, happened, span.end_ns);
    }

    /// Adds the workloads to this step's events about errors and health, and marks those that a new fault has hit.
    fn note_workloads_hit(&mut self, had_no_fault: GpuSet, span: Span) {
        let is_about_health =
            |event: &&mut Event| matches!(event.kind, EventKind::Xid { .. } | EventKind::Health { .. });
        for gpu in self.events.iter_mut().filter(is_about_health).filter_map(|event| event.gpu.as_mut()) {
            let Some(card) = self.cards.get(gpu.id) else { continue };
            gpu.workloads = workloads::lately_on(card, &self.cgroups, span);
        }
        for card in self.cards.expected().filter(|card| card.health.last_fault_at_ns == span.end_ns) {
            workloads::mark_hit(card, had_no_fault.contains(card.id), &mut self.cgroups, span);
            self.workloads.changed = None;
        }
    }

    /// Shares out the span's GPU time, energy and errors.
    fn charge(&mut self, snapshot: &Snapshot, host: &HostFacts, span: Span) {
        let Self { cards, processes, cgroups, shares, errors, .. } = self;
        shares.apportion(snapshot, cards, processes.entries(), |pid| processes.has_mps_servers_name(pid));
        processes.judge(shares, span);
        let has_closed_accounts = cgroups.step(host, processes, shares, span);
        self.final_bills.clock_offset_ns = snapshot.offset.0;
        self.workloads.step(
            cgroups,
            &mut self.final_bills,
            &WorkloadInputs { snapshot, host, cards, processes, shares, errors },
            span,
        );
        if has_closed_accounts {
            self.workloads.changed = None;
        }
    }
}

#[cfg(test)]
pub(crate) mod tests;
