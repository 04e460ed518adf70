//! `--symlink-nvidia-devs`: NVML opens /dev/nvidia*, which a container may only have under the host's mount.

use crate::support::problem::Problem;
use std::fs;
use std::os::unix::{ffi::OsStrExt, fs::symlink};
use std::path::{self, Path};

/// Links what is missing, and mends links that point elsewhere. Anything else in /dev is left alone.
pub fn link(host_root: &Path) -> Result<(), Problem> {
    let host_dev = path::absolute(host_root.join("dev")).unwrap_or_default();
    let entries = fs::read_dir(&host_dev).into_iter().flatten().flatten();
    for node in entries.filter(|entry| entry.file_name().as_bytes().starts_with(b"nvidia")) {
        let (target, link) = (node.path(), Path::new("/dev").join(node.file_name()));
        let linked = match link.symlink_metadata() {
            // The second test also covers a host root whose dev is /dev itself.
            Ok(existing) if !existing.is_symlink() || link.canonicalize().ok() == target.canonicalize().ok() => {
                continue;
            }
            Ok(_) => fs::remove_file(&link).and_then(|()| symlink(&target, &link)),
            Err(_) => symlink(&target, &link),
        };
        linked.map_err(|error| {
            let cause = format!("cannot link {} to {}: {error}", link.display(), target.display());
            Problem::new(cause, "make /dev writable, or leave out --symlink-nvidia-devs")
        })?;
        log::debug!("linked {} to {}", link.display(), target.display());
    }
    Ok(())
}
