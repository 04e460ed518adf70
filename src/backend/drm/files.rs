//! Reads sysfs and /proc. No file stays open, so one that has gone is noticed at the next read.

use crate::backend::failure::{Failure, Next};
use crate::model::Condition;
use rustix::fs::{AtFlags, Mode, OFlags, RawDir, Statx, StatxFlags};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::path::Path;

pub const LOOK_AT_DMESG: &str = "look at the driver's lines in dmesg";

pub struct Directory(File);

impl Directory {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?.into()))
    }

    pub fn below(&self, path: &str) -> io::Result<Self> {
        self.open_file(path, OFlags::DIRECTORY).map(Self)
    }

    fn open_file(&self, path: &str, flags: OFlags) -> io::Result<File> {
        Ok(rustix::fs::openat(&self.0, path, flags | OFlags::CLOEXEC, Mode::empty())?.into())
    }

    /// The kernel produces these files whole at the first read.
    pub fn read<'a>(&self, path: &str, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let length = self.open_file(path, OFlags::RDONLY)?.read(buffer)?;
        if length < buffer.len() { Ok(&buffer[..length]) } else { Err(io::Error::from_raw_os_error(libc::EFBIG)) }
    }

    pub fn number(&self, path: &str) -> io::Result<u64> {
        decimal(self.read(path, &mut [0; 32])?).ok_or(io::ErrorKind::InvalidData.into())
    }

    pub fn says(&self, path: &str, word: &str) -> bool {
        self.read(path, &mut [0; 32]).is_ok_and(|text| text.trim_ascii() == word.as_bytes())
    }

    /// Follows links. It asks no file server, since another process's descriptor can lead to one that hangs.
    pub fn status(&self, path: &str) -> io::Result<Statx> {
        let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::UID;
        Ok(rustix::fs::statx(&self.0, path, AtFlags::STATX_DONT_SYNC, wanted)?)
    }

    /// Gives the names and inodes of the next few entries. Returns whether there were any.
    pub fn list_some(&self, visit: &mut dyn FnMut(&str, u64)) -> io::Result<bool> {
        let mut buffer = [MaybeUninit::uninit(); 2048];
        let mut entries = RawDir::new(&self.0, &mut buffer);
        while let Some(entry) = entries.next() {
            let entry = entry?;
            if let Ok(name) = entry.file_name().to_str()
                && !name.starts_with('.')
            {
                visit(name, entry.ino());
            }
            if entries.is_buffer_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn list(&self, path: &str, visit: &mut dyn FnMut(&str, u64)) -> io::Result<()> {
        let directory = self.below(path)?;
        while directory.list_some(visit)? {}
        Ok(())
    }
}

pub fn decimal(text: &[u8]) -> Option<u64> {
    str::from_utf8(text.trim_ascii()).ok()?.parse().ok()
}

/// What follows `key` on the first line that begins with it.
pub fn after_key<'a>(text: &'a [u8], key: &str) -> Option<&'a [u8]> {
    text.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(key.as_bytes())).map(<[u8]>::trim_ascii)
}

const REFUSED: &str = "refused, as during a reset or a suspend";

pub fn failure(file: &'static str, error: &io::Error) -> Failure {
    let meaning = match error.raw_os_error() {
        // A file can exist and always fail.
        Some(libc::ENOENT | libc::EINVAL | libc::EOPNOTSUPP | libc::ENODATA) => return Failure::unsupported(file),
        Some(libc::EPERM | libc::EBUSY) => REFUSED,
        Some(_) => "cannot be read",
        None => return nonsense(file),
    };
    let code = error.raw_os_error().map(|errno| ("errno", errno.unsigned_abs()));
    Failure { meaning, code, ..nonsense(file) }
}

pub fn is_refusal(failure: &Failure) -> bool {
    failure.meaning == REFUSED
}

pub const fn nonsense(file: &'static str) -> Failure {
    Failure {
        call: file,
        meaning: "impossible answer",
        code: None,
        remedy: LOOK_AT_DMESG,
        next: Next::Retry,
        condition: Condition::Unknown,
    }
}
