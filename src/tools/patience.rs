//! Any call of a driver can hang, so a tool makes each on another thread.

use crate::support::problem::Problem;
use std::time::Duration;

/// A healthy driver can take ten seconds to start on a machine with many GPUs.
pub const FOR_A_DRIVER: Duration = Duration::from_secs(30);
pub const FOR_A_GPU: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Patience {
    /// A thread is stuck in the driver, and may keep the process from ending in the usual way.
    pub has_run_out: bool,
}

impl Patience {
    pub fn within<T: Send + 'static>(
        &mut self,
        limit: Duration,
        work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let (sender, outcome) = crossbeam_channel::bounded(1);
        let started = std::thread::Builder::new().spawn(move || sender.send(work()));
        started.map_err(|error| Problem::unexpected("start a thread", error))?;
        outcome.recv_timeout(limit).unwrap_or_else(|_| {
            self.has_run_out = true;
            let cause = format!("slow or hung: no answer within {limit:?}");
            Err(Problem::new(cause, "look at the driver's lines in dmesg; a hung driver usually needs a reboot"))
        })
    }

    pub fn close(&mut self, session: impl Send + 'static) -> Result<(), Problem> {
        self.within(FOR_A_DRIVER, move || {
            drop(session);
            Ok(())
        })
    }
}
