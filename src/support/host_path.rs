//! Paths inside the host's file system, where that is mounted in a container.

use std::io;
use std::path::{Component, Path, PathBuf};

/// Follows links as if `root` were `/`.
pub fn resolve_inside(root: &Path, path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let (mut inside, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
    loop {
        let mut components = rest.components();
        let Some(component) = components.next() else { return Ok(root.join(inside)) };
        let mut remainder = components.as_path().to_owned();
        match component {
            Component::RootDir => inside.clear(),
            Component::ParentDir => drop(inside.pop()),
            Component::Normal(name) => {
                let next = root.join(&inside).join(name);
                if next.symlink_metadata()?.is_symlink() {
                    links += 1;
                    remainder = next.read_link()?.join(remainder);
                } else {
                    inside.push(name);
                }
            }
            Component::CurDir | Component::Prefix(_) => {}
        }
        if links > MOST_LINKS {
            return Err(io::Error::from_raw_os_error(libc::ELOOP));
        }
        rest = remainder;
    }
}
