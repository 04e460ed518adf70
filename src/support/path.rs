use std::ffi::OsStr;
use std::fmt::Arguments;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

/// Spells a path on the stack, so that reading /proc and sysfs allocates nothing.
pub fn with_path<T>(path: Arguments<'_>, act: impl FnOnce(&OsStr) -> io::Result<T>) -> io::Result<T> {
    let mut spelled = io::Cursor::new([0; 128]);
    spelled.write_fmt(path)?;
    act(OsStr::from_bytes(&spelled.get_ref()[..spelled.position() as usize]))
}
