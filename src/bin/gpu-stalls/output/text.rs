//! A report as a few lines of text.

use crate::report::{CauseReport, Group, Hang, RankReport, Report, gpu_name, largest_first};
use crate::trace::stacks::Frame;
use gpu_ebpf_bridge::common::units;

/// Smaller causes and lines are only in the JSON.
const LEAST_SHOWN_PCT: f64 = 5.0;
const MOST_NAMES: usize = 3;
/// A GPU that is this much idler than the mean is named.
const ODD_GPU_PCT: f64 = 10.0;

pub fn render(report: &Report) -> String {
    let mut lines = vec![headline(report)];
    let body = report.hang.as_ref().map_or_else(|| causes(report), |hang| hang_lines(hang, report));
    lines.extend(body.iter().chain(&report.notes).map(|line| format!("  {line}")));
    lines.join("\n") + "\n"
}

pub fn headline(report: &Report) -> String {
    format!("{}: {}", report.subject.label, finding(report))
}

/// It has no name from the job's code.
pub fn finding(report: &Report) -> String {
    let duration = units::duration(report.duration_ns);
    if let Some(hang) = &report.hang {
        let busy_pids: Vec<u32> = hang.groups.iter().filter(|it| it.gpu_busy).flat_map(|it| it.pids.clone()).collect();
        let busy = gpus(ranks_with(&busy_pids, report).flat_map(|rank| rank.gpus.clone()));
        return format!("it seems to hang. {busy} read busy, and the host showed no progress for {duration}");
    }
    if let Some(rank) = &report.straggler {
        let others = if report.ranks.len() == 2 { "one".into() } else { (report.ranks.len() - 1).to_string() };
        let how = match rank.gpu_idle_pct.filter(|_| !rank.causes.is_empty()) {
            Some(idle_pct) if idle_pct >= rank.throttled_pct => format!("idle for {idle_pct:.0}%"),
            _ => format!("throttled for {:.0}%", rank.throttled_pct),
        };
        return format!("{} holds up the other {others}. Its GPU was {how} of {duration}", rank_label(rank));
    }
    let all = gpus(report.gpus.iter().map(|gpu| gpu.index));
    let were = if all.contains("GPUs") { "were" } else { "was" };
    match report.gpu_idle_pct {
        Some(idle_pct) => format!("{all} {were} idle for {idle_pct:.0}% of {duration}"),
        None => format!("it is unknown how much {all} {were} idle"),
    }
}

fn gpus(indices: impl IntoIterator<Item = u32>) -> String {
    match indices.into_iter().fold(0, |mask, index| mask | 1u32.checked_shl(index).unwrap_or(0)) {
        0 => "its GPUs".into(),
        mask => units::gpus_in_words(mask),
    }
}

fn ranks_with<'a>(pids: &'a [u32], report: &'a Report) -> impl Iterator<Item = &'a RankReport> {
    report.ranks.iter().filter(|rank| pids.contains(&rank.pid))
}

pub fn rank_label(rank: &RankReport) -> String {
    let pid = rank.rank.map(|_| format!(", PID {}", rank.pid)).unwrap_or_default();
    format!("{} ({}{pid})", rank.name(), gpus(rank.gpus.clone()))
}

/// The innermost frame, and then the nearest in the job's own code.
pub fn line_of(frames: &[Frame]) -> String {
    let Some((innermost, callers)) = frames.split_first() else { return String::new() };
    let spell = |frame: &Frame| {
        format!("{} ({}:{})", frame.function, frame.file.rsplit('/').next().unwrap_or_default(), frame.line)
    };
    let own = callers.iter().enumerate().filter(|(_, frame)| !frame.is_in_library());
    let mut shown: Vec<_> = own.take(2).collect();
    if shown.len() == 2 && shown[1].1.function == "<module>" {
        shown.pop();
    }
    if shown.is_empty() {
        shown.extend(callers.iter().enumerate().take(1));
    }
    let (mut line, mut next) = (spell(innermost), 0);
    for (depth, frame) in shown {
        line += &format!(" < {}{}", if depth > next { "... < " } else { "" }, spell(frame));
        next = depth + 1;
    }
    line
}

/// The largest first, over all processes.
pub fn lines_of(cause: &CauseReport) -> Vec<(String, f64)> {
    largest_first(cause.stacks.iter().map(|stack| (line_of(&stack.frames), stack.pct)))
}

