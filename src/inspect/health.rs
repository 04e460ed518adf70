//! `--health`: a probe's yes or no, with the reason.

use super::{units, view::View};
use crate::maps::directory::{self, Idle};
use crate::support::{output, problem::Problem, text};
use std::path::Path;

pub fn health(directory: &Path) -> Result<bool, Problem> {
    let verdict = judge(directory);
    let line = verdict.as_ref().map_or_else(|why| format!("unhealthy: {why}"), |why| format!("healthy: {why}"));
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
