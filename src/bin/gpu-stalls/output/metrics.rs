//! The latest traces for Prometheus. Nothing of a job's code is in them, because anybody may read metrics.

use crate::report::Report;
use gpu_ebpf_bridge::common::exposition::{Exposition, Labels, Unit, family};

pub fn render(reports: &[&Report], wall_ns: u64) -> String {
    let mut out = Exposition::default();
    let stamp = family("stalls_timestamp_seconds", Unit::Nano, "When gpu-stalls last traced.");
    out.add(stamp, &Labels::default(), Some(wall_ns));
    let thousandths = |pct: f64| (pct * 10.0).round() as u64;
    // Where the GPUs' share is unknown, so is all the rest.
    for report in reports.iter().filter(|report| report.gpu_idle_pct.is_some()) {
        let subject = &report.subject;
        let namespace = subject.name.split_once('/').filter(|_| subject.kind == "pod").map_or("", |(first, _)| first);
        let labels = Labels::default()
            .with("kind", subject.kind)
            .with("workload", if subject.cgroup_id.is_some() { &subject.name } else { &subject.label })
            .with("cgroup_id", &subject.cgroup_id.map(|id| id.to_string()).unwrap_or_default())
            .with("pod_namespace", namespace);
        let mut add = |name, unit, help, labels: &Labels, value| out.add(family(name, unit, help), labels, value);
        let is_hung = (!report.is_progress_unknown).then_some(report.hang.is_some().into());
        add("stalls_hang", Unit::Same, "1 if a GPU read busy while the host showed no progress.", &labels, is_hung);
        if let Some(rank) = &report.straggler {
            let gpus: Vec<String> = rank.gpus.iter().map(u32::to_string).collect();
            let number = rank.rank.map(|number| number.to_string()).unwrap_or_default();
            let labels = labels.with("rank", &number).with("gpu", &gpus.join(","));
            add("stalls_straggler", Unit::Same, "The rank that the others wait for.", &labels, Some(1));
        }
        let idle = report.gpu_idle_pct.map(thousandths);
        add("stalls_idle_ratio", Unit::Milli, "The share of the trace in which its GPUs were idle.", &labels, idle);
        for cause in &report.causes {
            let (labels, share) = (labels.with("cause", cause.cause.word()), Some(thousandths(cause.pct)));
            add("stalls_cause_ratio", Unit::Milli, "A cause's share of the idle time.", &labels, share);
        }
    }
    out.into_text()
}
