//! The daemon and `--probe`: start and stop, signals, systemd, and the way from a snapshot to the maps.

mod bill_log;
mod daemon;
mod driver_watch;
mod health_log;
mod map_writer;
mod other_writer;
mod pipeline;
mod probe;
mod requests;
mod signals;
mod systemd;

pub use daemon::run;
pub use probe::probe;
