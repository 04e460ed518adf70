//! Finds the id that `bpf_get_current_cgroup_id()` gives a process: the inode of its directory in a cgroup2 mount.

use super::depth;
use crate::model::{CgroupId, CgroupPlace, EmptyCgroups};
use crate::support::problem::Problem;
use crate::support::text::Text;
use nix::fcntl::AtFlags;
use nix::sched::{CloneFlags, setns};
use nix::sys::stat::fstatat;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::{ffi::OsStrExt, ffi::OsStringExt, fs::DirEntryExt, fs::MetadataExt};
use std::path::{Component, Path, PathBuf};

/// The kernel gives the initial namespace this inode.
const HOST_CGROUP_NAMESPACE: u64 = 0xEFFF_FFFB;

pub fn cgroup_v1_problem() -> Problem {
    Problem::new(
        "workloads need cgroup v2, and this host keeps jobs or pods in cgroup v1, where they cannot be told apart",
        "boot with systemd.unified_cgroup_hierarchy=1, and give Slurm CgroupPlugin=cgroup/v2",
    )
}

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

    pub fn is_absent(&self) -> bool {
        self.0.is_empty()
    }

    /// The highest cgroup that can be seen, and a directory that stands for it.
    pub fn widest_view(&self) -> Option<(PathBuf, PathBuf)> {
        let widest =
            self.0.iter().min_by_key(|mount| (mount.root.starts_with("/.."), mount.root.components().count()))?;
        Some((widest.root.clone(), widest.path()))
    }

    /// The path is spelled as in /proc/PID/cgroup. None if there is no such cgroup, or it cannot be seen from here.
    pub fn id_at(&self, path: &[u8]) -> Option<CgroupId> {
        self.find_mount(Path::new(OsStr::from_bytes(path))).map(|(_, id)| id)
    }

    /// Those that are certainly gone. A cgroup whose name was cut is looked for in a listing of its parent.
    pub fn removed_among(&self, families: &[EmptyCgroups]) -> Vec<CgroupId> {
        // About 20 ms of work. Below a parent with more entries, a long name is taken to be there still.
        const MOST_LISTED: usize = 20_000;
        let (mut removed, mut allowance) = (Vec::new(), MOST_LISTED);
        for EmptyCgroups { parent_path, children } in families {
            let has_cut_name = children.iter().any(|(_, name)| name.is_full());
            let listed = if has_cut_name { self.list_children(parent_path, &mut allowance) } else { None };
            for (id, name) in children {
                let is_there = match name.is_full() {
                    true => listed.as_ref().is_none_or(|listed| listed.contains(id)),
                    false => self.id_at(&[parent_path, name.bytes()].concat()) == Some(*id),
                };
                if !is_there {
                    removed.push(*id);
                }
            }
        }
        removed
    }

    /// Empty if the cgroup is gone. None if it cannot be listed, or has more entries than `allowance` has left.
    fn list_children(&self, path: &[u8], allowance: &mut usize) -> Option<BTreeSet<CgroupId>> {
        let path = Path::new(OsStr::from_bytes(path));
        let Some((mount, _)) = self.find_mount(path) else { return Some(BTreeSet::new()) };
        let mut ids = BTreeSet::new();
        for entry in fs::read_dir(mount.path().join(path.strip_prefix(&mount.root).ok()?)).ok()? {
            *allowance = allowance.checked_sub(1)?;
            ids.insert(CgroupId(entry.ok()?.ino()));
        }
        Some(ids)
    }

    /// A cgroup that every process with too long a path is in or below. Empty if the hierarchy's root cannot be seen.
    pub fn ancestor_of_overlong_paths(&self) -> Vec<u8> {
        let Some((mount, _)) = self.find_mount(Path::new("/")) else { return Vec::new() };
        mount.root.join(depth::ancestor_of_overlong_paths(&mount.path())).into_os_string().into_vec()
    }

    /// Adds that cgroup and those of its ancestors that can be seen.
    pub fn describe_ancestry(&self, path: &[u8], places: &mut BTreeMap<CgroupId, CgroupPlace>) {
        let path = Path::new(OsStr::from_bytes(path));
        if let Some((mount, _)) = self.find_mount(path) {
            mount.describe(path, places);
        }
    }

    /// Where kubelet meant that cgroup to be, if containerd has put it elsewhere.
    pub fn pod_slice_of(&self, path: &Path) -> Option<PathBuf> {
        intended_slice(path).filter(|slice| self.find_mount(slice).is_some())
    }

    fn find_mount(&self, path: &Path) -> Option<(&Mount, CgroupId)> {
        self.0.iter().find_map(|mount| Some((mount, mount.id_at(path)?)))
    }
}

impl Mount {
    fn path(&self) -> PathBuf {
        Path::new("/proc/self/fd").join(self.directory.as_raw_fd().to_string())
    }

    /// Returns its id and its level. A container outside its pod's slice counts as a child of that slice.
    fn describe(&self, path: &Path, places: &mut BTreeMap<CgroupId, CgroupPlace>) -> Option<(CgroupId, u16)> {
        let id = self.id_at(path)?;
        if let Some(known) = places.get(&id) {
            return Some((id, known.level));
        }
        let pod_slice = intended_slice(path).and_then(|slice| self.describe(&slice, places));
        let parent = pod_slice.or_else(|| self.describe(path.parent()?, places));
        let own_level = || path.components().count().saturating_sub(1).try_into().unwrap_or(u16::MAX);
        let level = parent.map_or_else(own_level, |(_, level)| level.saturating_add(1));
        let name = Text::new(path.file_name().unwrap_or_default().as_bytes());
        places.insert(id, CgroupPlace { parent: parent.map(|(id, _)| id), level, name });
        Some((id, level))
    }

    fn id_at(&self, path: &Path) -> Option<CgroupId> {
        let inside = path.strip_prefix(&self.root).ok()?;
        if inside.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        let found = fstatat(&self.directory, inside, AtFlags::AT_EMPTY_PATH).ok()?;
        (found.st_dev == self.device).then_some(CgroupId(found.st_ino))
    }
}

/// A containerd that is not set to kubelet's systemd driver takes `SLICE:cri-containerd:ID` for a directory's name.
fn intended_slice(path: &Path) -> Option<PathBuf> {
    let (slice, _) = path.file_name()?.to_str()?.split_once(".slice:cri-containerd:")?;
    // A user can give any name to a cgroup of their own, but not to one here.
    let parent = path.parent()?;
    if !parent.starts_with("/system.slice") || parent.components().count() > 3 {
        return None;
    }
    // systemd keeps a-b.slice in a.slice.
    let ends = slice.match_indices('-').map(|(at, _)| at).chain([slice.len()]);
    Some(ends.fold(PathBuf::from("/"), |above, end| above.join(format!("{}.slice", &slice[..end]))))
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
