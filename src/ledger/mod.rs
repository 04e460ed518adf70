//! All that is remembered from one snapshot to the next. It reads no clock and makes no system call.

mod gpus;
mod processes;

pub use gpus::{GpuHistory, XidHistory, is_application_fault};
pub use processes::{ProcessHistory, ProcessLedger};

use crate::model::{MAX_GPUS, Owner, Pid, Snapshot};

#[derive(Default)]
pub struct Ledger {
    /// In the order of the latest snapshot. A history follows its GPU's UUID when that order changes.
    pub gpus: [GpuHistory; MAX_GPUS],
    pub processes: ProcessLedger,
}

impl Ledger {
    /// `owners` is sorted, and covers the snapshot's processes and those that are remembered as unseen.
    pub fn step(&mut self, snapshot: &Snapshot, owners: &[(Pid, Owner)]) {
        gpus::follow_identities(&mut self.gpus, &snapshot.gpus);
        for report in &snapshot.xids {
            self.gpus[report.gpu.get()].count_xid(report);
        }
        for (history, gpu) in self.gpus.iter_mut().zip(&snapshot.gpus) {
            history.step(gpu, snapshot.interval_ns);
        }
        self.processes.step(snapshot, owners);
    }
}
