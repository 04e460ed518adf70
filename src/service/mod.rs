//! The poll loop: from the poller's snapshots, through the ledger, to the maps or to stdout.

mod daemon;
mod health_log;
mod map_writer;
mod other_writer;
mod probe;
mod signals;
mod systemd;

pub use daemon::run;
pub use probe::probe;

use crate::backend::SourceOptions;
use crate::host::Owners;
use crate::ledger::Ledger;
use crate::model::{Event, Origin};
use crate::poll::{self, Poller};
use crate::records::Builder;
use crate::schema::Records;
use crate::support::{clock, problem::Problem};
use health_log::HealthLog;

/// Where records go.
trait Output: Send {
    /// Comes when the first GPU has been opened. Returns what an earlier daemon knew.
    fn start(&mut self, origin: Origin) -> Result<Ledger, Problem>;

    fn publish(&mut self, records: &Records, events: &[Event], poller: &Poller) -> Result<(), Problem>;

    /// Does whatever else is due by `until_ns`. Returns when to come back at the latest, or None if all is done.
    fn attend(&mut self, records: &Records, poller: &Poller, until_ns: u64) -> Option<u64>;

    fn stop(&mut self, last: &Records, events: &[Event], has_failed: bool);
}

/// All that the poll thread works with. It is boxed and handed on whole when another thread takes over.
struct Service {
    poller: Poller,
    output: Box<dyn Output>,
    /// None until the first GPU has been opened.
    owners: Option<Owners>,
    ledger: Ledger,
    builder: Builder,
    health_log: HealthLog,
    cgroup_turn: usize,
    /// Working space.
    cgroup_path: Vec<u8>,
    pid: u32,
}

impl Service {
    fn new(options: &SourceOptions, output: Box<dyn Output>) -> Box<Self> {
        Box::new(Self {
            poller: Poller::new(options),
            output,
            owners: None,
            ledger: Ledger::with_rules(options.health_rules.clone()),
            builder: Builder::default(),
            health_log: HealthLog::default(),
            cgroup_turn: 0,
            cgroup_path: Vec::new(),
            pid: std::process::id(),
        })
    }

    /// Nothing tells when a cgroup is removed, so those without a GPU process take turns to be looked for.
    fn look_for_removed_cgroups(&mut self) {
        const ROUND_NS: u64 = 10 * clock::SECOND;
        let Some(owners) = &mut self.owners else { return };
        let accounts = self.ledger.cgroups.accounts();
        let ticks_in_a_round = (ROUND_NS / self.poller.snapshot().interval_ns).max(1) as usize;
        self.cgroup_turn = (self.cgroup_turn + 1) % ticks_in_a_round;
        for account in accounts.iter().skip(self.cgroup_turn).step_by(ticks_in_a_round) {
            let is_in_question = account.empty_since_ns.is_some() && account.removed_at_ns.is_none();
            if is_in_question && self.ledger.cgroups.write_parent_path(account, &mut self.cgroup_path) {
                owners.look_for_cgroup(account.id, &account.place, &mut self.cgroup_path);
            }
        }
    }
}

impl poll::Service for Service {
    fn poller(&mut self) -> &mut Poller {
        &mut self.poller
    }

    fn after_job(&mut self) -> Result<(), Problem> {
        if self.owners.is_none() && self.poller.has_started() {
            let rules = std::mem::take(&mut self.ledger.rules);
            self.ledger = self.output.start(self.poller.origin())?;
            self.ledger.rules = rules;
            self.owners = Some(Owners::new());
        }
        Ok(())
    }

    fn publish(&mut self) -> Result<(), Problem> {
        let Some(owners) = &mut self.owners else { return Ok(()) };
        let snapshot = self.poller.snapshot();
        let listed = snapshot.processes.iter().map(|process| process.pid);
        self.ledger.step(snapshot, owners.identify(listed.chain(self.ledger.processes.unseen_in(snapshot))));
        self.health_log.report(&self.ledger, snapshot);
        self.output.publish(self.builder.build(snapshot, &self.ledger, self.pid), &self.ledger.events, &self.poller)?;
        owners.recheck();
        self.look_for_removed_cgroups();
        Ok(())
    }

    fn attend(&mut self, until_ns: u64) -> Option<u64> {
        self.output.attend(self.builder.records(), &self.poller, until_ns)
    }

    fn stop(&mut self, has_failed: bool) {
        let now_ns = clock::boot_ns();
        self.ledger.stop(now_ns);
        self.output.stop(self.builder.mark_stopped(now_ns), &self.ledger.events, has_failed);
    }
}
