//! Writes the files that flags name. An earlier one stays as it is until the new one is whole.

use gpu_ebpf_bridge::common::cli::Flag;
use gpu_ebpf_bridge::common::{Problem, replace_file};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Fails now and not after the trace.
pub fn check(flag: Flag, path: &Path) -> Result<(), Problem> {
    let tried = match path.metadata() {
        // Opening and closing a pipe would end its reader.
        Ok(found) if !found.is_file() && !found.is_dir() => Ok(()),
        Ok(_) => File::options().append(true).open(path).map(drop),
        Err(_) if path.is_symlink() => Ok(()),
        Err(_) => File::create_new(path).and_then(|_| fs::remove_file(path)),
    };
    tried.map_err(|error| unwritable(flag, path, &error))
}

pub fn write(flag: Flag, path: &Path, text: &str) -> Result<(), Problem> {
    let written = match (path.canonicalize(), path.metadata()) {
        (Ok(target), Ok(found)) if found.is_file() && !path.starts_with("/dev") => {
            replace_file(&target, text, found.permissions().mode() & 0o777)
        }
        (_, Err(_)) => fs::write(path, text).inspect_err(|_| drop(fs::remove_file(path))),
        _ => fs::write(path, text),
    };
    written.map_err(|error| unwritable(flag, path, &error))
}

fn unwritable(flag: Flag, path: &Path, error: &io::Error) -> Problem {
    Problem::new(
        format!("cannot write {}: {error}", path.display()),
        format!("give {flag} a file in a directory that exists, has room, and that you may write to"),
    )
}
