//! A report as a few lines of text.

use crate::report::{CauseReport, Report, ThreadId};
use gpu_ebpf_bridge::common::units;

/// Smaller causes are only in the JSON.
const LEAST_SHOWN_PCT: f64 = 5.0;
const MOST_NAMES: usize = 3;

pub fn headline(report: &Report) -> String {
    let mask = report.gpus.iter().fold(0, |mask, gpu| mask | 1u32.checked_shl(gpu.index).unwrap_or(0));
    let gpus = match mask.count_ones() {
        0 => "its GPUs were".into(),
        1 => format!("GPU {} was", units::gpu_list(mask)),
        _ => format!("GPUs {} were", units::gpu_list(mask)),
    };
    match report.gpu_idle_pct {
        Some(idle_pct) => {
            format!("{}: {gpus} idle for {idle_pct:.0}% of {}", report.label, units::duration(report.duration_ns))
        }
        None => format!("{}: it is unknown how much {gpus} idle", report.label),
    }
}

pub fn render(report: &Report) -> String {
    let mut lines = vec![headline(report)];
    if let Some(why) = &report.unknown_because {
        lines.push(format!("  No cause is given, because {why}."));
    } else if report.causes.is_empty() {
        lines.push("  There is no stall to explain.".into());
    }
    for (rank, cause) in report.causes.iter().filter(|cause| cause.pct >= LEAST_SHOWN_PCT).enumerate() {
        lines.push(format!(
            "  {:10}{:3.0}% of the idle time: {}",
            cause.cause.word(),
            cause.pct,
            cause.cause.meaning()
        ));
        lines.extend(details(cause, rank == 0).into_iter().map(|detail| format!("{:12}{detail}", "")));
    }
    lines.extend(report.notes.iter().map(|note| format!("  {note}")));
    lines.join("\n") + "\n"
}

fn details(cause: &CauseReport, is_first: bool) -> Vec<String> {
    let threads: Vec<String> = cause.threads.iter().map(|share| thread_label(&share.thread)).collect();
    let holders = cause.cpu_holders.iter().flatten().map(|holder| format!("{} (PID {})", holder.name, holder.pid));
    let advice = (is_first || cause.pct >= 25.0).then(|| format!("try: {}", cause.advice));
    [some_of("threads", &threads), some_of("who had the CPUs", &holders.collect::<Vec<_>>()), advice]
        .into_iter()
        .flatten()
        .collect()
}

pub fn thread_label(thread: &ThreadId) -> String {
    if thread.tid == thread.pid {
        format!("{} (PID {})", thread.name, thread.pid)
    } else {
        format!("{} (PID {}, thread {})", thread.name, thread.pid, thread.tid)
    }
}

fn some_of(title: &str, names: &[String]) -> Option<String> {
    let (shown, rest) = names.split_at(names.len().min(MOST_NAMES));
    let more = if rest.is_empty() { "" } else { " and others" };
    (!shown.is_empty()).then(|| format!("{title}: {}{more}", shown.join(", ")))
}
