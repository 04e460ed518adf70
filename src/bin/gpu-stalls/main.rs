//! gpu-stalls, the second binary: says why a GPU job is slow or stuck. docs/gpu-stalls.md explains the method.
//!
//! ```text
//! collect (scheduler, the bridge's maps, /proc, Python) --> trace --> analysis --> report --> output
//! ```

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
// The print macros panic on a closed pipe.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]

mod analysis;
mod cause;
mod collect;
mod flags;
mod output;
mod report;
mod trace;
mod unattended;

use collect::signals::StopSignals;
use collect::{python, session, target, tracer};
use flags::{Command, Options, STALLS, SVG, Selection, TRACE};
use gpu_ebpf_bridge::common::output::print;
use gpu_ebpf_bridge::common::text::shortened;
use gpu_ebpf_bridge::common::{Problem, join_host_namespace, json};
use output::{chrome, complain, files, svg, text};
use report::Report;
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    if let [first, pid] = &arguments[..]
        && first == python::ARGUMENT
        && let Some(pid) = pid.to_str().and_then(|pid| pid.parse().ok())
    {
        return python::serve(pid).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let outcome = match flags::parse(arguments) {
        Ok(Command::Help) => print(&STALLS.help()),
        Ok(Command::Version) => print(concat!("gpu-stalls ", env!("CARGO_PKG_VERSION"), "\n")),
        Ok(Command::Trace(options)) => run(&options),
        Err(mistake) => {
            complain(&format!("{} (see gpu-stalls --help)", shortened(&mistake, 500)));
            return ExitCode::from(2);
        }
    };
    outcome.inspect_err(|problem| complain(&problem.to_string())).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(options: &Options) -> Result<(), Problem> {
    tracer::check_requirements()?;
    join_host_namespace();
    let stop = StopSignals::catch()?;
    match &options.saving {
        Some(saving) => unattended::run(options, saving, &stop),
        None => trace_and_print(options, &stop),
    }
}

fn trace_and_print(options: &Options, stop: &StopSignals) -> Result<(), Problem> {
    let targets = target::find(options)?;
    if targets.is_empty() {
        return print_reports(options, &[]);
    }
    for (flag, path) in [(SVG, &options.svg), (TRACE, &options.timeline)] {
        path.as_deref().map_or(Ok(()), |path| files::check(flag, path))?;
    }
    let trace = session::run(&targets, options, options.duration_ns, stop)?;
    let mut reports: Vec<_> = trace.observations.iter().map(|seen| (seen, analysis::report(seen, &trace))).collect();
    reports.sort_by(|(_, one), (_, other)| urgency(other).total_cmp(&urgency(one)));
    print_reports(options, &reports.iter().map(|(_, report)| report).collect::<Vec<_>>())?;
    let picture = options.svg.as_deref().map(|path| files::write(SVG, path, &svg::render(&trace, &reports)));
    let timeline = options.timeline.as_deref().map(|path| files::write(TRACE, path, &chrome::render(&trace, &reports)));
    picture.into_iter().chain(timeline).collect()
}

/// Hangs come first, and then the idlest. A straggler's peers are as idle as it is, whatever they read.
fn urgency(report: &Report) -> f64 {
    let idle_pct = report.straggler.as_ref().map_or(report.gpu_idle_pct, |rank| rank.gpu_idle_pct);
    if report.hang.is_some() { f64::INFINITY } else { idle_pct.unwrap_or(-1.0) }
}

fn print_reports(options: &Options, reports: &[&Report]) -> Result<(), Problem> {
    #[derive(serde::Serialize)]
    struct Several<'a> {
        workloads: &'a [&'a Report],
    }

    if options.as_json {
        let document = match (&options.selection, reports) {
            (Selection::Pid(_) | Selection::Workload(_), [report]) => json::indented(report),
            _ => json::indented(&Several { workloads: reports }),
        };
        print(&document?)
    } else if reports.is_empty() {
        print("No workload holds a GPU.\n")
    } else {
        print(&reports.iter().map(|report| text::render(report)).collect::<Vec<_>>().join("\n"))
    }
}
