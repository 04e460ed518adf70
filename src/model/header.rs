//! The numbers under which faults, warnings, metrics and vendors are published.
//!
//! build.rs copies them from bpf/gpu_ebpf_bridge.h, without the prefix `GPU_`. A table row names its constant, so it
//! does not compile until the header has it.

include!(concat!(env!("OUT_DIR"), "/header_constants.rs"));
