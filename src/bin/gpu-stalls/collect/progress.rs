//! Tells the user on stderr that the trace is running, and on a terminal how far it has come.

use gpu_ebpf_bridge::common::clock::SECOND;
use gpu_ebpf_bridge::common::units;
use std::io::{self, IsTerminal, Write};

const CLEAR_LINE: &str = "\r\x1b[K";

pub struct Progress {
    is_on_terminal: bool,
    duration_ns: u64,
    shown_seconds: Option<u64>,
}

impl Progress {
    pub fn start(labels: &[&str], duration_ns: u64) -> Self {
        let what = if let [label] = labels { (*label).into() } else { format!("{} workloads", labels.len()) };
        write(&format!("Tracing {what} for {}. Ctrl-C ends it early.\n", units::duration(duration_ns)));
        Self { is_on_terminal: io::stderr().is_terminal(), duration_ns, shown_seconds: None }
    }

    pub fn show(&mut self, elapsed_ns: u64) {
        let seconds = elapsed_ns / SECOND;
        if self.is_on_terminal && self.shown_seconds.replace(seconds) != Some(seconds) {
            write(&format!("{CLEAR_LINE}{seconds} of {} s", self.duration_ns.div_ceil(SECOND)));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_on_terminal {
            write(CLEAR_LINE);
        }
    }
}

/// The trace goes on if nobody reads stderr.
fn write(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
