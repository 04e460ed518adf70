//! What is known about GPUs and their processes, as plain types. Nothing here knows of drivers or BPF.
//!
//! `None` means not measured, and every time is CLOCK_BOOTTIME.

mod ids;
mod metrics;
mod process;
mod snapshot;

pub use ids::*;
pub use metrics::*;
pub use process::*;
pub use snapshot::*;
