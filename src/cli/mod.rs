//! The command line, which accepts everything that the Go daemon's does.

pub mod flags;
#[cfg(test)]
#[path = "../../tests/support/generated.rs"]
mod generated;
mod health;
pub mod program;
mod show;
mod source;
pub mod words;

pub use health::{GpuHealthFormat, GpuHealthOptions};
pub use show::{EventOptions, Format, ShowOptions};

use crate::backend::SourceOptions;
use crate::model::Vendor;
use crate::support::duration;
use log::LevelFilter;
#[cfg(test)]
use program::{Flag, Program};
use std::ffi::OsString;
use std::path::PathBuf;
use words::Given;

#[derive(Debug, PartialEq)]
pub struct Invocation {
    pub command: Command,
    pub log_level: LevelFilter,
}

/// What to do, with the options that apply to it.
#[derive(Debug, PartialEq)]
pub enum Command {
    Serve(ServeOptions),
    Dump(ShowOptions),
    Watch { options: ShowOptions, refresh_ns: u64 },
    Workloads(ShowOptions),
    Report { options: ShowOptions, name: String },
    Health { pin_dir: PathBuf },
    Ready { pin_dir: PathBuf, vendors: Vec<Vendor> },
    GpuHealth(GpuHealthOptions),
    ClearFaults { pin_dir: PathBuf, name: String },
    Ticket { pin_dir: PathBuf, source: SourceOptions, name: String },
    Events(EventOptions),
    Check { pin_dir: PathBuf, source: SourceOptions, timings: bool },
    Probe { source: SourceOptions, duration_ns: u64 },
    PrintSettings(PathBuf),
    Version,
    Help,
}

#[derive(Debug, PartialEq)]
pub struct ServeOptions {
    pub source: SourceOptions,
    pub pin_dir: PathBuf,
    /// A name or a number.
    pub pin_group: Option<String>,
    pub keep_pins: bool,
    pub state_dir: Option<PathBuf>,
    /// For the daemon to log once logging has started.
    pub warning: Option<String>,
}

/// The error is a usage message. Every value is checked, also one that the command does not use.
pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Invocation, String> {
    use LevelFilter::{Debug, Error, Info, Warn};
    let given = Given::read(&flags::BRIDGE, arguments)?;
    let (source, warning) = source::parse(&given)?;
    let levels = [("debug", Debug), ("info", Info), ("warn", Warn), ("warning", Warn), ("error", Error)];
    let log_level = given.choice(flags::LOG_LEVEL, &levels)?.unwrap_or(Info);
    let command = if given.is_on(flags::HELP) {
        Command::Help
    } else if given.is_on(flags::VERSION) {
        Command::Version
    } else {
        source::check(&source)?;
        command(&given, source, warning)?
    };
    Ok(Invocation { command, log_level })
}

fn command(given: &Given, source: SourceOptions, warning: Option<String>) -> Result<Command, String> {
    refuse_two_tools(given)?;
    let pin_dir = given.pin_dir()?;
    show::refuse_strays(given)?;
    Ok(if given.is_on(flags::DUMP) {
        Command::Dump(show::for_dump(given, pin_dir)?)
    } else if given.is_on(flags::WATCH) {
        Command::Watch { options: show::for_watch(given, pin_dir)?, refresh_ns: show::refresh_ns(given)? }
    } else if given.is_on(flags::WORKLOADS) {
        Command::Workloads(show::for_workloads(given, pin_dir)?)
    } else if let Some(name) = given.text(flags::REPORT) {
        Command::Report { options: show::for_report(given, pin_dir)?, name: name.trim().into() }
    } else if given.is_on(flags::GPU_HEALTH) {
        Command::GpuHealth(health::for_gpu_health(given, pin_dir)?)
    } else if let Some(name) = given.text(flags::CLEAR_FAULTS) {
        Command::ClearFaults { pin_dir, name: name.trim().into() }
    } else if let Some(name) = given.text(flags::TICKET) {
        Command::Ticket { pin_dir, source, name: name.trim().into() }
    } else if given.is_on(flags::HEALTH) {
        Command::Health { pin_dir }
    } else if given.is_on(flags::READY) {
        Command::Ready { pin_dir, vendors: source.vendors }
    } else if given.is_on(flags::EVENTS) {
        Command::Events(show::for_events(given, pin_dir)?)
    } else if given.is_on(flags::CHECK) {
        Command::Check { pin_dir, source, timings: given.is_on(flags::TIMINGS) }
    } else if let Some(file) = given.text(flags::PRINT_SETTINGS) {
        Command::PrintSettings(file.into())
    } else if let Some(duration_ns) = probe_duration(given)? {
        Command::Probe { source, duration_ns }
    } else {
        let pin_group = given.text(flags::PIN_GROUP).map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        let (keep_pins, state_dir) = (given.is_on(flags::KEEP_PINS), given.path(flags::STATE_DIR));
        Command::Serve(ServeOptions { source, pin_dir, pin_group, keep_pins, state_dir, warning })
    })
}

fn refuse_two_tools(given: &Given) -> Result<(), String> {
    let mut chosen = [
        flags::DUMP,
        flags::WATCH,
        flags::WORKLOADS,
        flags::REPORT,
        flags::HEALTH,
        flags::READY,
        flags::GPU_HEALTH,
        flags::CLEAR_FAULTS,
        flags::TICKET,
        flags::EVENTS,
        flags::CHECK,
        flags::PROBE,
        flags::PRINT_SETTINGS,
    ]
    .into_iter()
    .filter(|&flag| given.chooses(flag));
    match (chosen.next(), chosen.next()) {
        (Some(one), Some(other)) => Err(format!("{one} and {other} exclude each other; choose one")),
        _ => Ok(()),
    }
}

fn probe_duration(given: &Given) -> Result<Option<u64>, String> {
    let Some(text) = given.text(flags::PROBE) else { return Ok(None) };
    let duration_ns = duration::parse(&text).map_err(|reason| format!("--probe={text}: {reason}"))?;
    duration_ns.try_into().map(Some).map_err(|_| format!("--probe={text} is negative; write one such as 10s"))
}

#[cfg(test)]
mod tests;

#[test]
fn generated_files_are_up_to_date() {
    generated::keep_program_files_up_to_date(&flags::BRIDGE);
    let versioned = |line: &str| match line.split_once(':') {
        Some((key @ ("version" | "appVersion"), _)) => format!("{key}: \"{}\"\n", env!("CARGO_PKG_VERSION")),
        _ => format!("{line}\n"),
    };
    let chart = "helm/gpu-ebpf-bridge/Chart.yaml";
    generated::keep_up_to_date(chart, &generated::read(chart).lines().map(versioned).collect::<String>());
}
