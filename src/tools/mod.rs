//! The tools that look at a bridge from outside. None takes a lock, and only `--clear-faults` writes to a map.

mod activity;
mod card_name;
mod check;
mod clear_faults;
pub mod dump;
mod events;
mod health;
mod patience;
#[cfg(test)]
mod samples;
mod settings;
mod tables;
pub mod text;
mod ticket;
pub mod view;
mod watch;
pub mod workloads;

pub use check::check;
pub use clear_faults::clear_faults;
pub use dump::{dump, json_line};
pub use events::events;
pub use health::gpus::gpu_health;
pub use health::probe::{health, ready};
pub use settings::print_settings;
pub use ticket::ticket;
pub use watch::watch;
pub use workloads::command::{report, workloads};
