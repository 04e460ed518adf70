//! The pin directory, and the locks on it that keep it to one writer.
//!
//! `flock` is the exclusion, as far as `lock_holder` believes it. Beside it the writer holds byte-range locks whose
//! *positions* tell its PID and whether it is idle on purpose. Anyone who shares the directory, from any container, can
//! ask for those without taking a lock and before any map exists; they vanish with the writer.

use super::{lock_holder, privilege};
use crate::support::clock::{self, SECOND};
use crate::support::problem::Problem;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::statfs::{BPF_FS_MAGIC, statfs};
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The PID is in the first region. Each reason to be idle has a later one, where the position is seconds since boot.
const REGION: i64 = 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Idle {
    Waiting = 1,
    Released = 2,
}

pub struct Writer {
    pub pid: u32,
    /// Only while its poll thread keeps renewing the mark.
    pub idle: Option<Idle>,
}

pub enum Refusal {
    Taken(Problem),
    Unusable(Problem),
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let (Refusal::Taken(problem) | Refusal::Unusable(problem)) = refusal;
        problem
    }
}

pub struct Claim {
    directory: File,
    inode: Option<Inode>,
    is_locked: bool,
    /// Deepest first.
    created: Vec<PathBuf>,
    idle_mark: Option<i64>,
}

pub type Inode = (u64, u64);

pub fn inode(path: &Path) -> Option<Inode> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Checks that the path is on bpffs, or would be once created. Returns the directories that are missing.
pub fn examine(path: &Path) -> Result<Vec<PathBuf>, Problem> {
    let path = std::path::absolute(path).map_err(|error| Problem::unexpected("resolve --pin-dir", error))?;
    let is_missing =
        |directory: &&Path| directory.metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
    let missing: Vec<PathBuf> = path.ancestors().take_while(is_missing).map(Path::to_owned).collect();
    let existing = path.ancestors().nth(missing.len()).unwrap_or(&path);
    let shown = path.display();
    match statfs(existing) {
        Ok(mount) if mount.filesystem_type() != BPF_FS_MAGIC => Err(Problem::new(
            format!("{shown} is not on a bpffs"),
            "mount one (mount -t bpf bpf /sys/fs/bpf; in a container, share the host's) or change --pin-dir",
        )),
        Ok(_) if existing.is_dir() => Ok(missing),
        Ok(_) | Err(nix::Error::ENOTDIR) => {
            Err(Problem::new(format!("{shown} is not a directory"), "change --pin-dir"))
        }
        Err(error) => Err(unusable(&path, &error.into())),
    }
}

fn unusable(path: &Path, error: &io::Error) -> Problem {
    if error.raw_os_error() == Some(libc::EPERM) && path.to_string_lossy().contains('.') {
        return Problem::new(format!("cannot create {}: {error}", path.display()), "bpffs allows no dot in a name");
    }
    privilege::explain(&format!("use {}", path.display()), error)
}

pub fn taken(path: &Path, pid: u32) -> Problem {
    Problem::new(
        format!("another gpu-ebpf-bridge (PID {pid}) is writing to {}", path.display()),
        "stop it first, or use another --pin-dir",
    )
}

impl Claim {
    pub fn take(path: &Path) -> Result<Self, Refusal> {
        let created = examine(path).map_err(Refusal::Unusable)?;
        let directory = fs::create_dir_all(path).and_then(|()| File::open(path)).map_err(|error| {
            remove_if_empty(&created);
            Refusal::Unusable(unusable(path, &error))
        })?;
        let is_locked = match directory.try_lock() {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) => match inode(path).and_then(lock_holder::live_bridge) {
                Some(pid) => return Err(Refusal::Taken(taken(path, pid))),
                None => false,
            },
            Err(TryLockError::Error(error)) => return Err(Refusal::Unusable(unusable(path, &error))),
        };
        set_lock(&directory, libc::F_RDLCK, std::process::id().into(), 1)
            .map_err(|error| Refusal::Unusable(unusable(path, &error)))?;
        Ok(Self { directory, inode: inode(path), is_locked, created, idle_mark: None })
    }

    /// Takes the lock if someone else had it and has let go. Without it, only the maps can show another writer.
    pub fn lock(&mut self) -> bool {
        self.is_locked = self.is_locked || self.directory.try_lock().is_ok();
        self.is_locked
    }

    /// False once the directory has been deleted, replaced or mounted over.
    pub fn still_holds(&self, path: &Path) -> bool {
        inode(path) == self.inode
    }

    pub fn mark_idle(&mut self, idle: Option<Idle>) {
        let mark = idle.map(|idle| idle as i64 * REGION + (clock::boot_ns() / SECOND) as i64);
        if mark == self.idle_mark {
            return;
        }
        // The new mark comes first, so that there is never none. A failure only makes --health report a problem.
        let changes = [(mark, libc::F_RDLCK), (std::mem::replace(&mut self.idle_mark, mark), libc::F_UNLCK)];
        for (position, kind) in changes {
            let _ = position.map(|position| set_lock(&self.directory, kind, position, 1));
        }
    }

    pub fn undo_creation(&self) {
        remove_if_empty(&self.created);
    }
}

fn remove_if_empty(directories: &[PathBuf]) {
    for directory in directories {
        let _ = fs::remove_dir(directory);
    }
}

/// Who writes to this directory, if it is this daemon. The Go daemon takes no lock.
pub fn writer(path: &Path) -> Option<Writer> {
    // Starting NVML can take many seconds, during which the mark is not renewed.
    const MARK_LASTS_SECONDS: i64 = 30;
    let directory = File::open(path).ok()?;
    let position_in = |region: i64| {
        let mut lock = range(libc::F_WRLCK, region * REGION, REGION);
        fcntl(&directory, FcntlArg::F_OFD_GETLK(&mut lock)).ok()?;
        (libc::c_int::from(lock.l_type) != libc::F_UNLCK).then_some(lock.l_start - region * REGION)
    };
    let now = (clock::boot_ns() / SECOND) as i64;
    let is_marked = |idle: &Idle| position_in(*idle as i64).is_some_and(|second| now - second <= MARK_LASTS_SECONDS);
    Some(Writer {
        pid: position_in(0)?.try_into().ok()?,
        idle: [Idle::Waiting, Idle::Released].into_iter().find(is_marked),
    })
}

fn set_lock(directory: &File, kind: libc::c_int, start: i64, length: i64) -> io::Result<()> {
    Ok(fcntl(directory, FcntlArg::F_OFD_SETLK(&range(kind, start, length))).map(drop)?)
}

fn range(kind: libc::c_int, l_start: i64, l_len: i64) -> libc::flock {
    libc::flock { l_type: kind as libc::c_short, l_whence: libc::SEEK_SET as libc::c_short, l_start, l_len, l_pid: 0 }
}
