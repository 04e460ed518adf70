//! The lines of `--check`.

use crate::support::{output, problem::Problem, text};
use crate::tools::text::{destination::Destination, grid};

/// The width of the mark and the subject.
const INDENT: usize = 21;

#[derive(Clone, PartialEq)]
pub enum Finding {
    Good(String),
    Skipped(String),
    Note(String),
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
pub struct Report {
    pub failures: usize,
}

impl Report {
    pub fn add(&mut self, subject: &str, finding: Finding) -> Result<(), Problem> {
        self.failures += usize::from(matches!(finding, Finding::Failure(_)));
        let (mark, detail) = match finding {
            Finding::Good(detail) => ("ok", detail),
            Finding::Skipped(detail) => ("skip", detail),
            Finding::Note(detail) => ("note", detail),
            Finding::Warning(problem) => ("warn", problem.to_string()),
            Finding::Failure(problem) => ("FAIL", problem.to_string()),
        };
        let room = Destination::Stdout.columns().saturating_sub(INDENT).max(20);
        let lines = grid::wrap(&text::printable(detail.as_bytes()), room);
        output::print(&format!("{mark:4}  {subject:13}  {}\n", lines.join(&format!("\n{:INDENT$}", ""))))
    }
}
