//! The poll loop: from the poller's snapshots, through the ledger, to the maps or to stdout.

mod daemon;
mod map_writer;
mod other_writer;
mod overseer;
mod probe;
mod relay;
mod signals;
mod systemd;
mod xid_log;

pub use daemon::run;
pub use probe::probe;

use crate::ledger::Ledger;
use crate::model::Origin;
use crate::records::Builder;
use crate::schema::Records;
use crate::source::host::Owners;
use crate::source::{Errand, Poller, SourceOptions};
use crate::support::{clock, problem::Problem};

/// Where records go.
trait Output: Send {
    /// Comes when the first GPU has been opened. Returns what an earlier daemon knew.
    fn start(&mut self, origin: Origin) -> Result<Ledger, Problem>;

    fn publish(&mut self, records: &Records, poller: &Poller) -> Result<(), Problem>;

    /// Does whatever else is due by `until_ns`. Returns when to come back at the latest, or None if all is done.
    fn attend(&mut self, records: &Records, poller: &Poller, until_ns: u64) -> Option<u64>;

    /// `last` is None after a failure.
    fn stop(&mut self, last: Option<&Records>);
}

/// All that the poll thread works with. It is boxed and handed on whole when another thread takes over.
struct Service {
    poller: Poller,
    output: Box<dyn Output>,
    /// None until the first GPU has been opened.
    owners: Option<Owners>,
    ledger: Ledger,
    builder: Builder,
    xid_log: xid_log::XidLog,
    pid: u32,
}

impl Service {
    fn new(options: &SourceOptions, output: Box<dyn Output>) -> Box<Self> {
        Box::new(Self {
            poller: Poller::new(options),
            output,
            owners: None,
            ledger: Ledger::default(),
            builder: Builder::default(),
            xid_log: Default::default(),
            pid: std::process::id(),
        })
    }

    fn finish(&mut self, errand: Errand, took_ns: u64) -> Result<(), Problem> {
        self.poller.finish(errand, took_ns, clock::boot_ns())?;
        if self.owners.is_none() && self.poller.has_started() {
            self.ledger = self.output.start(self.poller.origin())?;
            self.owners = Some(Owners::new());
        }
        Ok(())
    }

    fn publish(&mut self) -> Result<(), Problem> {
        let Some(owners) = &mut self.owners else { return Ok(()) };
        let snapshot = self.poller.snapshot();
        let listed = snapshot.processes.iter().map(|process| process.pid);
        let identified = owners.identify(listed.chain(self.ledger.processes.unseen_in(snapshot)));
        self.ledger.step(snapshot, identified);
        self.output.publish(self.builder.build(snapshot, &self.ledger, self.pid), &self.poller)?;
        self.xid_log.report(snapshot);
        owners.recheck();
        Ok(())
    }

    fn attend(&mut self, until_ns: u64) -> Option<u64> {
        self.output.attend(self.builder.records(), &self.poller, until_ns)
    }

    fn stop(&mut self, has_failed: bool) {
        self.output.stop((!has_failed).then(|| self.builder.mark_stopped(clock::boot_ns())));
    }
}