fn causes(report: &Report) -> Vec<String> {
    if let Some(why) = &report.unknown_because {
        return vec![format!("No cause is given, because {why}.")];
    }
    let mut lines = Vec::new();
    for gpu in report.gpus.iter().filter(|_| report.straggler.is_none()) {
        let odd_pct = gpu.idle_pct.filter(|&pct| Some(pct - ODD_GPU_PCT) >= report.gpu_idle_pct);
        lines.extend(odd_pct.map(|pct| format!("{} was idle for {pct:.0}%.", gpu_name(gpu.index, gpu.instance))));
    }
    if report.is_progress_unknown {
        lines.push(
            "The host showed no sign of progress. A long kernel and a hang both look like that; trace for longer."
                .into(),
        );
    } else if report.causes.is_empty() && report.straggler.is_none() {
        lines.push("There is no stall to explain.".into());
    }
    let shown: Vec<_> = report.causes.iter().filter(|cause| cause.pct >= LEAST_SHOWN_PCT).collect();
    let width = shown.iter().map(|cause| cause.cause.word().len()).max().unwrap_or(0) + 2;
    for (index, cause) in shown.into_iter().enumerate() {
        let place = cause.place.as_ref().map(|place| format!(", {place}")).unwrap_or_default();
        let share = if cause.candidate { "(a candidate)" } else { "of the idle time" };
        lines.push(format!("{:width$}{:3.0}% {share}{place}: {}", cause.cause.word(), cause.pct, cause.meaning));
        lines.extend(details(cause, index == 0).into_iter().map(|detail| format!("{:width$}{detail}", "")));
    }
    lines
}

fn details(cause: &CauseReport, is_first: bool) -> Vec<String> {
    let lines =
        lines_of(cause).into_iter().enumerate().filter(|(index, (_, pct))| *index == 0 || *pct >= LEAST_SHOWN_PCT);
    let lines = lines.take(MOST_NAMES).map(|(_, (line, pct))| format!("{pct:3.0}%  {line}"));
    let largest_pct = cause.threads.first().map_or(0.0, |share| share.pct);
    let notable = cause.threads.iter().filter(|share| share.pct >= largest_pct / 10.0);
    let threads: Vec<String> = notable.map(|share| share.thread.label()).collect();
    let holders = cause.cpu_holders.iter().flatten().map(|holder| format!("{} (PID {})", holder.name, holder.pid));
    let has_advice = !cause.advice.is_empty() && (is_first || cause.pct >= 25.0);
    let rest = [
        cause.waits_for.as_ref().map(|what| format!("waits for: {what}")),
        some_of("threads", &threads),
        some_of("who had the CPUs", &holders.collect::<Vec<_>>()),
        has_advice.then(|| format!("try: {}", cause.advice)),
    ];
    lines.chain(rest.into_iter().flatten().map(|line| format!(" {line}"))).collect()
}

fn some_of(title: &str, names: &[String]) -> Option<String> {
    let (shown, rest) = names.split_at(names.len().min(MOST_NAMES));
    let more = if rest.is_empty() { "" } else { " and others" };
    (!shown.is_empty()).then(|| format!("{title}: {}{more}", shown.join(", ")))
}

/// Such as "rank 3 (GPU 3, PID 8123) waits for a lock".
pub fn group_sentence(group: &Group, report: &Report) -> String {
    let ranks: Vec<&RankReport> = ranks_with(&group.pids, report).collect();
    let numbers: Option<Vec<u32>> = ranks.iter().map(|rank| rank.rank).collect();
    let list = |numbers: &[u32]| numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
    let who = match (&ranks[..], numbers) {
        ([only], _) => format!("{} waits", rank_label(only)),
        (_, Some(numbers)) => format!("ranks {} wait", list(&numbers)),
        (_, None) => format!("PIDs {} wait", list(&group.pids)),
    };
    format!("{who} for {}", group.waits_for)
}

pub fn hang_lines(hang: &Hang, report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    for group in &hang.groups {
        let is_suspect = group.pids.iter().any(|pid| hang.suspects.contains(pid));
        lines.push(format!("{}{}", if is_suspect { "suspect: " } else { "" }, group_sentence(group, report)));
        lines.extend((!group.frames.is_empty()).then(|| format!("    {}", line_of(&group.frames))));
        let helper = group.helper.as_ref().filter(|helper| !helper.frames.is_empty());
        lines.extend(helper.map(|helper| format!("    {}: {}", helper.thread.label(), line_of(&helper.frames))));
    }
    if hang.suspects.is_empty() {
        lines.push("All ranks here are alike, so the cause may be on another node.".into());
        lines.push("A step that is longer than the trace looks the same.".into());
    }
    lines
}
