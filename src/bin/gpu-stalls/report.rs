//! What a trace comes to for one workload. This is also the JSON.

use crate::cause::Cause;
use crate::trace::stacks::Frame;
use crate::trace::{Losses, Subject};
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub subject: Subject,
    pub duration_ns: u64,
    /// It ended, or let go of its GPUs, before the trace did.
    pub ended: bool,
    pub gpu_idle_pct: Option<f64>,
    /// Why `gpu_idle_pct` is None.
    pub unknown_because: Option<String>,
    pub causes: Vec<CauseReport>,
    pub ranks: Vec<RankReport>,
    pub straggler: Option<RankReport>,
    pub hang: Option<Hang>,
    pub gpus: Vec<GpuReport>,
    pub feeders: Vec<ThreadId>,
    pub notes: Vec<String>,
    pub mock: bool,
    pub dropped: Losses,
    /// Its GPUs read busy, and nothing showed that the host got on. That may be one long kernel.
    #[serde(skip)]
    pub is_progress_unknown: bool,
}

#[derive(Clone, Serialize)]
pub struct CauseReport {
    pub cause: Cause,
    /// Of the idle time, as are the threads' and the stacks'.
    pub pct: f64,
    /// The evidence does not decide between this and another cause.
    pub candidate: bool,
    #[serde(skip)]
    pub meaning: &'static str,
    /// Such as "in its loader workers". None for the thread that feeds the GPU.
    #[serde(skip)]
    pub place: Option<String>,
    /// For a wait that lasted all through the trace.
    pub waits_for: Option<String>,
    pub threads: Vec<ThreadShare>,
    pub stacks: Vec<StackShare>,
    /// Empty if none follows from the evidence.
    pub advice: String,
    /// For `run-queue`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_holders: Option<Vec<CpuHolder>>,
}

#[derive(Clone, Serialize)]
pub struct RankReport {
    pub pid: u32,
    pub rank: Option<u32>,
    pub gpus: Vec<u32>,
    pub gpu_idle_pct: Option<f64>,
    pub throttled_pct: f64,
    pub causes: Vec<CauseReport>,
}

#[derive(Serialize)]
pub struct Hang {
    pub suspects: Vec<u32>,
    /// Those of the suspects first.
    pub groups: Vec<Group>,
}

/// Ranks that stand at the same place.
#[derive(Serialize)]
pub struct Group {
    pub pids: Vec<u32>,
    pub frames: Vec<Frame>,
    pub gpu_busy: bool,
    pub waits_for: String,
    /// The other thread that the first of them waits for.
    pub helper: Option<Helper>,
}

#[derive(Serialize)]
pub struct Helper {
    #[serde(flatten)]
    pub thread: ThreadId,
    pub frames: Vec<Frame>,
}

#[derive(Clone, Serialize)]
pub struct ThreadId {
    pub pid: u32,
    pub tid: u32,
    pub name: String,
}

impl ThreadId {
    pub fn label(&self) -> String {
        match self.tid == self.pid {
            true => format!("{} (PID {})", self.name, self.pid),
            false => format!("{} (PID {}, thread {})", self.name, self.pid, self.tid),
        }
    }
}

#[derive(Clone, Serialize)]
pub struct ThreadShare {
    #[serde(flatten)]
    pub thread: ThreadId,
    pub pct: f64,
}

#[derive(Clone, Serialize)]
pub struct StackShare {
    pub pct: f64,
    pub pid: u32,
    pub frames: Vec<Frame>,
}

#[derive(Clone, Serialize)]
pub struct CpuHolder {
    pub pid: u32,
    pub name: String,
    /// Of the time spent queueing.
    pub pct: f64,
}

#[derive(Serialize)]
pub struct GpuReport {
    pub index: u32,
    pub instance: Option<u32>,
    pub idle_pct: Option<f64>,
    pub throttled_pct: f64,
    pub throttle_reasons: Vec<String>,
}

impl RankReport {
    /// Such as "rank 5", or "PID 8123" if it has no number.
    pub fn name(&self) -> String {
        self.rank.map_or(format!("PID {}", self.pid), |rank| format!("rank {rank}"))
    }
}

pub fn gpu_name(index: u32, instance: Option<u32>) -> String {
    instance.map_or(format!("GPU {index}"), |instance| format!("Instance {instance} of GPU {index}"))
}

/// Rounded to a tenth.
pub fn percent(share: f64) -> f64 {
    (share * 1000.0).round() / 10.0
}

/// Adds up the shares of each key.
pub fn largest_first<Key: Ord>(shares: impl IntoIterator<Item = (Key, f64)>) -> Vec<(Key, f64)> {
    let mut sums = std::collections::BTreeMap::new();
    for (key, share) in shares {
        *sums.entry(key).or_insert(0.0) += share;
    }
    let mut sums: Vec<(Key, f64)> = sums.into_iter().collect();
    sums.sort_by(|one, other| other.1.total_cmp(&one.1));
    sums
}
