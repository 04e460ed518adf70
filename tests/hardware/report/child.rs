//! Whatever touches the driver runs in another process, and is never waited for without a limit.

use crate::Outcome;
use nix::sys::{prctl, signal::Signal};
use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;

/// Killed when dropped. Its output goes to files, which unlike pipes neither fill up nor block a reader.
pub struct Child {
    name: String,
    process: std::process::Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Child {
    pub fn spawn(command: &mut Command) -> Outcome<Self> {
        let name = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
        let mut start = || -> io::Result<Self> {
            let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
            command.stdin(Stdio::null()).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
            end_with_this_process(command);
            Ok(Self { name: name.clone(), process: command.spawn()?, stdout, stderr })
        };
        start().map_err(|error| format!("cannot start {name}: {error}"))
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn stdout(&self) -> String {
        read(self.stdout.path())
    }

    pub fn stderr(&self) -> String {
        read(self.stderr.path())
    }

    /// Whether it succeeded. The error says that it has not ended.
    pub fn finish(&mut self, patience: Duration) -> Outcome<bool> {
        let status = poll(patience, || self.process.try_wait().ok().flatten());
        status.map(|status| status.success()).ok_or_else(|| self.silence(patience))
    }

    /// Waits for something that it should do while it runs.
    pub fn wait_for<T>(&mut self, patience: Duration, mut look: impl FnMut(&Self) -> Option<T>) -> Outcome<T> {
        let outcome = poll(patience, || {
            let status = self.process.try_wait().ok().flatten();
            match (look(self), status) {
                (Some(found), _) => Some(Ok(found)),
                (None, Some(status)) => Some(Err(self.with_last_words(&format!("ended with {status}")))),
                (None, None) => None,
            }
        });
        outcome.unwrap_or_else(|| Err(self.silence(patience)))
    }

    pub fn with_last_words(&self, what: &str) -> String {
        const MOST_LINES: usize = 20;
        let (stdout, stderr) = (self.stdout(), self.stderr());
        // Snapshots say nothing about a failure.
        let lines: Vec<&str> = stdout.lines().filter(|line| !line.starts_with('{')).chain(stderr.lines()).collect();
        format!("{} {what}\n{}", self.name, lines[lines.len().saturating_sub(MOST_LINES)..].join("\n"))
    }

    fn silence(&self, patience: Duration) -> String {
        self.with_last_words(&format!("gave no answer within {patience:?}"))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // A process that is stuck inside the kernel outlives SIGKILL, and is left behind.
        let _ = self.process.kill();
        let _ = self.finish(Duration::from_secs(2));
    }
}

/// So that no load is left on the GPUs, however this program ends.
#[allow(unsafe_code)]
fn end_with_this_process(command: &mut Command) {
    // SAFETY: between fork and exec this makes one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) };
}

fn poll<T>(patience: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = look();
        if found.is_some() || start.elapsed() > patience {
            return found;
        }
        std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
