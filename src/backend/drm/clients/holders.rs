//! The descriptors of DRM nodes that other processes hold, as far as the sweep has found them.

use crate::backend::drm::files::Directory;
use crate::host::procfs;
use crate::model::Pid;
use crate::support::lock;
use std::io;
use std::sync::Mutex;

const DRM_MAJOR: u32 = 226;
/// Any user can duplicate a descriptor a million times.
const MOST_PER_PROCESS: usize = 64;
const MOST: usize = 4096;

#[derive(Clone, Copy)]
pub struct Holder {
    pub pid: Pid,
    pub fd: u32,
    pub minor: u32,
    pub started_at_ns: u64,
    /// The number of the sweep's latest thorough look when this was last seen.
    pub seen_at_look: u64,
}

pub struct Holders {
    pub proc: Directory,
    pub list: Mutex<Vec<Holder>>,
    /// Whether this process may look at all others.
    pub is_complete: bool,
}

impl Holders {
    /// Whether the descriptor is open. It goes by the device number, since a container has nodes of its own.
    pub fn examine(&self, descriptors: &Directory, pid: Pid, fd: u32, look: u64) -> bool {
        let minor = drm_minor(descriptors.status(&fd.to_string()));
        if let Ok(Some(minor)) = minor {
            self.add(pid, fd, minor, look);
        }
        minor.is_ok()
    }

    fn add(&self, pid: Pid, fd: u32, minor: u32, seen_at_look: u64) {
        let Some(stat) = procfs::stat(pid).ok().filter(|_| !self.is_logind_or_init(pid)) else { return };
        let holder = Holder { pid, fd, minor, started_at_ns: stat.started_at_ns, seen_at_look };
        let mut list = lock(&self.list);
        if let Some(known) = list.iter_mut().find(|known| (known.pid, known.fd) == (pid, fd)) {
            *known = holder;
        } else if list.len() < MOST && list.iter().filter(|known| known.pid == pid).count() < MOST_PER_PROCESS {
            list.push(holder);
        }
    }

    /// logind opens the compositor's descriptor, and PID 1 stores a copy. Anyone can take the name, but not as root.
    fn is_logind_or_init(&self, pid: Pid) -> bool {
        let is_called = |name| self.proc.says(&format!("{pid}/comm"), name);
        let is_roots = || self.proc.status(&pid.to_string()).is_ok_and(|status| status.stx_uid == 0);
        pid.0 == 1 || (is_called("systemd-logind") || is_called("elogind")) && is_roots()
    }

    pub fn still_holds(&self, holder: &Holder) -> bool {
        let status = self.proc.status(&format!("{}/fd/{}", holder.pid, holder.fd));
        drm_minor(status).is_ok_and(|minor| minor == Some(holder.minor))
    }
}

fn drm_minor(status: io::Result<rustix::fs::Statx>) -> io::Result<Option<u32>> {
    let status = status?;
    let is_device = u32::from(status.stx_mode) & libc::S_IFMT == libc::S_IFCHR;
    Ok((is_device && status.stx_rdev_major == DRM_MAJOR).then_some(status.stx_rdev_minor))
}
