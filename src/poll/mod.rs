//! When each GPU is read, and on which thread. Nothing here knows of vendors or BPF.

mod cadence;
mod device_log;
pub mod diagnosis;
mod errand;
mod merge;
mod pace;
mod plausible;
mod poller;
mod process_table;
mod schedule;
mod slot;
mod supervisor;
mod ticker;
mod values;

pub use errand::Errand;
pub use poller::{Poller, Request, Step};
