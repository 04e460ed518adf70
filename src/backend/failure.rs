//! A driver's failure, sorted by what the caller does next.

use crate::model::Condition;
use crate::support::problem::Problem;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The function or file.
    pub call: &'static str,
    pub meaning: &'static str,
    /// Whose number it is, and the number.
    pub code: Option<(&'static str, u32)>,
    pub remedy: &'static str,
    pub next: Next,
    /// What it says about a GPU that cannot be read.
    pub condition: Condition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// This GPU or driver does not offer it. Ask rarely.
    Absent,
    Retry,
    DeviceLost,
    NewSession,
}

impl Failure {
    pub const NOTHING_ANSWERS: Self = Self {
        call: "every reading",
        meaning: "not supported",
        code: None,
        remedy: "look at the driver's lines in dmesg",
        next: Next::Retry,
        condition: Condition::Lost,
    };

    /// The operator has not turned this reading on, so nothing is wrong.
    pub const NOT_ASKED_FOR: Self = Self { meaning: "not asked for", ..Self::unsupported("a reading") };

    pub const fn unsupported(call: &'static str) -> Self {
        Self { call, next: Next::Absent, condition: Condition::Unknown, ..Self::NOTHING_ANSWERS }
    }

    pub fn is_absent(&self) -> bool {
        self.next == Next::Absent
    }

    /// `subject` says what could not be done.
    pub fn problem(&self, subject: &str) -> Problem {
        Problem::new(format!("{subject}: {self}"), self.remedy)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.call, self.meaning)?;
        match self.code {
            Some((owner, number)) => write!(out, " ({owner} code {number})"),
            None => Ok(()),
        }
    }
}
