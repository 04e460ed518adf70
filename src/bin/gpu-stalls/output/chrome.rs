//! Chrome's trace format, which Perfetto reads: a slice for each wait, and a counter for each GPU.

use super::lanes::{self, Slice};
use super::text::line_of;
use crate::report::{Report, gpu_name};
use crate::trace::{Observation, Trace};
use serde_json::{Value, json};

/// The GPUs' counters go under a process that cannot be a job's.
const GPUS_PID: u32 = 0;

pub fn render(trace: &Trace, reports: &[(&Observation, Report)]) -> String {
    let microseconds = |at_ns: u64| at_ns.saturating_sub(trace.started_ns) as f64 / 1000.0;
    let name =
        |what, pid, tid, name: &str| json!({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}});
    let mut events = vec![name("process_name", GPUS_PID, 0, "GPUs").to_string()];
    let mut add = |event: Value| events.push(event.to_string());
    for (seen, report) in reports {
        for (unit, log) in &seen.gpus.units {
            let gpu = gpu_name(unit.gpu, unit.instance);
            for (at_ns, busy_pct) in log.samples.iter().filter_map(|&(at_ns, busy_pct)| Some((at_ns, busy_pct?))) {
                add(
                    json!({"ph": "C", "name": gpu, "pid": GPUS_PID, "ts": microseconds(at_ns), "args": {"busy_pct": busy_pct}}),
                );
            }
        }
        for group in lanes::by_rank(report) {
            // A rank's loaders are shown under the rank.
            let pid = group.rank.pid;
            add(name("process_name", pid, 0, &format!("{}: {}", report.subject.label, group.title)));
            for lane in &group.lanes {
                add(name("thread_name", pid, lane.thread.tid, &lane.thread.label()));
                for slice in lane.slices(&trace.history, trace.started_ns..trace.ended_ns) {
                    add(json!({
                        "ph": "X",
                        "name": slice.cause.map_or("computing, or waiting for the GPU", |cause| cause.word()),
                        "pid": pid,
                        "tid": lane.thread.tid,
                        "ts": microseconds(slice.span.start),
                        "dur": (slice.span.end - slice.span.start) as f64 / 1000.0,
                        "args": {"thread": slice.tid, "line": sampled_line(&slice, trace)},
                    }));
                }
            }
        }
    }
    format!("{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
}

fn sampled_line(slice: &Slice, trace: &Trace) -> Option<String> {
    let samples = trace.stacks.of_thread(slice.tid);
    let sample = samples.get(samples.partition_point(|sample| sample.at_ns < slice.span.start))?;
    (sample.at_ns < slice.span.end).then(|| line_of(trace.stacks.frames(sample.stack)))
}
