//! ROCm's processes, from what KFD shows in sysfs. /dev/kfd is never opened: that would block repartitioning.
//!
//! One scan serves all cards. It reads plain counters, so no GPU can make it wait.

mod topology;

pub use topology::Node;

use super::files::{self, Directory};
use super::sensors::MOST_BYTES;
use crate::backend::failure::Failure;
use crate::model::PciAddress;
use crate::model::Pid;
use crate::support::clock::{self, MILLISECOND};
use crate::support::sorted;
use std::collections::BTreeSet;
use std::mem;
use topology::Topology;

const PROCESSES: &str = "class/kfd/kfd/proc";
/// A process has a file for every GPU that it can see. Those of the GPUs that it uses are read at every scan.
const THOROUGH_PERIOD_NS: u64 = 500 * MILLISECOND;

pub const HIDDEN: Failure = Failure {
    meaning: "ROCm's processes cannot be told without access to the GPU's render node",
    remedy: super::ACCESS_REMEDY,
    ..Failure::unsupported("/sys/class/kfd/kfd/topology")
};

/// One process on one node.
#[derive(Clone, Copy)]
pub struct Use {
    pub pid: Pid,
    pub node: Node,
    pub memory: Option<u64>,
    has_queue: bool,
}

#[derive(Default)]
pub struct Kfd {
    topology: Topology,
    /// As last read. The outer None is for never.
    generation: Option<Option<u64>>,
    scanned_at_ns: Option<u64>,
    failure: Option<Failure>,
    /// Sorted, each with the time at which all its files are next read.
    processes: Vec<(Pid, u64)>,
    /// Sorted by PID.
    uses: Vec<Use>,
}

impl Kfd {
    /// Scans, unless another card's reader has just done so.
    pub fn refresh(&mut self, sys: &Directory, interval_ns: u64) {
        let now_ns = clock::boot_ns();
        if self.scanned_at_ns.is_some_and(|at_ns| now_ns < at_ns + (interval_ns / 2).min(50 * MILLISECOND)) {
            return;
        }
        self.scanned_at_ns = Some(now_ns);
        let generation = sys.number("class/kfd/kfd/topology/generation_id").ok();
        if self.generation.replace(generation) != Some(generation) {
            self.topology = Topology::read(sys);
            self.processes.clear();
        }
        let (earlier_processes, earlier_uses) = (mem::take(&mut self.processes), mem::take(&mut self.uses));
        let mut pids = BTreeSet::new();
        let listed = sys.list(PROCESSES, &mut |name, _| pids.extend(name.parse().ok().and_then(Pid::new)));
        // Without KFD there is no ROCm process.
        self.failure = listed.err().map(|error| files::failure(PROCESSES, &error)).filter(|error| !error.is_absent());
        for pid in pids {
            let due_ns = self.scan(sys, pid, sorted::find(&earlier_processes, pid).copied(), &earlier_uses, now_ns);
            self.processes.push((pid, due_ns));
        }
    }

    /// Returns when all its files are next read.
    fn scan(&mut self, sys: &Directory, pid: Pid, known_due_ns: Option<u64>, earlier_uses: &[Use], now_ns: u64) -> u64 {
        let memory_on = |node: &Node| sys.number(&format!("{PROCESSES}/{pid}/vram_{}", node.gpu_id)).ok();
        let first = self.uses.len();
        let due_ns = match known_due_ns {
            Some(due_ns) if now_ns < due_ns => {
                let earlier = &earlier_uses[earlier_uses.partition_point(|used| used.pid < pid)..];
                for used in earlier.iter().take_while(|used| used.pid == pid) {
                    self.uses.push(Use { memory: memory_on(&used.node), ..*used });
                }
                due_ns
            }
            _ => {
                let unused = self.topology.nodes.iter().map(|&node| Use { pid, node, memory: None, has_queue: false });
                self.uses.extend(unused);
                if let Ok(directory) = sys.below(&format!("{PROCESSES}/{pid}")) {
                    read_all_files(&directory, &mut self.uses[first..]);
                }
                // Processes that arrive together are spread over the period.
                let offset_ns = u64::from(pid.0 % 5) * THOROUGH_PERIOD_NS / 5;
                now_ns + THOROUGH_PERIOD_NS - (now_ns + offset_ns) % THOROUGH_PERIOD_NS
            }
        };
        // Monitors are listed too, with nothing anywhere.
        self.uses.extract_if(first.., |used| !used.has_queue && used.memory.unwrap_or(0) == 0).for_each(drop);
        for used in &mut self.uses[first..] {
            used.memory.take_if(|bytes| *bytes > MOST_BYTES);
        }
        due_ns
    }

    pub fn nodes_of(&self, card: PciAddress) -> impl Iterator<Item = &Node> {
        self.topology.nodes.iter().filter(move |node| node.card == card)
    }

    pub fn uses_of(&self, card: PciAddress) -> impl Iterator<Item = &Use> {
        self.uses.iter().filter(move |used| used.node.card == card)
    }

    pub fn lists(&self, pid: Pid) -> bool {
        self.processes.binary_search_by_key(&pid, |process| process.0).is_ok()
    }

    /// Why this card's processes are not known.
    pub fn failure(&self, card: PciAddress) -> Option<Failure> {
        let is_hidden = self.topology.has_hidden_nodes && self.nodes_of(card).next().is_none();
        self.failure.or(is_hidden.then_some(HIDDEN))
    }
}

/// Memory is counted for the whole process. Newer kernels keep the queues of its further contexts apart.
fn read_all_files(process: &Directory, uses: &mut [Use]) {
    let _ = process.list(".", &mut |name, _| {
        if let Some(gpu_id) = name.strip_prefix("vram_").and_then(|id| id.parse::<u64>().ok()) {
            for used in uses.iter_mut().filter(|used| used.node.gpu_id == gpu_id) {
                used.memory = process.number(name).ok();
            }
        } else if name.starts_with("context_") {
            note_queues(process, name, uses);
        }
    });
    note_queues(process, ".", uses);
}

fn note_queues(process: &Directory, context: &str, uses: &mut [Use]) {
    let _ = process.list(&format!("{context}/queues"), &mut |queue, _| {
        let gpu_id = process.number(&format!("{context}/queues/{queue}/gpuid")).ok();
        for used in uses.iter_mut() {
            used.has_queue |= Some(used.node.gpu_id) == gpu_id;
        }
    });
}
