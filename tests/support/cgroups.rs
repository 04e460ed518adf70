//! Cgroup-shaped directories for real processes, where no real cgroup may be made. The guests test real ones.

use super::{Sandbox, mount_new};
use nix::errno::Errno;
use nix::mount::{MsFlags, mount, umount};
use std::ffi::CString;
use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::{ffi::OsStringExt, fs::MetadataExt, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::Command;

const NONE: Option<&str> = None;
const MOUNT_TABLE: &str = "proc/mountinfo";

/// What /proc says of cgroups is covered over, in the calling thread's mount namespace only.
pub struct StandInCgroups {
    root: PathBuf,
    texts: PathBuf,
}

impl StandInCgroups {
    /// Must come before the daemon starts.
    pub fn new(sandbox: &Sandbox) -> Self {
        let cgroups = Self { root: sandbox.path("cgroups"), texts: sandbox.path("proc") };
        mount_new("tmpfs", &cgroups.root);
        fs::create_dir(&cgroups.texts).unwrap();
        let opened = fs::File::open(&cgroups.root).unwrap();
        let about = fs::read_to_string(format!("/proc/self/fdinfo/{}", opened.as_raw_fd())).unwrap();
        let id = about.lines().find_map(|line| line.strip_prefix("mnt_id:")).unwrap().trim();
        let table = format!("{id} 1 0:0 / {} rw - cgroup2 none rw\n", cgroups.root.display());
        fs::write(sandbox.path(MOUNT_TABLE), table).unwrap();
        cgroups
    }

    /// If the sandbox has stand-ins, the command takes them for the only cgroup2 mount.
    #[allow(unsafe_code)]
    pub fn show_to(command: &mut Command, sandbox: &Sandbox) {
        let table = CString::new(sandbox.path(MOUNT_TABLE).into_os_string().into_vec()).unwrap();
        let cover = move || match mount(Some(&*table), c"/proc/self/mountinfo", NONE, MsFlags::MS_BIND, NONE) {
            Err(Errno::ENOENT) => Ok(()),
            result => Ok(result?),
        };
        // SAFETY: the closure makes one system call, and allocates nothing.
        unsafe { command.pre_exec(cover) };
    }

    /// Puts or moves a process there. Returns the cgroup's id.
    pub fn place(&self, pid: u64, path: &str) -> u64 {
        fs::create_dir_all(self.directory(path)).unwrap();
        self.report_path(pid, path);
        self.id(path)
    }

    /// Changes only what /proc says of the process.
    pub fn report_path(&self, pid: u64, path: &str) {
        self.cover(&format!("/proc/{pid}/task/{pid}/cgroup"), &format!("0::{path}\n"));
    }

    /// Makes the cgroup, and says whether a process is in it. Returns its id.
    pub fn populate(&self, path: &str, has_process: bool) -> u64 {
        fs::create_dir_all(self.directory(path)).unwrap();
        fs::write(self.directory(path).join("cgroup.events"), format!("populated {}\n", u8::from(has_process)))
            .unwrap();
        self.id(path)
    }

    pub fn id(&self, path: &str) -> u64 {
        self.directory(path).metadata().unwrap().ino()
    }

    pub fn remove(&self, path: &str) {
        fs::remove_dir_all(self.directory(path)).unwrap();
    }

    pub fn directory(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    fn cover(&self, file: &str, text: &str) {
        let cover = self.texts.join(file.replace('/', "_"));
        // It fails unless the file was covered before.
        let _ = umount(file);
        fs::write(&cover, text).unwrap();
        mount(Some(&cover), Path::new(file), NONE, MsFlags::MS_BIND, NONE).unwrap();
    }
}
