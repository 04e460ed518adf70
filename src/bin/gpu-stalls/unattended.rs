//! `--save`: traces while nobody is at the terminal. It only looks: nothing is drained, killed or billed for it.

use crate::analysis;
use crate::collect::session;
use crate::collect::signals::StopSignals;
use crate::collect::target::{self, Target};
use crate::flags::{Options, Saving};
use crate::output::{complain, metrics, saved, text};
use crate::report::Report;
use gpu_ebpf_bridge::common::clock::{self, SECOND};
use gpu_ebpf_bridge::common::{Problem, output, replace_file};
use std::path::Path;

/// Longer than nearly any step, and well short of the ten minutes after which a collective times out.
const CONFIRMATION_NS: u64 = 60 * SECOND;

pub fn run(options: &Options, saving: &Saving, stop: &StopSignals) -> Result<(), Problem> {
    saved::prepare()?;
    loop {
        let outcome = round(options, saving, stop);
        let is_stopping = stop.come_within(0);
        if outcome.is_err() || is_stopping {
            withdraw_metrics(saving);
        }
        let Some(pause_ns) = saving.every_ns.filter(|_| !is_stopping) else { return outcome };
        // The bridge may be starting, or be replaced.
        outcome.unwrap_or_else(|problem| complain(&problem.to_string()));
        if stop.come_within(pause_ns) {
            withdraw_metrics(saving);
            return Ok(());
        }
    }
}

fn round(options: &Options, saving: &Saving, stop: &StopSignals) -> Result<(), Problem> {
    let trace_for = |targets: &[Target], duration_ns| -> Result<Vec<Report>, Problem> {
        if targets.is_empty() {
            return Ok(Vec::new());
        }
        let trace = session::run(targets, options, duration_ns, stop)?;
        Ok(trace.observations.iter().map(|seen| analysis::report(seen, &trace)).collect())
    };
    let targets = target::find(options)?;
    let first = trace_for(&targets, options.duration_ns)?;
    let is_suspect = |report: &Report| report.hang.is_some() && options.duration_ns < CONFIRMATION_NS;
    let suspects: Vec<Target> =
        targets.into_iter().zip(&first).filter(|(_, it)| is_suspect(it)).map(|it| it.0).collect();
    let second = trace_for(&suspects, CONFIRMATION_NS)?;
    if stop.come_within(0) {
        return Ok(());
    }
    let reports: Vec<&Report> = first.iter().filter(|report| !is_suspect(report)).chain(&second).collect();
    let wall_ns = clock::wall_ns().unsigned_abs();
    for report in reports.iter().filter(|report| report.hang.is_some() || report.straggler.is_some()) {
        output::print(&format!("{}\n", text::headline(report)))?;
    }
    let written = saving.metrics.as_deref().map_or(Ok(()), |path| write_metrics(path, &reports, wall_ns));
    saved::save(&reports, wall_ns).and(written)
}

fn write_metrics(path: &Path, reports: &[&Report], wall_ns: u64) -> Result<(), Problem> {
    replace_file(path, &metrics::render(reports, wall_ns), 0o666).map_err(|error| {
        let cause = format!("cannot write {}: {error}", path.display());
        Problem::new(cause, "give --metrics a file in node_exporter's textfile directory")
    })
}

/// A file that is no longer kept up to date must not pass for current.
fn withdraw_metrics(saving: &Saving) {
    if let Some(path) = saving.metrics.as_deref().filter(|path| path.symlink_metadata().is_ok_and(|it| it.is_file())) {
        let _ = std::fs::remove_file(path);
    }
}
