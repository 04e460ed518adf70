//! From the poller's snapshots and the host's facts, through the ledger, to the maps or to stdout.

use super::bill_log::BillLog;
use super::health_log::HealthLog;
use crate::backend::SourceOptions;
use crate::host::expected_gpus::{BUS_SEARCH_NS, expected_gpus};
use crate::host::{Host, NodeReader, NodeReading, pci};
use crate::ledger::{Cards, GpuHistory, Ledger};
use crate::model::{GpuId, GpuIndex, Identity, OnBus, Origin, PciAddress, Snapshot};
use crate::poll::{Background, Poller, Service};
use crate::records::Builder;
use crate::schema::Records;
use crate::support::clock::{self, SECOND};
use crate::support::problem::Problem;
use std::collections::BTreeMap;

/// Each cgroup without a GPU process is looked for this often, to see whether it has been removed.
const CGROUP_ROUND_NS: u64 = 10 * SECOND;

/// Where records go.
pub trait Output: Send {
    /// Comes when the first GPU has been opened. Returns what an earlier daemon knew.
    fn start(&mut self, origin: Origin) -> Result<Ledger, Problem>;

    fn has_requests(&self) -> bool {
        false
    }

    fn take_cleared_cards(&mut self) -> Vec<(Identity, GpuIndex)> {
        Vec::new()
    }

    fn publish(&mut self, records: &Records, ledger: &Ledger, poller: &Poller) -> Result<(), Problem>;

    /// Does whatever else is due by `until_ns`. Returns when to come back at the latest, or None if all is done.
    fn between_ticks(&mut self, records: &Records, poller: &Poller, until_ns: u64) -> Option<u64>;

    fn stop(&mut self, last: &Records, ledger: &Ledger, poller: &Poller, has_failed: bool);
}

pub struct Pipeline {
    options: SourceOptions,
    poller: Poller,
    output: Box<dyn Output>,
    /// None until the first GPU has been opened.
    host: Option<(Host, Background<NodeReading>)>,
    ledger: Ledger,
    builder: Builder,
    health_log: HealthLog,
    bill_log: BillLog,
    cgroup_batch: usize,
    bus_search_due_ns: u64,
}

impl Pipeline {
    pub fn new(options: &SourceOptions, output: Box<dyn Output>) -> Box<Self> {
        Box::new(Self {
            options: options.clone(),
            poller: Poller::new(options),
            output,
            host: None,
            ledger: Ledger::default(),
            builder: Builder::default(),
            health_log: HealthLog::default(),
            bill_log: BillLog::default(),
            cgroup_batch: 0,
            bus_search_due_ns: 0,
        })
    }

    fn start(&mut self) -> Result<(), Problem> {
        let origin = self.poller.origin();
        self.ledger = self.output.start(origin)?;
        let is_unread = |vendor| origin != Origin::Mock && !self.options.vendors.contains(&vendor);
        self.ledger.cards.stop_expecting(|identity| identity.vendor.is_some_and(is_unread));
        self.ledger.rules = self.options.health_rules.clone();
        let kernel_log = self.options.kernel_log.as_deref().filter(|_| origin != Origin::Mock);
        let paths = self.options.node_paths.clone();
        let node_files = Background::start("node-files", SECOND, move || {
            let mut reader = NodeReader::new(&paths);
            move || reader.read()
        });
        self.host = Some((Host::new(kernel_log, self.ledger.log_progress), node_files));
        Ok(())
    }
}

impl Service for Pipeline {
    fn poller(&mut self) -> &mut Poller {
        &mut self.poller
    }

    fn after_job(&mut self) -> Result<(), Problem> {
        if self.host.is_none() && self.poller.has_started() { self.start() } else { Ok(()) }
    }

    fn publish(&mut self) -> Result<(), Problem> {
        let Some((host, node_files)) = &mut self.host else { return Ok(()) };
        let snapshot = self.poller.snapshot();
        let listed = snapshot.processes.iter().map(|process| process.pid);
        let named = snapshot.xids.iter().filter_map(|report| Some(report.process?.pid));
        let remembered = self.ledger.processes.histories().map(|history| history.pid);
        let facts = host.gather(listed.chain(named).chain(remembered), node_files.take_newest(), &self.ledger.rules);
        facts.uncounted_cards = uncounted_cards_on_bus(&self.ledger.cards, snapshot);
        facts.cleared_cards = self.output.take_cleared_cards();
        facts.cards_on_bus.clear();
        // A card that was cleared and is still on the bus must be missing again at once.
        let is_due = snapshot.taken_at_ns >= self.bus_search_due_ns || !facts.cleared_cards.is_empty();
        if is_due && snapshot.origin != Origin::Mock {
            self.bus_search_due_ns = snapshot.taken_at_ns + BUS_SEARCH_NS;
            facts.cards_on_bus.extend(expected_gpus(&self.options.vendors).iter().map(pci::PciGpu::identity));
        }
        self.ledger.step(snapshot, facts);
        self.health_log.report(&self.ledger, snapshot);
        let unlogged = &mut self.ledger.final_bills.unlogged;
        self.ledger.needs_saving |= self.bill_log.write_some(unlogged, snapshot.origin == Origin::Mock);
        let records = self.builder.build(snapshot, &self.ledger, std::process::id());
        self.output.publish(records, &self.ledger, &self.poller)?;

        let batches = (CGROUP_ROUND_NS / snapshot.interval_ns).max(1) as usize;
        self.cgroup_batch = (self.cgroup_batch + 1) % batches;
        host.recheck(&self.ledger.cgroups.empty_cgroups(self.cgroup_batch, batches));
        Ok(())
    }

    fn between_ticks(&mut self, mut until_ns: u64) -> Option<u64> {
        if let Some(log) = self.host.as_mut().and_then(|(host, _)| host.kernel_log.as_mut()) {
            // Each snapshot reads the log. That is not enough in a storm, or while there are no snapshots.
            if log.next_read_ns().is_some() || !self.poller.is_ticking() {
                log.read_news();
            }
            if log.has_errors() && !self.poller.is_ticking() {
                self.poller.ask_for_snapshot();
                until_ns = 0;
            }
            until_ns = until_ns.min(log.next_read_ns().unwrap_or(u64::MAX));
        }
        let wake_ns = self.output.between_ticks(self.builder.records(), &self.poller, until_ns)?;
        if self.output.has_requests() {
            self.poller.ask_for_snapshot();
            return Some(if self.poller.is_ticking() { wake_ns } else { 0 });
        }
        Some(wake_ns)
    }

    fn stop(&mut self, has_failed: bool) {
        let now_ns = clock::boot_ns();
        self.ledger.stop(now_ns);
        self.bill_log.write_all(&mut self.ledger.final_bills.unlogged, self.poller.origin() == Origin::Mock);
        self.output.stop(self.builder.mark_stopped(now_ns), &self.ledger, &self.poller, has_failed);
    }
}

/// Looks only for the known cards that no driver counts, so a whole machine costs nothing.
fn uncounted_cards_on_bus(cards: &Cards, snapshot: &Snapshot) -> BTreeMap<GpuId, OnBus> {
    let is_counted = |known: &Identity| snapshot.counted_gpus().iter().any(|gpu| gpu.identity.is_same_card(known));
    let uncounted = cards.expected().filter(|card| !is_counted(&card.identity));
    let on_bus = |card: &GpuHistory| {
        let found = pci::describe(PciAddress::parse(card.identity.pci_address.bytes())?)?;
        Some((card.id, if found.is_passed_through() { OnBus::PassedThrough } else { OnBus::ForThisHost }))
    };
    uncounted.filter_map(on_bus).collect()
}
