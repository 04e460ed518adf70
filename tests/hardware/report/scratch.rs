//! A temporary folder, and in it, where that is allowed, a bpffs that only this program and its children see.

use crate::Outcome;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

pub struct Scratch {
    pub folder: TempDir,
    pub pins: PathBuf,
    pub bpffs: Outcome<()>,
}

impl Scratch {
    pub fn new() -> Outcome<Self> {
        let explain = |error| format!("cannot make a temporary folder: {error}; set TMPDIR to a writable one");
        let folder = TempDir::with_prefix("gpu-report-").map_err(explain)?;
        let pins = folder.path().join("pins");
        std::fs::create_dir(&pins).map_err(explain)?;
        let bpffs = mount_private_bpffs(&pins)
            .map_err(|error| format!("cannot mount a private bpffs ({error}); that needs root with CAP_SYS_ADMIN"));
        Ok(Self { folder, pins, bpffs })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.bpffs.is_ok() {
            let _ = umount2(&self.pins, MntFlags::MNT_DETACH);
        }
    }
}

fn mount_private_bpffs(at: &Path) -> nix::Result<()> {
    let none = None::<&str>;
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(none, "/", none, MsFlags::MS_PRIVATE | MsFlags::MS_REC, none)?;
    mount(Some("bpf"), at, Some("bpf"), MsFlags::empty(), none)
}
