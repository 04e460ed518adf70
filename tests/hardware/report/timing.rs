//! Times the NVML calls that the daemon really makes, through programs/nvml-timer.c.

use crate::statistics::{Durations, HEADINGS};
use crate::{Outcome, bridge::Bridge, child::Child, document::Finding, scratch::Scratch};
use std::collections::BTreeMap;

#[derive(Default)]
struct Calls {
    begun: usize,
    durations: Durations,
    /// How often each result other than success came.
    errors: BTreeMap<u32, usize>,
}

/// `check` is the output of `--check`, which names the library that the daemon would load.
pub fn run(bridge: &Bridge, check: &str, scratch: &Scratch) -> Outcome<Finding> {
    let options = bridge.options;
    let library = check.lines().find_map(|line| line.strip_prefix("ok")?.trim_start().strip_prefix("library"));
    let library = library.ok_or("the bridge found no NVML library")?.trim();
    let log_path = scratch.folder.path().join("calls");

    let mut command = bridge.probe(options.window);
    command.arg("--nvml-library-path").arg(options.bundle.join("nvml-timer.so"));
    let mut probe = Child::spawn(command.env("NVML_TIMER_LIBRARY", library).env("NVML_TIMER_LOG", &log_path))?;
    let trouble = match probe.finish(options.window + options.patience) {
        Ok(true) => None,
        Ok(false) => Some(probe.with_last_words("failed")),
        Err(silence) => Some(silence),
    };
    drop(probe);

    let log = std::fs::read_to_string(&log_path).unwrap_or_default();
    let functions = tally(&log);
    if functions.is_empty() {
        return Err(trouble.unwrap_or("the bridge made no calls".into()));
    }
    let mut details = format!("{:48}{HEADINGS}  remarks\n", "function");
    for (name, calls) in &functions {
        details += &format!("{name:48}{}  {}\n", calls.durations.columns(), calls.remarks());
    }
    let count: usize = functions.values().map(|calls| calls.begun).sum();
    let mut summary = format!("functions: {}, calls: {count}", functions.len());
    if let Some(trouble) = trouble {
        summary += ", but the bridge did not end well";
        details += &format!("\n{trouble}");
    }
    Ok(Finding { summary, details })
}

fn tally(log: &str) -> BTreeMap<&str, Calls> {
    let mut functions: BTreeMap<&str, Calls> = BTreeMap::new();
    for line in log.lines() {
        let mut words = line.split(' ');
        let calls = functions.entry(words.next().unwrap_or_default()).or_default();
        let Some(nanoseconds) = words.next().and_then(|word| word.parse().ok()) else {
            calls.begun += 1;
            continue;
        };
        calls.durations.add(nanoseconds);
        if let Some(error @ 1..) = words.next().and_then(|word| word.parse().ok()) {
            *calls.errors.entry(error).or_default() += 1;
        }
    }
    functions
}

impl Calls {
    fn remarks(&self) -> String {
        let mut remarks: Vec<String> =
            self.errors.iter().map(|(error, count)| format!("{count} returned {error}")).collect();
        if self.begun > self.durations.count() {
            remarks.push(format!("{} had not returned at the end", self.begun - self.durations.count()));
        }
        remarks.join(", ")
    }
}
