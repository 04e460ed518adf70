//! The constants of bpf/gpu_ebpf_bridge.h, without the prefix `GPU_`. build.rs copies them.
#![allow(dead_code, reason = "some are only for consumers")]

include!(concat!(env!("OUT_DIR"), "/header_constants.rs"));
