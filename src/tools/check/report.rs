//! The lines of `--check`.

use crate::support::{output, problem::Problem, text};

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
        output::print(&format!("{mark:4}  {subject:13}  {}\n", text::printable(detail.as_bytes())))
    }
}
