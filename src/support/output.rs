//! Standard output for the tools. A reader that has gone away, as `head` does, is no error.

use super::problem::Problem;
use std::io::{self, Write};

pub fn print(text: &str) -> Result<(), Problem> {
    print_if_read(text).map(drop)
}

/// Returns false once nobody reads any more.
pub fn print_if_read(text: &str) -> Result<bool, Problem> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Problem::new(format!("cannot write to stdout: {error}"), "redirect it somewhere else")),
    }
}
