//! What the bridge costs a job: its calls take locks in the driver that launches and allocations also need.

use crate::statistics::{Durations, HEADINGS};
use crate::{Outcome, bridge::Bridge, child::Child, document::Finding};
use std::process::Command;

const OPERATIONS: [&str; 2] = ["launch", "allocation"];

pub fn run(bridge: &Bridge) -> Outcome<Finding> {
    let options = bridge.options;
    let alone = measure(bridge)?;
    let mut probe = Child::spawn(&mut bridge.probe(options.window + 2 * options.patience))?;
    probe.wait_for(options.patience, |probe| probe.stdout().contains('\n').then_some(()))?;
    let beside = measure(bridge)?;

    let (mut details, mut summary) = (format!("{:32}{HEADINGS}\n", ""), Vec::new());
    for ((operation, alone), beside) in OPERATIONS.iter().zip(&alone).zip(&beside) {
        details += &format!("{:32}{}\n", format!("{operation} alone"), alone.columns());
        details += &format!("{:32}{}\n", format!("{operation} with the bridge"), beside.columns());
        let [alone, beside] = [alone, beside].map(|durations| durations.percentile_ms(99));
        summary.push(format!("{operation} p99 {alone} ms alone, {beside} ms with the bridge"));
    }
    Ok(Finding { summary: summary.join("; "), details })
}

fn measure(Bridge { options, .. }: &Bridge) -> Outcome<[Durations; 2]> {
    let seconds = options.window.as_secs().div_ceil(4);
    let mut job = Child::spawn(Command::new(options.bundle.join("cuda-load")).arg(seconds.to_string()))?;
    if !job.finish(options.window + options.patience)? {
        return Err(job.with_last_words("failed"));
    }
    let mut durations: [Durations; 2] = Default::default();
    for line in job.stdout().lines() {
        for (durations, nanoseconds) in durations.iter_mut().zip(line.split(' ').filter_map(|word| word.parse().ok())) {
            durations.add(nanoseconds);
        }
    }
    Ok(durations)
}
