//! Makes sure that each session runs the library file that is on disk now.

use super::driver::Session;
use super::locate::{LibrarySearch, Unavailable};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub struct Loader {
    search: LibrarySearch,
    /// The device and inode of the file loaded last.
    file: Option<(u64, u64)>,
    replacements: usize,
}

impl Loader {
    pub fn new(search: LibrarySearch) -> Self {
        Self { search, file: None, replacements: 0 }
    }

    pub fn start(&mut self) -> Result<(PathBuf, Rc<Session>), Unavailable> {
        let path = self.search.find()?;
        let file = path.metadata().ok().map(|file| (file.dev(), file.ino()));
        if std::mem::replace(&mut self.file, file).is_some_and(|loaded| Some(loaded) != file) {
            self.replacements += 1;
        }
        let session = Session::start(&respelled(&path, self.replacements))?;
        Ok((path, session))
    }
}

/// dlclose need not unload a library, and dlopen then knows the old one by its path. Another spelling of the same path
/// makes it look at the file.
fn respelled(path: &Path, replacements: usize) -> PathBuf {
    let mut spelling = std::ffi::OsString::from("/.".repeat(replacements % 256));
    spelling.push(path);
    spelling.into()
}
