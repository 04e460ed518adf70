//! Keeps each workload's latest traces for `gpu-ebpf-bridge --report`. They name a tenant's code, so they are root's.

use super::text;
use crate::report::Report;
use gpu_ebpf_bridge::common::findings::{self, DIRECTORY, Finding, Findings, Outcome};
use gpu_ebpf_bridge::common::{Problem, replace_file};
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

const MOST_TRACES: usize = 20;
const MOST_WORKLOADS: usize = 128;
const MOST_BYTES: u64 = 32 << 20;

pub fn prepare() -> Result<(), Problem> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(DIRECTORY);
    // kubelet makes it for all to read.
    made.and_then(|()| fs::set_permissions(DIRECTORY, Permissions::from_mode(0o700))).map_err(unwritable)
}

pub fn save(reports: &[&Report], wall_ns: u64) -> Result<(), Problem> {
    let saved = reports.iter().try_for_each(|report| save_one(report, wall_ns));
    remove_oldest().and(saved).map_err(unwritable)
}

fn unwritable(error: io::Error) -> Problem {
    Problem::new(format!("cannot keep the results in {DIRECTORY}: {error}"), "run --save as root, with room in /run")
}

fn save_one(report: &Report, wall_ns: u64) -> io::Result<()> {
    let of_process = || Path::new(DIRECTORY).join(format!("process-{}.json", report.subject.id));
    let path = report.subject.cgroup_id.map_or_else(of_process, findings::file_of);
    let mut traces = Findings::read(&path).unwrap_or_default().traces;
    traces.push(finding(report, wall_ns));
    traces.drain(..traces.len().saturating_sub(MOST_TRACES));
    let findings = Findings { traces, latest: serde_json::to_value(report)? };
    replace_file(&path, &serde_json::to_string(&findings)?, 0o600)
}

fn finding(report: &Report, timestamp_ns: u64) -> Finding {
    let first = report.causes.first();
    let candidates: Vec<&str> = report.causes.iter().filter(|it| it.candidate).map(|it| it.cause.word()).collect();
    let mut finding = Finding {
        timestamp_ns,
        outcome: match report.straggler {
            Some(_) => Outcome::Straggler,
            None if first.is_some() => Outcome::Stall,
            None if report.gpu_idle_pct.is_none() || report.is_progress_unknown => Outcome::Unknown,
            None => Outcome::NoStall,
        },
        who: report.straggler.as_ref().map(|rank| rank.name()),
        cause: first.map(|first| if first.candidate { candidates.join(" or ") } else { first.cause.word().into() }),
        line: first
            .filter(|first| !first.candidate)
            .and_then(|first| Some(text::lines_of(first).into_iter().next()?.0)),
        text: text::render(report),
    };
    if let Some((hang, group)) = report.hang.as_ref().and_then(|hang| Some((hang, hang.groups.first()?))) {
        let elsewhere = if hang.suspects.is_empty() { ", perhaps because of another node" } else { "" };
        (finding.outcome, finding.cause) = (Outcome::Hang, None);
        finding.who = Some(text::group_sentence(group, report) + elsewhere);
        finding.line = (!group.frames.is_empty()).then(|| text::line_of(&group.frames));
    }
    finding
}

fn remove_oldest() -> io::Result<()> {
    let about = |entry: fs::DirEntry| {
        let file = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        Some((file.modified().ok()?, file.len(), entry.path()))
    };
    let mut files: Vec<(_, u64, PathBuf)> = fs::read_dir(DIRECTORY)?.flatten().filter_map(about).collect();
    files.sort();
    let mut bytes = 0;
    for (newer_count, (_, length, path)) in files.into_iter().rev().enumerate() {
        bytes += length;
        if newer_count >= MOST_WORKLOADS || bytes > MOST_BYTES {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
