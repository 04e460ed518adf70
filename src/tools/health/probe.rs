//! `--health` and `--ready`: a probe's yes or no, with the reason.

use crate::host::pci;
use crate::maps::directory::{self, Idle};
use crate::maps::driver_note;
use crate::model::Vendor;
use crate::support::{output, problem::Problem, text};
use crate::tools::text::units;
use crate::tools::view::View;
use std::path::Path;

pub fn health(directory: &Path) -> Result<bool, Problem> {
    print(judge(directory), "healthy", "unhealthy")
}

/// A daemon that lacks a driver for one of the machine's GPUs is alive, but does not do its job.
pub fn ready(directory: &Path, vendors: &[Vendor]) -> Result<bool, Problem> {
    let is_waiting = directory::writer(directory).is_some_and(|writer| writer.idle == Some(Idle::Waiting));
    let is_awaited = |gpu: &pci::PciGpu| vendors.contains(&gpu.vendor) && !gpu.has_other_driver();
    let verdict = match is_waiting.then(|| pci::discrete_gpus().into_iter().find(is_awaited)) {
        None => driver_note::read(directory).map_or_else(|| judge(directory), |broken| Err(broken.to_string())),
        Some(None) => Ok("this machine has no GPU to wait for".into()),
        Some(Some(gpu)) => {
            Err(format!("there is a GPU at {}, but no working driver; see the bridge's log", gpu.address))
        }
    };
    print(verdict, "ready", "not ready")
}

fn print(verdict: Result<String, String>, yes: &str, no: &str) -> Result<bool, Problem> {
    let line = verdict.as_ref().map_or_else(|why| format!("{no}: {why}"), |why| format!("{yes}: {why}"));
    output::print(&(text::printable(line.as_bytes()) + "\n"))?;
    Ok(verdict.is_ok())
}

/// The reason either way.
pub fn judge(directory: &Path) -> Result<String, String> {
    match directory::writer(directory).and_then(|writer| writer.idle) {
        Some(Idle::Waiting) => return Ok("waiting for a GPU, as --idle-if-no-gpu asks".into()),
        Some(Idle::Released) => return Ok("the GPUs are released; SIGUSR2 resumes".into()),
        None => {}
    }
    let view = View::read(directory).map_err(|problem| problem.to_string())?;
    let data = if view.is_mock() { "MOCK data" } else { "data" };
    match view.staleness() {
        Some(why) => Err(format!("stale {data}, {why}")),
        None => Ok(format!("fresh {data}, {} old", units::duration(view.age_ns().unwrap_or(0)))),
    }
}
