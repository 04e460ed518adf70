//! A machine that a test changes by hand, with the ledger and the builder as the daemon runs them.

use crate::ledger::{Account, GpuHistory, Ledger};
use crate::memory::{Checkpoint, Leftovers, Stamp};
use crate::model::*;
use crate::records::Builder;
use crate::schema::Records;
use crate::support::clock::{MILLISECOND, SECOND};
use crate::support::{sorted, text::Text};

pub const ROOT: u64 = 1;

#[derive(Default)]
pub struct Node {
    pub snapshot: Snapshot,
    pub host: HostFacts,
    pub ledger: Ledger,
    /// Since the start.
    pub events: Vec<EventKind>,
    builder: Builder,
}

impl Node {
    /// With that many healthy GPUs, after its first step.
    pub fn new(gpus: u8) -> Self {
        let mut node = Self::default();
        node.snapshot.state = DaemonState::Publishing;
        node.snapshot.interval_ns = 100 * MILLISECOND;
        node.snapshot.taken_at_ns = 1000 * SECOND;
        node.set_gpus(&b"abcdefgh"[..gpus.into()]);
        node.host.new_cgroups.insert(CgroupId(ROOT), CgroupPlace::default());
        node.tick();
        node
    }

    /// Each letter is a UUID.
    pub fn set_gpus(&mut self, uuids: &[u8]) {
        self.snapshot.gpus = Default::default();
        self.snapshot.gpu_count = uuids.len() as u32;
        for (gpu, &uuid) in self.snapshot.gpus.iter_mut().zip(uuids) {
            gpu.identity.uuid = Text::new(&[uuid]);
            gpu.condition = Condition::Readable;
            gpu.processes_known = true;
        }
    }

    /// The GPU keeps only its identity, as when it cannot be read.
    pub fn silence(&mut self, index: usize, condition: Condition) {
        let gpu = &mut self.snapshot.gpus[index];
        *gpu = GpuState { identity: gpu.identity, condition, ..GpuState::default() };
        self.snapshot.processes.retain(|process| process.gpu.get() != index);
    }

    /// On GPU 0.
    pub fn set(&mut self, metric: Metric, value: u64) {
        self.snapshot.gpus[0].metrics[metric] = Some(value);
    }

    /// On GPU 0, for the next step.
    pub fn raise(&mut self, xid: u32, count: u64) {
        let (gpu, at_ns) = (GpuIndex::default(), self.now());
        self.snapshot.xids.push(XidReport { gpu, xid: Xid(xid), count, at_ns, process: None });
    }

    /// Lists a process with one byte of memory. Its cgroup is below the root, and has the PID as its id.
    pub fn add(&mut self, pid: u32, gpu: usize, sm: Option<u8>) -> &mut Process {
        if let Err(position) = self.host.owners.binary_search_by_key(&Pid(pid), |entry| entry.0) {
            let owner = Owner { started_at_ns: Some(SECOND), cgroup: Some(CgroupId(pid.into())), ..Owner::default() };
            self.host.owners.insert(position, (Pid(pid), owner));
            self.place_cgroup(pid.into(), ROOT, 1);
        }
        self.snapshot.processes.push(Process {
            pid: Pid(pid),
            gpu: GpuIndex::new(gpu).unwrap(),
            memory: Some(1),
            load: sm.map(|sm| Load { sm, ..Load::default() }),
            ..Process::default()
        });
        self.snapshot.processes.last_mut().unwrap()
    }

    pub fn add_partition(&mut self, gpu: usize, instance: u8, mem_total: u64, sm_active: u8) {
        self.snapshot.gpus[gpu].metrics[Metric::MigEnabled] = Some(1);
        self.snapshot.partitions.push(Partition {
            gpu: GpuIndex::new(gpu).unwrap(),
            instance: InstanceId(instance),
            mem_total: Some(mem_total),
            sm_active: Some(sm_active),
            ..Partition::default()
        });
    }

    pub fn place_cgroup(&mut self, id: u64, parent: u64, level: u16) {
        let place = CgroupPlace { parent: Some(CgroupId(parent)), level, name: Text::new(b"n") };
        self.host.new_cgroups.insert(CgroupId(id), place);
    }

    pub fn owner(&mut self, pid: u32) -> &mut Owner {
        &mut self.host.owners.iter_mut().find(|entry| entry.0 == Pid(pid)).unwrap().1
    }

    pub fn tick(&mut self) {
        self.step_after(100);
    }

    pub fn run(&mut self, milliseconds: u64) {
        for _ in 0..milliseconds / 100 {
            self.tick();
        }
    }

    pub fn step_after(&mut self, milliseconds: u64) {
        let snapshot = &mut self.snapshot;
        snapshot.taken_at_ns += milliseconds * MILLISECOND;
        snapshot.read_at_ns = None;
        for gpu in snapshot.gpus.iter_mut().filter(|gpu| gpu.condition == Condition::Readable) {
            gpu.read_at_ns = snapshot.taken_at_ns;
            snapshot.read_at_ns = Some(snapshot.taken_at_ns);
        }
        snapshot.processes.sort_by_key(Process::key);
        self.ledger.step(snapshot, &self.host);
        self.builder.build(snapshot, &self.ledger, 7);
        self.events.extend(self.ledger.events.iter().map(|event| event.kind.clone()));
        snapshot.xids.clear();
        self.host.new_cgroups.clear();
        self.host.removed_cgroups.clear();
        self.host.cleared_cards.clear();
        self.host.log = LogFacts::default();
    }

    /// The next step is the first of a new daemon.
    pub fn restart(&mut self) {
        let ledger = Checkpoint::encode(&self.ledger, Stamp::default(), &[], 0);
        self.take_over(&Leftovers { records: self.records().clone(), ledger, ..Leftovers::default() });
    }

    pub fn reboot(&mut self) {
        self.restart();
        self.ledger = std::mem::take(&mut self.ledger).after_reboot();
    }

    /// As if a release that keeps no checkpoint had left them.
    pub fn restart_on(&mut self, left: &Records) {
        let mut records = left.clone();
        (records.status.format, records.status.stretch_pct) = (0, 100);
        self.take_over(&Leftovers { records, ..Leftovers::default() });
    }

    fn take_over(&mut self, left: &Leftovers) {
        self.ledger = left.checkpoint(false).map(|checkpoint| checkpoint.ledger).unwrap_or_default();
        self.builder = Builder::default();
    }

    pub fn now(&self) -> u64 {
        self.snapshot.taken_at_ns
    }

    pub fn records(&self) -> &Records {
        self.builder.records()
    }

    pub fn account(&self, id: u64) -> &Account {
        self.ledger.cgroups.account(CgroupId(id)).unwrap()
    }

    pub fn gpu(&self, index: usize) -> &GpuHistory {
        self.ledger.cards.by_index().nth(index).unwrap().1
    }

    pub fn has_account(&self, id: u64) -> bool {
        sorted::find(&self.records().cgroup_tree, id).is_some()
    }

    /// Of GPU 0.
    pub fn verdict(&self) -> Verdict {
        self.gpu(0).health.verdict
    }

    pub fn warns_of(&self, warning: Warning) -> bool {
        self.verdict().warnings.contains(warning)
    }
}
