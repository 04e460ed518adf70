//! What is known about GPUs and their processes, as plain types. Nothing here knows of drivers or BPF.
//!
//! `None` means not measured, and every time is CLOCK_BOOTTIME.

mod advice;
mod bill;
mod card_name;
mod causes;
mod events;
pub mod header;
mod health;
mod host;
mod ids;
mod kernel_log;
mod metrics;
mod pci;
mod process;
mod recovery;
mod rules;
mod snapshot;
pub mod throttle;
mod vendor;
mod workloads;
mod xid;

pub use bill::{Bill, Ending, FinalBill, run_id};
pub use card_name::{card_identity, card_label};
pub use causes::*;
pub use events::*;
pub use health::*;
pub use host::*;
pub use ids::*;
pub use kernel_log::*;
pub use metrics::*;
pub use pci::*;
pub use process::*;
pub use recovery::*;
pub use rules::*;
pub use snapshot::*;
pub use vendor::*;
pub use workloads::*;
pub use xid::*;
