use std::fmt;

/// An error for a person: what went wrong, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub cause: String,
    pub remedy: String,
}

impl Problem {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }

    /// For system calls that have no ordinary way to fail.
    pub fn unexpected(action: &str, error: impl fmt::Display) -> Self {
        Self::new(format!("cannot {action}: {error}"), "check this process's resource limits and seccomp filter")
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}; {}", self.cause, self.remedy)
    }
}
