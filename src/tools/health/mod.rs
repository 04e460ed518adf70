//! The tools whose exit status is their answer: is the bridge well, and are the GPUs?

mod assessment;
mod brief;
pub mod gpus;
pub mod probe;
