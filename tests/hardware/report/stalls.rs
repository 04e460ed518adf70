//! gpu-stalls on a CUDA load that sleeps for 60% of its time.

use crate::bridge::{Bridge, Snapshot};
use crate::{Outcome, child::Child, document::Finding, load::Load, scratch::Scratch};
use std::process::Command;

pub fn run(bridge: &Bridge, scratch: &Scratch) -> Outcome<Finding> {
    scratch.bpffs.clone()?;
    let (mut summary, mut details) = (Vec::new(), String::new());
    for kind in ["starved", "starved-blocking"] {
        let text = trace(bridge, kind)?;
        let first_cause = text.lines().nth(1).and_then(|line| line.split_whitespace().next());
        summary.push(format!("{} for {kind}", if first_cause == Some("sleep") { "right" } else { "WRONG" }));
        details += &format!("{kind}: {text}\n");
    }
    Ok(Finding { summary: summary.join(", "), details: details + "Each should be 60% idle, because of sleep.\n" })
}

fn trace(bridge: &Bridge, kind: &str) -> Outcome<String> {
    let options = bridge.options;
    let load = Load::start(options, &[kind])?;
    let mut daemon = Child::spawn(&mut bridge.daemon())?;
    let has_load = |snapshot: &Snapshot| snapshot.records("gpu_per_pid").iter().any(|it| it["pid"] == load.pid());
    let seen = daemon.wait_for(options.patience, |_| bridge.dump().filter(has_load));
    seen.map_err(|problem| {
        format!("the bridge did not list the load, as outside the host's PID namespace\n{problem}")
    })?;

    let mut command = Command::new(options.bundle.join("gpu-stalls"));
    command.arg("--pin-dir").arg(bridge.pins).arg(format!("--pid={}", load.pid()));
    let mut tracer = Child::spawn(command.arg(format!("--duration={}s", options.window.as_secs().div_ceil(4))))?;
    match tracer.finish(options.window + options.patience)? {
        true => Ok(tracer.stdout()),
        false => Err(tracer.with_last_words("failed")),
    }
}
