//! A private mount namespace for the calling thread, with a bpffs of its own.

use super::{Simulator, StandInCgroups, daemon::bridge};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::{Mode, SFlag, makedev, mknod};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const NONE: Option<&str> = None;

pub struct Sandbox {
    directory: tempfile::TempDir,
    pub pins: PathBuf,
}

pub fn mount_new(kind: &str, at: &Path) {
    fs::create_dir_all(at).unwrap();
    mount(Some(kind), at, Some(kind), MsFlags::empty(), NONE).unwrap();
}

impl Sandbox {
    pub fn new() -> Self {
        unshare(CloneFlags::CLONE_NEWNS).expect("cannot run without root: use `make test`");
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE).unwrap();
        // No dot in the name, and executable whatever /tmp is.
        let directory = tempfile::Builder::new().prefix("gpu-test-").tempdir().unwrap();
        mount_new("tmpfs", directory.path());
        let pins = directory.path().join("pins");
        mount_new("bpf", &pins);
        Self { directory, pins }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn simulator(&self, scenario: &str) -> Simulator {
        Simulator::install(&self.path("driver"), scenario)
    }

    /// The bridge on this bpffs. The arguments are split at spaces.
    pub fn bridge(&self, arguments: &str) -> Command {
        let mut command = bridge("--pin-dir");
        command.arg(&self.pins).args(arguments.split_whitespace());
        StandInCgroups::show_to(&mut command, self);
        command
    }

    pub fn pinned(&self) -> Vec<String> {
        let names = fs::read_dir(&self.pins).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        // Some kernels put iterators named *.debug into every bpffs.
        let mut names: Vec<String> = names.filter(|name| !name.ends_with(".debug")).collect();
        names.sort();
        names
    }

    pub fn use_private_dev(&self) {
        mount_new("tmpfs", Path::new("/dev"));
        mknod("/dev/null", SFlag::S_IFCHR, Mode::from_bits_truncate(0o666), makedev(1, 3)).unwrap();
    }

    /// Lets tests of a machine without NVML also run on a machine that has it.
    pub fn hide_installed_driver(&self) {
        for _ in 0..16 {
            let report = super::run(&mut self.bridge("--check")).stdout;
            let Some(library) = report.lines().find_map(|line| line.strip_prefix("ok    library")) else { return };
            mount(Some("/dev/null"), library.trim(), NONE, MsFlags::MS_BIND, NONE).unwrap();
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        umount2(self.directory.path(), MntFlags::MNT_DETACH).unwrap();
    }
}
