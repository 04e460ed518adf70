//! When each GPU is read, and on which thread. Nothing here knows of vendors or BPF.

mod background;
mod budget;
mod cadence;
mod device_log;
pub mod diagnosis;
mod driver_log;
mod freshness_log;
mod gpu;
mod job;
mod listener;
mod merge;
mod overseer;
mod plausible;
mod poller;
mod process_table;
mod readings;
mod relay;
mod request;
mod roster;
mod schedule;
mod supervisor;
mod ticker;
mod timing;
mod values;
mod workers;

pub use background::Background;
pub use overseer::Overseer;
pub use poller::{Command, Poller};
pub use relay::{Message, Relay, Service};

#[cfg(test)]
mod tests;
