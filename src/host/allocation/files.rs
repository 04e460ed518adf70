//! Reads other people's files within limits, and again only when they have changed.

use super::entry::{Contents, Parsed};
use crate::support::host_path::resolve_inside;
use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// Tells whether a file or a directory's list of names has changed since the last look.
#[derive(Default)]
pub struct ChangeDetector {
    stamp: Option<[i64; 4]>,
    is_settled: bool,
}

impl ChangeDetector {
    /// File times are coarse, so a second write can hide behind the first. Each change is therefore reported twice.
    pub fn has_changed(&mut self, found: Option<&Metadata>) -> bool {
        let stamp = found.map(|found| [found.ino() as i64, found.size() as i64, found.ctime(), found.ctime_nsec()]);
        let is_same = std::mem::replace(&mut self.stamp, stamp) == stamp;
        !(std::mem::replace(&mut self.is_settled, is_same) && is_same)
    }
}

struct Known {
    changes: ChangeDetector,
    parsed: Rc<Parsed>,
    is_in_use: bool,
}

pub struct Files {
    host_root: Option<PathBuf>,
    known: HashMap<PathBuf, Known>,
}

impl Files {
    pub fn new(host_root: Option<PathBuf>) -> Self {
        Self { host_root, known: HashMap::new() }
    }

    /// Where that path of the host is in this process's file system.
    pub fn locate(&self, path: &Path) -> io::Result<PathBuf> {
        self.host_root.as_ref().map_or_else(|| Ok(path.into()), |root| resolve_inside(root, path))
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.locate(path).is_ok_and(|located| located.exists())
    }

    /// The result is shared with the previous call's for as long as the file says the same.
    pub fn parse(&mut self, path: &Path, most_bytes: u64, parse: impl Fn(&[u8]) -> Parsed) -> io::Result<Rc<Parsed>> {
        let located = self.locate(path)?;
        let found = fs::metadata(&located)?;
        let known = self.known.entry(path.into()).or_insert_with(|| Known {
            changes: ChangeDetector::default(),
            parsed: Rc::new(Ok(Contents::default())),
            is_in_use: true,
        });
        if known.changes.has_changed(Some(&found)) {
            let parsed = match () {
                () if !found.is_file() => Err("it is no regular file".into()),
                () if found.len() > most_bytes => Err(format!("it is larger than {} KiB", most_bytes / 1024)),
                () => parse(&read(&located, most_bytes).inspect_err(|_| known.changes = ChangeDetector::default())?),
            };
            if parsed != *known.parsed {
                known.parsed = Rc::new(parsed);
            }
        }
        known.is_in_use = true;
        Ok(known.parsed.clone())
    }

    /// Forgets the files that were not asked for since the previous call.
    pub fn forget_unused(&mut self) {
        self.known.retain(|_, known| std::mem::take(&mut known.is_in_use));
    }
}

fn read(path: &Path, most_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    // Opening would block if a pipe has taken the file's place by now.
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?.take(most_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}
