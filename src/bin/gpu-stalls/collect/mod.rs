//! Everything that looks at the machine. What it finds goes into a `Trace`.

mod descriptors;
mod inspection;
pub mod processes;
mod progress;
pub mod python;
mod sampler;
pub mod session;
pub mod signals;
pub mod target;
pub mod tracer;
