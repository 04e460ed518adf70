//! The tools whose exit status is their answer: is the bridge well, and are the GPUs?

pub mod assessment;
mod brief;
pub mod gpus;
pub mod node;
pub mod probe;
