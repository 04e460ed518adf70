//! `--check`: one line for each thing that the bridge needs, with a remedy for each that is missing.

use super::{health, units, view::View};
use crate::maps::directory::{self, Idle};
use crate::maps::{create_map, open_pinned, privilege};
use crate::model::MAX_GPUS;
use crate::schema::spec;
use crate::source::SourceOptions;
use crate::source::nvml::survey::{GpuReport, Survey};
use crate::source::{Mode, host::procfs};
use crate::support::{output, problem::Problem, sys, text};
use crossbeam_channel::RecvTimeoutError;
use nix::unistd::{AccessFlags, eaccess};
use std::path::Path;
use std::time::Duration;

/// A healthy driver can take ten seconds to start on a machine with many GPUs.
const DRIVER_PATIENCE: Duration = Duration::from_secs(30);

enum Finding {
    Good(String),
    Skipped(String),
    /// The bridge runs, but less well than it could.
    Warning(Problem),
    Failure(Problem),
}

impl From<Result<String, Problem>> for Finding {
    fn from(result: Result<String, Problem>) -> Self {
        result.map_or_else(Self::Failure, Self::Good)
    }
}

#[derive(Default)]
struct Report {
    failures: usize,
}

impl Report {
    fn add(&mut self, subject: &str, finding: Finding) -> Result<(), Problem> {
        self.failures += usize::from(matches!(finding, Finding::Failure(_)));
        let (mark, detail) = match finding {
            Finding::Good(detail) => ("ok", detail),
            Finding::Skipped(detail) => ("skip", detail),
            Finding::Warning(problem) => ("warn", problem.to_string()),
            Finding::Failure(problem) => ("FAIL", problem.to_string()),
        };
        output::print(&format!("{mark:4}  {subject:13}  {}\n", text::printable(detail.as_bytes())))
    }
}

pub fn check(directory: &Path, options: &SourceOptions) -> Result<bool, Problem> {
    output::print(&format!("{} on {}\n", crate::VERSION_LINE, std::env::consts::ARCH))?;
    let mut report = Report::default();
    report.add("kernel", kernel())?;
    report.add("bpffs", bpffs(directory).into())?;
    report.add("privileges", privileges().into())?;
    report.add("memlock", memlock())?;
    let namespace = procfs::pid_namespace_problem();
    report.add("PID namespace", namespace.map_or(Finding::Good("the host's".into()), Finding::Warning))?;

    let mut driver_hung = false;
    if directory::writer(directory).is_some_and(|writer| writer.idle == Some(Idle::Released)) {
        report.add("driver", Finding::Skipped("the GPUs are released, and opening them could block a reset".into()))?;
    } else if options.mode == Mode::Mock {
        report.add("driver", Finding::Skipped("--mode=mock needs none".into()))?;
    } else {
        driver_hung = !survey_driver(options, &mut report)?;
    }
    report.add("pins", pins(directory).into())?;

    let is_waiting = directory::writer(directory).is_some_and(|writer| writer.idle == Some(Idle::Waiting));
    let (passed, verdict) = match health::judge(directory) {
        Ok(_) if !is_waiting => (true, "The bridge is running.\n".into()),
        _ if report.failures == 0 => (true, "The bridge can run.\n".into()),
        _ => {
            (false, format!("The bridge cannot publish: {}.\n", text::counted(report.failures, "failure", "failures")))
        }
    };
    output::print(&verdict)?;
    if driver_hung {
        sys::exit_at_once(i32::from(!passed));
    }
    Ok(passed)
}

fn kernel() -> Finding {
    let name = format!("Linux {}", privilege::kernel_release());
    // Only a warning, because enterprise kernels have the batch operations of 5.6 under older numbers.
    match privilege::kernel_is_older_than(5, 10) {
        true => Finding::Warning(Problem::new(format!("{name} is older than any that is tested"), "use 5.10 or later")),
        false => Finding::Good(name),
    }
}

fn bpffs(path: &Path) -> Result<String, Problem> {
    let missing = directory::examine(path)?;
    let existing = missing.last().and_then(|topmost| topmost.parent()).unwrap_or(path);
    eaccess(existing, AccessFlags::W_OK | AccessFlags::X_OK)
        .map_err(|error| privilege::explain(&format!("write to {}", existing.display()), &error.into()))?;
    Ok(format!(
        "{} {}",
        path.display(),
        if missing.is_empty() { "is on a bpffs" } else { "will be created on a bpffs" }
    ))
}

