//! `--symlink-nvidia-devs`: NVML opens /dev/nvidia*, which a container may only have under the host's mount.

use super::locate::OPERATOR_ROOT;
use crate::support::problem::Problem;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::{ffi::OsStrExt, fs::symlink};
use std::path::{self, Path};

/// Links what is missing, and mends links that point elsewhere. Anything else in /dev is left alone.
pub fn link(host_root: &Path) -> Result<(), Problem> {
    let mut nodes = BTreeMap::new();
    // The GPU Operator's driver makes its nodes in its own root. The host's come last, and so win.
    for root in [host_root.join(OPERATOR_ROOT), host_root.to_owned()] {
        let entries =
            fs::read_dir(path::absolute(root.join("dev")).unwrap_or_default()).into_iter().flatten().flatten();
        nodes.extend(entries.map(|entry| (entry.file_name(), entry.path())));
    }
    for (name, target) in nodes.into_iter().filter(|(name, _)| name.as_bytes().starts_with(b"nvidia")) {
        let link = Path::new("/dev").join(name);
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

/// Under MIG, process lists and events need this node. NVML tries to make it, and says nothing if it cannot.
pub fn mig_monitor_problem() -> Option<Problem> {
    let capability = fs::read_to_string("/proc/driver/nvidia/capabilities/mig/monitor").ok()?;
    let minor = capability.lines().find_map(|line| line.strip_prefix("DeviceFileMinor:"))?.trim();
    let node = format!("/dev/nvidia-caps/nvidia-cap{minor}");
    let error = fs::File::open(&node).err()?;
    Some(Problem::new(
        format!("MIG is on, but {node} cannot be opened ({error}), so processes and Xids may be missing"),
        "restart the service, which creates it; in a container, set NVIDIA_MIG_MONITOR_DEVICES=all",
    ))
}
