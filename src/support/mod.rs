//! Small parts that more than one stage needs.

pub mod backoff;
#[cfg(test)]
pub mod c_checks;
pub mod change_log;
pub mod clock;
pub mod duration;
#[cfg(test)]
#[path = "../../tests/support/fixtures.rs"]
pub mod fixtures;
pub mod host_path;
pub mod log_queue;
pub mod logging;
pub mod output;
pub mod problem;
pub mod sorted;
pub mod sys;
pub mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic ends the process, so no lock is ever really poisoned.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
