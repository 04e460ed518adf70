//! Where snapshots come from. Nothing here knows of BPF.
//!
//! The `Poller` decides what to do next. Whatever calls a driver, and so may never return, it hands out as an `Errand`.

mod backend;
mod cadence;
mod device_log;
pub mod diagnosis;
mod errand;
mod failure;
pub mod host;
mod merge;
mod mock;
pub mod nvml;
mod pace;
mod poller;
mod process_table;
mod reading;
mod schedule;
mod slot;
mod supervisor;
mod ticker;
mod values;

pub use backend::{Backend, Opened};
pub use errand::Errand;
pub use mock::Mock;
pub use poller::{Poller, Request, Step};

use crate::model::Pid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Auto,
    Real,
    Mock,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SourceOptions {
    pub mode: Mode,
    pub interval_ns: u64,
    pub library: nvml::LibrarySearch,
    pub symlink_devices: bool,
    pub idle_if_no_gpu: bool,
    pub mock_pids: Vec<Pid>,
}

impl SourceOptions {
    /// In the order in which their GPUs get slots.
    pub fn backends(&self) -> Vec<Box<dyn Backend>> {
        match self.mode {
            Mode::Mock => vec![Box::new(Mock::new(self))],
            Mode::Real | Mode::Auto => vec![Box::new(nvml::Nvml::new(self))],
        }
    }
}
