//! How a GPU is apportioned among the processes on it at one step. docs/workloads.md gives the rules in words.

use super::cards::Cards;
use super::energy::part_of;
use crate::model::{
    Activity, GpuId, GpuIndex, GpuSet, GpuState, InstanceId, Kind, MAX_GPUS, Metric, Numbering, Pace, Partition, Pid,
    Process, Snapshot,
};
use std::collections::BTreeSet;

/// Fractions are in millionths.
pub const WHOLE: u64 = 1_000_000;

/// What can be held: the GPUs by index, and then the partitions.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Units(u128);

impl Units {
    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn count(self) -> u64 {
        self.0.count_ones().into()
    }

    /// Each by itself.
    pub fn iter(self) -> impl Iterator<Item = Self> {
        let without_lowest = |&rest: &u128| Some(rest & rest.checked_sub(1)?);
        let rests = std::iter::successors(Some(self.0), without_lowest).take_while(|&rest| rest != 0);
        rests.map(|rest| Self(1 << rest.trailing_zeros()))
    }
}

#[derive(Clone, Copy, Default)]
struct Unit {
    gpu: usize,
    instance: Option<InstanceId>,
    /// Its fraction of the GPU.
    size: u64,
    is_observed: bool,
    busy_pct: Option<u64>,
    energy_uj: Option<u64>,
    /// Of the processes on it: how many there are, and the sum of their own loads.
    processes: u64,
    claimed_pct: u64,
    /// The sum of their `busy_part`.
    attributed: u64,
    /// It is busy, and the driver cannot tell with whose work.
    has_joint_work: bool,
    mps: Option<Mps>,
}

/// An MPS server runs the work of its clients, and so has all the samples.
#[derive(Clone, Copy)]
struct Mps {
    server: Pid,
    clients: u64,
    /// The server's `busy_part`.
    busy: u64,
}

/// One process's part of one unit.
pub struct Share {
    pub unit: Units,
    pub is_observed: bool,
    /// It is known to be busy or known to be idle.
    pub is_judged: bool,
    pub is_estimated: bool,
    /// The fraction of a whole GPU that its work kept busy.
    pub busy: u64,
    pub energy_uj: Option<u64>,
}

#[derive(Default)]
pub struct Shares {
    units: Vec<Unit>,
    numbering: Numbering,
}

impl Shares {
    pub fn apportion(
        &mut self,
        snapshot: &Snapshot,
        cards: &Cards,
        processes: &[Process],
        has_mps_servers_name: impl Fn(Pid) -> bool,
    ) {
        self.units.clear();
        self.units.resize(MAX_GPUS, Unit { size: WHOLE, ..Unit::default() });
        self.numbering = *cards.numbering();
        for (index, (gpu, (_, history))) in snapshot.counted_gpus().iter().zip(cards.by_index()).enumerate() {
            let whole = Unit {
                gpu: index,
                size: WHOLE,
                is_observed: gpu.pace == Pace::Normal,
                busy_pct: gpu.metrics[Metric::SmUtil],
                energy_uj: history.energy.payout_uj,
                ..Unit::default()
            };
            self.units[index] = whole;
            if gpu.metrics[Metric::MigEnabled] == Some(1) {
                // Only a process in a partition that we cannot see is left on the GPU itself.
                self.units[index].is_observed = false;
                self.add_partitions(whole, gpu, &snapshot.partitions);
            }
        }
        self.units.truncate(u128::BITS as usize);
        for process in processes {
            let place = self.place_of(process);
            self.units[place].processes += 1;
            self.units[place].claimed_pct += u64::from(process.load.unwrap_or_default().sm);
        }
        for process in processes {
            let place = self.place_of(process);
            let unit = &mut self.units[place];
            unit.attributed += unit.busy_part(process);
            let has_own_figure = process.load.is_some() && !process.kinds.contains(Kind::Mps);
            unit.has_joint_work |= unit.is_observed
                && unit.busy_pct > Some(0)
                && !has_own_figure
                && unit.activity(process) == Activity::Unknown;
        }
        let is_client = |process: &&Process| process.kinds.contains(Kind::Mps);
        let with_clients: BTreeSet<usize> =
            processes.iter().filter(is_client).map(|client| self.place_of(client)).collect();
        for place in with_clients {
            let on_it = processes.iter().filter(|process| self.place_of(process) == place);
            let (clients, mut others): (Vec<&Process>, Vec<&Process>) = on_it.partition(is_client);
            if others.len() > 1 {
                others.retain(|process| has_mps_servers_name(process.pid));
            }
            let unit = &mut self.units[place];
            if let [server] = others[..]
                && unit.activity(server) == Activity::Busy
            {
                unit.mps =
                    Some(Mps { server: server.pid, clients: clients.len() as u64, busy: unit.busy_part(server) });
            }
        }
    }

    fn add_partitions(&mut self, whole: Unit, gpu: &GpuState, all: &[Partition]) {
        let partitions = || all.iter().filter(|partition| partition.gpu.get() == whole.gpu);
        let memory_of_all = partitions().map(|partition| partition.mem_total).sum::<Option<u64>>();
        for partition in partitions() {
            let size = match partition.mem_total.zip(memory_of_all) {
                Some((memory, of_all)) => {
                    part_of(WHOLE, memory, of_all.max(gpu.metrics[Metric::MemTotal].unwrap_or(0)))
                }
                None => WHOLE / partitions().count() as u64,
            };
            self.units.push(Unit {
                instance: Some(partition.instance),
                size,
                busy_pct: partition.sm_active.map(u64::from),
                energy_uj: whole.energy_uj.map(|energy_uj| part_of(energy_uj, size, WHOLE)),
                ..whole
            });
        }
    }

