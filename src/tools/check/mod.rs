//! `--check`: one line for each thing that the bridge needs, with a remedy for each that is missing.

mod driver;
mod gpus;
mod report;

use super::health::probe;
use super::text::units;
use super::view::View;
use crate::backend::{Mode, SourceOptions};
use crate::host::expected_gpus::expected_gpus;
use crate::host::kernel_log::KernelLog;
use crate::host::pci::PciGpu;
use crate::host::{Cgroups, cgroup_v1_problem, procfs};
use crate::ledger::Ledger;
use crate::maps::directory::{self, Idle};
use crate::maps::{create_map, open_pinned, privilege};
use crate::memory::Leftovers;
use crate::schema::spec;
use crate::support::{output, problem::Problem, sys, text};
use gpus::Judge;
use nix::unistd::{AccessFlags, eaccess};
use report::{Finding, Report};
use std::path::Path;

pub fn check(directory: &Path, options: &SourceOptions, shows_timings: bool) -> Result<bool, Problem> {
    output::print(&format!("{} on {}\n", crate::VERSION_LINE, std::env::consts::ARCH))?;
    let mut report = Report::default();
    report.add("kernel", kernel())?;
    report.add("bpffs", bpffs(directory).into())?;
    report.add("privileges", privileges().into())?;
    report.add("memlock", memlock())?;
    let namespace = procfs::pid_namespace_problem();
    report.add("PID namespace", namespace.map_or(Finding::Good("the host's".into()), Finding::Warning))?;
    report.add("cgroups", cgroups(directory))?;
    report.add("kernel log", kernel_log(options))?;

    let mut driver_hung = false;
    if directory::writer(directory).is_some_and(|writer| writer.idle == Some(Idle::Released)) {
        report.add("driver", Finding::Skipped("the GPUs are released, and opening them could block a reset".into()))?;
    } else if options.mode == Mode::Mock {
        report.add("driver", Finding::Skipped("--mode=mock needs none".into()))?;
    } else {
        let mut ledger = earlier_ledger(directory).unwrap_or_default();
        ledger.rules = options.health_rules.clone();
        let on_bus = expected_gpus(&options.vendors).iter().map(PciGpu::identity).collect();
        let judge = Judge { ledger, on_bus, interval_ns: options.interval_ns, shows_timings };
        driver_hung = !driver::check(options, &judge, &mut report)?;
    }
    report.add("pins", pins(directory).into())?;
    if let Some(cost) = measured_cost(directory) {
        report.add("cost", cost)?;
    }

    let is_waiting = directory::writer(directory).is_some_and(|writer| writer.idle == Some(Idle::Waiting));
    let (passed, verdict) = match probe::judge(directory) {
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

fn earlier_ledger(directory: &Path) -> Option<Ledger> {
    directory::examine(directory).ok()?;
    Some(Leftovers::read(&open_pinned(directory).ok()?).ok()?.checkpoint(false)?.ledger)
}

fn cgroups(directory: &Path) -> Finding {
    let has_met_v1 = View::read(directory).is_ok_and(|view| view.status().is_some_and(|it| it.needs_cgroup_v2 != 0));
    let own = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    if has_met_v1 || Cgroups::find().is_absent() {
        Finding::Warning(cgroup_v1_problem())
    } else if own.lines().any(|line| !line.starts_with("0::")) {
        Finding::Good("v2, beside v1".into())
    } else {
        Finding::Good("v2".into())
    }
}

fn kernel_log(options: &SourceOptions) -> Finding {
    match &options.kernel_log {
        _ if options.mode == Mode::Mock => Finding::Skipped("--mode=mock reads none".into()),
        None => Finding::Skipped("turned off".into()),
        Some(path) => {
            KernelLog::open(path).problem().map_or(Finding::Good(path.display().to_string()), Finding::Warning)
        }
    }
}

fn kernel() -> Finding {
    let name = format!("Linux {}", privilege::kernel_release());
    // Only a warning, because enterprise kernels have these, and the batch operations of 5.6, under older numbers.
    match privilege::kernel_is_older_than(5, 8) {
        true => Finding::Warning(Problem::new(
            format!("{name} has no CAP_BPF and no bpf_ktime_get_boot_ns()"),
            "use 5.8 or later",
        )),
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
    // The maps take 21 MiB, and all of a user's processes share the limit.
    const COMFORTABLE: u64 = 48 << 20;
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
    match (directory::writer(path).map(|writer| writer.pid).or_else(unlocked_writer), probe::judge(path)) {
        (None, _) => Ok(format!("{pinned}, no writer")),
        (Some(pid), Ok(state)) => Ok(format!("{pinned}, writer PID {pid}: {state}")),
        (Some(pid), Err(state)) => {
            Err(Problem::new(format!("{pinned}, writer PID {pid}: {state}"), "read its log, then restart it"))
        }
    }
}

/// What the running daemon has measured.
fn measured_cost(path: &Path) -> Option<Finding> {
    let view = View::read(path).ok().filter(View::is_fresh)?;
    let status = view.status()?;
    let (spent, interval) = (units::duration(status.driver_ns), units::duration(status.poll_interval_ns));
    Some(Finding::Note(format!(
        "the bridge spends {spent} of each {interval} in the driver{}",
        units::stretch(status.stretch_pct.into())
    )))
}
