//! `--state-dir`. Only a thread of its own touches the disk, so that a slow one never delays a snapshot.

use super::state_file::{self, Boot, Saved};
use crate::schema::EventRecord;
use crate::support::{change_log::ChangeLog, clock, clock::SECOND, lock};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use log::{info, warn};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

/// At most this much of the totals is lost in a power cut.
const SAVE_EVERY_NS: u64 = 60 * SECOND;
/// How long a start or a stop waits for the disk.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct StateDir {
    path: PathBuf,
    latest: Arc<Mutex<Latest>>,
    wake: Sender<()>,
    found: Receiver<Saved>,
    /// Nothing is sent: it is disconnected when the thread has written for the last time.
    finished: Receiver<()>,
}

#[derive(Clone, Default)]
struct Latest {
    /// Empty until the first snapshot.
    checkpoint: Arc<Vec<u8>>,
    is_mock: bool,
    due_ns: u64,
    /// Set at a stop.
    final_events: Option<Vec<(u32, EventRecord)>>,
}

impl StateDir {
    /// Begins to read the file. No other daemon may be writing it.
    pub fn open(folder: &Path) -> Self {
        let ((wake, woken), (give, found), (running, finished)) = (bounded(1), bounded(1), bounded::<()>(0));
        let state_dir = Self { path: folder.join("state"), latest: Arc::default(), wake, found, finished };
        let (path, latest) = (state_dir.path.clone(), state_dir.latest.clone());
        let started = thread::Builder::new().name("state-dir".into()).spawn(move || {
            let mut file = StateFile { path, boot: Boot::current(), is_real: false, problem_log: ChangeLog::default() };
            if let Some(saved) = file.read() {
                let _ = give.send(saved);
            }
            drop(give);
            for () in woken {
                let latest = lock(&latest).clone();
                file.write(&latest);
                if latest.final_events.is_some() {
                    break;
                }
            }
            drop(running);
        });
        if let Err(error) = started {
            warn!("cannot start the thread that keeps {}: {error}; raise the limit on tasks", folder.display());
        }
        state_dir
    }

    /// What the file has for a daemon with this kind of data. It waits for the disk only if `is_needed`.
    pub fn take_saved(&self, is_mock: bool, is_needed: bool) -> Option<Saved> {
        let found = self.found.recv_timeout(if is_needed { PATIENCE } else { Duration::ZERO });
        if is_needed && matches!(found, Err(RecvTimeoutError::Timeout)) {
            warn!("cannot read {} within {PATIENCE:?}; starting without it; check that disk", self.path.display());
        }
        found.ok().filter(|saved| saved.checkpoint.stamp.is_mock == is_mock)
    }

    /// Never waits.
    pub fn offer(&self, checkpoint: &Arc<Vec<u8>>, is_mock: bool, is_urgent: bool) {
        let (mut latest, now_ns) = (lock(&self.latest), clock::boot_ns());
        (latest.checkpoint, latest.is_mock) = (checkpoint.clone(), is_mock);
        if is_urgent || now_ns >= latest.due_ns {
            latest.due_ns = now_ns + SAVE_EVERY_NS;
            let _ = self.wake.try_send(());
        }
    }

    /// Writes the latest checkpoint with these events, and waits for that.
    pub fn finish(&self, events: Vec<(u32, EventRecord)>) {
        if lock(&self.latest).checkpoint.is_empty() {
            return;
        }
        lock(&self.latest).final_events.get_or_insert(events);
        let _ = self.wake.try_send(());
        if self.finished.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            warn!(
                "cannot write {} within {PATIENCE:?}; an earlier state stays in it; check that disk",
                self.path.display()
            );
        }
    }
}

struct StateFile {
    path: PathBuf,
    boot: Boot,
    /// It was written for real GPUs, so a mock must leave it alone.
    is_real: bool,
    problem_log: ChangeLog<Option<String>>,
}

impl StateFile {
    fn read(&mut self) -> Option<Saved> {
        let bytes = state_file::read(&self.path).transpose()?;
        match bytes.and_then(|bytes| state_file::decode(&bytes, &self.boot)) {
            Ok(Some(saved)) => {
                self.is_real = !saved.checkpoint.stamp.is_mock;
                return Some(saved);
            }
            Ok(None) => info!("{} is from another machine; starting without it", self.path.display()),
            Err(error) => {
                let _ = fs::rename(&self.path, self.path.with_extension("unreadable"));
                let (path, remedy) = (self.path.display(), "check that all GPUs are there with --gpu-health");
                warn!("cannot read {path}: {error}; starting without the totals and GPUs that it held; {remedy}");
            }
        }
        None
    }

    fn write(&mut self, latest: &Latest) {
        let events = latest.final_events.as_deref().unwrap_or_default();
        let problem = if latest.is_mock && self.is_real {
            Some("it holds the state of real GPUs; give a mock another --state-dir".to_string())
        } else {
            let bytes = state_file::encode(&self.boot, &latest.checkpoint, events);
            let written = bytes.and_then(|bytes| state_file::replace(&self.path, &bytes));
            written
                .err()
                .map(|error| format!("{error}; totals and faults will not outlast a stop; mend that disk or folder"))
        };
        if self.problem_log.should_log(&problem) {
            match problem {
                Some(problem) => warn!("cannot write {}: {problem}", self.path.display()),
                None => info!("{} can be written again", self.path.display()),
            }
        }
    }
}
