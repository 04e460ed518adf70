//! Finds the id that `bpf_get_current_cgroup_id()` gives a process: the inode of its directory in a cgroup2 mount.

use super::procfs;
use crate::model::{CgroupId, Pid};
use nix::fcntl::AtFlags;
use nix::sched::{CloneFlags, setns};
use nix::sys::stat::fstatat;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::{ffi::OsStrExt, fs::MetadataExt};
use std::path::{Component, Path, PathBuf};

/// The kernel gives the initial namespace this inode.
const HOST_CGROUP_NAMESPACE: u64 = 0xEFFF_FFFB;

pub struct Cgroups(Vec<Mount>);

struct Mount {
    /// Which cgroup is mounted, spelled as /proc/PID/cgroup would.
    root: PathBuf,
    directory: File,
    device: u64,
}

impl Cgroups {
    /// A container sees only its own subtree. If it is privileged, PID 1 leads to the host's.
    pub fn find() -> Self {
        Self(["/proc/self", "/proc/1"].into_iter().flat_map(mounts_of).collect())
    }

    /// None if the cgroup cannot be seen from here.
    pub fn id_of(&self, pid: Pid) -> io::Result<Option<CgroupId>> {
        let mut buffer = [0; _];
        Ok(procfs::cgroup_path(pid, &mut buffer)?.and_then(|path| self.id_at(Path::new(OsStr::from_bytes(path)))))
    }

    fn id_at(&self, path: &Path) -> Option<CgroupId> {
        self.0.iter().find_map(|mount| {
            let inside = path.strip_prefix(&mount.root).ok()?;
            if inside.components().any(|part| part == Component::ParentDir) {
                return None;
            }
            let found = fstatat(&mount.directory, inside, AtFlags::AT_EMPTY_PATH).ok()?;
            (found.st_dev == mount.device).then_some(CgroupId(found.st_ino))
        })
    }
}

/// This changes how cgroup paths are spelled to this thread and those that it starts, and nothing else.
pub fn join_host_namespace() {
    if fs::metadata("/proc/thread-self/ns/cgroup").is_ok_and(|namespace| namespace.ino() != HOST_CGROUP_NAMESPACE)
        && let Err(error) =
            File::open("/proc/1/ns/cgroup").and_then(|host| Ok(setns(host, CloneFlags::CLONE_NEWCGROUP)?))
    {
        log::debug!("cgroups outside this container cannot be identified: {error}");
    }
}

fn mounts_of(process: &str) -> Vec<Mount> {
    let table = fs::read(format!("{process}/mountinfo")).unwrap_or_default();
    let parse = |line: &str| {
        let (mount, _) = line.split_once(" - cgroup2 ")?;
        let [id, _, _, root, point, ..] = mount.split(' ').collect::<Vec<_>>()[..] else { return None };
        let directory = File::open(format!("{process}/root{}", unescape(point))).ok()?;
        // Another mount may cover this one, and would give the ids of other cgroups.
        let opened = fs::read_to_string(format!("/proc/self/fdinfo/{}", directory.as_raw_fd())).ok()?;
        opened.lines().find(|line| line.strip_prefix("mnt_id:").map(str::trim) == Some(id))?;
        Some(Mount { root: unescape(root).into(), device: directory.metadata().ok()?.dev(), directory })
    };
    String::from_utf8_lossy(&table).lines().filter_map(parse).collect()
}

fn unescape(field: &str) -> String {
    field.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", "\\")
}
