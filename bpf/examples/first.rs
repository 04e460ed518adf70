// SPDX-License-Identifier: MIT OR Apache-2.0
//! Loads first.bpf.o of consumers.md with aya. After `cargo new first` and `cargo add aya@0.14`, make this src/main.rs.
//!
//! aya finds the maps in /sys/fs/bpf, as libbpf does. `EbpfLoader::default_map_pin_directory` names another place.

use aya::{Ebpf, maps::RingBuf, programs::RawTracePoint};
use std::{error::Error, thread, time::Duration};

fn main() -> Result<(), Box<dyn Error>> {
    let mut object = Ebpf::load_file("first.bpf.o")?;
    let program: &mut RawTracePoint = object.program_mut("on_fork").ok_or("no program")?.try_into()?;
    program.load()?;
    program.attach("sched_process_fork")?;

    let mut events = RingBuf::try_from(object.map_mut("events").ok_or("no ring")?)?;
    loop {
        while let Some(event) = events.next() {
            let pid = u64::from_ne_bytes(event[..8].try_into()?);
            let bytes = u64::from_ne_bytes(event[8..].try_into()?);
            println!("PID {pid} forked while holding {} MiB", bytes >> 20);
        }
        thread::sleep(Duration::from_millis(100));
    }
}
