//! Polls GPUs and publishes their state in pinned BPF maps.
//!
//! ```text
//! backend --> poll --> Snapshot --> ledger --> records --> publisher --> maps --> BPF consumers
//!                                                                          \--> tools
//! ```
//!
//! `service` drives the left half. The interfaces of this project are its command line, its maps and its C header.
//! `reader` and `common` are public only for gpu-stalls, which is in src/bin.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
// The print macros panic on a closed pipe.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]
#![cfg_attr(not(test), deny(clippy::wildcard_imports, clippy::enum_glob_use))]

mod backend;
mod cli;
pub mod common;
#[path = "../ffi/nvml.rs"]
mod ffi;
mod host;
mod ledger;
mod maps;
mod memory;
mod model;
mod poll;
mod publisher;
pub mod reader;
mod records;
mod schema;
mod service;
mod support;
mod tools;

use cli::{Command, Invocation};
use std::ffi::OsString;
use std::process::ExitCode;
use support::{log_queue, logging, output, text};

const VERSION_LINE: &str = concat!("gpu-ebpf-bridge ", env!("CARGO_PKG_VERSION"));

/// Runs the program with these arguments, its own name left out.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let Invocation { command, log_level } = match cli::parse(arguments) {
        Ok(invocation) => invocation,
        Err(mistake) => {
            logging::start(log::LevelFilter::Error, logging::Style::Tool);
            log::error!("{} (see gpu-ebpf-bridge --help)", text::shortened(&mistake, 500));
            return ExitCode::from(2);
        }
    };
    let style = if matches!(command, Command::Serve(_)) { logging::Style::Daemon } else { logging::Style::Tool };
    logging::start(log_level, style);
    let succeeded = |()| ExitCode::SUCCESS;
    let answered = |is_yes| if is_yes { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    let outcome = match command {
        Command::Help => output::print(&cli::flags::BRIDGE.help()).map(succeeded),
        Command::Version => output::print(&format!("{VERSION_LINE}\n")).map(succeeded),
        Command::Serve(options) => service::run(options).map(succeeded),
        Command::Dump(options) => tools::dump(&options).map(succeeded),
        Command::Watch { options, refresh_ns } => tools::watch(&options, refresh_ns).map(succeeded),
        Command::Workloads(options) => tools::workloads(&options).map(succeeded),
        Command::Report { options, name } => tools::report(&options, &name).map(succeeded),
        Command::Health { pin_dir } => tools::health(&pin_dir).map(answered),
        Command::Ready { pin_dir, vendors } => tools::ready(&pin_dir, &vendors).map(answered),
        Command::GpuHealth(options) => tools::gpu_health(&options),
        Command::ClearFaults { pin_dir, name } => tools::clear_faults(&pin_dir, &name).map(answered),
        Command::Ticket { pin_dir, source, name } => tools::ticket(&pin_dir, &source, &name).map(succeeded),
        Command::Events(options) => tools::events(&options).map(succeeded),
        Command::Check { pin_dir, source, timings } => tools::check(&pin_dir, &source, timings).map(answered),
        Command::PrintSettings(file) => tools::print_settings(&file).map(succeeded),
        Command::Probe { source, duration_ns } => service::probe(&source, duration_ns).map(succeeded),
    };
    let outcome = outcome.inspect_err(|problem| log::error!("{problem}"));
    log_queue::drain();
    outcome.unwrap_or(ExitCode::FAILURE)
}
