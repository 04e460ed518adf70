//! Takes whole lines from /dev/kmsg, a pipe or a growing file, without ever waiting for one.

use nix::poll::{PollFd, PollFlags, poll};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// The kernel's own limit for a record. /dev/kmsg refuses a read with less room than the record needs.
const LONGEST_LINE: usize = 8192;
const READ_SIZE: usize = 4 * LONGEST_LINE;

/// One batch takes a few milliseconds at most. /dev/kmsg gives one record for each read.
const READS_IN_A_BATCH: usize = 2048;
pub const BYTES_IN_A_BATCH: usize = 256 << 10;

pub struct LineReader {
    path: PathBuf,
    file: File,
    kind: fs::FileType,
    buffer: Vec<u8>,
    /// The start of a line whose end has not been written yet.
    unfinished: Vec<u8>,
    /// The line is too long, or its start was skipped. Its rest must not be taken for a record.
    is_discarding: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batch {
    /// There is nothing more for now. That many bytes were read.
    CaughtUp(usize),
    Behind,
}

impl LineReader {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
        let kind = file.metadata()?.file_type();
        if kind.is_dir() {
            return Err(io::Error::from_raw_os_error(libc::EISDIR));
        }
        let buffer = vec![0; READ_SIZE];
        Ok(Self { path: path.into(), file, kind, buffer, unfinished: Vec::new(), is_discarding: false })
    }

    /// Leaves at most that many bytes of a plain file unread.
    pub fn skip_to_last(&mut self, bytes: u64) -> io::Result<()> {
        let start = self.file.metadata()?.len().saturating_sub(bytes);
        if self.kind.is_file() && start > self.file.stream_position()? {
            self.file.seek(SeekFrom::Start(start))?;
            self.is_discarding = true;
        }
        Ok(())
    }

    pub fn is_device(&self) -> bool {
        self.kind.is_char_device()
    }

    pub fn is_pipe(&self) -> bool {
        self.kind.is_fifo()
    }

    /// Whether more came in that time.
    pub fn wait(&self, milliseconds: u8) -> bool {
        let mut watched = [PollFd::new(self.file.as_fd(), PollFlags::POLLIN)];
        poll(&mut watched, milliseconds).is_ok()
            && watched[0].revents().is_some_and(|seen| seen.contains(PollFlags::POLLIN))
    }

    pub fn read_batch(&mut self, mut each_line: impl FnMut(&[u8])) -> io::Result<Batch> {
        let mut total = 0;
        for _ in 0..READS_IN_A_BATCH {
            match self.file.read(&mut self.buffer) {
                Ok(0) if self.follow_rotation()? => {}
                Ok(0) => return Ok(Batch::CaughtUp(total)),
                Ok(length) => {
                    self.split(length, &mut each_line);
                    total += length;
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(Batch::CaughtUp(total)),
                // EPIPE: the kernel has overwritten records, which shows as a gap in their numbers.
                Err(error) if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::Interrupted) => {}
                Err(error) => return Err(error),
            }
            if total >= BYTES_IN_A_BATCH {
                break;
            }
        }
        Ok(Batch::Behind)
    }

    fn split(&mut self, length: usize, each_line: &mut impl FnMut(&[u8])) {
        for piece in self.buffer[..length].split_inclusive(|&byte| byte == b'\n') {
            self.is_discarding |= self.unfinished.len() + piece.len() > LONGEST_LINE;
            if !self.is_discarding {
                self.unfinished.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                if !std::mem::take(&mut self.is_discarding) {
                    each_line(&self.unfinished);
                }
                self.unfinished.clear();
            }
        }
    }

    /// Starts again if a plain file was truncated or replaced. Returns whether it was.
    fn follow_rotation(&mut self) -> io::Result<bool> {
        let Some(named) = self.kind.is_file().then(|| fs::metadata(&self.path).ok()).flatten() else {
            return Ok(false);
        };
        let is_rotated = named.ino() != self.file.metadata()?.ino() || named.len() < self.file.stream_position()?;
        if is_rotated {
            *self = Self::open(&self.path)?;
        }
        Ok(is_rotated)
    }
}
