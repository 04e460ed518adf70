//! Small parts that more than one stage needs.

pub mod backoff;
#[cfg(test)]
pub mod c_checks;
pub mod change_log;
pub mod clock;
#[cfg(test)]
#[path = "../../tests/support/fixtures.rs"]
pub mod fixtures;
pub mod logging;
pub mod output;
pub mod problem;
pub mod sorted;
pub mod sys;
pub mod text;