/// Creates all the maps, without pinning them.
fn privileges() -> Result<String, Problem> {
    let mut btf = None;
    let maps: Result<Vec<_>, _> = spec::ALL.iter().map(|spec| create_map(spec, &mut btf)).collect();
    Ok(format!("can load BTF and create {} maps", maps?.len()))
}

fn memlock() -> Finding {
    // The maps take 2 MiB, and all of a user's processes share the limit.
    const COMFORTABLE: u64 = 8 << 20;
    match privilege::raise_memlock_limit() {
        None => Finding::Good("no limit applies to maps".into()),
        Some(limit) if limit >= COMFORTABLE => Finding::Good(format!("limit {}", units::bytes(limit))),
        Some(limit) => {
            Finding::Warning(Problem::new(format!("limit {}", units::bytes(limit)), "use ulimit -l unlimited"))
        }
    }
}

fn pins(path: &Path) -> Result<String, Problem> {
    if directory::examine(path).is_err() {
        return Ok("none".into());
    }
    let pinned = format!("{} of {} pinned", open_pinned(path)?.iter().count(), spec::ALL.len());
    let unlocked_writer = || View::read(path).ok().filter(View::is_fresh).map(|view| view.records.meta.helper_pid);
    match (directory::writer(path).map(|writer| writer.pid).or_else(unlocked_writer), health::judge(path)) {
        (None, _) => Ok(format!("{pinned}, no writer")),
        (Some(pid), Ok(state)) => Ok(format!("{pinned}, writer PID {pid}: {state}")),
        (Some(pid), Err(state)) => {
            Err(Problem::new(format!("{pinned}, writer PID {pid}: {state}"), "read its log, then restart it"))
        }
    }
}

/// Asks from another thread, since any call can hang. Returns whether the driver answered to the end.
fn survey_driver(options: &SourceOptions, report: &mut Report) -> Result<bool, Problem> {
    let library = match options.library.find() {
        Ok(library) => library,
        Err(unavailable) => return report.add("library", Finding::Failure(unavailable.problem)).map(|()| true),
    };
    report.add("library", Finding::Good(library.display().to_string()))?;
    let (sender, findings) = crossbeam_channel::unbounded();
    let surveyor = move || survey(&library, |subject, finding| drop(sender.send((subject, finding))));
    std::thread::Builder::new().spawn(surveyor).map_err(|error| Problem::unexpected("start a thread", error))?;
    loop {
        match findings.recv_timeout(DRIVER_PATIENCE) {
            Ok((subject, finding)) => report.add(&subject, finding)?,
            Err(RecvTimeoutError::Disconnected) => return Ok(true),
            Err(RecvTimeoutError::Timeout) => {
                let cause = format!("no answer within {DRIVER_PATIENCE:?}");
                let problem = Problem::new(cause, "look for NVRM lines in dmesg; a hung driver usually needs a reboot");
                return report.add("driver", Finding::Failure(problem)).map(|()| false);
            }
        }
    }
}

fn survey(library: &Path, found: impl Fn(String, Finding)) {
    let survey = match Survey::start(library) {
        Ok(survey) => survey,
        Err(problem) => return found("driver".into(), Finding::Failure(problem)),
    };
    let Survey { driver_version, library_version, device_count, .. } = &survey;
    let gpus = text::counted(*device_count as usize, "GPU", "GPUs");
    found("driver".into(), Finding::Good(format!("{driver_version}, NVML {library_version}, {gpus}")));
    let mut any_works = false;
    for index in 0..(*device_count).min(MAX_GPUS as u32) {
        let report = survey.gpu(index);
        any_works |= report.is_ok();
        found(format!("GPU {index}"), report.map_or_else(Finding::Warning, describe));
    }
    if !any_works {
        found("GPUs".into(), Finding::Failure(Problem::new("none can be read", "see the lines above")));
    } else if *device_count as usize > MAX_GPUS {
        found(
            "GPUs".into(),
            Finding::Warning(Problem::new("too many for the maps", format!("the first {MAX_GPUS} are published"))),
        );
    }
}

fn describe(report: GpuReport) -> Finding {
    let timed: Vec<String> =
        report.supported.iter().map(|(name, took_ns)| format!("{name} {}", units::duration(*took_ns))).collect();
    let mut line = format!("{} at {}: {}", report.identity.name, report.identity.pci_address, timed.join(", "));
    if !report.unsupported.is_empty() {
        line += &format!("; not supported: {}", report.unsupported.join(", "));
    }
    match report.failures.is_empty() {
        true => Finding::Good(line),
        false => {
            Finding::Warning(Problem::new(format!("{line}; failing: {}", report.failures.join(", ")), "look at dmesg"))
        }
    }
}