    fn place_of(&self, process: &Process) -> usize {
        self.place(process.gpu, process.instance)
    }

    fn place(&self, gpu: GpuIndex, instance: Option<InstanceId>) -> usize {
        let mut partitions = self.units.iter().skip(MAX_GPUS);
        let found = partitions.position(|unit| unit.gpu == gpu.get() && unit.instance == instance);
        found.map_or(gpu.get(), |place| MAX_GPUS + place)
    }

    /// The GPU itself, unless it has that partition.
    pub fn unit_of(&self, gpu: GpuIndex, instance: Option<InstanceId>) -> Units {
        Units(1 << self.place(gpu, instance))
    }

    pub fn whole_gpus(&self, gpus: GpuSet) -> Units {
        Units(self.numbering.mask(gpus).into())
    }

    pub fn activity_of(&self, process: &Process) -> Activity {
        self.units[self.place_of(process)].activity(process)
    }

    pub fn of(&self, process: &Process) -> Share {
        let place = self.place_of(process);
        let unit = &self.units[place];
        let is_server = unit.mps.is_some_and(|mps| mps.server == process.pid);
        let from_server = unit.mps.filter(|_| process.kinds.contains(Kind::Mps)).map(|mps| mps.busy / mps.clients);
        // Energy follows the work, and what no work explains is split evenly.
        let sharers = (unit.processes - u64::from(unit.mps.is_some())).max(1);
        let busy = if is_server { 0 } else { unit.busy_part(process) + from_server.unwrap_or(0) };
        let energy = if is_server { 0 } else { busy + WHOLE.saturating_sub(unit.attributed) / sharers };
        Share {
            unit: Units(1 << place),
            is_observed: unit.is_observed,
            is_judged: from_server.is_some() || !is_server && unit.activity(process) != Activity::Unknown,
            is_estimated: from_server.is_some(),
            busy: busy * unit.size / WHOLE,
            energy_uj: unit.energy_uj.map(|energy_uj| part_of(energy_uj, energy, WHOLE)),
        }
    }

    /// Each unit whose work is known only of all its processes together, and what `of` gives none of them.
    pub fn joint_work(&self) -> impl Iterator<Item = (GpuId, Units, u64)> {
        self.units.iter().enumerate().filter(|(_, unit)| unit.has_joint_work).filter_map(|(place, unit)| {
            let unattributed = (unit.busy_pct.unwrap_or(0) * WHOLE / 100).saturating_sub(unit.attributed);
            Some((self.numbering.id(GpuIndex::new(unit.gpu)?)?, Units(1 << place), unattributed * unit.size / WHOLE))
        })
    }

    /// Of all that these entries hold. None if any of that is unknown.
    pub fn busy_pct(&self, entries: &[Process]) -> Option<u8> {
        let (mut busy, mut held) = (0, 0);
        for share in entries.iter().map(|process| self.of(process)) {
            busy += Some(share.busy).filter(|_| share.is_observed && share.is_judged)?;
            held += self.size_of(share.unit);
        }
        Some((busy * 100 + held / 2).checked_div(held)?.min(100) as u8)
    }

    pub fn has_entry_on(&self, unit: Units, entries: &[Process]) -> bool {
        entries.iter().any(|process| Units(1 << self.place_of(process)) == unit)
    }

    /// The fraction of that one unit that nobody's work kept busy. None if that cannot be told.
    pub fn idle_part(&self, unit: Units, may_have_unseen_process: bool) -> Option<u64> {
        let unit = self.units.get(unit.0.trailing_zeros() as usize).filter(|unit| unit.is_observed)?;
        let is_empty = unit.processes == 0 && !may_have_unseen_process;
        let busy = unit.busy_pct.or(is_empty.then_some(0))? * WHOLE / 100;
        Some(WHOLE.saturating_sub(busy))
    }

    /// As a fraction of one GPU.
    pub fn size_of(&self, units: Units) -> u64 {
        let (mut size, mut rest) = (0, units.0);
        while let Some(unit) = self.units.get(rest.trailing_zeros() as usize) {
            size += unit.size;
            rest &= rest - 1;
        }
        size
    }
}

impl Unit {
    fn activity(&self, process: &Process) -> Activity {
        let load = process.load;
        match (self.busy_pct, load.map(|load| load.sm)) {
            _ if !self.is_observed => Activity::Unknown,
            _ if load.is_some_and(|load| load.encoder > 0 || load.decoder > 0) => Activity::Busy,
            (Some(0), _) => Activity::Idle,
            // A driver that has never given a sample reads 0 too.
            (None, Some(0)) if process.sampled_at_ns.is_some() => Activity::Idle,
            (_, Some(1..)) => Activity::Busy,
            (Some(_), None) if self.processes == 1 => Activity::Busy,
            // Samples lag, and under MPS they go to the server. So a 0 counts only if another's load explains the GPU's.
            (Some(_), Some(0)) if self.claimed_pct > 0 && !process.kinds.contains(Kind::Mps) => Activity::Idle,
            _ => Activity::Unknown,
        }
    }

    /// The fraction of this unit.
    fn busy_part(&self, process: &Process) -> u64 {
        let own_pct = u64::from(process.load.unwrap_or_default().sm);
        match self.busy_pct {
            _ if self.activity(process) != Activity::Busy => 0,
            // The GPU's figure is the more current, and with one process it is that process's.
            Some(busy_pct) if self.processes == 1 => busy_pct * WHOLE / 100,
            busy_pct => {
                let busy_pct = busy_pct.unwrap_or(100);
                part_of(busy_pct * WHOLE / 100, own_pct, self.claimed_pct.max(busy_pct))
            }
        }
    }
}
