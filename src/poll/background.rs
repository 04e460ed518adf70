//! Work that may block on a file system, repeated on a thread of its own. The poll thread takes its newest result.

use crate::support::lock;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

pub struct Background<Result>(Arc<Mutex<Option<Result>>>);

impl<Result: Send + 'static> Background<Result> {
    /// `prepare` runs on the new thread, and returns the work.
    pub fn start<Work: FnMut() -> Result>(
        name: &str,
        pause_ns: u64,
        prepare: impl FnOnce() -> Work + Send + 'static,
    ) -> Self {
        let newest = Arc::new(Mutex::new(None));
        let shared = newest.clone();
        let started = thread::Builder::new().name(name.into()).spawn(move || {
            let mut work = prepare();
            loop {
                let result = work();
                // One that was never taken is dropped after the lock has been given back.
                let untaken = lock(&shared).replace(result);
                drop(untaken);
                thread::sleep(Duration::from_nanos(pause_ns));
            }
        });
        if let Err(error) = started {
            log::warn!("cannot start the thread {name}: {error}; raise the limit on tasks");
        }
        Self(newest)
    }

    /// None if there has been none since the last call.
    pub fn take_newest(&self) -> Option<Result> {
        lock(&self.0).take()
    }
}
