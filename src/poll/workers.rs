//! The threads that run the jobs which would hold up the poll thread. Each lasts as long as it is needed.

use crossbeam_channel::{Sender, unbounded};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

/// Names something that may get a worker of its own: a GPU, or a driver's events. It has one job out at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkerId(u64);

impl WorkerId {
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

pub struct Workers<Job>(BTreeMap<WorkerId, Sender<Job>>);

impl<Job: Send + 'static> Workers<Job> {
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Starts the worker if it is not there yet, with `start` and then `run` for each job. Gives the job back if no
    /// thread can be started.
    pub fn send(
        &mut self,
        id: WorkerId,
        job: Job,
        start: impl FnOnce() + Send + 'static,
        run: impl Fn(Job) + Send + 'static,
    ) -> Result<(), Job> {
        let worker = self.0.entry(id).or_insert_with(|| {
            let (sender, jobs) = unbounded();
            // If this fails, the receiver is dropped, and so sending fails too.
            let _ = thread::Builder::new().name("gpu-worker".into()).spawn(move || {
                start();
                jobs.into_iter().for_each(run);
            });
            sender
        });
        worker.send(job).map_err(|unsent| {
            self.0.remove(&id);
            unsent.0
        })
    }

    /// The others end once they have no job.
    pub fn keep_only(&mut self, mut is_needed: impl FnMut(WorkerId) -> bool) {
        self.0.retain(|&id, _| is_needed(id));
    }
}
