//! All that is remembered from one snapshot to the next. It reads no clock and makes no system call.

mod gpus;
mod processes;

pub use gpus::{GpuHistory, XidHistory};
pub use processes::{ProcessHistory, ProcessLedger};

use crate::model::{MAX_GPUS, Snapshot};

#[derive(Default)]
pub struct Ledger {
    /// In the order of the latest snapshot. A history follows its GPU's UUID when that order changes.
    pub gpus: [GpuHistory; MAX_GPUS],
    pub processes: ProcessLedger,
}

impl Ledger {
    pub fn step(&mut self, snapshot: &Snapshot) {
        gpus::follow_identities(&mut self.gpus, &snapshot.gpus);
        for (history, gpu) in self.gpus.iter_mut().zip(&snapshot.gpus) {
            history.step(gpu);
        }
        self.processes.step(snapshot);
    }
}
