//! Where a tool's text goes: to stdout, or into a file that its readers never see half written.

use crate::cli::ShowOptions;
use crate::support::{clock, output, problem::Problem};
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Columns and rows, if stdout is a terminal that knows them.
pub fn terminal_size() -> Option<(usize, usize)> {
    let size = io::stdout().is_terminal().then(crossterm::terminal::window_size)?.ok()?;
    (size.columns > 0 && size.rows > 0).then(|| (size.columns.into(), size.rows.into()))
}

pub enum Destination<'a> {
    Stdout,
    File(&'a Path),
}

impl<'a> Destination<'a> {
    pub fn of(options: &'a ShowOptions) -> Self {
        options.output.as_deref().map_or(Self::Stdout, Self::File)
    }

    /// Only a terminal has a limit.
    pub fn columns(&self) -> usize {
        match self {
            Self::Stdout => terminal_size().map_or(usize::MAX, |(columns, _)| columns),
            Self::File(_) => usize::MAX,
        }
    }

    /// Returns false once nobody reads any more.
    pub fn write(&self, text: &str) -> Result<bool, Problem> {
        match self {
            Self::Stdout => output::print_if_read(text),
            Self::File(path) => {
                replace_file(path, text, 0o666).map(|()| true).map_err(|error| unwritable(path, &error))
            }
        }
    }

    /// For text about the present. If it cannot be written, as on a full disk, the older file must go too.
    pub fn update(&self, text: &str) -> Result<bool, Problem> {
        self.write(text).inspect_err(|_| drop(self.withdraw()))
    }

    /// A file that is no longer kept up to date must not pass for current.
    pub fn withdraw(&self) -> Result<(), Problem> {
        let Self::File(path) = self else { return Ok(()) };
        if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return Ok(());
        }
        match fs::remove_file(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(unwritable(path, &error)),
            _ => Ok(()),
        }
    }
}

/// The umask applies to `mode`.
pub fn replace_file(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    // Renaming would put a file in the place of /dev/null or of a link.
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    // node_exporter reads only *.prom.
    let draft = path.with_file_name(format!(".gpu-ebpf-bridge-{}-{}", std::process::id(), clock::boot_ns()));
    let mut file = File::options().write(true).create_new(true).mode(mode).open(&draft)?;
    file.write_all(text.as_bytes())
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
}

fn unwritable(path: &Path, error: &io::Error) -> Problem {
    Problem::new(
        format!("cannot write {}: {error}", path.display()),
        "give --output a file in a directory that exists, has room, and that you may write to",
    )
}
