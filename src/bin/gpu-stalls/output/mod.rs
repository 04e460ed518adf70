//! The forms that reports take, each in a file of its own.

pub mod chrome;
pub mod files;
mod lanes;
pub mod metrics;
pub mod saved;
pub mod svg;
pub mod text;

use gpu_ebpf_bridge::common::text::printable;
use std::io::{self, Write};

pub fn complain(message: &str) {
    let _ = writeln!(io::stderr(), "gpu-stalls: {}", printable(message.as_bytes()));
}
