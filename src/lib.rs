//! Polls NVIDIA GPUs through NVML and publishes their state in pinned BPF maps.
//!
//! ```text
//! source --> Snapshot --> records --> publisher --> maps --> BPF consumers
//!                                                     \--> inspect
//! ```
//!
//! `service` drives the left half. The interfaces of this project are its command line, its maps and its C header.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
// The print macros panic on a closed pipe.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]

mod cli;
#[path = "../ffi/nvml.rs"]
mod ffi;
mod inspect;
mod maps;
mod publisher;
mod records;
mod service;
mod source;
mod support;

use cli::Action;
use std::ffi::OsString;
use std::process::ExitCode;
use support::{logging, output};

const VERSION_LINE: &str = concat!("gpu-ebpf-bridge ", env!("CARGO_PKG_VERSION"));

/// Runs the program with these arguments, its own name left out.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let options = match cli::parse(arguments) {
        Ok(options) => options,
        Err(mistake) => {
            logging::start(log::LevelFilter::Error, logging::Style::Tool);
            log::error!("{mistake} (see gpu-ebpf-bridge --help)");
            return ExitCode::from(2);
        }
    };
    let style = if options.action == Action::Serve { logging::Style::Daemon } else { logging::Style::Tool };
    logging::start(options.log_level, style);
    let succeeded = |()| true;
    let outcome = match options.action {
        Action::Help => output::print(&cli::help()).map(succeeded),
        Action::Version => output::print(&format!("{VERSION_LINE}\n")).map(succeeded),
        Action::Serve => service::run(&options).map(succeeded),
        Action::Dump(format) => inspect::dump(&options.pin_dir, format).map(succeeded),
        Action::Watch => inspect::watch(&options.pin_dir).map(succeeded),
        Action::Health => inspect::health(&options.pin_dir),
        Action::Check => inspect::check(&options),
    };
    match outcome.inspect_err(|problem| log::error!("{problem}")) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) | Err(_) => ExitCode::FAILURE,
    }
}
