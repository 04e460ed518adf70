//! `--pin-group`: lets a group read the pins. The kernel checks a pin's mode as it would a file's.

use crate::support::problem::Problem;
use nix::unistd::Group;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

const PRIVATE_PIN: u32 = 0o600;
const SHARED_PIN: u32 = 0o640;

pub struct ReaderGroup {
    name: String,
    id: u32,
}

impl ReaderGroup {
    /// As with chgrp, a name comes before a number.
    pub fn find(name: &str) -> Result<Self, Problem> {
        let named = Group::from_name(name).ok().flatten().map(|group| group.gid.as_raw());
        match named.or_else(|| name.parse().ok().filter(|&id| id != u32::MAX)) {
            Some(id) => Ok(Self { name: name.into(), id }),
            None => Err(Problem::new(
                format!("--pin-group: there is no group {name:?}"),
                "create it with groupadd --system, or give its number, as a container must",
            )),
        }
    }

    /// Opens the way from the top of the bpffs to this pin.
    pub fn admit(&self, directory: &Path, pin: &Path) -> Result<(), Problem> {
        let failed = |error| self.explain(directory, &error);
        let directory = directory.canonicalize().map_err(failed)?;
        let bpffs = directory.metadata().map_err(failed)?.dev();
        let mut closed = Vec::new();
        for path in directory.ancestors() {
            let found = path.metadata().map_err(failed)?;
            if found.dev() != bpffs {
                break;
            }
            // The tools open the pin directory itself, to ask who writes there.
            let needed = if path == directory { 0o5 } else { 0o1 };
            if !self.may_pass(path, &found, needed)? {
                closed.push((path, found.mode() | needed << 3));
            }
        }
        closed.into_iter().chain([(pin, SHARED_PIN)]).try_for_each(|(path, mode)| self.hand_over(path, mode))
    }

    /// Fails for a directory that cannot be opened to the group, or not safely.
    fn may_pass(&self, path: &Path, found: &Metadata, needed: u32) -> Result<bool, Problem> {
        let (group_bits, other_bits, shown) = (found.mode() >> 3 & 0o7, found.mode() & 0o7, path.display());
        let granted = if found.gid() == self.id { group_bits } else { other_bits };
        // Whoever can pin a map again owns the new pin, and may open that one for writing.
        if granted & 0o2 != 0 {
            return Err(Problem::new(
                format!("members of {} can create pins in {shown}, and so could write to the maps", self.name),
                format!("run chmod go-w {shown}"),
            ));
        }
        let may_pass = granted & needed == needed;
        if !may_pass && found.gid() != self.id && group_bits != 0 {
            return Err(Problem::new(
                format!("{shown} is open to group {}, and not to {}", found.gid(), self.name),
                format!("run chmod g= {shown} to take it from that group, or chmod o+rx to let both in"),
            ));
        }
        Ok(may_pass)
    }

    fn hand_over(&self, path: &Path, mode: u32) -> Result<(), Problem> {
        let handed =
            chown(path, None, Some(self.id)).and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)));
        handed.map_err(|error| self.explain(path, &error))
    }

    fn explain(&self, path: &Path, error: &io::Error) -> Problem {
        let name = &self.name;
        Problem::new(
            format!("cannot open {} to group {name}: {error}", path.display()),
            format!(
                "the daemon needs CAP_CHOWN or must be a member; under systemd, add SupplementaryGroups={name} and \
                 SystemCallFilter=@chown with systemctl edit gpu-ebpf-bridge"
            ),
        )
    }
}

/// Takes back what an earlier daemon's `--pin-group` gave.
pub fn withdraw(pin: &Path) {
    if pin.metadata().is_ok_and(|found| found.mode() & 0o777 == SHARED_PIN)
        && let Err(error) = fs::set_permissions(pin, Permissions::from_mode(PRIVATE_PIN))
    {
        log::warn!("{} stays readable by its group: {error}; run chmod 600 on it", pin.display());
    }
}
