//! The daemon's note that the driver of this node's GPUs is broken.
//!
//! It must outlast a daemon that exits for that reason, end with the boot, and reach every container that sees the maps.
//! So it lies beside the pins, as a symbolic link: a bpffs can hold no other text.

use super::directory;
use crate::host::pci;
use crate::support::{problem::Problem, text};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

const NAME: &str = "gpu_driver_failure";

/// None removes the note.
pub fn write(pin_dir: &Path, failure: Option<&Problem>) {
    const LONGEST_PART: usize = 400;
    if directory::examine(pin_dir).is_err() {
        return;
    }
    let path = pin_dir.join(NAME);
    let mut outcome =
        fs::remove_file(&path).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) });
    if let Some(Problem { cause, remedy }) = failure {
        // The list of places tried belongs in the journal.
        let [cause, remedy] = [cause.split(" (tried ").next().unwrap_or(cause), remedy]
            .map(|part| text::shortened(&text::printable(part.as_bytes()), LONGEST_PART));
        let note = format!("{}\t{cause}\t{remedy}", pci::driver_bindings());
        outcome = outcome.and_then(|()| fs::create_dir_all(pin_dir)).and_then(|()| symlink(note, &path));
    }
    if let Err(error) = outcome {
        log::warn!("cannot write {}: {error}; --gpu-health may be wrong about the driver", path.display());
    }
}

/// None unless the driver is known to be broken now.
pub fn read(pin_dir: &Path) -> Option<Problem> {
    let path = pin_dir.join(NAME);
    // Anyone can write to a bpffs that was mounted by hand, and must not be able to drain the node that way.
    let author = path.symlink_metadata().ok()?.uid();
    if author != 0 && author != pin_dir.metadata().ok()?.uid() {
        return None;
    }
    let note = fs::read_link(path).ok()?;
    let [bindings, cause, remedy] = note.to_str()?.split('\t').collect::<Vec<_>>()[..] else { return None };
    if directory::writer(pin_dir).is_some() {
        return Some(Problem::new(cause, remedy));
    }
    // A driver that has been loaded since the daemon ended may well work.
    (bindings.parse() == Ok(pci::driver_bindings()))
        .then(|| Problem::new(cause, format!("{remedy}; then start the bridge again")))
}
