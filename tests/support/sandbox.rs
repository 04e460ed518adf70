//! A private mount namespace for the calling thread, with a bpffs of its own.

use super::{Simulator, StandInCgroups, daemon::bridge};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::{Mode, SFlag, makedev, mknod};
use std::fs;
use std::io::Write;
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
        // The machine's own log is no business of the tests, and may be unreadable.
        if Path::new("/dev/kmsg").exists() {
            mount(Some("/dev/null"), "/dev/kmsg", NONE, MsFlags::MS_BIND, NONE).unwrap();
        }
        // Nor are its GPUs, which would be read or missed.
        for cards in ["/sys/bus/pci/devices", "/sys/class/drm"].map(Path::new).into_iter().filter(|it| it.exists()) {
            mount_new("tmpfs", cards);
        }
        Self { directory, pins }
    }

    /// Appends these lines to the file kmsg, as records of the kernel. Returns the flag that makes the bridge read it.
    pub fn log_in_kernel(&self, lines: &str) -> String {
        let path = self.path("kmsg");
        let mut log = fs::File::options().create(true).append(true).open(&path).unwrap();
        let first = fs::read_to_string(&path).unwrap().lines().count();
        let record = |(number, line)| format!("4,{number},{},-;{line}\n", 1000 * number);
        log.write_all((first..).zip(lines.lines()).map(record).collect::<String>().as_bytes()).unwrap();
        format!("--kernel-log={}", path.display())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Also makes its directory.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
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
        std::os::unix::fs::symlink("null", "/dev/kmsg").unwrap();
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
