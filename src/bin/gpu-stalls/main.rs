//! gpu-stalls, the second binary: says why a workload's GPUs are idle. docs/gpu-stalls.md explains the method.
//!
//! ```text
//! tracer --> record --> wait --> history --> chain --> feeder --> report --> summary, JSON, svg
//!                                     the bridge's maps --> gpu_log --/
//! ```

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
// The print macros panic on a closed pipe.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]

mod cause;
mod chain;
mod feeder;
mod flags;
mod gpu_log;
mod history;
mod processes;
mod progress;
mod record;
mod report;
mod summary;
mod svg;
mod target;
mod trace;
mod tracer;
mod wait;

use flags::{Command, Options, STALLS, Selection};
use gpu_ebpf_bridge::common::text::{printable, shortened};
use gpu_ebpf_bridge::common::{Problem, join_host_namespace, json, output, procfs};
use gpu_ebpf_bridge::reader::Reading;
use processes::CgroupFinder;
use report::Report;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let outcome = match flags::parse(std::env::args_os().skip(1)) {
        Ok(Command::Help) => output::print(&STALLS.help()),
        Ok(Command::Version) => output::print(concat!("gpu-stalls ", env!("CARGO_PKG_VERSION"), "\n")),
        Ok(Command::Trace(options)) => trace_and_report(&options),
        Err(mistake) => return fail(&format!("{} (see gpu-stalls --help)", shortened(&mistake, 500)), 2),
    };
    outcome.map_or_else(|problem| fail(&problem.to_string(), 1), |()| ExitCode::SUCCESS)
}

fn fail(message: &str, status: u8) -> ExitCode {
    let _ = writeln!(io::stderr(), "gpu-stalls: {}", printable(message.as_bytes()));
    ExitCode::from(status)
}

fn trace_and_report(options: &Options) -> Result<(), Problem> {
    tracer::check_requirements()?;
    let view = read_bridge(&options.pin_dir)?;
    join_host_namespace();
    let mut cgroups = CgroupFinder::new();
    let targets = target::select(options, &view, &mut cgroups)?;
    if targets.is_empty() {
        if let Some(why) = view.staleness() {
            let cause = format!("it is unknown who holds a GPU, because the bridge's data is stale: {why}");
            return Err(Problem::new(cause, "run gpu-ebpf-bridge --check"));
        }
        return print(options, &[]);
    }
    if let Some(path) = &options.svg {
        // Fails now and not after the trace, and leaves an earlier picture alone until then.
        File::options().create(true).append(true).open(path).map_err(|error| unwritable(path, &error))?;
    }
    let trace = trace::run(targets, cgroups, &options.pin_dir, options.duration_ns)?;
    let mut reports: Vec<_> = trace.observations.iter().map(|seen| (seen, Report::of(seen, &trace))).collect();
    let idleness = |report: &Report| report.gpu_idle_pct.unwrap_or(-1.0);
    reports.sort_by(|one, other| idleness(&other.1).total_cmp(&idleness(&one.1)));
    print(options, &reports.iter().map(|(_, report)| report).collect::<Vec<_>>())?;
    match &options.svg {
        Some(path) => fs::write(path, svg::render(&trace, &reports)).map_err(|error| unwritable(path, &error)),
        None => Ok(()),
    }
}

fn read_bridge(pin_dir: &Path) -> Result<Reading, Problem> {
    if !procfs::in_host_pid_namespace() {
        return Err(Problem::new(
            "not in the host's PID namespace, so the job's processes cannot be found",
            procfs::PID_NAMESPACE_REMEDY,
        ));
    }
    Reading::take(pin_dir)
}

fn print(options: &Options, reports: &[&Report]) -> Result<(), Problem> {
    #[derive(serde::Serialize)]
    struct Several<'a> {
        workloads: &'a [&'a Report],
    }

    if options.as_json {
        let document = match (&options.selection, reports) {
            (Selection::Pid(_) | Selection::Workload(_), [report]) => json::indented(report),
            _ => json::indented(&Several { workloads: reports }),
        };
        output::print(&document?)
    } else if reports.is_empty() {
        output::print("No workload holds a GPU.\n")
    } else {
        output::print(&reports.iter().map(|report| summary::render(report)).collect::<Vec<_>>().join("\n"))
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Problem {
    Problem::new(
        format!("cannot write {}: {error}", path.display()),
        "give --svg a file in a directory that exists, has room, and that you may write to",
    )
}
